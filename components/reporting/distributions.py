"""One column's values as shares of rows, on bins that all splits have in common."""

import collections
import itertools
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from components.artifacts import statistics
from components.artifacts.statistics import FeatureStatistics
from components.reporting.wording import quantity, shortened
from modules.task.section import Kind

_BINS = 20
_VALUES_SHOWN = 8
_LABEL_LENGTH = 18
# Beyond these, values join the outer bins, so that one outlier does not flatten the chart.
_TAILS = (0.005, 0.995)


class Distribution(BaseModel, frozen=True):
    labels: list[str] = []
    # The bins in full, where `labels` gives only their starts.
    ranges: list[str] = []
    # Of the rows that have a value, by split.
    shares: dict[str, list[float]] = {}


def of_categories(described: Mapping[str, FeatureStatistics]) -> Distribution:
    """From the statistics, which cover every row."""
    shares = {
        split: {
            value: count / statistics.present(feature)
            for value, count in statistics.value_counts(feature).items()
            if count >= statistics.COMMON_ROWS
        }
        for split, feature in described.items()
        if statistics.present(feature)
    }
    overall = sum(map(collections.Counter, shares.values()), collections.Counter())
    values = [value for value, _ in overall.most_common(_VALUES_SHOWN)]
    labels = shortened(values, _LABEL_LENGTH)
    drawn = {split: [found.get(value, 0.0) for value in values] for split, found in shares.items()}
    if any(sum(shown) < 1 - 1e-9 for shown in drawn.values()) or len(overall) > len(values):
        labels.append("(others)")
        drawn = {split: [*shown, max(0.0, 1 - sum(shown))] for split, shown in drawn.items()}
    return Distribution(labels=labels, ranges=[value[:200] for value in values], shares=drawn)


def of_samples(samples: Mapping[str, pa.Array], kind: Kind) -> Distribution:
    """From rows, because TFDV's ten buckets differ between splits and hide a skewed column."""
    numbers = {
        split: _as_numbers(column.drop_null(), kind)
        for split, column in samples.items()
        if column.null_count < len(column)
    }
    if not numbers:
        return Distribution()
    pooled = np.concatenate(list(numbers.values()))
    starts, distinct = _bin_starts(pooled)
    labels = _distinct_labels(starts, _date if kind in ("date", "timestamp") else quantity)
    ranges = [f"{low} to below {high}" for low, high in itertools.pairwise(labels)]
    if ranges and not distinct:
        ranges = [f"below {labels[1]}", *ranges[1:], f"{labels[-1]} or more"]

    def shares(values: np.ndarray) -> list[float]:
        bins = np.searchsorted(starts[1:], values, side="right")
        return list(np.round(np.bincount(bins, minlength=len(starts)) / len(values), 5))

    return Distribution(
        labels=labels,
        ranges=[] if distinct else ranges,
        shares={split: shares(values) for split, values in numbers.items()},
    )


def _as_numbers(column: pa.Array, kind: Kind) -> np.ndarray:
    if kind == "text":
        column = pc.utf8_length(column)
    elif kind == "vector":
        column = column.flatten().drop_null()
    elif kind != "number":
        return np.asarray(column.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy() / 1e6)
    return column.to_numpy().astype(np.float64)


def _bin_starts(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """Also whether each bin is a single value."""
    distinct, counts = np.unique(values, return_counts=True)
    # A bar of its own would show a value that may be someone's, unless that is a small count.
    plain = (counts >= statistics.COMMON_ROWS) | np.isin(distinct, np.arange(100))
    if len(distinct) == 1 or (len(distinct) <= _BINS and plain.all()):
        return distinct, True
    low, high = np.quantile(values, _TAILS)
    if low == high:
        low, high = distinct[0], distinct[-1]
    # Round widths; a fractional one would give whole numbers' bins unequal counts.
    unit = 10 ** np.floor(np.log10((high - low) / _BINS))
    width = next(unit * times for times in (1, 2, 5, 10) if unit * times * 1.5 * _BINS > high - low)
    if (distinct == np.round(distinct)).all():
        width = max(1.0, width)
    return np.arange(np.floor(low / width), np.floor(high / width) + 1) * width + 0.0, False


def _distinct_labels(starts: np.ndarray, write: Callable[[float, int], str]) -> list[str]:
    written = [[write(start, digits) for start in starts] for digits in (4, 8, 12, 17)]
    return next((labels for labels in written if len(set(labels)) == len(labels)), written[-1])


def _date(seconds: float, digits: int) -> str:
    moment = str(np.datetime64(int(seconds), "s"))
    return moment[:10] if digits <= 4 else moment.replace("T", " ")
