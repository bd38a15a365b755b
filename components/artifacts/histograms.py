"""A column's values, counted in bins that later rows can be counted in too.

The bins give away no one's own value: numbers are cut between values, and only common categories
have a bin of their own. A version keeps them in TFDV's statistics format.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.artifacts import statistics
from components.artifacts.statistics import COMMON_ROWS, FeatureStatistics, StatisticsList
from components.sources.values.canonical import class_keys
from modules.task.section import Kind

# Dates move on by nature, and whole texts rarely repeat: only their missing share is counted.
NUMBER_KINDS, CATEGORY_KINDS = ("number", "vector"), ("category", "boolean", "categories")
_NUMBER_BINS = 100


@dataclass(frozen=True)
class Histogram:
    # Of numbers: bin i holds those above cuts[i - 1], up to cuts[i].
    cuts: np.ndarray | None
    # Of categories, commonest first and as the model folds them. The last bin holds all others.
    values: pa.Array | None
    counts: np.ndarray
    present: float
    rows: float

    @classmethod
    def stored(cls, feature: FeatureStatistics, kind: Kind) -> "Histogram":
        present, rows = statistics.present(feature), statistics.rows(feature)
        buckets = [
            b for h in feature.num_stats.histograms if h.type == h.QUANTILES for b in h.buckets
        ]
        if kind in NUMBER_KINDS and buckets:
            ends, bins = np.unique([bucket.high_value for bucket in buckets], return_inverse=True)
            counts = np.bincount(bins, [bucket.sample_count for bucket in buckets])
            return cls(ends[:-1], None, counts, present, rows)
        if kind in CATEGORY_KINDS and present:
            seen = statistics.value_counts(feature)
            folded = class_keys(pa.array(list(seen), pa.string())).dictionary_encode()
            counts = np.bincount(folded.indices.to_numpy(), list(seen.values()))
            others = max(0.0, statistics.values(feature) - counts.sum())
            return cls(None, folded.dictionary, np.append(counts, others), present, rows)
        return cls(None, None, np.zeros(0), present, rows)

    def of(self, column: pa.Array) -> "Histogram":
        """Other rows in the same bins."""
        values = column.flatten() if pa.types.is_nested(column.type) else column
        counts, values = np.zeros(0, np.int64), values.drop_null()
        if self.cuts is not None:
            bins = np.searchsorted(_rounded(self.cuts), _rounded(values.to_numpy()))
            counts = np.bincount(bins, minlength=len(self.counts))
        elif self.values is not None:
            seen = values.value_counts()
            bins = pc.index_in(class_keys(seen.field("values")), self.values)
            places = bins.fill_null(len(self.values)).to_numpy()
            counts = np.bincount(places, seen.field("counts").to_numpy(), len(self.counts))
        return replace(
            self, counts=counts, present=len(column) - column.null_count, rows=len(column)
        )

    def plus(self, other: "Histogram", times: float = 1) -> "Histogram":
        return replace(
            self,
            counts=self.counts + times * other.counts,
            present=self.present + times * other.present,
            rows=self.rows + times * other.rows,
        )

    @property
    def shares(self) -> np.ndarray:
        return self.counts / max(1, self.counts.sum())

    @property
    def counted(self) -> float:
        """The rows behind the counts."""
        return min(self.present, self.counts.sum())

    def quantile(self, share: float) -> float:
        assert self.cuts is not None
        return float(
            self.cuts[min(np.searchsorted(np.cumsum(self.shares), share), len(self.cuts) - 1)]
        )


def stored(described: StatisticsList, kinds: Mapping[str, Kind]) -> dict[str, Histogram]:
    """Of those columns that the statistics have, as numbers or as strings like these."""
    features = statistics.by_column(described)
    return {
        name: Histogram.stored(features[name], kind)
        for name, kind in kinds.items()
        if name in features and statistics.is_number(features[name]) == (kind in NUMBER_KINDS)
    }


def counted(rows: pa.RecordBatch, bins: Mapping[str, Histogram]) -> dict[str, Histogram]:
    return {name: histogram.of(rows.column(name)) for name, histogram in bins.items()}


def private_statistics(
    described: StatisticsList, sample: pa.RecordBatch, kinds: Mapping[str, Kind]
) -> StatisticsList:
    """TFDV's statistics of the features and label, less every value that few rows hold."""
    private = StatisticsList()
    dataset = private.datasets.add(num_examples=described.datasets[0].num_examples)
    for name, full in statistics.by_column(described).items():
        if name not in kinds:
            continue
        feature = dataset.features.add(path=full.path, type=full.type)
        if statistics.is_number(full):
            feature.num_stats.common_stats.CopyFrom(full.num_stats.common_stats)
            _describe_numbers(feature, full, sample.column(name))
            continue
        feature.string_stats.common_stats.CopyFrom(full.string_stats.common_stats)
        feature.string_stats.unique = full.string_stats.unique
        if kinds[name] in CATEGORY_KINDS:
            buckets = full.string_stats.rank_histogram.buckets
            common = (bucket for bucket in buckets if bucket.sample_count >= COMMON_ROWS)
            feature.string_stats.rank_histogram.buckets.extend(common)
    return private


def _describe_numbers(
    feature: FeatureStatistics, full: FeatureStatistics, sample: pa.Array
) -> None:
    numbers, exact = feature.num_stats, full.num_stats
    for name in ("min", "max", "median", "mean"):
        setattr(numbers, name, statistics.coarse(getattr(exact, name), exact.std_dev))
    numbers.std_dev = exact.std_dev
    values = (sample.flatten() if pa.types.is_nested(sample.type) else sample).drop_null()
    ordered = np.sort(_rounded(values.to_numpy()))
    if not len(ordered):
        return
    cuts = _cuts(ordered)
    counts = np.diff([0, *np.searchsorted(ordered, cuts, side="right"), len(ordered)])
    histogram = numbers.histograms.add()
    histogram.type = histogram.QUANTILES
    edges = [-np.inf, *cuts, np.inf]
    for low, high, count in zip(edges, edges[1:], counts, strict=False):
        histogram.buckets.add(low_value=low, high_value=high, sample_count=count)


def _cuts(ordered: np.ndarray) -> np.ndarray:
    """Near even shares of the rows, and on both sides of a value that many of them hold."""
    distinct, counts = np.unique(ordered, return_counts=True)
    bins = max(2, min(_NUMBER_BINS, len(ordered) // COMMON_ROWS))
    after = np.searchsorted(np.cumsum(counts), np.arange(1, bins) / bins * len(ordered))
    heavy = np.flatnonzero(counts >= len(ordered) / bins)
    after = np.unique([*after, *heavy, *(heavy - 1)]).astype(int)
    after = after[(after >= 0) & (after < len(distinct) - 1)]
    cuts = distinct[after] / 2 + distinct[after + 1] / 2
    # A column of one value still shows when it moves.
    return cuts if len(cuts) else distinct[0] + np.array([-1e-3, 1e-3]) * (abs(distinct[0]) or 1)


def _rounded(numbers: np.ndarray) -> np.ndarray:
    """Release 0.1.0 stored its cuts on values of 32 bits."""
    with np.errstate(over="ignore"):
        return np.where(np.abs(numbers) < 2**24, numbers.astype(np.float32), numbers)
