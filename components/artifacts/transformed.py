"""Reads the transformed examples for training.

Features come from Transform's shards. Labels, weights and what the split goes by come from the raw
shards of the same names, where numbers have their full precision.
"""

import functools
import posixpath
import zlib
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
import tensorflow_transform as tft

from components.artifacts import examples, feature_shards, splitting, statistics
from components.base import storage
from components.base.step import Call
from components.base.threads import in_threads
from modules.blueprint import Blueprint
from modules.errors import InputError
from modules.model import hooks, objective
from modules.model.fitting import Problem
from modules.model.rows import Rows
from modules.model.spool import WINDOW_BYTES, GrowingSpool, Spool
from modules.model.training_data import SAMPLE_ROWS, TrainingData, sample_of
from modules.preprocessing import CATEGORIES, SETS
from modules.task import Task

# What `problem_of` reads of the task.
SECTIONS = ("label", "features", "split", "module", "model", "train")
_VALIDATION_ROWS = 65_536
# Rows are patterns if each recurs this often, and there are in effect fewer kinds than this.
_PATTERN_ROWS, _FEW_KINDS, _PATTERN_SAMPLE_ROWS = 10, 10_000, 20_000
_PLACES: dict[str, Literal["groups", "times"]] = {"group": "groups", "time": "times"}


def problem_of(call: Call, most_rows: int | None = None) -> Problem:
    """From the inputs that Trainer and Tuner share. `most_rows` is all that training can use."""
    task, label = call.task, call.task.label
    transform = tft.TFTransformOutput(storage.literal(call.inputs["transform_graph"].uri))
    described = statistics.read(statistics.path(call.inputs["statistics"].uri, "train"))
    seen = statistics.by_column(described)
    target = statistics.target(label, seen[label.column])
    mean_weight = _mean_weight(label.weight, seen[label.weight]) if label.weight else 1.0
    uris = feature_shards.uri_of(call.inputs["examples"]), call.inputs["raw_examples"].uri
    data = Reader(task, *uris, transform, target.classes, mean_weight).training_data(most_rows)
    target = objective.refined(target, label, data.fit.first, seen[label.column].num_stats.min)
    sample = functools.partial(sample_of, data, target)
    blueprint = Blueprint.from_metadata(
        transform, hooks.stored_label(task), target.outputs, task.model, data.rows, sample
    )
    named = [] if hooks.has_own_preprocessing(task) else {CATEGORIES, SETS} & set(blueprint.sizes)
    return Problem(task, target, data, blueprint, {n: _vocabulary(transform, n) for n in named})


def _vocabulary(transform: tft.TFTransformOutput, name: str) -> np.ndarray:
    """As hashes, since a model holds no value of the data."""
    values = tf.constant(transform.vocabulary_by_name(name), tf.string)
    return tf.strings.to_hash_bucket_fast(values, 2**63 - 1).numpy()


def _mean_weight(name: str, seen: statistics.FeatureStatistics) -> float:
    numbers = seen.num_stats
    if statistics.present_share(seen) < 1 or numbers.min < 0 or not 0 < numbers.mean < np.inf:
        raise InputError(
            f"label.weight: '{name}' must be zero or more in every row, and above zero in some."
            " Correct it, or leave such rows out with source.query."
        )
    return float(numbers.mean)


class Reader:
    def __init__(
        self,
        task: Task,
        uri: str,
        raw_uri: str,
        transform: tft.TFTransformOutput,
        classes: Sequence[str],
        mean_weight: float,
    ) -> None:
        self._task, self._uri, self._raw_uri = task, uri, raw_uri
        self._classes, self._mean_weight = pa.array(classes, pa.string()), mean_weight
        self._places, self._deals_anew = _PLACES.get(task.split.method), False
        self._layout = feature_shards.Layout(transform)
        self._names = sorted(self._layout.specs.keys() - {hooks.stored_label(task)})

    def training_data(self, most_rows: int | None) -> TrainingData:
        counts = examples.RowCounts.of(self._raw_uri)
        share = 1.0 if most_rows is None else max(most_rows, SAMPLE_ROWS) / counts.fit
        fit, places, rows = self._fit(counts.fit, share), self._places, counts.fit
        cut, parts = self._task.split.validation_share, examples.SPLITS["train"]
        # With a handful of rows, none may have fallen into the validation part.
        held_out = fit
        if not places and counts.train * cut >= _PATTERN_ROWS and _are_patterns(fit.first, rows):
            # Equal rows share a part. With few kinds of row, the fit part would lack whole kinds,
            # and validation would hold just those. So each row is dealt anew, as its own group.
            self._deals_anew, places = True, "groups"
            fit = self._spool(parts, cut + (1 - cut) * min(share, 1), start=cut)
            rows = fit.size if share >= 1 else rows
            held_out = self._spool(parts, min(cut, _VALIDATION_ROWS / counts.train))
        elif counts.validation:
            held_out = self._spool(["validation"], _VALIDATION_ROWS / counts.validation)

        def everything() -> Spool:
            if fit.first.size + held_out.first.size == counts.train:
                return Spool([fit.first, held_out.first], self._task.train.seed)
            return self._spool(parts, 1.0)

        return TrainingData(fit, held_out.first, everything, rows, places)

    def _fit(self, rows: int, share: float) -> Spool:
        if share >= 1 and rows > SAMPLE_ROWS:
            shards = examples.shards(self._raw_uri, "fit")
            sample = self._read(shards[0], (0, 1))
            # A little under a window, so that it stays in memory.
            first = 0.9 * sample.rows_within(WINDOW_BYTES) / rows if sample else 1
            if first < 0.5:
                return GrowingSpool(
                    lambda *ends: self._shares(["fit"], ends), first, self._task.train.seed
                )
        return self._spool(["fit"], share)

    def _spool(self, parts: Sequence[examples.Part], stop: float, start: float = 0) -> Spool:
        return Spool(self._shares(parts, (start, min(stop, 1.0))), self._task.train.seed)

    def _shares(self, parts: Sequence[examples.Part], share: Sequence[float]) -> Iterator[Rows]:
        """The same share of every shard. Transform shuffled each, so its first rows are fair."""
        read = functools.partial(self._read, share=share)
        return filter(None, in_threads(read, examples.shards(self._raw_uri, *parts)))

    def _read(self, raw_shard: str, share: Sequence[float]) -> Rows | None:
        label, split = self._task.label, self._task.split
        name = posixpath.splitext(posixpath.basename(raw_shard))[0]
        names = {label.column, label.weight or label.column, *(split.columns * bool(self._places))}
        raw = examples.read_rows(raw_shard, sorted(names))
        # Rounded up or down by chance, so that tiny shards get their share too.
        seed = zlib.crc32(name.encode())
        start, stop = (int(raw.num_rows * end + seed / 2**32) for end in share)
        if start == stop:
            return None
        raw = raw.take(examples.shuffled_order(raw_shard, raw.num_rows)[start:stop])
        labels = raw.column(label.column)
        if label.type == "class":
            labels = pc.index_in(labels, value_set=self._classes).cast(pa.int64())
        weights = raw.column(label.weight).to_numpy() / self._mean_weight if label.weight else 1
        batch = feature_shards.read(feature_shards.named_after(raw_shard, self._uri), start, stop)
        columns = {name: self._layout.decoded(batch, name) for name in self._names}
        places = seed + np.arange(start, stop) if self._deals_anew else self._places_of(raw)
        return Rows.of(columns, labels.to_numpy(), weights, places)

    def _places_of(self, raw: pa.RecordBatch) -> np.ndarray | int:
        if self._places == "times":
            return splitting.times(self._task, raw)
        if self._places == "groups":
            groups = pa.Table.from_batches([raw]).select(self._task.split.columns).to_pandas()
            return pd.util.hash_pandas_object(groups, index=False).to_numpy() % 2**32
        return 0


def _are_patterns(sample: Rows, rows: int) -> bool:
    """Whether rows are equal because there are few kinds, and not as copies of a record."""
    sample = sample.part(0, _PATTERN_SAMPLE_ROWS)
    columns = tf.nest.flatten([sample.columns, sample.labels])
    if sample.size < 2 or not all(isinstance(column, tf.Tensor) for column in columns):
        return False
    hashes = tf.fingerprint(tf.concat([tf.fingerprint(column) for column in columns], axis=1))
    counts = np.unique(hashes.numpy().view("<u8"), return_counts=True)[1]
    chance_of_equal = np.sum(counts * (counts - 1.0)) / (sample.size * (sample.size - 1))
    return bool(chance_of_equal > max(_PATTERN_ROWS / rows, 1 / _FEW_KINDS))
