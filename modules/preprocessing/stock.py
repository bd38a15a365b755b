"""Columns as stock Transform gives them to a `preprocessing_fn`."""

from typing import Any

import tensorflow as tf

from modules.task.section import LIST_KINDS, Kind

_PATTERNS = {tf.int64: r"[-+]?\d{1,18}", tf.float64: r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?"}


def stock_tensor(
    values: tf.Tensor, kind: Kind, dtype: tf.DType, sparse: bool, typical: Any
) -> tf.Tensor | tf.SparseTensor:
    """`[n, 1]`. A column that was never missing has no way to say so, and gets a typical value."""
    if kind in LIST_KINDS:
        return values
    values, present = _converted(values, kind, dtype)
    if sparse:
        shape = [tf.shape(values, tf.int64)[0], 1]
        return tf.SparseTensor(tf.where(present[:, None]), values[present], shape)
    if dtype != tf.string and typical is not None:
        given = tf.constant([typical], tf.float64 if kind == "number" else tf.string)
        values = tf.where(present, values, _converted(given, kind, dtype)[0])
    return values[:, None]


def _converted(values: tf.Tensor, kind: Kind, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor]:
    """The values, zero where missing, and whether each is present."""
    if kind == "number":
        present = tf.math.is_finite(values)
        values = tf.where(present, values, tf.zeros_like(values))
        return tf.cast(tf.round(values) if dtype.is_integer else values, dtype), present
    if kind == "boolean":
        return tf.cast(values == "true", dtype), values != ""
    if dtype == tf.string:
        return values, values != ""
    exact = tf.int64 if dtype.is_integer else tf.float64
    values = tf.strings.regex_replace(values, r"\.0*$", "")
    present = tf.strings.regex_full_match(values, _PATTERNS[exact])
    return tf.cast(tf.strings.to_number(tf.where(present, values, "0"), exact), dtype), present
