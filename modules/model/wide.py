"""The wide half: one weight for each category, cross and term that training saw."""

import keras
import numpy as np
import scipy.sparse
import tensorflow as tf

from modules.model.layers import Fixed

MAX_WEIGHTS = 2_000_000
# Categories learn slowly here, since the deep half has them too.
CATEGORY_SCALE = 0.05
# A term's effect is estimated as if this many average rows held it too.
PRIOR_ROWS = 5
# Spark's `regParam` in the tutorial.
WORDS_PENALTY = 0.01


class Bag(Fixed):
    """Sums the scaled weights of each row's ids. An id with a scale of zero has no weight."""

    def __init__(
        self,
        scales: np.ndarray,
        outputs: int,
        unit_length: bool = False,
        penalties: np.ndarray | None = None,
    ) -> None:
        """Each use of an id adds its penalty, times its squared weight, to the loss."""
        super().__init__()
        self._unit_length = unit_length
        kept = np.flatnonzero(scales)
        slots = np.zeros(len(scales), np.int32)
        slots[kept] = np.arange(1, len(kept) + 1)

        def by_slot(values: np.ndarray) -> keras.Variable:
            return self.hold(np.append(0, values[kept]).astype(np.float32)[:, None])

        self.slots, self.scales = self.hold(slots), by_slot(scales)
        self.penalties = None if penalties is None else by_slot(penalties)
        self.table = self.add_weight(shape=(len(kept) + 1, outputs), initializer="zeros")

    def call(self, ids: tf.Tensor | tf.SparseTensor, training: bool = False) -> tf.Tensor:
        rows, values, count = _entries(ids)
        slots = tf.gather(self.slots.value, values)
        weights, scales = tf.gather(self.table.value, slots), tf.gather(self.scales.value, slots)
        if training and self.penalties is not None:
            total = tf.reduce_sum(tf.gather(self.penalties.value, slots) * tf.square(weights))
            self.add_loss(total / tf.cast(count, tf.float32))
        sums = _row_sums(weights * scales, rows, count)
        if not self._unit_length:
            return sums
        squares = _row_sums(tf.square(scales), rows, count)
        return sums * tf.math.rsqrt(squares + 1e-12)


def category_bag(ids: tf.Tensor, size: int, outputs: int) -> Bag:
    return Bag(_common(_counts(ids, size), outputs) * CATEGORY_SCALE, outputs)


def word_bag(ids: tf.SparseTensor, size: int, outputs: int) -> Bag:
    """The tutorial's logistic regression: plain counts, with an L2 penalty."""
    counts = _counts(ids, size)
    rows = counts.shape[0]
    # It sets the pace of learning, and leaves the optimum as it is.
    scale = np.sqrt(rows / max(counts.power(2).sum(), 1))
    # Spread over a word's uses, so that the update stays sparse.
    penalties = WORDS_PENALTY / 2 * scale**2 * rows / np.ravel(counts.sum(axis=0)).clip(1)
    return Bag(scale * _common(counts, outputs, least=1), outputs, penalties=penalties)


def term_bag(ids: tf.SparseTensor, size: int, outputs: int, labels: np.ndarray) -> Bag:
    """Each term is scaled by how far the labels of its rows are from the average, as in NBSVM."""
    counts = _counts(ids, size)
    kept = np.flatnonzero(_common(counts, outputs))
    by_term = counts[:, kept].T
    if labels.dtype.kind == "f":
        rows = np.asarray(by_term.sum(axis=1))
        effects = by_term @ (labels - labels.mean())[:, None] / (rows + PRIOR_ROWS)
    else:
        classes = np.unique(labels, return_inverse=True)[1]
        one_hot = scipy.sparse.eye(classes.max() + 1, format="csr")[classes]
        shares = np.asarray(one_hot.mean(axis=0))
        effects = np.log((by_term @ one_hot).toarray() / shares + PRIOR_ROWS)
        effects -= effects.mean(axis=1, keepdims=True)
    scales = np.zeros(size)
    scales[kept] = np.linalg.norm(effects, axis=1) + 1e-2
    return Bag(scales, outputs, unit_length=True)


def _entries(ids: tf.Tensor | tf.SparseTensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Each id's row, the ids, and the number of rows."""
    if isinstance(ids, tf.SparseTensor):
        return ids.indices[:, 0], ids.values, ids.dense_shape[0]
    values = tf.reshape(ids, [-1])
    return tf.range(tf.size(values)) // int(np.prod(ids.shape[1:])), values, tf.shape(ids)[0]


def _row_sums(values: tf.Tensor, rows: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """`rows` ascend, which makes it six times as fast. The last ones may have no value."""
    sums = tf.math.segment_sum(values, rows)
    return tf.pad(sums, [[0, tf.cast(count, tf.int32) - tf.shape(sums)[0]], [0, 0]])


def _counts(ids: tf.Tensor | tf.SparseTensor, size: int) -> scipy.sparse.csr_matrix:
    rows, values, count = map(np.asarray, _entries(ids))
    starts = np.searchsorted(rows, np.arange(count + 1))
    entries = np.ones(len(values), np.float32), values.astype(np.int32), starts
    counts = scipy.sparse.csr_matrix(entries, shape=(count, size))
    counts.check_format()
    counts.sum_duplicates()
    return counts


def _common(counts: scipy.sparse.csr_matrix, outputs: int, least: int = 2) -> np.ndarray:
    """Whether each id is in `least` rows or more, and among the commonest that fit."""
    rows = counts.getnnz(axis=0)
    seen = np.flatnonzero(rows)
    rows[seen[np.argsort(-rows[seen], kind="stable")[MAX_WEIGHTS // outputs :]]] = 0
    return rows >= least
