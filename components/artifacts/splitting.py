"""Which part each row belongs to. It depends on the row alone, never on order or engine."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from components.artifacts.examples import Part
from components.sources.base import ROW_NUMBER
from modules.errors import InputError
from modules.task import Task

_TIME_SAMPLE_ROWS = 200_000
# Hashes and their rows' times.
TimeSample = tuple[np.ndarray, np.ndarray]


def assign(
    task: Task, rows: pa.RecordBatch, only: str | None = None, cutoff: float | None = None
) -> dict[Part, np.ndarray]:
    """A mask for each part. `only` names the split of a file that holds just one."""
    hashes = row_hashes(task, rows)
    if only:
        evaluated = np.full(rows.num_rows, only == "eval")
    elif task.split.method == "time":
        evaluated = times(task, rows) >= cutoff  # A row without a time is trained on.
    else:
        evaluated = (hashes >> np.uint64(32)) < task.split.eval_share * 2**32
    validating = (hashes & np.uint64(2**32 - 1)) < task.split.validation_share * 2**32
    return {
        "fit": ~evaluated & ~validating,
        "validation": ~evaluated & validating,
        "eval": evaluated,
    }


def row_hashes(task: Task, rows: pa.RecordBatch) -> np.ndarray:
    split, key = task.split, rows.column(task.key.column)
    if split.method == "position":
        return _fingerprint(rows, [ROW_NUMBER], split.seed)
    if split.columns and split.method != "time":
        return _fingerprint(rows, split.columns, split.seed)
    hashes = _fingerprint(rows, [task.key.column], split.seed)
    if key.null_count:
        by_values = _fingerprint(rows, [*task.features.columns, task.label.column], split.seed)
        hashes = np.where(key.is_valid().to_numpy(zero_copy_only=False), hashes, by_values)
    return hashes


def times(task: Task, rows: pa.RecordBatch) -> np.ndarray:
    """The time column as numbers; NaN where it is missing."""
    column = rows.column(task.split.columns[0])
    if not pa.types.is_floating(column.type):
        column = column.cast(pa.timestamp("s")).cast(pa.int64())
    return column.cast(pa.float64()).to_numpy(zero_copy_only=False)


def declared_cutoff(task: Task) -> float | None:
    cutoff, name = task.split.cutoff, task.split.columns[0]
    kind = task.training_columns[name]
    if kind not in ("number", "date", "timestamp"):
        raise InputError(f"A time split needs a date or a number, and '{name}' is a {kind}.")
    if cutoff is None:
        return None
    try:
        if kind == "number":
            return float(np.float32(cutoff))
        return float(pa.scalar(str(cutoff)).cast(pa.timestamp("s")).value)
    except ValueError:
        example = "2020" if kind == "number" else '"2020-01-31"'
        raise InputError(
            f"split.cutoff = {cutoff!r} is no {kind}. Write it as {example}."
        ) from None


def time_sample(task: Task, rows: pa.RecordBatch) -> TimeSample:
    moments = times(task, rows)
    known = ~np.isnan(moments)
    return row_hashes(task, rows)[known], moments[known]


def merge_time_samples(samples: Iterable[TimeSample]) -> TimeSample:
    """Keeps the lowest hashes: a uniform sample that does not depend on the workers' order."""
    pairs = [(np.empty(0, np.uint64), np.empty(0)), *samples]
    hashes, moments = (np.concatenate(arrays) for arrays in zip(*pairs, strict=True))
    kept = np.lexsort((moments, hashes))[:_TIME_SAMPLE_ROWS]
    return hashes[kept], moments[kept]


def sampled_cutoff(sample: TimeSample, eval_share: float) -> float:
    moments = np.sort(sample[1])
    return float(moments[int(len(moments) * (1 - eval_share))]) if len(moments) else np.inf


def _fingerprint(rows: pa.RecordBatch, names: Sequence[str], seed: int) -> np.ndarray:
    words = [_words(rows.column(name)) for name in sorted(names)]
    return _farm_fingerprint(np.stack([*words, np.full(rows.num_rows, seed, np.int64)], axis=1))


def _words(column: pa.Array) -> np.ndarray:
    """Eight bytes for each value, so that no number has to be written out as text."""
    if pa.types.is_string(column.type):
        encoded = column.fill_null("").dictionary_encode()
        distinct = pc.utf8_lower(encoded.dictionary).to_numpy(zero_copy_only=False)
        return _farm_fingerprint(distinct).view(np.int64)[encoded.indices.to_numpy()]
    numbers = column.cast(pa.float64()).fill_null(np.inf).to_numpy()
    return (numbers + 0.0).view(np.int64)  # Adding zero turns -0.0 into 0.0.


def _farm_fingerprint(values: np.ndarray) -> np.ndarray:
    if not len(values):
        return np.empty(0, np.uint64)
    return tf.fingerprint(values).numpy().view("<u8")[:, 0]
