"""LightGBM's trees as core TensorFlow operations.

Walking a tree costs several lookups for each level. Here each leaf is a bit, and each range of a
column's values has, for every tree, a mask of the leaves that it can reach. The AND of a row's
masks leaves one bit a tree. The idea is QuickScorer's (Lucchese and others, 2015).
"""

import collections
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from modules.model.layers import Fixed, places_among

_LARGEST = np.finfo(np.float32).max
# So many rows' masks stay in the processor's cache.
_BLOCK_ROWS = 256
# Columns with few ranges share a table of at most this many rows, which saves lookups.
_SHARED_RANGES = 256
_FLOAT_FRACTION_BITS, _FLOAT_EXPONENT_BIAS = 23, 127

_NO_TREE = {"num_leaves": 1, "tree_structure": {"leaf_value": 0}}

# A tree's index, a threshold, the leaves on its left and its right, and whether NaN goes left.
_Split = tuple[int, np.float32, int, int, bool]


class Forest(Fixed):
    def __init__(self, trees: Sequence[dict[str, Any]], outputs: int) -> None:
        """`trees` are those of `Booster.dump_model`. They take the outputs in turn."""
        super().__init__()
        trees = [*trees, *[_NO_TREE] * (-len(trees) % (2 * outputs))]
        splits: dict[int, list[_Split]] = collections.defaultdict(list)
        leaves = np.zeros((len(trees), max(tree["num_leaves"] for tree in trees)), np.float32)
        all_leaves = np.array(
            [_collect(tree["tree_structure"], at, splits, leaves) for at, tree in enumerate(trees)],
            np.int16 if leaves.shape[1] < 16 else np.int32,
        )
        self._columns = sorted(splits) or [0]
        edges, masks = zip(*(_ranges(splits[at], all_leaves) for at in self._columns), strict=True)
        # One more edge than any column has, so that only a missing value lies past them all.
        padded = np.full((len(edges), max(map(len, edges)) + 1), _LARGEST)
        for row, own in zip(padded, edges, strict=True):
            row[: len(own)] = own
        tables, strides = _shared_tables(masks)
        self.edges, self.strides = self.hold(padded), self.hold(strides)
        self.missing_ranges = self.hold(np.array([[len(own) + 1] for own in edges], np.int32))
        # As one variable, since each further one slows saving and loading.
        self.masks = self.hold(np.concatenate(tables))
        self._table_starts = np.cumsum([0, *map(len, tables[:-1])], dtype=np.int32)[:, None]
        # Looking up one value is slow, so a table holds the sums of the leaves of two trees.
        pairs, self._width = len(trees) // 2, leaves.shape[1]
        self.leaves = self.hold((leaves[:pairs, :, None] + leaves[pairs:, None, :]).ravel())
        starts = np.arange(pairs, dtype=np.int32) * self._width**2
        self.starts = self.hold(starts - _FLOAT_EXPONENT_BIAS * (self._width + 1))
        self.sums = self.hold(np.eye(outputs, dtype=np.float32)[np.arange(pairs) % outputs])

    def call(self, values: tf.Tensor) -> tf.Tensor:
        columns = tf.transpose(tf.gather(values, self._columns, axis=1))
        columns = tf.where(tf.math.is_nan(columns), np.inf, columns)
        ranges = tf.minimum(places_among(self.edges.value, columns), self.missing_ranges.value)
        places = tf.cast(self.strides.value @ tf.cast(ranges, tf.float32), tf.int32)
        places += self._table_starts
        count = tf.maximum(1, -(-tf.shape(values)[0] // _BLOCK_ROWS))

        def score(block: tf.Tensor, scores: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            rows = places[:, block * _BLOCK_ROWS : (block + 1) * _BLOCK_ROWS]
            return block + 1, scores.write(block, self._scores(rows))

        shape = [None, self.sums.shape[1]]
        empty = tf.TensorArray(tf.float32, count, infer_shape=False, element_shape=shape)
        _, scores = tf.while_loop(
            lambda block, _: block < count, score, (0, empty), parallel_iterations=1
        )
        return tf.ensure_shape(scores.concat(), shape)

    def _scores(self, places: tf.Tensor) -> tf.Tensor:
        def narrowed(bits: tf.Tensor | None, rows: tf.Tensor) -> tf.Tensor:
            # In turn, or TensorFlow would look all up before it combines any.
            with tf.control_dependencies([] if bits is None else [bits]):
                masks = self.masks.value.sparse_read(rows)
            return masks if bits is None else tf.bitwise.bitwise_and(bits, masks)

        bits = functools.reduce(narrowed, tf.unstack(places, len(self._table_starts)), None)
        # A power of two's exponent, as a float, is the position of its bit.
        exponents = tf.bitwise.right_shift(
            tf.bitcast(tf.cast(bits, tf.float32), tf.int32), _FLOAT_FRACTION_BITS
        )
        first, second = tf.split(exponents, 2, axis=1)
        places = first * self._width + second + self.starts.value
        return self.leaves.value.sparse_read(places) @ self.sums.value


def _collect(
    node: dict[str, Any], tree: int, splits: dict[int, list[_Split]], leaves: np.ndarray
) -> int:
    """Adds the splits and leaves below `node`, and returns the bits of those leaves."""
    if "leaf_value" in node:
        leaves[tree, node.get("leaf_index", 0)] = node["leaf_value"]
        return int(1 << node.get("leaf_index", 0))
    left, right = (
        _collect(node[side], tree, splits, leaves) for side in ("left_child", "right_child")
    )
    exact = min(node["threshold"], float(_LARGEST))
    # Rounded down, it divides float32 values just as the float64 threshold does.
    edge = np.float32(exact)
    edge = np.nextafter(edge, -_LARGEST) if float(edge) > exact else edge
    # Where training saw none missing, LightGBM reads a missing value as zero.
    missing_left = node["default_left"] if node["missing_type"] == "NaN" else exact >= 0
    splits[node["split_feature"]].append((tree, edge, left, right, missing_left))
    return left | right


def _ranges(splits: list[_Split], all_leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column's edges, and `[ranges, trees]` masks. The last range is that of missing values."""
    edges = np.unique(np.array([split[1] for split in splits], np.float32))
    masks = np.tile(all_leaves, (len(edges) + 2, 1))
    for tree, edge, left, right, missing_left in splits:
        first_right = np.searchsorted(edges, edge) + 1
        masks[:first_right, tree] &= ~right
        masks[first_right:-1, tree] &= ~left
        masks[-1, tree] &= ~right if missing_left else ~left
    return edges, masks


def _shared_tables(masks: Sequence[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Tables, and the `[tables, columns]` matrix that takes columns' ranges to tables' rows."""
    tables: list[np.ndarray] = []
    strides = np.zeros((len(masks), len(masks)), np.float32)
    for column in sorted(range(len(masks)), key=lambda at: len(masks[at])):
        own = masks[column]
        if tables and len(tables[-1]) * len(own) <= _SHARED_RANGES:
            strides[len(tables) - 1, column] = len(tables[-1])
            tables[-1] = (own[:, None] & tables[-1]).reshape(-1, own.shape[1])
        else:
            strides[len(tables), column] = 1
            tables.append(own)
    return tables, strides[: len(tables)]
