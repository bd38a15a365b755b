"""The training loop: whole rounds of steps run inside one TensorFlow call."""

import math
from dataclasses import dataclass, field

import keras
import numpy as np
import tensorflow as tf

from modules.errors import InputError
from modules.model import objective
from modules.model.compiled import Compiled, KerasOptimizer
from modules.model.optimizer import Optimizer
from modules.model.rows import BATCH_BYTES, Rows
from modules.model.spool import Spool
from modules.model.target import Target
from modules.model.training_data import TrainingData
from modules.task.learning import Train

FIXED_ROUNDS = 5
# Up to this size, the validation rows are too many to spare: training starts again with them.
SMALL_TABLE_ROWS = 10_000
# There are more rows then, and the rate falls.
REFIT_LENGTH = 1.2
# Under a time split they are the latest rows, so a larger table goes on with them for a while,
# as does a small one after a warm start.
CATCH_UP_LENGTH = 0.3
BATCH_ROWS = 512
# Each time that the rows quadruple from here, the batch doubles: a step costs less for each row.
GROWTH_ROWS, MOST_GROWTH = 75_000, 16
# A step's time grows with the dense values in its batch, so a wide table's batch has few rows.
BATCH_VALUES, LEAST_BATCH_ROWS = 2**18, 32
SHORTEST_ROUND, LARGE_TABLE_ROUND = 10, 32
# A round is this share of the steps before it.
ROUND_GROWTH = 0.15
# Weights are averaged over about three rounds, from several snapshots in each.
SNAPSHOTS, SNAPSHOT_WEIGHT = 4, 0.15
PATIENCE_ROUNDS, PATIENCE_STEPS, WARM_PATIENCE_STEPS = 3, 200, 60
# A smaller share of the first validation loss is no gain.
LEAST_GAIN = 2e-4
# Steps cost more as the batch grows, so each further multiple must gain this share of the loss.
PAYING_GAIN = 1.5e-4
# A large table that took more steps than this has fine detail, which a high rate blurs.
HARD_STEPS, SETTLING_LENGTH = 800, 3
# Training ends here at the latest; a table so large that it needs more gets MAX_EPOCHS.
SMALL_TABLE_STEPS, LARGE_TABLE_STEPS, MAX_EPOCHS = 1500, 6000, 10


@dataclass
class History:
    steps: list[int] = field(default_factory=list)
    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    kept_step: int = 0
    # The validation values of the metrics that the model was compiled with.
    metrics: dict[str, list[float]] = field(default_factory=dict)
    # The share of each family of models in the blend.
    blend: dict[str, float] = field(default_factory=dict)
    warm_start: bool = False


def most_rows(settings: Train) -> int | None:
    """How many rows training can use, if that is known beforehand."""
    steps = settings.max_steps
    return None if steps is None else steps * (settings.batch_size or BATCH_ROWS)


def train(
    model: keras.Model,
    target: Target,
    data: TrainingData,
    settings: Train,
    earlier_steps: int | None = None,
) -> "Loop":
    """Learns from the fit part alone. `Loop.finish` then adds the validation part.

    After a warm start, `earlier_steps` is how many it took to learn the weights from nothing.
    """
    loop = Loop(model, target, data, settings, earlier_steps)
    if settings.max_steps is not None:
        _train_exactly(loop, settings.max_steps)
        return loop
    epoch = data.rows // loop.batch_size
    small = data.rows <= SMALL_TABLE_ROWS and not loop.has_own_optimizer
    usual_steps = (SMALL_TABLE_STEPS if small else LARGE_TABLE_STEPS) * loop.step_share
    most_steps = max(math.ceil(usual_steps), MAX_EPOCHS * epoch)
    _train_until_no_gain(loop, epoch, most_steps)
    if loop.growth > 1 and loop.history.kept_step > HARD_STEPS:
        _settle(loop)
    return loop


def _train_exactly(loop: "Loop", steps: int) -> None:
    for round_rates in np.array_split(_falling_rates(steps), FIXED_ROUNDS):
        if len(round_rates):
            loop.record(loop.run(round_rates))
    loop.history.kept_step = steps


def _train_until_no_gain(loop: "Loop", epoch: int, most_steps: int) -> None:
    """Leaves the model with the averaged weights that had the lowest validation loss."""
    model, history = loop.model, loop.history
    best_loss, best_weights = math.inf, model.get_weights()
    average = loop.trainable_weights()
    idle_rounds = last_gain = 0
    patience = WARM_PATIENCE_STEPS if history.warm_start else PATIENCE_STEPS
    shortest = max(SHORTEST_ROUND, min(epoch // 20, LARGE_TABLE_ROUND))
    while loop.steps < most_steps:
        length = max(shortest, ROUND_GROWTH * loop.steps) / SNAPSHOTS
        losses = []
        for _ in range(SNAPSHOTS):
            losses.append(loop.run(np.ones(math.ceil(length))))
            latest = loop.trainable_weights()
            for mean, weights in zip(average, latest, strict=True):
                mean += SNAPSHOT_WEIGHT * (weights - mean)
        loop.set_trainable_weights(average)
        loss = loop.record(float(np.mean(losses)))
        idle_rounds += 1
        paying = PAYING_GAIN * (loop.growth - 1) * abs(loss)
        if loss < best_loss - max(LEAST_GAIN * abs(history.validation_loss[0]), paying):
            idle_rounds, last_gain = 0, loop.steps
        if loss < best_loss:
            best_loss, best_weights, history.kept_step = loss, model.get_weights(), loop.steps
        if idle_rounds >= PATIENCE_ROUNDS and loop.steps - last_gain >= patience:
            break
        loop.set_trainable_weights(latest)
    model.set_weights(best_weights)


def _settle(loop: "Loop") -> None:
    """Goes on with a rate that falls to zero, and keeps the result if it is better."""
    history, weights = loop.history, loop.model.get_weights()
    best_loss = min(history.validation_loss)
    rates = np.linspace(1, 0, SETTLING_LENGTH * history.kept_step, endpoint=False)
    if loop.record(loop.run(rates)) < best_loss:
        history.kept_step = loop.steps
    else:
        loop.model.set_weights(weights)


def _batch_rows(data: TrainingData, usual: int, for_fixed_steps: bool) -> int:
    sample = data.fit.first
    room = sample.rows_within(BATCH_BYTES)
    if for_fixed_steps:
        return min(usual, room)
    dense = [values for values in sample.columns.values() if isinstance(values, tf.Tensor)]
    width = sum(math.prod(values.shape[1:]) for values in dense)
    growth = 2 ** math.floor(math.log(max(1, data.rows / GROWTH_ROWS), 4))
    narrow_enough = max(LEAST_BATCH_ROWS, BATCH_VALUES // max(1, width))
    return int(min(usual * min(growth, MOST_GROWTH), narrow_enough, room))


def _falling_rates(steps: int) -> np.ndarray:
    """Falling to zero in the second half settles the weights, as averaging them does."""
    return np.minimum(1.0, np.linspace(2, 0, steps, endpoint=False))


class Loop:
    # Which of the current rows to learn from at each of the next steps.
    _plan: np.ndarray

    def __init__(
        self,
        model: keras.Model,
        target: Target,
        data: TrainingData,
        settings: Train,
        earlier_steps: int | None = None,
    ) -> None:
        self.model, self._earlier_steps = model, earlier_steps or 0
        self.history = History(warm_start=earlier_steps is not None)
        self.steps = 0
        self._target, self._data = target, data
        usual_rows = BATCH_ROWS // 2 if data.rows <= SMALL_TABLE_ROWS else BATCH_ROWS
        fitting_rows = _batch_rows(data, usual_rows, settings.max_steps is not None)
        self.batch_size = settings.batch_size or fitting_rows
        self.growth = 1 if settings.batch_size else max(1, fitting_rows / usual_rows)
        # A larger batch has a steadier gradient, which bears a longer step.
        self._rate = settings.learning_rate * math.sqrt(self.growth)
        # Rows so long that few fit in a batch make each step slow, and teach much in it.
        self.step_share = min(1, fitting_rows / usual_rows) / self.growth
        self._learn_from(data.fit)
        self._validation = list(data.validation.slices())
        if not model.built:
            model(self._validation[0].features)
        self._variables = model.trainable_variables
        small = data.rows <= SMALL_TABLE_ROWS
        self._finishes = settings.max_steps is None and (small or data.places == "times")
        self._refits = self._finishes and small and not self.history.warm_start
        self._initial = model.get_weights() if self._refits else []
        own = model.inner.optimizer if isinstance(model, Compiled) else None
        self.has_own_optimizer = own is not None
        self._optimizer = (
            KerasOptimizer(own, self._variables, settings)
            if self.has_own_optimizer
            else Optimizer(self._variables, settings.weight_decay, self.batch_size)
        )
        rows, plan = data.validation.spec(), tf.TensorSpec([None, self.batch_size], tf.int64)
        self._steps = tf.function(
            self._run_steps, [rows, plan, tf.TensorSpec([None])], autograph=False
        )
        self._validate = tf.function(
            lambda rows: self._loss(rows, training=False), [rows], autograph=False
        )

    @property
    def steps_learned(self) -> int:
        return max(self._earlier_steps, self.history.kept_step)

    def run(self, rate_shares: np.ndarray) -> float:
        """Takes one step for each share of the learning rate, and returns the mean loss."""
        self.steps += len(rate_shares)
        rates, total = (self._rate * rate_shares).astype(np.float32), 0.0
        while len(rates):
            if not len(self._plan):
                self._rows, self._plan = next(self._batches)
            count = min(len(rates), len(self._plan))
            total += self._checked(self._steps(self._rows, self._plan[:count], rates[:count]))
            rates, self._plan = rates[count:], self._plan[count:]
        return total / len(rate_shares)

    def record(self, loss: float) -> float:
        """Ends a round of the history, and returns the validation loss."""
        total = sum(self._validate(rows)[0] * rows.size for rows in self._validation)
        self.history.steps.append(self.steps)
        self.history.loss.append(loss)
        self.history.validation_loss.append(self._checked(total / self._data.validation.size))
        if isinstance(self.model, Compiled):
            for name, value in self.model.take_metrics().items():
                self.history.metrics.setdefault(name, []).append(value)
        return self.history.validation_loss[-1]

    def outputs(self, rows: Rows) -> np.ndarray:
        if isinstance(self.model, Compiled):
            return np.concatenate([self.model(part.features) for part in rows.slices()])
        return np.concatenate([self._validate(part)[2] for part in rows.slices()])

    def finish(self) -> None:
        """Learns from the validation rows too, where they matter."""
        length = self.steps_learned
        if self._refits:
            self.model.set_weights(self._initial)
            self._optimizer.reset()
            self._learn_from(self._data.everything())
            self.run(_falling_rates(math.ceil(length * REFIT_LENGTH)))
        elif self._finishes:
            self._learn_from(self._data.everything())
            self.run(np.linspace(1, 0, math.ceil(length * CATCH_UP_LENGTH), endpoint=False))

    def trainable_weights(self) -> list[np.ndarray]:
        return [np.array(variable.numpy()) for variable in self._variables]

    def set_trainable_weights(self, weights: list[np.ndarray]) -> None:
        for variable, value in zip(self._variables, weights, strict=True):
            variable.value.assign(value)

    def _learn_from(self, spool: Spool) -> None:
        self._batches = spool.batches(self.batch_size)
        self._plan = np.empty(0)

    def _checked(self, loss: tf.Tensor) -> float:
        if not math.isfinite(loss):
            raise InputError(
                f"Training diverged: the loss is not a number by step {self.steps}. Lower"
                " train.learning_rate, or check that preprocess_fn gives finite values."
            )
        return float(loss)

    def _run_steps(self, rows: Rows, plan: tf.Tensor, rates: tf.Tensor) -> tf.Tensor:
        def step(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            batch = rows.take(plan[index])
            with tf.GradientTape() as tape:
                loss, penalised, *_ = self._loss(batch, training=True)
            weights = [variable.value for variable in self._variables]
            self._optimizer.apply(tape.gradient(penalised, weights), rates[index])
            return index + 1, total + loss

        steps = tf.size(rates)
        _, total = tf.while_loop(
            lambda index, _: index < steps, step, (0, 0.0), parallel_iterations=1
        )
        return total

    def _loss(self, rows: Rows, training: bool) -> tuple[tf.Tensor, ...]:
        """The mean loss, the same with the layers' penalties, and the outputs."""
        if isinstance(self.model, Compiled):
            loss = self.model.batch_loss(rows, training)
            return loss, loss
        outputs = self.model(rows.features, training=training)
        losses = objective.row_losses(outputs, rows.labels, self._target)
        loss = tf.reduce_mean(losses * rows.weights)
        return loss, tf.add_n([loss, *self.model.losses]), outputs
