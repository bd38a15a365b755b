"""Schemas: proposing one, reading a reviewed one, and saying in words where data breaks it."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import TypeAlias

import tensorflow_data_validation as tfdv
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2

from components.artifacts import statistics
from components.artifacts.statistics import FeatureStatistics, StatisticsList
from components.base import storage
from modules.errors import InputError
from modules.task import Task

Schema: TypeAlias = schema_pb2.Schema
SCHEMA_FILE = "schema.pbtxt"
# Wide enough for a larger sample's tails, yet a change of units falls outside.
_RANGE_MARGIN = 10
_MAX_LISTED_VALUES = 30
_MIN_LISTED_SHARE = 0.8
_VALIDATED_AT_ONCE = 100


def to_text(schema: Schema) -> str:
    return str(text_format.MessageToString(schema, as_utf8=True))


def parse(text: str, file: str = "the reviewed schema") -> Schema:
    try:
        schema = text_format.Parse(text, Schema())
    except text_format.ParseError as error:
        raise InputError(f"{file}:{error}\nCorrect it, or delete it to get a new one.") from None
    for feature in schema.feature:
        # Its rules would otherwise match no column, and so check nothing.
        if feature.type not in (schema_pb2.FLOAT, schema_pb2.BYTES):
            raise InputError(
                f"{file}: give '{feature.name}' the type FLOAT if it is a number, with a"
                " float_domain, and otherwise BYTES."
            )
    return schema


def read_proposed(schema_uri: str) -> Schema:
    return parse(storage.read_bytes(storage.join(schema_uri, SCHEMA_FILE)).decode())


def propose(task: Task, splits: Sequence[StatisticsList]) -> Schema:
    """TFDV's own inference allows only what it saw, which the next day's data breaks."""
    kinds = task.learning_columns
    columns = [statistics.by_column(split) for split in splits]
    schema = Schema()
    for name in sorted(columns[0]):
        seen = [split[name] for split in columns]
        feature = schema.feature.add(name=name)
        feature.type = schema_pb2.FLOAT if statistics.is_number(seen[0]) else schema_pb2.BYTES
        # Half of the share seen, in tenths; a rare column may be absent from a small split.
        feature.presence.min_fraction = (
            math.floor(min(map(statistics.present_share, seen)) * 5) / 10
        )
        if feature.presence.min_fraction == 0 and min(map(statistics.present, seen)) >= 20:
            feature.presence.min_count = 1
        if statistics.is_number(seen[0]):
            _propose_range(feature, seen)
        elif kinds.get(name) == "category":
            _propose_values(feature, seen)
    return schema


def in_force(reviewed: Schema, proposed: Schema) -> Schema:
    """The reviewed rules. A column that the task has since added or retyped has none yet."""
    rules = {(feature.name, feature.type): feature for feature in reviewed.feature}
    schema = Schema(string_domain=reviewed.string_domain)
    schema.feature.extend(rules.get((new.name, new.type), new) for new in proposed.feature)
    return schema


def private(
    schema: Schema, described: Sequence[StatisticsList], columns: Collection[str]
) -> Schema:
    """The rules of some columns, less the listed values that only a few rows hold."""
    kept = Schema(string_domain=schema.string_domain)
    kept.feature.extend(rule for rule in schema.feature if rule.name in columns)
    splits = [statistics.by_column(split) for split in described]
    for rule in kept.feature:
        if rule.HasField("string_domain"):
            seen = (Counter(statistics.value_counts(split[rule.name])) for split in splits)
            counts = sum(seen, Counter())
            rare = {value for value, count in counts.items() if count < statistics.COMMON_ROWS}
            rule.string_domain.value[:] = [v for v in rule.string_domain.value if v not in rare]
    return kept


def amend(reviewed: Schema, proposed: Schema, at_fault: set[str]) -> Schema:
    """The reviewed schema, with the proposed rules for the columns at fault and for new ones."""
    kept = Schema(
        feature=[feature for feature in reviewed.feature if feature.name not in at_fault],
        string_domain=reviewed.string_domain,
    )
    changed = {feature.name: feature for feature in in_force(kept, proposed).feature}
    features = {feature.name: feature for feature in reviewed.feature} | changed
    return Schema(feature=features.values(), string_domain=reviewed.string_domain)


def validate(described: StatisticsList, schema: Schema) -> anomalies_pb2.Anomalies:
    """A few columns at a time, since TFDV copies the whole schema for each one."""
    columns, rules = statistics.by_column(described), {rule.name: rule for rule in schema.feature}
    names, anomalies = sorted({*columns, *rules}), anomalies_pb2.Anomalies()
    part, own = StatisticsList.FromString(described.SerializeToString()), Schema()
    own.CopyFrom(schema)
    for start in range(0, len(names), _VALIDATED_AT_ONCE):
        some = names[start : start + _VALIDATED_AT_ONCE]
        for held, whole in ((part.datasets[0].features, columns), (own.feature, rules)):
            del held[:]
            held.extend(whole[name] for name in some if name in whole)
        anomalies.ClearField("dataset_anomaly_info")
        anomalies.MergeFrom(tfdv.validate_statistics(part, own))
    anomalies.baseline.CopyFrom(schema)
    return anomalies


def describe(
    anomalies: anomalies_pb2.Anomalies, described: StatisticsList, schema: Schema
) -> dict[str, str]:
    """For each column at fault, the rule and the values that break it."""
    columns = statistics.by_column(described)
    rules = {feature.name: feature for feature in schema.feature}
    return {
        info.path.step[0]: _broken_rule(rules[info.path.step[0]], columns[info.path.step[0]])
        or info.description
        for info in anomalies.anomaly_info.values()
        if info.severity == anomalies_pb2.AnomalyInfo.ERROR
    }


def _broken_rule(rule: schema_pb2.Feature, seen: FeatureStatistics) -> str | None:
    share = statistics.present_share(seen)
    if share == 0:
        return "must have values, but is blank in every row."
    if share < rule.presence.min_fraction:
        return (
            f"must be present in {rule.presence.min_fraction:.0%} of rows, but is in {share:.1%}."
        )
    if rule.HasField("float_domain"):
        domain, numbers = rule.float_domain, seen.num_stats
        low = domain.min if domain.HasField("min") else -math.inf
        high = domain.max if domain.HasField("max") else math.inf
        outside = sorted(
            {v for v in (numbers.min, numbers.median, numbers.max) if not low <= v <= high}
        )
        if outside:
            values = ", ".join(f"{value:g}" for value in outside)
            return f"must be from {low:g} to {high:g}, but holds values such as {values}."
    return None


def _propose_range(feature: schema_pb2.Feature, seen: Sequence[FeatureStatistics]) -> None:
    numbers = [split.num_stats for split in seen if statistics.present(split)]
    low = min((split.min for split in numbers), default=0)
    high = max((split.max for split in numbers), default=0)
    if low < high:
        margin = _RANGE_MARGIN * (high - low)
        unit = 10 ** math.floor(math.log10(margin))
        feature.float_domain.min = math.floor((low - margin) / unit) * unit
        feature.float_domain.max = math.ceil((high + margin) / unit) * unit


def _propose_values(feature: schema_pb2.Feature, seen: Sequence[FeatureStatistics]) -> None:
    counts = sum((Counter(statistics.value_counts(split)) for split in seen), Counter())
    # Only where each value came up so often that few can be left to find.
    if 0 < len(counts) <= min(_MAX_LISTED_VALUES, sum(map(statistics.present, seen)) / 20):
        feature.string_domain.value.extend(sorted(counts))
        feature.distribution_constraints.min_domain_mass = _MIN_LISTED_SHARE
