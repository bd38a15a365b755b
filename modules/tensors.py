"""Building blocks for a `preprocess_fn`. They run inside the exported graph."""

from collections.abc import Callable

import tensorflow as tf
from tensorflow_transform import schema_inference

from modules.task.section import FALSE_WORDS, TRUE_WORDS, Kind

Tensors = dict[str, tf.Tensor]

# What Unicode calls white space, as a class of a regular expression.
SPACES = r"[\s\pZ\x0b\x1c-\x1f\x85]"


def missing_value(kind: Kind) -> float | str:
    return float("nan") if kind in ("number", "vector") else ""


def dtype_of(kind: Kind) -> tf.DType:
    return tf.float32 if kind in ("number", "vector") else tf.string


def per_distinct(values: tf.Tensor, convert: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Converts each distinct value once: string operations are slow, and categories repeat."""
    distinct, positions = tf.unique(tf.reshape(values, [-1]))
    return tf.gather(convert(distinct), tf.reshape(positions, [-1, *values.shape[1:]]))


def with_size(ids: tf.Tensor, size: int | tf.Tensor) -> tf.Tensor:
    """Records in the transformed metadata that `ids` are categories from 0 to `size` - 1."""
    bounds = tf.constant(0, tf.int64), tf.cast(size - 1, tf.int64)
    schema_inference.set_tensor_schema_override(ids, *bounds)
    return ids


def fold_category(values: tf.Tensor) -> tf.Tensor:
    """One spelling for ` White` and `white`, and for `1.0` and `1`."""
    # A vocabulary file has one value a line, so line breaks go too.
    spaced = tf.strings.strip(tf.strings.regex_replace(values, f"{SPACES}+", " "))
    return tf.strings.regex_replace(tf.strings.lower(spaced, "utf-8"), r"^(-?\d+)\.0*$", r"\1")


def fold_boolean(values: tf.Tensor) -> tf.Tensor:
    """`true`, `false`, or empty for anything else."""
    folded = fold_category(values)
    result = tf.zeros_like(folded)
    for word, words in (("true", TRUE_WORDS), ("false", FALSE_WORDS)):
        result = tf.where(tf.strings.regex_full_match(folded, "|".join(words)), word, result)
    return result
