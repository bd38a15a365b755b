"""AdamW for dense weights, and Adagrad for the looked-up rows of tables.

Keras's optimizers trace a dozen operations for each variable, and its Adam rewrites a whole table
on every step. These are TensorFlow's fused kernels, and a step touches only the rows that it used.
"""

from collections.abc import Sequence

import keras
import tensorflow as tf

WARM_UP_STEPS = 20
BETA_1, BETA_2, EPSILON = 0.9, 0.98, 1e-8
# Adagrad's rate, as a multiple of Adam's.
TABLE_RATE = 40.0
# Until the root of its squared gradients outweighs this, a row learns in proportion to its
# examples. That keeps rare words and categories near zero.
TABLE_PRIOR = 0.3


class Optimizer:
    def __init__(self, variables: Sequence[keras.Variable], weight_decay: float, batch_size: int):
        self._variables = variables
        self._weight_decay, self._batch_size = weight_decay, batch_size
        self._steps = tf.Variable(0.0)
        self._moments = [
            [tf.Variable(tf.zeros(variable.shape, variable.dtype)) for _ in range(2)]
            for variable in variables
        ]

    def reset(self) -> None:
        for state in tf.nest.flatten([self._steps, self._moments]):
            state.assign(tf.zeros_like(state))

    def apply(self, gradients: Sequence[tf.Tensor | None], rate: tf.Tensor) -> None:
        steps = self._steps.assign_add(1.0)
        rate *= tf.square(tf.minimum(1.0, steps / WARM_UP_STEPS))
        adam = {"beta1_power": BETA_1**steps, "beta2_power": BETA_2**steps, "lr": rate}
        adam |= {"beta1": BETA_1, "beta2": BETA_2, "epsilon": EPSILON}
        decay = rate * self._weight_decay
        for variable, gradient, (mean, squares) in zip(
            self._variables, gradients, self._moments, strict=True
        ):
            weights = variable.value
            if isinstance(gradient, tf.IndexedSlices):
                self._update_rows(weights, squares, gradient, rate)
            elif gradient is not None:
                if "kernel" in variable.name:
                    tf.raw_ops.ResourceApplyGradientDescent(
                        var=weights.handle, alpha=decay, delta=weights
                    )
                tf.raw_ops.ResourceApplyAdam(
                    var=weights.handle, m=mean.handle, v=squares.handle, grad=gradient, **adam
                )
            if variable.constraint is not None:
                variable.assign(variable.constraint(variable))

    def _update_rows(
        self, table: tf.Variable, squares: tf.Variable, gradient: tf.IndexedSlices, rate: tf.Tensor
    ) -> None:
        rows, positions = tf.unique(gradient.indices)
        # The gradient of the batch's total loss, so that TABLE_PRIOR holds at any batch size.
        summed = _sums(gradient.values, positions, tf.size(rows))
        tf.raw_ops.ResourceSparseApplyAdagradV2(
            var=table.handle,
            accum=squares.handle,
            lr=rate * TABLE_RATE,
            epsilon=TABLE_PRIOR,
            grad=summed * self._batch_size,
            indices=rows,
        )


def _sums(values: tf.Tensor, positions: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    if values.shape[1:] != [1]:
        return tf.math.unsorted_segment_sum(values, positions, count)
    # Ten times as fast for single numbers. As one row, they are added in a fixed order.
    sums = tf.raw_ops.DenseBincount(input=positions[None], size=count, weights=tf.transpose(values))
    return tf.transpose(sums)
