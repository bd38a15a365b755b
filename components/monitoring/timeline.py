"""Rows, summed up in periods that grow longer as the time that they span does."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from components.artifacts.histograms import Histogram
from components.evaluation.assessment import Assessment

_MAX_PERIODS = 60
_HOUR, _DAY = 3600, 86_400
# Each is a multiple of the one before, so that periods merge whole.
_LENGTHS = [1, 10, 60, 600, _HOUR, 6 * _HOUR, _DAY, *(7 * _DAY * 2**n for n in range(20))]


@dataclass(frozen=True)
class Period:
    rows: int
    columns: Mapping[str, Histogram]
    # Of its rows that have a label.
    assessment: Assessment

    @classmethod
    def total(cls, parts: Iterable["Period"]) -> "Period":
        first, *others = parts = list(parts)
        columns = dict(first.columns)
        for other in others:
            columns = {name: found.plus(other.columns[name]) for name, found in columns.items()}
        assessment = Assessment.total(part.assessment for part in parts)
        return cls(sum(part.rows for part in parts), columns, assessment)


class Timeline:
    """By each period's first second since 1970. Rows without a time are in the period -inf."""

    def __init__(self) -> None:
        self.periods: dict[float, Period] = {}
        self.seconds = 1

    def starts_of(self, moments: np.ndarray) -> np.ndarray:
        """Each moment's period, once the periods are long enough to take them all."""
        known = [*np.unique(np.floor(moments[~np.isnan(moments)])), *self.periods]
        length = next(
            length
            for length in _LENGTHS
            if length >= self.seconds and len(np.unique(_floored(known, length))) <= _MAX_PERIODS
        )
        if length > self.seconds:
            shorter, self.periods, self.seconds = self.periods, {}, length
            for start, period in shorter.items():
                self.add(float(_floored([start], length)[0]), period)
        return _floored(moments, length)

    def add(self, start: float, period: Period) -> None:
        earlier = self.periods.get(start)
        self.periods[start] = Period.total([earlier, period]) if earlier else period

    def name(self, start: float) -> str:
        if not math.isfinite(start):
            return "no time"
        moment = str(np.datetime64(int(start), "s")).replace("T", " ")
        starts = [at for at in self.periods if math.isfinite(at)]
        for length, characters in ((_DAY, 10), (60, 16)):
            if not any(at % length for at in starts):
                return moment[:characters]
        return moment


def _floored(moments: Iterable[float] | np.ndarray, length: int) -> np.ndarray:
    starts = np.floor(np.asarray(moments, float) / length) * length
    return np.where(np.isnan(starts), -np.inf, starts)
