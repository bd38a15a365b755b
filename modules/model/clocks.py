"""Under a time split: columns that tell when a row happened, and so will leave their range."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import keras
import numpy as np
import scipy.stats
import tensorflow as tf

from modules.model.rows import Rows
from modules.preprocessing import MISSING, NUMBERS, RANKS, SCALED_LIMIT
from modules.tensors import Tensors

# A column whose ranks follow time's this closely is a clock.
_CLOCK_CORRELATION = 0.9
# A column that changes between fewer than this share of successive rows belongs to the calendar.
_CALENDAR_CHANGES = 0.1
# Until its values have come round this often, such a column names days rather than kinds of day.
# A linear model needs fewer rounds, as it cannot single a day out. Nor can so few values.
_LEAST_ROUNDS, _LEAST_LINEAR_ROUNDS, _FEW_VALUES = 3, 1.5, 12
_TREND_GAIN = 5.0

Learner = Literal["network", "linear", "trees"]


@dataclass(frozen=True)
class Clocks:
    # For each column of `numbers`: whether it is hidden from that learner.
    hidden: dict[Learner, np.ndarray]
    # The column that is nearest to time itself, if any is near.
    trend_column: int | None

    @classmethod
    def found_in(cls, rows: Rows, date_parts: Sequence[int]) -> "Clocks | None":
        """`date_parts` are the columns of `numbers` that are known to come from a date."""
        times = rows.places.numpy()
        dated = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]
        if NUMBERS not in rows.columns or rows.columns[NUMBERS].shape.rank != 2 or len(dated) < 3:
            return None
        numbers, times = rows.columns[NUMBERS].numpy()[dated], times[dated]
        ranks = scipy.stats.rankdata(numbers, axis=0)
        clocks = _correlations(ranks, scipy.stats.rankdata(times)) > _CLOCK_CORRELATION
        changes = np.count_nonzero(np.diff(numbers, axis=0), axis=0)
        values = 1 + np.count_nonzero(np.diff(np.sort(numbers, axis=0), axis=0), axis=0)
        calendar = changes < _CALENDAR_CHANGES * len(times)
        calendar[list(date_parts)] = True
        rounds = np.where(calendar & (values > _FEW_VALUES), changes / values, np.inf)
        straightness = _correlations(unsqueezed(numbers).numpy(), times) * clocks
        hidden: dict[Learner, np.ndarray] = {
            "network": clocks | (rounds < _LEAST_ROUNDS),
            "linear": clocks | (rounds < _LEAST_LINEAR_ROUNDS),
            # Trees that see the time carry the latest level on, where the others carry the trend.
            "trees": ~clocks & (rounds < _LEAST_ROUNDS),
        }
        return cls(hidden, int(straightness.argmax()) if clocks.any() else None)

    def shown(self, features: Tensors, learner: Learner) -> Tensors:
        """The hidden columns are made constant."""
        shown = (~self.hidden[learner]).astype(np.float32)
        aligned = [name for name in (NUMBERS, RANKS, MISSING) if name in features]
        aligned = [name for name in aligned if features[name].shape[1:] == shown.shape]
        return {**features, **{name: features[name] * shown for name in aligned}}

    def time(self, features: Tensors) -> tf.Tensor:
        """`[n, 1]`. Unlike the columns of `numbers`, it never levels off."""
        if self.trend_column is None:
            return tf.zeros_like(features[NUMBERS][:, :1])
        return unsqueezed(features[NUMBERS][:, self.trend_column, None])


class Trending(keras.Model):
    """A network that sees no dates, plus a straight line through time."""

    def __init__(self, network: keras.Model, clocks: Clocks, outputs: int) -> None:
        super().__init__()
        self.network, self._clocks = network, clocks
        self.slope = self.add_weight(shape=(outputs,), initializer="zeros", name="slope")
        self.built = True

    def call(self, features: Tensors, training: bool = False) -> tf.Tensor:
        trend = _TREND_GAIN * self.slope.value * self._clocks.time(features)
        return self.network(self._clocks.shown(features, "network"), training=training) + trend


def unsqueezed(numbers: tf.Tensor) -> tf.Tensor:
    """Undoes the bound that `scale_numbers` puts on a value."""
    return numbers * tf.math.rsqrt(tf.maximum(1 - tf.square(numbers / SCALED_LIMIT), 1e-4))


def _correlations(columns: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Without sign; zero for a constant."""
    columns, other = columns - columns.mean(axis=0, dtype=np.float64), other - other.mean()
    lengths = np.linalg.norm(columns, axis=0) * np.linalg.norm(other)
    return np.abs(other @ columns) / lengths.clip(1e-30)
