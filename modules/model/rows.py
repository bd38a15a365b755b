"""Transformed rows in memory, in a form from which any of them can be picked."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from modules.tensors import Tensors

# A model's work on a row takes tens of times the row's own bytes.
BATCH_BYTES = 16 * 2**20
_SCORED_ROWS = 4096


class Scattered(NamedTuple):
    """A true sparse feature. One whose values merely vary in number is a RaggedTensor."""

    positions: tuple[tf.RaggedTensor, ...]
    values: tf.RaggedTensor
    # `[n, rank]`: the same for every row.
    shape: tf.Tensor

    @classmethod
    def of(cls, sparse: tf.SparseTensor) -> "Scattered":
        rows, *axes = tf.unstack(sparse.indices, axis=1)
        *positions, values = (
            tf.RaggedTensor.from_value_rowids(part, rows, sparse.dense_shape[0])
            for part in (*axes, sparse.values)
        )
        shape = tf.tile(sparse.dense_shape[None, 1:], [sparse.dense_shape[0], 1])
        return cls(tuple(positions), values, shape)


class Rows(NamedTuple):
    columns: dict[str, Any]
    # A float64 number, or the index of a class.
    labels: tf.Tensor
    # About 1 on average.
    weights: tf.Tensor
    # Under a group split, the hash of the row's group; under a time split, its time. Else zero.
    places: tf.Tensor

    @classmethod
    def of(cls, columns: dict[str, Any], labels: Any, weights: Any = 1, places: Any = 0) -> "Rows":
        def filled(values: Any, dtype: type) -> tf.Tensor:
            return tf.constant(np.broadcast_to(values, len(labels)).astype(dtype))

        return cls(
            columns, tf.constant(labels), filled(weights, np.float32), filled(places, np.float64)
        )

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        return tf.nest.map_structure(lambda *values: tf.concat(values, axis=0), *parts)

    @property
    def size(self) -> int:
        return int(self.labels.shape[0])

    @property
    def nbytes(self) -> int:
        return sum(map(_nbytes, tf.nest.flatten(self, expand_composites=True)))

    @property
    def features(self) -> Tensors:
        """As a model takes them."""
        return {name: as_input(column) for name, column in self.columns.items()}

    def take(self, indices: Any) -> "Rows":
        return tf.nest.map_structure(lambda values: tf.gather(values, indices), self)

    def part(self, start: int, stop: int) -> "Rows":
        if start == 0 and stop >= self.size:
            return self
        return tf.nest.map_structure(lambda values: values[start:stop], self)

    def rows_within(self, limit: int) -> int:
        """How many average rows fit in so many bytes."""
        return max(1, limit * self.size // self.nbytes)

    def slices(self, limit: int = BATCH_BYTES, most_rows: int = _SCORED_ROWS) -> Iterator["Rows"]:
        size = min(most_rows, self.rows_within(limit))
        return (self.part(start, start + size) for start in range(0, self.size, size))

    def spec(self) -> "Rows":
        """For a function that is traced once, and takes any number of rows."""

        def any_length(values: Any) -> tf.TypeSpec:
            if isinstance(values, tf.RaggedTensor):
                return tf.RaggedTensorSpec([None] * values.shape.rank, values.dtype)
            return tf.TensorSpec([None, *values.shape[1:]], values.dtype)

        return tf.nest.map_structure(any_length, self)


def as_input(column: Any) -> tf.Tensor | tf.SparseTensor:
    """A model takes nothing ragged, in training or in serving."""
    if isinstance(column, Scattered):
        indices = [column.values.value_rowids(), *(axis.values for axis in column.positions)]
        shape = tf.concat([[column.values.nrows()], column.shape[0]], axis=0)
        return tf.SparseTensor(tf.stack(indices, axis=1), column.values.values, shape)
    if not isinstance(column, tf.RaggedTensor):
        return column
    # Ids wait in 32 bits, which no Transform graph gives.
    return (tf.cast(column, tf.int64) if column.dtype == tf.int32 else column).to_sparse()


def _nbytes(values: tf.Tensor) -> int:
    count = values.shape.num_elements()
    if values.dtype == tf.string:
        return int(tf.reduce_sum(tf.cast(tf.strings.length(values), tf.int64))) + 24 * count
    return int(count * values.dtype.size)
