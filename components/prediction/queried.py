"""The features that a task's query computes, for instances that give what they come from."""

from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa

from components.sources.table.computed import Computer
from components.sources.values.records import plain_name
from components.sources.values.requests import request_texts
from modules.errors import InputError
from modules.task import Task


class QueriedFeatures:
    def __init__(self, task: Task) -> None:
        self._task, self._computer = task, Computer(task)
        self._fault: InputError | None = None
        try:
            found = self._computer.sources
        except InputError as error:  # A joined table is out of reach, which need not matter.
            found, self._fault = {name: [] for name in task.features.kinds}, error
        columns = {plain_name(name): name for name in task.prediction_columns}
        self._sources = {
            feature: [columns.setdefault(plain_name(name), name) for name in names]
            for feature, names in found.items()
        }
        self.fields = list(
            dict.fromkeys(name for names in self._sources.values() for name in names)
        )
        self._only_sources = set(self.fields) - set(task.prediction_columns)

    def add_to(self, instances: list[dict[str, Any]], failures: dict[int, str]) -> None:
        groups: dict[tuple[str, ...], list[int]] = {}
        for index, instance in enumerate(instances):
            if index not in failures and (wanted := self._wanted(instance)):
                groups.setdefault(wanted, []).append(index)
        for wanted, indices in groups.items():
            group = [instances[index] for index in indices]
            try:
                columns, reasons = self._compute(wanted, group)
            except InputError as error:
                reason = f"field '{wanted[0]}' is absent, and cannot be computed: {error}"
                columns, reasons = {}, dict.fromkeys(range(len(group)), reason)
            for row, index in enumerate(indices):
                instances[index] = {name: columns[name][row] for name in columns} | group[row]
            failures.update((indices[row], reason) for row, reason in reasons.items())

    def _wanted(self, instance: dict[str, Any]) -> tuple[str, ...]:
        """A caller that sends the query's results may leave one out, like any other feature."""
        absent = [name for name in self._sources if name not in instance]
        sends_sources = not self._only_sources.isdisjoint(instance)
        if sends_sources or len(absent) == len(self._sources) or self._fault:
            return tuple(absent)
        return tuple(name for name in absent if not instance.keys().isdisjoint(self._sources[name]))

    def _compute(
        self, wanted: Collection[str], group: Sequence[dict[str, Any]]
    ) -> tuple[dict[str, list[Any]], dict[int, str]]:
        if self._fault:
            raise InputError(str(self._fault))
        kinds = self._task.source.types | self._task.prediction_columns
        names = {name for feature in wanted for name in self._sources[feature]}
        unreadable: dict[int, str] = {}
        given = {name: pa.nulls(len(group), pa.string()) for name in self._task.features.kinds}
        for name in sorted(names):
            values = [instance.get(name) for instance in group]
            texts = request_texts(name, values, unreadable, kinds.get(name, "text"))
            given[name] = pa.array(texts, pa.string())
        columns, reasons = self._computer.for_requests(
            {name: column for name, column in given.items() if name not in wanted}
        )
        return {name: column.to_pylist() for name, column in columns.items()}, reasons | unreadable
