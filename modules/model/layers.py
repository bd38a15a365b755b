"""Small pieces that the models share."""

import math

import keras
import numpy as np
import tensorflow as tf


class Fixed(keras.layers.Layer):
    """A layer that holds arrays. They are variables, since a graph's constants load slowly."""

    def hold(self, value: np.ndarray) -> keras.Variable:
        variable = self.add_weight(
            shape=value.shape, dtype=value.dtype.name, initializer="zeros", trainable=False
        )
        variable.assign(value)
        return variable


def matrix(values: tf.Tensor, dtype: tf.DType = tf.float32) -> tf.Tensor:
    return tf.reshape(tf.cast(values, dtype), [-1, math.prod(values.shape[1:])])


def places_among(edges: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """`tf.searchsorted` of matrices. That function fails when there are no values."""
    return tf.raw_ops.LowerBound(sorted_inputs=edges, values=values)
