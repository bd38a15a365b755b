"""How far a column has moved.

Every measure is the largest difference in the share of rows that some set of values holds: a range
of numbers (Kuiper's distance), any categories (total variation), or the missing ones. What two
samples of one distribution would show by chance is taken out.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from components.artifacts.histograms import Histogram
from modules.task import Task

_FALSE_ALARM_RATE = 0.001
_COMPARED_VALUES = 50
# Kuiper's tail is that of about this many separate ranges.
_RANGES = 40
_RANGES_MEASURE, _VALUES_MEASURE = "Kuiper distance", "total variation"
_MISSING = "share missing"
# A column whose periods are this far apart tells the time, as a month or a year does.
_APART = 0.9


class ColumnDrift(BaseModel, frozen=True):
    column: str
    measure: str
    distance: float
    noise: float
    # For a part of the data: its name, and the distance that earlier parts show among themselves.
    period: str = ""
    usual: float = 0.0
    stops_run: bool = False

    @property
    def drift(self) -> float:
        beyond_noise = math.sqrt(max(0.0, self.distance**2 - self.noise**2))
        return max(0.0, min(beyond_noise, self.distance - self.usual))

    @property
    def description(self) -> str:
        return f"{self.measure} {self.drift:.2f}{f' in {self.period}' if self.period else ''}"


def measure(
    task: Task, now: Mapping[str, Histogram], before: Mapping[str, Histogram]
) -> list[ColumnDrift]:
    """Of each column that both have, in the bins of `before`."""
    return largest(
        task,
        [
            drift
            for name in now
            if name in before
            for drift in _measures(name, now[name], before[name])
        ],
    )


def measure_periods(
    task: Task,
    newest: Mapping[str, Mapping[str, Histogram]],
    earlier: Sequence[Mapping[str, Histogram]],
    sound_share: float = 1.0,
) -> list[ColumnDrift]:
    """Of each of the newest periods, by name, beyond what seasons and trends have done before.

    Only the calmest `sound_share` of the earlier periods say what is usual.
    """
    found = []
    for name, first in earlier[0].items():
        whole = first
        for period in earlier[1:]:
            whole = whole.plus(period[name])
        distances = defaultdict(list)
        for period in earlier:
            for drift in _measures(name, period[name], whole.plus(period[name], -1)):
                distances[drift.measure].append(drift.distance)
        usual = {key: float(np.quantile(all_, sound_share)) for key, all_ in distances.items()}
        if not earlier[1:] and first.counted and first.shares.max() == 1:
            usual = dict.fromkeys((_RANGES_MEASURE, _VALUES_MEASURE), 1.0)  # Such as its month.
        found += [
            drift.model_copy(update={"period": period, "usual": float(usual.get(drift.measure, 0))})
            for period, columns in newest.items()
            for drift in _measures(name, columns[name], whole)
        ]
    return largest(task, found)


def with_periods(
    task: Task, overall: Sequence[ColumnDrift], periods: Sequence[ColumnDrift]
) -> list[ColumnDrift]:
    """Both together. A column that tells the time moves on with every period, which is no drift."""
    moving = {found.column for found in periods if found.usual >= _APART}
    kept = [found for found in overall if found.column not in moving or found.measure == _MISSING]
    return largest(task, [*kept, *periods])


def largest(task: Task, drifts: Sequence[ColumnDrift]) -> list[ColumnDrift]:
    """Each column's largest, largest first, marked if it stops a run."""
    by_column: dict[str, ColumnDrift] = {}
    for found in sorted(drifts, key=lambda found: -found.drift):
        stops_run = is_watched(task, found.column) and found.drift > task.drift.threshold
        by_column.setdefault(found.column, found.model_copy(update={"stops_run": stops_run}))
    return list(by_column.values())


def is_watched(task: Task, column: str) -> bool:
    """A time split's column moves on by nature, and a group split's holds new groups."""
    moves = task.split.method in ("time", "group") and column in task.split.columns
    return column not in task.drift.ignore and not moves


def noise(new_rows: float, old_rows: float = math.inf, sets: float = 2) -> float:
    """Hoeffding's bound, joined over the `sets` of values on which the samples could differ."""
    return math.sqrt(math.log(sets / _FALSE_ALARM_RATE) * (1 / new_rows + 1 / old_rows) / 2)


def _measures(name: str, new: Histogram, old: Histogram) -> Iterator[ColumnDrift]:
    def found(measure: str, distance: float, chance: float) -> ColumnDrift:
        return ColumnDrift(column=name, measure=measure, distance=distance, noise=chance)

    if new.counted and old.counted:
        gaps = new.shares - old.shares
        if old.cuts is not None:
            distance = np.ptp(np.append(0, np.cumsum(gaps)))
            yield found(_RANGES_MEASURE, distance, noise(new.counted, old.counted, _RANGES))
        else:
            compared = gaps[:-1][:_COMPARED_VALUES]
            distance = (np.abs(compared).sum() + abs(compared.sum())) / 2
            sets = 2 ** (len(compared) + 1)
            yield found(_VALUES_MEASURE, distance, noise(new.counted, old.counted, sets))
    if new.rows and old.rows:
        distance = abs(new.present / new.rows - old.present / old.rows)
        yield found(_MISSING, distance, noise(new.rows, old.rows))
