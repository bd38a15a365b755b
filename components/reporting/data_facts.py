"""What the report says of the data. ExampleValidator gathers it, refused or not."""

from collections.abc import Mapping

import pyarrow as pa
from pydantic import BaseModel
from tfx.types import Artifact

from components.artifacts import examples, statistics
from components.artifacts.data_check import DataCheck
from components.artifacts.drift import ColumnDrift
from components.artifacts.histograms import CATEGORY_KINDS
from components.artifacts.statistics import FeatureStatistics, StatisticsList
from components.base import storage
from components.reporting import distributions
from components.reporting.wording import percent, quantity
from modules.task import Task
from modules.task.section import Kind

_FILE = "data.json"


class Column(BaseModel, frozen=True):
    name: str
    kind: Kind
    anomaly: str | None
    drift: ColumnDrift | None
    distribution: distributions.Distribution
    # By split, then by heading.
    figures: dict[str, dict[str, str]]

    @property
    def at_fault(self) -> bool:
        return bool(self.anomaly or (self.drift and self.drift.stops_run))


class DataFacts(BaseModel, frozen=True):
    task_name: str
    location: str
    version: str
    on_sample: bool
    rows: examples.RowCounts
    check: DataCheck
    drift_threshold: float
    # What was served when the data was checked.
    served_version: int | None
    label: Column
    # Those at fault first, then those that drifted most.
    features: list[Column]
    sample_rows: int

    @classmethod
    def of(cls, uri: str) -> "DataFacts":
        return cls.model_validate_json(storage.read_bytes(storage.join(uri, _FILE)))

    def write(self, uri: str) -> None:
        storage.write_bytes(storage.join(uri, _FILE), self.model_dump_json().encode())


def gather(
    task: Task,
    artifact: Artifact,
    described: Mapping[str, StatisticsList],
    samples: Mapping[str, pa.RecordBatch],
    check: DataCheck,
    served_version: int | None,
) -> DataFacts:
    """`described` is by split, and may hold the served model's training data as "served"."""
    by_split = {split: statistics.by_column(found) for split, found in described.items()}
    drifts = {found.column: found for found in check.drift}

    def column(name: str, kind: Kind) -> Column:
        seen = {
            split: columns[name]
            for split, columns in by_split.items()
            if name in columns and columns[name].type == by_split["train"][name].type
        }
        if kind in CATEGORY_KINDS:
            distribution = distributions.of_categories(seen)
        else:
            values = {split: rows.column(name) for split, rows in samples.items()}
            distribution = distributions.of_samples(values, kind)
        return Column(
            name=name,
            kind=kind,
            anomaly=check.anomalies.get(name),
            drift=drifts.get(name),
            distribution=distribution,
            figures={split: _figures(feature) for split, feature in seen.items()},
        )

    features = [column(name, kind) for name, kind in task.features.kinds.items()]
    features.sort(key=lambda found: (not found.at_fault, -found.drift.drift if found.drift else 0))
    return DataFacts(
        task_name=task.name,
        location=artifact.get_string_custom_property("data"),
        version=artifact.get_string_custom_property("data_version"),
        on_sample=bool(artifact.get_int_custom_property("on_sample")),
        rows=examples.RowCounts.of(artifact.uri),
        check=check,
        drift_threshold=task.drift.threshold,
        served_version=served_version,
        label=column(task.label.column, task.label.kind),
        features=features,
        sample_rows=max(rows.num_rows for rows in samples.values()),
    )


def _figures(feature: FeatureStatistics) -> dict[str, str]:
    missing = {"missing": percent(1 - statistics.present_share(feature))}
    if not statistics.is_number(feature):
        return missing | {"distinct": f"{feature.string_stats.unique:,}"}
    numbers = feature.num_stats
    values = {"min": numbers.min, "mean": numbers.mean, "max": numbers.max}
    return missing | {
        name: quantity(statistics.coarse(value, numbers.std_dev), 12)
        if statistics.present(feature)
        else "none"
        for name, value in values.items()
    }
