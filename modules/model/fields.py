"""From a model's outputs to the fields of a prediction, inside the exported graph."""

import tensorflow as tf

from modules.model.target import Target
from modules.task import PROBABILITIES, PROBABILITY
from modules.task.label import LOWER, UPPER
from modules.tensors import Tensors

# float32 has seven digits. A label this many deviations from zero would keep under five of them.
_FLOAT32_DEVIATIONS = 100
# Keeps a predicted count finite.
_LARGEST_EXPONENT = 30.0


def prediction_fields(outputs: tf.Tensor, target: Target, name: str) -> Tensors:
    """`name` is the field of the predicted number or class."""
    if not target.classes:
        return _number_fields(outputs, target, name)
    logits = outputs + target.prior_logits
    if target.binary:
        probability = tf.sigmoid(logits[:, 0])
        chosen = tf.cast(probability > target.threshold, tf.int32)
        return {name: tf.gather(target.classes, chosen), PROBABILITY: probability}
    probabilities = tf.nn.softmax(logits)
    return {
        name: tf.gather(target.classes, tf.argmax(probabilities, axis=1)),
        PROBABILITY: tf.reduce_max(probabilities, axis=1),
        PROBABILITIES: probabilities,
    }


def numbers(outputs: tf.Tensor, target: Target) -> tf.Tensor:
    """`[n]`, float64, in the label's units."""
    values = tf.cast(outputs[:, 0], tf.float64)
    if target.loss == "poisson":
        return tf.exp(tf.minimum(values, _LARGEST_EXPONENT)) * target.mean
    return values * target.deviation + target.baseline


def needs_float64(target: Target) -> bool:
    size = abs(target.mean)
    return size > _FLOAT32_DEVIATIONS * target.deviation or size + target.deviation > 1e30


def _number_fields(outputs: tf.Tensor, target: Target, name: str) -> Tensors:
    fields = {name: numbers(outputs, target)}
    if target.interval:
        # A model with an interval has a second output: the log of the noise, in deviations.
        noise = tf.exp(tf.cast(outputs[:, 1], tf.float64)) * target.deviation
        for bound, multiple in zip((LOWER, UPPER), target.interval, strict=True):
            fields[bound] = fields[name] + noise * multiple
    if target.never_negative:
        fields = {field: tf.nn.relu(values) for field, values in fields.items()}
    if needs_float64(target):
        return fields
    return {field: tf.cast(values, tf.float32) for field, values in fields.items()}
