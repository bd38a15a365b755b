"""Reading TFDV's statistics."""

import math
from typing import TypeAlias

from tensorflow_metadata.proto.v0 import statistics_pb2

from components.base import storage
from modules.errors import InputError
from modules.model.target import Target
from modules.task.label import MAX_CLASSES, Label

StatisticsList: TypeAlias = statistics_pb2.DatasetFeatureStatisticsList
FeatureStatistics: TypeAlias = statistics_pb2.FeatureNameStatistics

# A value that fewer rows hold may be someone's own, so no model or report shows it.
COMMON_ROWS = 10


def path(uri: str, split: str) -> str:
    return storage.join(uri, f"Split-{split}", "FeatureStats.pb")


def read(file: str) -> StatisticsList:
    return StatisticsList.FromString(storage.read_bytes(file))


def by_column(statistics: StatisticsList) -> dict[str, FeatureStatistics]:
    return {feature.path.step[0]: feature for feature in statistics.datasets[0].features}


def is_number(feature: FeatureStatistics) -> bool:
    return bool(feature.type == FeatureStatistics.FLOAT)


def present(feature: FeatureStatistics) -> int:
    return int(_common(feature).num_non_missing)


def values(feature: FeatureStatistics) -> int:
    """More than `present`, in a column of lists."""
    return int(_common(feature).tot_num_values)


def coarse(value: float, deviation: float) -> float:
    """Rounded to about a tenth of the column's deviation, so that it is no row's own value."""
    if not deviation or not math.isfinite(deviation + value):
        return value
    return round(value, -math.floor(math.log10(deviation / 3)))


def rows(feature: FeatureStatistics) -> int:
    return present(feature) + int(_common(feature).num_missing)


def present_share(feature: FeatureStatistics) -> float:
    return present(feature) / max(1, rows(feature))


def value_counts(feature: FeatureStatistics) -> dict[str, float]:
    """The thousand commonest strings, commonest first."""
    buckets = feature.string_stats.rank_histogram.buckets
    return {bucket.label: bucket.sample_count for bucket in buckets}


def target(label: Label, seen: FeatureStatistics) -> Target:
    if label.type == "number":
        return Target(mean=seen.num_stats.mean, deviation=seen.num_stats.std_dev or 1.0)
    if seen.string_stats.unique > MAX_CLASSES:
        raise InputError(
            f"The label '{label.column}' has about {seen.string_stats.unique:,} classes, over"
            f' the limit of {MAX_CLASSES:,}. If it is a quantity, set label.type = "number".'
        )
    return Target.of_classes(label, value_counts(seen))


def _common(feature: FeatureStatistics) -> statistics_pb2.CommonStatistics:
    return (feature.num_stats if is_number(feature) else feature.string_stats).common_stats
