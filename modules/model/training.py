"""The training loop: whole rounds of steps run inside one TensorFlow call."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import keras
import numpy as np
import tensorflow as tf

from modules.errors import InputError
from modules.model.optimizer import Optimizer
from modules.model.target import Target
from modules.model.training_data import TrainingData, encoded_labels
from modules.task.learning import Train
from modules.tensors import Tensors

FIXED_ROUNDS = 5
# Up to this size, the validation rows are too many to spare: training starts again with them.
SMALL_TABLE_ROWS = 10_000
# There are more rows then, and the rate falls.
REFIT_LENGTH = 1.2
SHORTEST_ROUND = 10
# A round is this share of the steps before it.
ROUND_GROWTH = 0.15
# Weights are averaged over about three rounds, from several snapshots in each.
SNAPSHOTS, SNAPSHOT_WEIGHT = 4, 0.15
PATIENCE_ROUNDS, PATIENCE_STEPS = 3, 200
# A smaller share of the first validation loss is no gain.
LEAST_GAIN = 2e-4
# Training ends here at the latest; a table so large that it needs more gets MAX_EPOCHS.
SMALL_TABLE_STEPS, LARGE_TABLE_STEPS, MAX_EPOCHS = 1500, 6000, 10


@dataclass
class History:
    steps: list[int] = field(default_factory=list)
    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    kept_step: int = 0


def train(model: keras.Model, target: Target, data: TrainingData, settings: Train) -> History:
    small = data.rows <= SMALL_TABLE_ROWS
    batch_size = settings.batch_size or (256 if small else 512)
    loop = _Loop(model, target, data, settings, batch_size)
    if settings.max_steps is not None:
        _train_exactly(loop, settings.max_steps)
        return loop.history
    initial = model.get_weights()
    epoch = data.rows // batch_size
    most_steps = max(SMALL_TABLE_STEPS if small else LARGE_TABLE_STEPS, MAX_EPOCHS * epoch)
    _train_until_no_gain(loop, epoch, most_steps)
    if small:
        model.set_weights(initial)
        loop.restart(data.all_batches(batch_size))
        loop.run(_falling_rates(math.ceil(loop.history.kept_step * REFIT_LENGTH)))
    return loop.history


def _train_exactly(loop: "_Loop", steps: int) -> None:
    for round_rates in np.array_split(_falling_rates(steps), FIXED_ROUNDS):
        if len(round_rates):
            loop.record(loop.run(round_rates))
    loop.history.kept_step = steps


def _train_until_no_gain(loop: "_Loop", epoch: int, most_steps: int) -> None:
    """Leaves the model with the averaged weights that had the lowest validation loss."""
    model, history = loop.model, loop.history
    best_loss, best_weights = math.inf, model.get_weights()
    average = loop.trainable_weights()
    idle_rounds = last_gain = 0
    while loop.steps < most_steps:
        length = max(SHORTEST_ROUND, epoch // 20, ROUND_GROWTH * loop.steps) / SNAPSHOTS
        losses = []
        for _ in range(SNAPSHOTS):
            losses.append(loop.run(np.ones(math.ceil(length))))
            latest = loop.trainable_weights()
            for mean, weights in zip(average, latest, strict=True):
                mean += SNAPSHOT_WEIGHT * (weights - mean)
        loop.set_trainable_weights(average)
        loss = loop.record(float(np.mean(losses)))
        idle_rounds += 1
        if loss < best_loss - LEAST_GAIN * history.validation_loss[0]:
            idle_rounds, last_gain = 0, loop.steps
        if loss < best_loss:
            best_loss, best_weights, history.kept_step = loss, model.get_weights(), loop.steps
        if idle_rounds >= PATIENCE_ROUNDS and loop.steps - last_gain >= PATIENCE_STEPS:
            break
        loop.set_trainable_weights(latest)
    model.set_weights(best_weights)


def _falling_rates(steps: int) -> np.ndarray:
    """Falling to zero in the second half settles the weights, as averaging them does."""
    return np.minimum(1.0, np.linspace(2, 0, steps, endpoint=False))


class _Loop:
    def __init__(
        self,
        model: keras.Model,
        target: Target,
        data: TrainingData,
        settings: Train,
        batch_size: int,
    ) -> None:
        self.model = model
        self.history = History()
        self.steps = 0
        self._target, self._rate = target, settings.learning_rate
        self._batches = iter(data.batches(batch_size))
        self._validation = data.validation
        if not model.built:
            model(next(self._batches)[0])
        self._variables = model.trainable_variables
        self._optimizer = Optimizer(self._variables, settings.weight_decay, batch_size)
        stepping = tf.type_spec_from_value(self._batches), tf.TensorSpec([None])
        self._steps = tf.function(self._run_steps, stepping, autograph=False)
        self._validate = tf.function(
            self._total_loss, data.validation.element_spec, autograph=False
        )

    def run(self, rate_shares: np.ndarray) -> float:
        """Takes one step for each share of the learning rate, and returns the mean loss."""
        self.steps += len(rate_shares)
        rates = tf.constant(self._rate * rate_shares, tf.float32)
        return self._checked(self._steps(self._batches, rates))

    def record(self, loss: float) -> float:
        """Ends a round of the history, and returns the validation loss."""
        total, rows = np.sum([self._validate(*batch) for batch in self._validation], axis=0)
        self.history.steps.append(self.steps)
        self.history.loss.append(loss)
        self.history.validation_loss.append(self._checked(total / rows))
        return self.history.validation_loss[-1]

    def restart(self, batches: tf.data.Dataset) -> None:
        self._batches = iter(batches)
        self._optimizer.reset()

    def trainable_weights(self) -> list[np.ndarray]:
        return [np.array(variable.numpy()) for variable in self._variables]

    def set_trainable_weights(self, weights: list[np.ndarray]) -> None:
        for variable, value in zip(self._variables, weights, strict=True):
            variable.value.assign(value)

    def _checked(self, loss: tf.Tensor) -> float:
        if not math.isfinite(loss):
            raise InputError(
                f"Training diverged: the loss is not a number by step {self.steps}. Lower"
                " train.learning_rate, or check that preprocess_fn gives finite values."
            )
        return float(loss)

    def _run_steps(self, batches: Iterator, rates: tf.Tensor) -> tf.Tensor:
        def step(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            features, labels = next(batches)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(self._losses(features, labels, training=True))
                penalised = tf.add_n([loss, *self.model.losses])
            weights = [variable.value for variable in self._variables]
            self._optimizer.apply(tape.gradient(penalised, weights), rates[index])
            return index + 1, total + loss

        steps = tf.size(rates)
        _, total = tf.while_loop(
            lambda index, _: index < steps, step, (0, 0.0), parallel_iterations=1
        )
        return total / tf.cast(steps, tf.float32)

    def _total_loss(self, features: Tensors, labels: tf.Tensor) -> tf.Tensor:
        losses = self._losses(features, labels, training=False)
        return tf.stack([tf.reduce_sum(losses), tf.cast(tf.size(losses), tf.float32)])

    def _losses(self, features: Tensors, labels: tf.Tensor, training: bool) -> tf.Tensor:
        target = self._target
        outputs = self.model(features, training=training)
        truth = encoded_labels(labels, target)
        if not target.classes:
            return tf.square(outputs[:, 0] - truth)
        logits = outputs + target.prior_logits
        if target.binary:
            return tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(truth, tf.float32), logits[:, 0])
        return tf.nn.sparse_softmax_cross_entropy_with_logits(truth, logits)
