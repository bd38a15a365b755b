"""The transformed features as the matrices that trees and a linear model take."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from modules.model.clocks import Clocks, Learner, unsqueezed
from modules.model.layers import Fixed, matrix, places_among
from modules.model.rows import Rows
from modules.preprocessing import CROSSES, MISSING, NUMBERS, RANKS, SETS
from modules.tensors import Tensors

# The time that a fit takes grows with these. The network still sees every column.
_MAX_NUMBERS, _MAX_CATEGORIES, _MAX_SET_MEMBERS = 200, 100, 64
# A column of few categories has a linear weight for each, up to a limit for all such columns.
_FEW_LEVELS, _MAX_INDICATORS = 16, 400
_ENCODED_CLASSES, _ENCODING_FOLDS = 8, 5
_HEAVIEST_PRIOR = 300
# As far from zero as a standardised column usually reaches.
_RANK_SCALE = 3.4


class Columns(NamedTuple):
    # For trees. NaN is missing.
    numbers: tf.Tensor
    # For the linear model.
    basis: tf.Tensor
    # Of each category among all the known `(column, category)` pairs. Others share the last.
    slots: tf.Tensor


class Design(Fixed):
    """All that is settled once, before the rows are divided into folds."""

    def __init__(
        self, sample: Rows, effects: np.ndarray, sizes: dict[str, int], clocks: Clocks | None
    ) -> None:
        super().__init__()
        features, self._clocks = sample.features, clocks
        dense = [name for name, values in features.items() if isinstance(values, tf.Tensor)]
        self._ids = sorted(name for name in dense if name in sizes and name != CROSSES)
        # With room for -1, which a vocabulary without an extra bucket gives an unseen value.
        self._stride = 1 + max((sizes[name] for name in self._ids), default=0)
        numeric = {
            name for name in dense if name not in sizes and features[name].dtype != tf.string
        }
        self._scaled = {NUMBERS, RANKS, MISSING} <= numeric and (
            features[NUMBERS].shape == features[RANKS].shape == features[MISSING].shape
        )
        self._plain = sorted(numeric - ({NUMBERS, RANKS, MISSING} if self._scaled else set()))
        self._members = np.empty(0, np.int64)
        if SETS in sizes and isinstance(features.get(SETS), tf.SparseTensor):
            members, counts = np.unique(features[SETS].values, return_counts=True)
            self._members = members[np.argsort(-counts, kind="stable")[:_MAX_SET_MEMBERS]]

        numbers = self._numbers(features).numpy()
        self._kept = _strongest(numbers, effects)
        self._centre = np.ma.masked_invalid(numbers).mean(axis=0).filled(0).astype(np.float32)
        self._scale = 1 / _spread(numbers)
        if self._scaled:
            tails = self._tails(features).numpy()
            # Powers of two, so that the model does not hold one row's value.
            self._tail_ends = [
                sign * np.exp2(np.ceil(np.log2((sign * tails).max(axis=0).clip(1))))
                for sign in (-1, 1)
            ]
            long = np.ptp(tails, axis=0) > 1
            self._tail_scale = (long / tails.std(axis=0).clip(1)).astype(np.float32)
        keys = self._keys(features).numpy()
        self.keys = self.hold(np.append(np.unique(keys), np.iinfo(np.int64).max))
        self.levels = np.array([len(np.unique(column)) for column in keys.T], int)
        self._varying = np.flatnonzero(np.ptp(self._basis(features), axis=0))
        self.is_empty = not len(self._kept) and not np.any(self.levels > 1)

    def call(self, features: Tensors, linear: bool) -> Columns:
        """Trees that correct a linear model leave the trend to it, as the network does."""
        shown = self._shown(features, "network" if linear else "trees")
        keys = self._keys(features)
        found = places_among(self.keys.value[None], tf.reshape(keys, [1, -1]))
        found = tf.reshape(found, tf.shape(keys))
        known = tf.gather(self.keys.value, found) == keys
        return Columns(
            tf.gather(self._numbers(shown), self._kept, axis=1),
            tf.gather(self._basis(features), self._varying, axis=1) if linear else None,
            tf.ensure_shape(tf.where(known, found, self.keys.shape[0] - 1), keys.shape),
        )

    def _numbers(self, features: Tensors) -> tf.Tensor:
        parts = [tf.zeros([_count(features), 0])]
        if self._scaled:
            parts.append(matrix(tf.where(features[MISSING] > 0, np.nan, features[NUMBERS])))
        parts += [matrix(features[name]) for name in self._plain]
        if len(self._members):
            sets = features[SETS]
            held = tf.cast(sets.values[:, None] == self._members, tf.float32)
            parts.append(tf.math.unsorted_segment_sum(held, sets.indices[:, 0], _count(features)))
        return tf.concat(parts, axis=1)

    def _basis(self, features: Tensors) -> tf.Tensor:
        """Each number and, if it has a rank, that rank with a bend in the middle."""
        shown = self._shown(features, "linear")
        standard = (self._numbers(shown) - self._centre) * self._scale
        standard = tf.where(tf.math.is_nan(standard), 0.0, tf.clip_by_value(standard, -6, 6))
        parts = [tf.gather(standard, self._kept, axis=1)]
        if self._scaled:
            ranks, missing = (self._of_scaled(shown[name]) for name in (RANKS, MISSING))
            tails = tf.clip_by_value(self._tails(shown), *self._tail_ends) * self._tail_scale
            parts.append(tails)
            parts += [(ranks - 0.5) * _RANK_SCALE, tf.abs(ranks - 0.5) * 2, missing]
        if self._clocks:
            parts.append(_RANK_SCALE * self._clocks.time(features))
        return tf.concat(parts, axis=1)

    def _tails(self, features: Tensors) -> tf.Tensor:
        """What the bound on `numbers` took off, so that a straight line can stay straight."""
        numbers = self._of_scaled(features[NUMBERS])
        return unsqueezed(numbers) - numbers

    def _of_scaled(self, values: tf.Tensor) -> tf.Tensor:
        return tf.gather(matrix(values), self._kept[self._kept < matrix(values).shape[1]], axis=1)

    def _shown(self, features: Tensors, learner: Learner) -> Tensors:
        return self._clocks.shown(features, learner) if self._clocks else features

    def _keys(self, features: Tensors) -> tf.Tensor:
        parts = [matrix(features[name], tf.int64) for name in self._ids]
        ids = tf.concat([tf.zeros([_count(features), 0], tf.int64), *parts], axis=1)
        ids = ids[:, :_MAX_CATEGORIES]
        return ids + np.arange(ids.shape[1], dtype=np.int64) * self._stride


@dataclass(frozen=True)
class Encoding:
    """Each category as the mean label of its rows, drawn toward the mean of all rows."""

    # `[slots, statistics]`. The last statistic is the number of rows.
    table: np.ndarray
    # `[rows, columns, statistics]` of the rows that it was fitted on. In a column of many
    # categories a row's own label would show through, so those come from other rows.
    fitted: np.ndarray

    @classmethod
    def fit(
        cls,
        slots: np.ndarray,
        effects: np.ndarray,
        weights: np.ndarray,
        hashes: np.ndarray,
        design: Design,
    ) -> "Encoding":
        size, few = design.keys.shape[0], has_few_levels(design)
        effects = effects - np.average(effects, axis=0, weights=weights)
        effects /= max(np.average(np.sum(effects**2, axis=1), weights=weights), 1e-12) ** 0.5
        amounts = np.c_[effects, np.ones(len(effects))] * weights[:, None]
        folds = hashes // 1009 % _ENCODING_FOLDS
        table = np.zeros((size, amounts.shape[1]), np.float32)
        fitted = np.zeros((*slots.shape, amounts.shape[1]), np.float32)
        for column, own in enumerate(slots.T):
            seen, own = np.unique(own, return_inverse=True)
            cells, count = own * _ENCODING_FOLDS + folds, len(seen) * _ENCODING_FOLDS
            by_fold = np.stack([np.bincount(cells, part, count) for part in amounts.T], axis=1)
            by_fold = by_fold.reshape(len(seen), _ENCODING_FOLDS, -1)
            sums = by_fold.sum(axis=1)
            # The variance between categories, beyond chance, says how far to trust their means.
            between = np.sum(sums[:, :-1] ** 2 / sums[:, -1:].clip(1e-9)) - len(seen)
            prior = max(1 / max(between / weights.sum(), 1 / _HEAVIEST_PRIOR) - 1, 1)
            table[seen, :-1], table[seen, -1] = sums[:, :-1] / (sums[:, -1:] + prior), sums[:, -1]
            fitted[:, column] = table[seen][own]
            if not few[column]:
                others = sums[own] - by_fold[own, folds]
                fitted[:, column, :-1] = others[:, :-1] / (others[:, -1:] + prior)
        return cls(table, fitted)


def has_few_levels(design: Design) -> np.ndarray:
    few = design.levels <= _FEW_LEVELS
    return few & (np.cumsum(design.levels * few) <= _MAX_INDICATORS)


def tree_matrix(numbers: tf.Tensor, encoded: tf.Tensor, design: Design) -> tf.Tensor:
    """Beside its mean label, a category among many also shows how common it is."""
    counts = tf.gather(encoded[:, :, -1], np.flatnonzero(~has_few_levels(design)), axis=1)
    width = encoded.shape[1] * (encoded.shape[2] - 1)
    means = tf.reshape(encoded[:, :, :-1], [tf.shape(numbers)[0], width])
    return tf.concat([numbers, means, counts], axis=1)


def effects_of(labels: np.ndarray, classes: int) -> np.ndarray:
    """The label as columns of numbers: itself, or indicators of the commonest classes."""
    if classes <= 2:
        return labels[:, None].astype(np.float64)
    commonest = np.argsort(-np.bincount(labels, minlength=classes), kind="stable")
    return (labels[:, None] == np.sort(commonest[:_ENCODED_CLASSES])).astype(np.float64)


def _count(features: Tensors) -> tf.Tensor:
    return tf.shape(next(iter(features.values())))[0]


def _spread(numbers: np.ndarray) -> np.ndarray:
    """Infinite for a constant. The range keeps a rare flag from becoming huge."""
    known = np.ma.masked_invalid(numbers.astype(np.float64))
    spread = np.maximum(known.std(axis=0), known.ptp(axis=0) / 6).filled(0)
    return np.where(known.ptp(axis=0).filled(0) > 0, spread, np.inf).astype(np.float32)


def _strongest(numbers: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """The columns that vary or, if those are too many, that go most closely with the label."""
    varying = np.flatnonzero(np.ptp(np.nan_to_num(numbers, nan=1e9), axis=0))
    scaled = np.nan_to_num(numbers / _spread(numbers))[:, varying]
    strengths = np.linalg.norm(scaled.T @ (effects - effects.mean(axis=0)), axis=1)
    return np.sort(varying[np.argsort(-strengths, kind="stable")[:_MAX_NUMBERS]])
