"""The task that a version predicts by: the one it was trained under, and what may differ today."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from modules.errors import InputError
from modules.task import Task
from modules.task.source import SourceSection

# These say where today's input is and how it is laid out, so they are today's.
_LAYOUT = ("encoding", "separator", "sheet", "column_order", "tables", "types")
# These say what a value means. The version's hold, unless it left them open or one is overridden.
_MEANING = ("nulls", "replace", "units", "decimal", "date_order")

# The settings that have an effect on each route.
FOR_REQUESTS = ("name", "key", "source.aliases", *(f"source.{key}" for key in _MEANING))
FOR_TABLES = (*FOR_REQUESTS, *(f"source.{key}" for key in _LAYOUT), "cloud")
FOR_BATCHES = (*FOR_TABLES, "source.max_rejected_share", "drift")


@dataclass(frozen=True)
class Today:
    """The task file as it is now, with the keys that the caller overrode."""

    task: Task
    overridden: Collection[str] = ()
    honoured: Collection[str] = FOR_BATCHES

    @classmethod
    def as_trained(cls, trained: Task) -> "Today":
        """Where there is no task file, the sections that a model does not store have defaults."""
        return cls(Task.model_construct(**dict(trained)))

    def task_for(self, trained: Task, note: Callable[[str], None]) -> Task:
        key = {"column": self.task.key.column} if self._overrides("key.column") else {}
        stated = "carry" in self.task.key.model_fields_set or self._overrides("key.carry")
        carry = self.task.key.carry if stated else trained.key.carry
        task = self.task.model_copy(
            update={
                "source": self._source(trained, note),
                "key": trained.key.model_copy(update={**key, "carry": carry}),
                "label": trained.label,
                "features": trained.features,
            }
        )
        self._require_honoured(trained)
        return task

    def _require_honoured(self, trained: Task) -> None:
        """A setting that repeats the version's own is as good as honoured."""
        for key in self.overridden:
            if any(_is_within(key, name) for name in self.honoured):
                continue
            stored = _value(trained, key)
            if stored is None or stored != _value(self.task, key):
                raise InputError(
                    f"the setting {key} would have no effect here. Leave it out or, to change the"
                    f" model, give it to `tfxpress run`. These apply: {', '.join(self.honoured)}."
                )

    def _source(self, task: Task, note: Callable[[str], None]) -> SourceSection:
        today, label = self.task.source, task.label.column
        # Further units, and further names for a class, only make rejected rows readable.
        names = today.replace.get(label, {}) | task.source.replace.get(label, {})
        trained = task.source.model_copy(
            update={
                "units": today.units | task.source.units,
                "replace": task.source.replace | ({label: names} if names else {}),
            }
        )
        chosen = {key: getattr(today, key) for key in (*_LAYOUT, "max_rejected_share")}
        for key in ("tables", "types", "aliases"):
            chosen[key] = getattr(trained, key) | getattr(today, key)
        if not self._overrides("source.types"):
            chosen["types"] |= trained.types
        for key in (*_MEANING, "query"):
            then, now = getattr(trained, key), getattr(today, key)
            if key in _MEANING and (then is None or self._overrides(f"source.{key}")):
                chosen[key] = now
            elif now != then and key in today.model_fields_set:
                note(
                    f"The task's source.{key} differs from the one that the model was trained"
                    " under, which applies unless you give --set."
                )
        return trained.model_copy(update=chosen)

    def _overrides(self, name: str) -> bool:
        return any(_is_within(key, name) or _is_within(name, key) for key in self.overridden)


def _is_within(key: str, name: str) -> bool:
    return f"{key}.".startswith(f"{name}.")


def _value(task: Task, key: str) -> Any:
    def child(parent: Any, name: str) -> Any:
        return parent.get(name) if isinstance(parent, dict) else getattr(parent, name, None)

    return functools.reduce(child, key.split("."), task)
