"""A model that its author compiled: its loss, metrics and optimizer mean what they do in Keras."""

import inspect
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from modules.errors import InputError
from modules.model import fields, objective
from modules.model.rows import Rows
from modules.model.target import Target
from modules.task.learning import Train
from modules.tensors import Tensors

# A linear output is negative in about half of the probes.
_PROBES = 20
# An untrained model whose outputs are larger than this is scaling them to the label's units.
_LARGEST_UNSCALED = 30
_TINY = 1e-30


class Compiled(keras.Model):
    """Gives the outputs that all models share: a standardised number, or logits less the prior.

    An output that can take any value is read as just that. One that ends in a sigmoid, a softmax
    or the like is read as Keras's users mean it: as probabilities, or in the label's own units.
    """

    def __init__(self, model: keras.Model, target: Target, sample: Rows) -> None:
        super().__init__()
        self.inner, self._target = model, target
        features = next(sample.slices(most_rows=64)).features
        untrained, probed = model(features).numpy(), _probe(model, features)
        self._two_units = target.binary and untrained.shape[1] == 2
        self._is_final = probed.min() >= 0 and (not target.classes or probed.max() <= 1)
        if not target.classes and np.abs(untrained).mean() > _LARGEST_UNSCALED:
            self._is_final = True
        loss = getattr(model, "loss", None)
        self._loss = keras.losses.get(loss[0] if isinstance(loss, list | tuple) else loss)
        self.built = True

    def call(self, features: Tensors, training: bool = False) -> tf.Tensor:
        return self._shared(self.inner(features, training=training))

    def batch_loss(self, rows: Rows, training: bool) -> tf.Tensor:
        """The batch's mean loss, with the layers' penalties. Validation updates the metrics."""
        features = rows.features
        own = self.inner(features, training=training)
        truth, predicted = self._truth(rows.labels), self._predicted(own)
        if not training:
            self.inner.compute_metrics(features, truth, predicted, rows.weights)
        if self._loss is not None:
            return self.inner.compute_loss(features, truth, predicted, rows.weights, training)
        losses = objective.row_losses(self._shared(own), rows.labels, self._target)
        return tf.add_n([tf.reduce_mean(losses * rows.weights), *self.inner.losses])

    def take_metrics(self) -> dict[str, float]:
        results = self.inner.get_metrics_result()
        self.inner.reset_metrics()
        return {name: float(np.mean(value)) for name, value in results.items() if name != "loss"}

    def _shared(self, own: tf.Tensor) -> tf.Tensor:
        target = self._target
        if not target.classes:
            if not self._is_final:
                return own
            if target.loss == "poisson":
                return tf.math.log(tf.maximum(own / target.mean, _TINY))
            return (own - target.baseline) / target.deviation
        if self._is_final and target.binary and not self._two_units:
            own = tf.concat([1 - own, own], axis=1)
        logits = tf.math.log(tf.maximum(own, _TINY)) if self._is_final else own
        if target.binary and logits.shape[1] == 2:
            logits = logits[:, 1:] - logits[:, :1]
        return logits - target.prior_logits if self._is_final else logits

    def _predicted(self, own: tf.Tensor) -> tf.Tensor:
        """What the loss expects."""
        target = self._target
        wants_logits = bool(target.classes) and _wants_logits(self._loss, not self._is_final)
        if self._is_final and not wants_logits:
            return own
        if not target.classes:
            return fields.numbers(own, target)[:, None] - self._origin()
        logits = self._shared(own) + target.prior_logits
        if self._two_units:
            logits = tf.pad(logits, [[0, 0], [1, 0]])
        if wants_logits:
            return logits
        return tf.sigmoid(logits) if logits.shape[1] == 1 else tf.nn.softmax(logits)

    def _truth(self, labels: tf.Tensor) -> tf.Tensor:
        if not self._target.classes:
            return labels[:, None] - self._origin()
        name = _name(self._loss)
        if "sparse" not in name and (
            "categorical" in name or ("binary" in name and self._two_units)
        ):
            return tf.one_hot(labels, len(self._target.classes))
        return labels[:, None]

    def _origin(self) -> float:
        """Keras works in float32, where labels far from zero would lose their differences."""
        return self._target.mean if fields.needs_float64(self._target) and not self._is_final else 0


class KerasOptimizer:
    """The optimizer given to `compile`, at its own learning rate or schedule."""

    def __init__(
        self, optimizer: keras.Optimizer, variables: Sequence[keras.Variable], settings: Train
    ) -> None:
        for name in ("learning_rate", "weight_decay"):
            if getattr(settings, name) != Train.model_fields[name].default:
                raise InputError(
                    f"train.{name} would have no effect, since build_model compiles the model with"
                    f" {type(optimizer).__name__}. Give it to that optimizer, or pass"
                    " optimizer=None to compile."
                )
        self._optimizer, self._variables = optimizer, variables
        optimizer.build(variables)
        self._initial = [variable.numpy() for variable in optimizer.variables]

    def reset(self) -> None:
        for variable, value in zip(self._optimizer.variables, self._initial, strict=True):
            variable.assign(value)

    def apply(self, gradients: Sequence[tf.Tensor | None], rate: tf.Tensor) -> None:
        self._optimizer.apply(list(gradients), self._variables)


def _probe(model: keras.Model, features: Tensors) -> np.ndarray:
    """The outputs under several random sets of weights, which show the range that they can take."""
    random, variables = np.random.default_rng(0), model.trainable_variables
    initial, outputs = [variable.numpy() for variable in variables], []
    for _ in range(_PROBES):
        for variable in variables:
            variable.assign(random.normal(size=variable.shape))
        outputs.append(model(features).numpy())
    for variable, value in zip(variables, initial, strict=True):
        variable.assign(value)
    return np.nan_to_num(outputs)


def _name(loss: Any) -> str:
    return str(getattr(loss, "__name__", type(loss).__name__)).lower()


def _wants_logits(loss: Any, otherwise: bool) -> bool:
    """A loss that does not say gets the model's own kind of output."""
    if loss is None:
        return False
    if isinstance(loss, keras.losses.Loss):
        return bool(loss.get_config().get("from_logits", otherwise))
    parameter = inspect.signature(loss).parameters.get("from_logits")
    return otherwise if parameter is None else parameter.default is True
