"""How far each column has moved from the data behind the served model.

Both measures are the largest difference in the share of rows that any set of values holds: over
ranges for numbers (Kolmogorov-Smirnov), over any values for categories (total variation). What
two samples of one distribution would show by chance is subtracted.
"""

import collections
import math

import numpy as np
import tensorflow as tf
from pydantic import BaseModel

from components.artifacts import statistics
from components.artifacts.statistics import FeatureStatistics, StatisticsList
from modules.task import Task
from modules.tensors import fold_category

_FALSE_ALARM_RATE = 0.001
_COMPARED_VALUES = 50


class ColumnDrift(BaseModel, frozen=True):
    column: str
    measure: str
    distance: float
    noise: float
    stops_run: bool = False

    @property
    def drift(self) -> float:
        return max(0.0, self.distance - self.noise)


def measure(task: Task, now: StatisticsList, before: StatisticsList) -> list[ColumnDrift]:
    """Largest first."""
    kinds = task.learning_columns
    new, old = statistics.by_column(now), statistics.by_column(before)
    found = []
    for name, kind in kinds.items():
        if name not in old or old[name].type != new[name].type:
            continue
        candidates = [_missing_drift(name, new[name], old[name])]
        # Dates move on by nature, and whole texts rarely repeat.
        if statistics.present(new[name]) and statistics.present(old[name]):
            if kind == "number":
                candidates.insert(0, _number_drift(name, new[name], old[name]))
            elif kind in ("category", "boolean"):
                candidates.insert(0, _category_drift(name, new[name], old[name]))
        largest = max(candidates, key=lambda candidate: candidate.drift)
        watched = name not in task.drift.ignore and not (
            task.split.method == "time" and name in task.split.columns
        )
        stops_run = watched and largest.drift > task.drift.threshold
        found.append(largest.model_copy(update={"stops_run": stops_run}))
    return sorted(found, key=lambda column: -column.drift)


def _noise(new_rows: float, old_rows: float, sets: int = 2) -> float:
    """Hoeffding's bound, joined over the `sets` of values on which the samples could differ."""
    return math.sqrt(math.log(sets / _FALSE_ALARM_RATE) * (1 / new_rows + 1 / old_rows) / 2)


def _missing_drift(name: str, new: FeatureStatistics, old: FeatureStatistics) -> ColumnDrift:
    distance = abs(statistics.present_share(new) - statistics.present_share(old))
    noise = _noise(statistics.rows(new), statistics.rows(old))
    return ColumnDrift(column=name, measure="share missing", distance=distance, noise=noise)


def _number_drift(name: str, new: FeatureStatistics, old: FeatureStatistics) -> ColumnDrift:
    # Deciles give each cumulative share only as a range; the gap between ranges is certain.
    (new_edges, new_shares), (old_edges, old_shares) = _cumulative(new), _cumulative(old)
    points = np.union1d(new_edges, old_edges)

    def bounds(edges: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        passed = np.searchsorted(edges, points, side="right")
        return np.append(0, shares)[passed], np.append(shares, 1)[passed]

    new_low, new_high = bounds(new_edges, new_shares)
    old_low, old_high = bounds(old_edges, old_shares)
    distance = max(0.0, *(new_low - old_high), *(old_low - new_high))
    noise = _noise(statistics.present(new), statistics.present(old))
    return ColumnDrift(column=name, measure="Kolmogorov-Smirnov", distance=distance, noise=noise)


def _cumulative(feature: FeatureStatistics) -> tuple[np.ndarray, np.ndarray]:
    """Bucket edges, and the share of values at or below each."""
    histogram = next(h for h in feature.num_stats.histograms if h.type == h.QUANTILES)
    edges = [histogram.buckets[0].low_value, *(b.high_value for b in histogram.buckets)]
    counts = np.cumsum([0, *(bucket.sample_count for bucket in histogram.buckets)])
    return np.array(edges), counts / counts[-1]


def _category_drift(name: str, new: FeatureStatistics, old: FeatureStatistics) -> ColumnDrift:
    new_shares, old_shares = _shares(new), _shares(old)
    values = sorted({*new_shares, *old_shares}, key=lambda v: (-new_shares[v] - old_shares[v], v))
    compared = values[:_COMPARED_VALUES]
    gaps = [new_shares[value] - old_shares[value] for value in compared]
    distance = (sum(map(abs, gaps)) + abs(sum(gaps))) / 2  # The last term is all other values.
    noise = _noise(statistics.present(new), statistics.present(old), sets=2 ** (len(compared) + 1))
    return ColumnDrift(column=name, measure="total variation", distance=distance, noise=noise)


def _shares(feature: FeatureStatistics) -> dict[bytes, float]:
    """By the spelling that the model sees."""
    counts = statistics.value_counts(feature)
    shares: dict[bytes, float] = collections.defaultdict(float)
    folded = fold_category(tf.constant(list(counts), tf.string)).numpy()
    for value, count in zip(folded, counts.values(), strict=True):
        shares[value] += count / statistics.present(feature)
    return shares
