"""The `preprocess_fn` that follows from a task's declared features.

Columns of a kind are stacked and share one analyzer, and no analyzer depends on another. So the
graph does not grow with a table's width, and one pass over the data does.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf
import tensorflow_transform as tft

from modules.errors import InputError
from modules.preprocessing import text
from modules.preprocessing.dates import DATE_PARTS, date_parts
from modules.preprocessing.edges import QUANTILES, quantile_edges
from modules.task.columns import Features
from modules.task.learning import TransformSection
from modules.task.section import LIST_KINDS
from modules.tensors import (
    Tensors,
    fold_boolean,
    fold_category,
    per_distinct,
    with_size,
)

NUMBERS, RANKS, MISSING = "numbers", "numbers_rank", "numbers_missing"
CATEGORIES, CROSSES, TERMS, WORDS = "categories", "crosses", "terms", "words"
SETS, VECTORS = "sets", "vectors"
OUTPUTS = (NUMBERS, RANKS, MISSING, CATEGORIES, CROSSES, TERMS, WORDS, SETS, VECTORS)

SCALED_LIMIT = 6.0
MAX_CATEGORIES = 100_000
CROSS_BUCKETS = 2**18
CROSS_QUANTILES = 8
_CROWDED_BATCH = 20_000
# Up to this many columns, every pair has a difference. Past it, neighbours in the task file do.
_ALL_PAIRS = 6


def preprocess(features: Features, inputs: Tensors, settings: TransformSection) -> Tensors:
    def named(*kinds: str) -> list[str]:
        return sorted(name for name, kind in features.kinds.items() if kind in kinds)

    def stacked(*kinds: str) -> tf.Tensor:
        return tf.stack([inputs[name] for name in named(*kinds)], axis=1)

    outputs: Tensors = {}
    dates, sets = named("date", "timestamp"), named("categories")
    items = _distinct_items({name: inputs[name] for name in sets}) if sets else None
    numbers, differences = [], []
    if named("number"):
        numbers.append(_exactly_stacked([inputs[name] for name in named("number")]))
        precise = [name for name in features.kinds if inputs[name].dtype == tf.float64]
        differences += _differences(numbers[0], [named("number").index(n) for n in precise])
    if dates:
        parts = per_distinct(stacked("date", "timestamp"), date_parts)
        by_part = tf.transpose(parts, [0, 2, 1])
        numbers.append(tf.reshape(by_part, [-1, len(DATE_PARTS) * len(dates)]))
        declared = [dates.index(name) for name in features.kinds if name in dates]
        differences += _differences(parts[:, :, 0], declared)
    if columns := [*numbers, *differences, *([items.counts] if items else [])]:
        outputs |= scale_numbers(tf.concat(columns, axis=1))
    if vectors := [inputs[name] for name in named("vector")]:
        missing = [tf.reduce_all(tf.math.is_nan(vector), 1, keepdims=True) for vector in vectors]
        scaled = scale_numbers(tf.concat(vectors, axis=1))[NUMBERS]
        outputs[VECTORS] = tf.concat([scaled, tf.cast(tf.concat(missing, 1), tf.float32)], axis=1)
    if items:
        distinct, positions = tf.unique(items.tokens.values)
        indices = _vocabulary_indices(distinct, positions, SETS)
        outputs[SETS] = items.tokens.with_values(indices)

    folds = {"category": fold_category, "boolean": fold_boolean}
    categorical = named("category") + named("boolean")
    if categorical:
        tokens: list[tf.Tensor] = []
        places: list[tf.Tensor] = []
        for kind in filter(named, folds):
            own_tokens, own_places = _distinct_cells(stacked(kind), named(kind), folds[kind])
            places.append(own_places + sum(map(tf.size, tokens)))
            tokens.append(own_tokens)
        outputs[CATEGORIES] = _vocabulary_indices(
            tf.concat(tokens, axis=0), tf.concat(places, axis=1), CATEGORIES
        )

    if named("text") and settings.text == "tutorial":
        outputs[WORDS] = text.hashed_words(stacked("text"))
    elif named("text"):
        outputs[TERMS] = text.hashed_terms(stacked("text"))

    def level(name: str) -> tf.Tensor:
        if name in categorical:
            return outputs[CATEGORIES][:, categorical.index(name)]
        if name in named("text"):
            return tf.strings.to_hash_bucket_fast(fold_category(inputs[name]), 2**62)
        if features.kinds[name] in LIST_KINDS:
            raise InputError(f"'{name}' is a list, so it cannot be crossed. Edit features.crosses.")
        column = (named("number") + dates).index(name)
        bucket = tf.minimum(outputs[RANKS][:, column] * CROSS_QUANTILES, CROSS_QUANTILES - 1)
        return tf.cast(tf.where(outputs[MISSING][:, column] > 0, -1.0, bucket), tf.int64)

    if crosses := [[level(name) for name in cross] for cross in features.crosses if cross]:
        outputs[CROSSES] = _hashed_crosses(crosses)
    return outputs


def number_columns(features: Features) -> list[tuple[str, str | None]]:
    """The feature, and the part of a date, in each of the first columns of NUMBERS."""
    names = sorted(features.kinds.items())
    dates = [name for name, kind in names if kind in ("date", "timestamp")]
    return [
        *((name, None) for name, kind in names if kind == "number"),
        *((name, part) for part in DATE_PARTS for name in dates),
    ]


def scale_numbers(matrix: tf.Tensor) -> Tensors:
    """Each column of `[n, columns]` robustly scaled, as a rank from 0 to 1, and flagged.

    All comes from quantiles, which outliers do not disturb. A float64 matrix keeps its precision.
    """
    known = tf.math.is_finite(matrix)
    edges = quantile_edges(tf.where(known, matrix, tf.constant(float("nan"), matrix.dtype)))
    median = edges[:, QUANTILES // 2]
    values = tf.where(known, tf.cast(matrix, tf.float64), median)

    # Nearly the standard deviation, for a normal column.
    spread = (edges[:, -2] - edges[:, 1]) / 3.7
    spread = tf.where(spread > 0, spread, (edges[:, -1] - edges[:, 0]) / 3.7)
    scaled = tf.math.divide_no_nan(values - median, spread)
    bounded = scaled * tf.math.rsqrt(1 + tf.square(scaled / SCALED_LIMIT))
    return {
        NUMBERS: tf.cast(bounded, tf.float32),
        RANKS: tf.cast(_ranks(values, edges), tf.float32),
        MISSING: tf.cast(~known, tf.float32),
    }


def _ranks(values: tf.Tensor, edges: tf.Tensor) -> tf.Tensor:
    """Linear between the edges. A value that several edges share gets the middle of their ranks."""
    columns = tf.clip_by_value(tf.transpose(values), edges[:, :1], edges[:, -1:])
    middles = tf.searchsorted(edges, edges, "left") + tf.searchsorted(edges, edges, "right") - 1
    edge_ranks = tf.cast(middles, tf.float64) / (2 * QUANTILES)
    above = tf.maximum(tf.searchsorted(edges, columns), 1)
    low, high, low_rank, high_rank = (
        tf.gather(table, index, batch_dims=1)
        for table in (edges, edge_ranks)
        for index in (above - 1, above)
    )
    share = tf.math.divide_no_nan(columns - low, high - low)
    return tf.ensure_shape(tf.transpose(low_rank + share * (high_rank - low_rank)), values.shape)


def _exactly_stacked(columns: list[tf.Tensor]) -> tf.Tensor:
    if all(column.dtype == tf.float32 for column in columns):
        return tf.cast(tf.stack(columns, axis=1), tf.float64)
    return tf.stack([tf.cast(column, tf.float64) for column in columns], axis=1)


def _differences(matrix: tf.Tensor, columns: list[int]) -> list[tf.Tensor]:
    """A model cannot find minutes between two times that are each scaled over years."""
    many = len(columns) > _ALL_PAIRS
    pairs = list(itertools.pairwise(columns) if many else itertools.combinations(columns, 2))
    if not pairs:
        return []
    earlier, later = (tf.gather(matrix, side, axis=1) for side in zip(*pairs, strict=True))
    return [later - earlier]


class _Items(NamedTuple):
    # Each row's distinct `column=value`.
    tokens: tf.SparseTensor
    # `[n, columns]` float64.
    counts: tf.Tensor


def _distinct_items(sets: dict[str, tf.SparseTensor]) -> _Items:
    rows, width = next(iter(sets.values())).dense_shape[0], len(sets)
    cells = tf.concat([part.indices[:, 0] * width + at for at, part in enumerate(sets.values())], 0)
    values = per_distinct(tf.concat([part.values for part in sets.values()], 0), fold_category)
    distinct, ids = tf.unique(tf.gather(_prefixes(list(sets)), cells % width) + values, tf.int64)
    size = tf.size(distinct, tf.int64) + 1
    pairs = tf.unique(cells * size + ids).y
    pairs = tf.gather(pairs, tf.argsort(tf.cast(pairs // size, tf.int32), stable=True))
    counts = tf.math.unsorted_segment_sum(tf.ones_like(pairs), pairs // size, rows * width)
    tokens = text.by_row(pairs // size // width, tf.gather(distinct, pairs % size), rows)
    return _Items(tokens, tf.cast(tf.reshape(counts, [-1, width]), tf.float64))


def _prefixes(names: list[str]) -> tf.Tensor:
    return tf.constant([f"{' '.join(name.split())}=" for name in names])


def _distinct_cells(
    cells: tf.Tensor, names: list[str], fold: Callable[[tf.Tensor], tf.Tensor]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Tokens of `column=value`, and each cell's place among them. Work on strings is slow."""
    values, ids = tf.unique(tf.reshape(cells, [-1]), tf.int64)
    width = len(names)
    pairs = tf.reshape(ids, [-1, width]) * width + tf.range(width, dtype=tf.int64)
    distinct, places = tf.unique(tf.reshape(pairs, [-1]))
    tokens = tf.gather(_prefixes(names), distinct % width) + tf.gather(
        fold(values), distinct // width
    )
    return tokens, tf.reshape(places, [-1, width])


def _vocabulary_indices(tokens: tf.Tensor, places: tf.Tensor, name: str) -> tf.Tensor:
    """Of the `tokens` at `places`, in one vocabulary. One seen once, or never, gets the last."""
    distinct, merged = tf.unique(tokens)
    places = tf.gather(merged, places)
    counts = tf.math.unsorted_segment_sum(tf.ones_like(places), places, tf.size(distinct))
    # Beam counts value by value, so it is spared the lone values of a batch that has very many.
    counted = (counts > 1) | (tf.size(distinct) < _CROWDED_BATCH)
    vocabulary = tft.vocabulary(
        distinct[counted],
        weights=tf.cast(counts[counted], tf.float32),
        top_k=MAX_CATEGORIES,
        frequency_threshold=2,
        vocab_filename=name,
    )
    # Each distinct value is looked up once, as the exported graph must fingerprint it first.
    indices = tft.apply_vocabulary(distinct, vocabulary, num_oov_buckets=1)
    # An empty vocabulary's file has one line.
    size = tf.maximum(tft.experimental.get_vocabulary_size_by_name(name), 1) + 1
    return with_size(tf.gather(indices, places), size)


def _hashed_crosses(crosses: list[list[tf.Tensor]]) -> tf.Tensor:
    hashes = [
        tf.bitcast(tf.fingerprint(tf.stack(levels, axis=1)), tf.int64) + index
        for index, levels in enumerate(crosses)
    ]
    return with_size(tf.stack(hashes, axis=1) % CROSS_BUCKETS, CROSS_BUCKETS)
