"""The deep half: several small networks, held in one set of batched weights and averaged."""

import itertools

import keras
import numpy as np
import tensorflow as tf

from modules.task.learning import ModelSection

MAX_MEMBERS = 8
# Each member needs its own passes over the data, so members times rows is bounded, as is size.
MEMBER_ROWS, MEMBER_INPUTS = 64_000, 2000
DROPOUT, DROPOUT_ROWS = 0.1, 10_000
CURVE_PIECES, CURVE_WIDTH = 32, 2
# So many rows can place a step in a number more exactly.
FINE_CURVE_ROWS, FINE_CURVE_PIECES = 300_000, 128
# Adam moves all weights alike, so a weight that should learn faster is multiplied by a gain.
CURVE_GAIN, GATE_GAIN = 3.0, 5.0


class Ensemble(keras.layers.Layer):
    """In training each row goes to one member, so a step costs little more than one network's."""

    NAME = "ensemble"

    def __init__(
        self, width: int, ranks: int, outputs: int, settings: ModelSection, rows: int
    ) -> None:
        super().__init__(name=self.NAME)
        room = min(MAX_MEMBERS, MEMBER_ROWS // rows, MEMBER_INPUTS // width)
        self._members, self._ranks = settings.members or max(1, room), ranks
        usual_dropout = DROPOUT if rows <= DROPOUT_ROWS else 0.0
        self._dropout = usual_dropout if settings.dropout is None else settings.dropout
        self._pieces = FINE_CURVE_PIECES if rows >= FINE_CURVE_ROWS else CURVE_PIECES
        widths = [width + ranks * CURVE_WIDTH, *settings.hidden_units]
        if ranks:
            self.slopes = self._weight("curve_kernel", ranks, CURVE_WIDTH, self._pieces + 1)
        # One scale for each input, so that a useless one is soon turned down.
        self.gates = self._weight("gates", 1, widths[0])
        self.kernels, self.biases = [], []
        for fan_in, units in itertools.pairwise(widths):
            self.kernels.append(self._weight("kernel", fan_in, units, limit=fan_in**-0.5))
            self.biases.append(self._weight("bias", 1, units, limit=fan_in**-0.5))
        # From zero, so that the untrained model predicts the baseline.
        self.head = self._weight("head_kernel", widths[-1], outputs)

    def call(self, values: tf.Tensor, ranks: tf.Tensor | None, training: bool = False) -> tf.Tensor:
        hidden = self._by_member(values, training)
        if ranks is not None:
            hidden = tf.concat([hidden, self._curves(self._by_member(ranks, training))], axis=2)
        hidden *= 1 + GATE_GAIN * self.gates.value
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            hidden = tf.nn.relu(hidden @ kernel.value + bias.value)
            if training and self._dropout:
                hidden = tf.nn.dropout(hidden, self._dropout)
        if not training:
            return tf.einsum("mnh,mho->no", hidden, self.head.value) / self._members
        outputs = hidden @ self.head.value
        return tf.reshape(outputs, [-1, outputs.shape[-1]])[: tf.shape(values)[0]]

    def _by_member(self, values: tf.Tensor, training: bool) -> tf.Tensor:
        """`[members, rows, width]`."""
        if not training:
            return tf.tile(values[None], [self._members, 1, 1])
        padded = tf.pad(values, [[0, -tf.shape(values)[0] % self._members], [0, 0]])
        return tf.reshape(padded, [self._members, -1, values.shape[1]])

    def _curves(self, ranks: tf.Tensor) -> tf.Tensor:
        """Learned piecewise-linear functions of each rank. They give the sharp steps of a tree."""
        heights = tf.cumsum(self.slopes.value, axis=3)
        gain = CURVE_GAIN * (CURVE_PIECES / self._pieces) ** 0.5
        heights = gain * (heights - tf.reduce_mean(heights, axis=3, keepdims=True))
        table = tf.reshape(tf.transpose(heights, [0, 1, 3, 2]), [-1, CURVE_WIDTH])
        starts = np.arange(self._members * self._ranks, dtype=np.int32) * (self._pieces + 1)
        position = tf.clip_by_value(ranks * self._pieces, 0, self._pieces - 1e-3)
        knots = tf.cast(position, tf.int32) + starts.reshape(self._members, 1, self._ranks)
        shape = [self._members, -1, self._ranks * CURVE_WIDTH]
        low, high = (tf.reshape(tf.gather(table, at), shape) for at in (knots, knots + 1))
        share = tf.reshape(tf.stack([position - tf.floor(position)] * CURVE_WIDTH, axis=3), shape)
        return low + share * (high - low)

    def _weight(self, name: str, *shape: int, limit: float = 0.0) -> keras.Variable:
        start = keras.initializers.RandomUniform(-limit, limit) if limit else "zeros"
        return self.add_weight(shape=(self._members, *shape), initializer=start, name=name)
