"""Bounds around a predicted number: trees learn where it errs, and validation rows by how much."""

import keras
import numpy as np
import tensorflow as tf

from modules.model import boosting, decisions, fields
from modules.model.rows import Rows
from modules.model.target import Target
from modules.model.training_data import TrainingData
from modules.task.learning import ModelSection
from modules.tensors import Tensors

_PREDICTION = "the prediction"
# No row is taken to have less noise than this share of the average.
_LEAST_NOISE = 0.01
_NOISE_TREES = ModelSection(trees=100, leaves=7, leaf_rows=30, tree_rate=0.2, column_share=1.0)


class WithNoise(keras.Model):
    """Adds an output: the log of the error to expect, in deviations of the label."""

    def __init__(self, model: keras.Model, noise: boosting.Boosted, level: float) -> None:
        super().__init__()
        self.model, self.noise, self._level = model, noise, level
        self.built = True

    def call(self, features: Tensors, training: bool = False) -> tf.Tensor:
        outputs = self.model(features, training=False)
        return tf.concat([outputs, self.log_noise(features, outputs)], axis=1)

    def log_noise(self, features: Tensors, outputs: tf.Tensor) -> tf.Tensor:
        return self.noise.call({**features, _PREDICTION: outputs}) + self._level


def with_interval(
    model: keras.Model,
    held_out: np.ndarray,
    coverage: float,
    data: TrainingData,
    target: Target,
    sizes: dict[str, int],
) -> tuple[WithNoise, Target]:
    """`held_out` are the outputs for the validation rows, from before the model learned them."""
    rows, validation = data.sample_rows(), data.validation
    outputs = tf.concat([model(part.features, training=False) for part in rows.slices()], axis=0)
    errors = np.abs(_errors(outputs, rows, target))
    errors += _LEAST_NOISE * errors.mean() + 1e-9
    noisy = Rows.of({**rows.columns, _PREDICTION: outputs}, errors, rows.weights.numpy())
    tenth = max(1, noisy.size // 10)
    learned = TrainingData.in_memory(noisy.part(tenth, noisy.size), noisy.part(0, tenth))
    scale = Target(mean=errors.mean(), deviation=errors.mean(), loss="poisson")
    noise = boosting.Booster(learned, scale, sizes, None, _NOISE_TREES, 0).fit(False, True)()
    bounded = WithNoise(model, noise.model, float(np.log(scale.mean)))

    expected = np.exp(bounded.log_noise(validation.features, tf.constant(held_out))[:, 0])
    scaled = _errors(held_out, validation, target) / expected
    multiples = decisions.interval_multiples(coverage, scaled, validation.weights.numpy())
    return bounded, target.model_copy(update={"interval": multiples})


def _errors(outputs: tf.Tensor, rows: Rows, target: Target) -> np.ndarray:
    return (rows.labels - fields.numbers(outputs, target)).numpy() / target.deviation
