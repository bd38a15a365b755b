"""Holds rows that are to be predicted to the rules that the model was trained under.

A batch may be any part of the population: one city, one day, the largest customers. So it is not
stopped for drift as such, but for what no part of the training data looked like.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0 import schema_pb2

from components.artifacts import drift, histograms
from components.artifacts.data_check import listed
from components.artifacts.histograms import CATEGORY_KINDS, NUMBER_KINDS, Histogram
from components.artifacts.training_record import TrainingRecord
from components.sources.values.canonical import class_keys
from modules.errors import RefusalError
from modules.task import Task

# A few odd rows are single cases, which a model must answer. Shares need more to mean anything.
LEAST_ROWS = 20
# Fewer different numbers are codes, counts or years, of which a batch may hold any one.
_LEAST_CUTS = 20
# Where training's common categories held less, new ones are nothing unusual.
_KNOWN_SHARE = 0.9


class Counts(NamedTuple):
    """Of one feature."""

    rows: int = 0
    missing: int = 0
    # Values: more than rows, in a column of lists.
    values: int = 0
    # Categories that training saw seldom or never.
    unseen: int = 0
    # Outside the schema's range or list.
    invalid: int = 0
    # Numbers far below and far above the training data's.
    low: int = 0
    high: int = 0


Tally = dict[str, Counts]


def merge(tallies: Iterable[Tally]) -> Tally:
    total: Tally = {}
    for tally in tallies:
        for name, counts in tally.items():
            total[name] = Counts(*map(sum, zip(total.get(name, Counts()), counts, strict=True)))
    return total


class InputCheck:
    """`task` has the model's features, and today's `drift` and `source` settings."""

    def __init__(self, version_dir: str, task: Task) -> None:
        record, self._task = TrainingRecord.of_version(version_dir), task
        self._trained = histograms.stored(record.statistics, task.features.kinds)
        self._rules = {rule.name: rule for rule in record.schema.feature}
        self._usual = {name: _usual_range(found) for name, found in self._trained.items()}
        shared = {domain.name: domain for domain in record.schema.string_domain}
        self._listed = {
            name: class_keys(pa.array(list(domain.value), pa.string()))
            for name, rule in self._rules.items()
            if (domain := shared.get(rule.domain, rule.string_domain)).value
        }

    def tally(self, rows: pa.RecordBatch) -> Tally:
        """Of canonical rows. Tallies add up, by `merge`."""
        return {name: self._count(name, rows.column(name)) for name in self._trained}

    def faults(self, tally: Tally) -> dict[str, str]:
        """The broken rule of each column at fault."""
        if self._task.drift.threshold >= 1:
            return {}
        return {
            name: fault
            for name, counts in tally.items()
            if counts.rows >= LEAST_ROWS
            and drift.is_watched(self._task, name)
            and (fault := next(self._faults(name, counts), None))
        }

    def require(self, tally: Tally, origin: str) -> None:
        if faults := self.faults(tally):
            raise RefusalError(
                f"{origin} is unlike the data that the model was trained on:\n"
                + listed([f"{name}: {fault}" for name, fault in faults.items()])
                + "\nCorrect the data or, if it is right, list the columns in drift.ignore, or"
                " lift the check with --set drift.threshold=1."
            )

    def _count(self, name: str, column: pa.Array) -> Counts:
        values = (column.flatten() if pa.types.is_nested(column.type) else column).drop_null()
        counts = Counts(len(column), column.null_count, len(values))
        kind, trained = self._task.features.kinds[name], self._trained[name]
        if kind in NUMBER_KINDS:
            numbers, (low, high) = values.to_numpy(), self._usual[name]
            least, most = _valid_range(self._rules.get(name))
            return counts._replace(
                invalid=np.count_nonzero((numbers < least) | (numbers > most)),
                low=np.count_nonzero(numbers < low),
                high=np.count_nonzero(numbers > high),
            )
        if kind not in CATEGORY_KINDS:
            return counts
        seen = values.value_counts()
        folded = class_keys(seen.field("values"))

        def outside(known: pa.Array | None) -> int:
            if known is None:
                return 0
            return int(
                pc.sum(
                    seen.field("counts").filter(pc.invert(pc.is_in(folded, known))), min_count=0
                ).as_py()
            )

        return counts._replace(
            unseen=outside(trained.values), invalid=outside(self._listed.get(name))
        )

    def _faults(self, name: str, counts: Counts) -> Iterator[str]:
        task, trained = self._task, self._trained[name]
        rule = self._rules.get(name, schema_pb2.Feature())
        present = 1 - counts.missing / counts.rows
        if present < rule.presence.min_fraction - drift.noise(counts.rows):
            least = rule.presence.min_fraction
            yield f"must be present in {least:.0%} of rows, but is in {present:.0%}."
        if counts.values < LEAST_ROWS:
            return
        chance, invalid = drift.noise(counts.values), counts.invalid / counts.values
        if task.features.kinds[name] in NUMBER_KINDS:
            if invalid > task.source.max_rejected_share and counts.invalid > 1:
                least, most = _valid_range(rule)
                yield f"must be from {least:g} to {most:g}, but {invalid:.0%} of it is not."
            sides = zip(
                ("below", "above"), (counts.low, counts.high), self._usual[name], strict=True
            )
            for side, count, edge in sides:
                if count / counts.values > max(task.drift.threshold, chance):
                    yield (
                        f"{count / counts.values:.0%} of its values are {side} {edge:.3g}, where"
                        f" training's were around {trained.quantile(0.5):.3g}. Check the units."
                    )
            return
        limits = rule.distribution_constraints
        allowed = 1 - limits.min_domain_mass if limits.HasField("min_domain_mass") else 0
        if invalid > allowed + chance:
            yield f"{invalid:.0%} of its values are not among those that the schema lists."
        # A task's own code may know further names for a category, as natality's does.
        if trained.counted and trained.shares[-1] < 1 - _KNOWN_SHARE and task.module is None:
            unseen = counts.unseen / counts.values
            if unseen - trained.shares[-1] > task.drift.threshold + chance:
                yield f"{unseen:.0%} of its values were seldom or never seen in training."


def _valid_range(rule: schema_pb2.Feature | None) -> tuple[float, float]:
    domain = (rule or schema_pb2.Feature()).float_domain
    return (
        domain.min if domain.HasField("min") else -math.inf,
        domain.max if domain.HasField("max") else math.inf,
    )


def _usual_range(trained: Histogram) -> tuple[float, float]:
    """Outside it lie a column in other units, or one that has shifted by all of its width."""
    if trained.cuts is None or len(trained.cuts) < _LEAST_CUTS:
        return -math.inf, math.inf
    first, median, last = map(trained.quantile, (0.01, 0.5, 0.99))
    low, high = first - (last - first), last + (last - first)
    if first > 0:
        return max(low, min(first, median / 2)), min(high, max(last, 2 * median))
    return low, high
