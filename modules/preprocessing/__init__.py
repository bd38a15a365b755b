"""The `preprocess_fn` that follows from a task's declared features.

Columns of a kind are stacked and share one analyzer, and no analyzer depends on another. So the
graph does not grow with a table's width, and one pass over the data does.
"""

import tensorflow as tf
import tensorflow_transform as tft

from modules.preprocessing import text
from modules.preprocessing.dates import DATE_PARTS, date_parts
from modules.task.columns import Features
from modules.task.learning import TransformSection
from modules.tensors import Tensors, fold_boolean, fold_category, per_distinct, with_size

NUMBERS, RANKS, MISSING = "numbers", "numbers_rank", "numbers_missing"
CATEGORIES, CROSSES, TERMS, WORDS = "categories", "crosses", "terms", "words"
SETS, VECTORS = "sets", "vectors"
OUTPUTS = (NUMBERS, RANKS, MISSING, CATEGORIES, CROSSES, TERMS, WORDS, SETS, VECTORS)

QUANTILES = 32
SCALED_LIMIT = 6.0
MAX_CATEGORIES = 100_000
CROSS_BUCKETS = 2**18
CROSS_QUANTILES = 8
_CROWDED_BATCH = 20_000


def preprocess(features: Features, inputs: Tensors, settings: TransformSection) -> Tensors:
    def named(*kinds: str) -> list[str]:
        return sorted(name for name, kind in features.kinds.items() if kind in kinds)

    def stacked(*kinds: str) -> tf.Tensor:
        return tf.stack([inputs[name] for name in named(*kinds)], axis=1)

    outputs: Tensors = {}
    numbers = [stacked("number")] if named("number") else []
    if dates := named("date", "timestamp"):
        parts = per_distinct(stacked("date", "timestamp"), date_parts)
        by_part = tf.transpose(parts, [0, 2, 1])
        numbers.append(tf.reshape(by_part, [-1, len(DATE_PARTS) * len(dates)]))
    if numbers:
        outputs |= scale_numbers(tf.concat(numbers, axis=1))

    folds = {"category": fold_category, "boolean": fold_boolean}
    folded = [per_distinct(stacked(kind), fold) for kind, fold in folds.items() if named(kind)]
    categorical = named("category") + named("boolean")
    if folded:
        outputs[CATEGORIES] = _vocabulary_indices(categorical, tf.concat(folded, axis=1))

    if named("text") and settings.text == "tutorial":
        outputs[WORDS] = text.hashed_words(stacked("text"))
    elif named("text"):
        outputs[TERMS] = text.hashed_terms(stacked("text"))

    def level(name: str) -> tf.Tensor:
        if name in categorical:
            return outputs[CATEGORIES][:, categorical.index(name)]
        if name in named("text"):
            return tf.strings.to_hash_bucket_fast(fold_category(inputs[name]), 2**62)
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

    All comes from quantiles, which neither outliers nor values near float32's limit disturb.
    """
    known = tf.math.is_finite(matrix)
    # The sketch skips NaN but loses a column of nothing else, so it gets a weightless row of 0.
    edges = tft.quantiles(
        tf.pad(tf.where(known, matrix, float("nan")), [[0, 1], [0, 0]]),
        QUANTILES,
        epsilon=0.01,
        weights=tf.pad(tf.ones_like(matrix[:, 0]), [[0, 1]], constant_values=1e-9),
        reduce_instance_dims=False,
    )
    ends = tft.max(
        tf.where(known[:, None], tf.stack([-matrix, matrix], axis=1), tf.float32.min),
        reduce_instance_dims=False,
    )
    # A column with no value at all has its ends the wrong way round.
    lowest, highest = tf.minimum(-ends[0], edges[:, 0]), tf.maximum(ends[1], edges[:, -1])
    edges = tf.cast(tf.concat([lowest[:, None], edges, highest[:, None]], axis=1), tf.float64)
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


def _vocabulary_indices(names: list[str], values: tf.Tensor) -> tf.Tensor:
    """One vocabulary of `column=value`. A value seen once, or never, gets the last index."""
    tokens = tf.constant([f"{' '.join(name.split())}=" for name in names]) + values
    distinct, _, counts = tf.unique_with_counts(tf.reshape(tokens, [-1]))
    # Beam counts value by value, so it is spared the lone values of a batch that has very many.
    counted = (counts > 1) | (tf.size(distinct) < _CROWDED_BATCH)
    vocabulary = tft.vocabulary(
        distinct[counted],
        weights=tf.cast(counts[counted], tf.float32),
        top_k=MAX_CATEGORIES,
        frequency_threshold=2,
        vocab_filename=CATEGORIES,
    )
    return tft.apply_vocabulary(tokens, vocabulary, num_oov_buckets=1)


def _hashed_crosses(crosses: list[list[tf.Tensor]]) -> tf.Tensor:
    hashes = [
        tf.bitcast(tf.fingerprint(tf.stack(levels, axis=1)), tf.int64) + index
        for index, levels in enumerate(crosses)
    ]
    return with_size(tf.stack(hashes, axis=1) % CROSS_BUCKETS, CROSS_BUCKETS)
