"""Which column each field of a request means."""

import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from components.sources.values.records import plain_name
from modules.errors import InputError
from modules.task import Task

_LONGEST_NAME = 64
# In a shorter name, another first letter makes another word, as in `date` and `rate`.
_SHORT_NAME = 4
# From here on, a name with two slips is still recognised.
_LONG_NAME = 9
_FIELDS_REMEMBERED = 10_000


class Fields:
    """Fields are matched as a file's headers are, and also by their names in the signature."""

    def __init__(
        self,
        task: Task,
        inputs: list[str],
        tensor_names: Mapping[str, str],
        sources: Sequence[str] = (),
    ) -> None:
        """`sources` are the further columns from which features are computed."""
        self.inputs, inputs = inputs, [*inputs, *sources]
        self._inputs = frozenset(inputs)
        self._known = frozenset([*inputs, *task.prediction_columns])
        self._columns = {
            plain_name(spelling): name
            for name in sorted(self._known | {task.label.column})
            for spelling in (*task.source.aliases.get(name, ()), tensor_names.get(name, name), name)
        }
        # The columns that are fields of each struct.
        self._structs: dict[str, list[str]] = {}
        for name in inputs:
            for dot in re.finditer(r"\.", name):
                self._structs.setdefault(name[: dot.start()], []).append(name)
        self._meaning = functools.lru_cache(_FIELDS_REMEMBERED)(self._find_meaning)

    def by_column(self, instance: dict[str, Any]) -> dict[str, Any]:
        """Refuses what would be answered as if a value were missing, when it was only misnamed."""
        others = set() if instance.keys() <= self._known else instance.keys() - self._known
        if any(isinstance(instance[field], dict) or field in self._structs for field in others):
            instance = self._flattened(instance)
            others = instance.keys() - self._known
        meanings = {field: self._meaning(field[: 4 * _LONGEST_NAME]) for field in sorted(others)}
        for field, (column, _) in meanings.items():
            if column in self._known:
                if column in instance:
                    raise InputError(f"field '{column}' is given twice, in different spellings")
                instance = instance | {column: instance[field]}
        for field, (_, alike) in meanings.items():
            if absent := next((name for name in alike if name not in instance), None):
                raise InputError(
                    f"field {field[:60]!r} is unknown, and '{absent}' is absent. Did you mean"
                    f" '{absent}'? If it is missing, send it as null"
                )
        # Where there is one feature, a key alone says plainly that it is missing.
        if self._inputs.isdisjoint(instance) and (others or self.inputs[1:] or not instance):
            unknown = f"field {min(others)[:60]!r} is unknown, and " if others else ""
            names = ", ".join(self.inputs[:10]) + ", ..." * (len(self.inputs) > 10)
            raise InputError(f"{unknown}no feature is given, not even as null. Send {names}")
        return instance

    def _flattened(self, instance: dict[str, Any]) -> dict[str, Any]:
        """A field of a nested object is the column `parent.field`, as in a file."""
        flat: dict[str, Any] = {}
        pending, null = list(instance.items()), []
        while pending:
            field, value = pending.pop()
            if field in flat:
                raise InputError(f"field {field[:60]!r} is given twice, once in an object")
            if field in self._known:
                flat[field] = value
            elif isinstance(value, dict) and len(field) < 4 * _LONGEST_NAME:
                pending += [(f"{field}.{name}", inner) for name, inner in value.items()]
            elif value is None and field in self._structs:
                null += self._structs[field]
            elif absent := [name for name in self._structs.get(field, ()) if name not in instance]:
                raise InputError(f"field '{field}' is not an object, so '{absent[0]}' is absent")
            else:
                flat[field] = value
        return dict.fromkeys(null) | flat

    def _find_meaning(self, field: str) -> tuple[str | None, list[str]]:
        """The column that it names, or else the inputs that it may be a misspelling of."""
        given = plain_name(field)
        if given in self._columns or len(given) > _LONGEST_NAME:
            return self._columns.get(given), []
        near = {name for part in _shortened(given, 1) for name in self._near.get(part, ())}
        return None, sorted(self._columns[name] for name in near if _is_slip(given, name))

    @functools.cached_property
    def _near(self) -> dict[str, list[str]]:
        """Two names are a slip apart if they are equal after each loses at most one letter."""
        near: dict[str, list[str]] = {}
        for name, column in self._columns.items():
            if column in self._inputs and len(name) <= _LONGEST_NAME:
                for part in _shortened(name, 2 if _LONG_NAME <= len(name) < 30 else 1):
                    near.setdefault(part, []).append(name)
        return near


def _shortened(name: str, most: int) -> set[str]:
    sizes = range(max(0, len(name) - most), len(name) + 1)
    return {"".join(kept) for size in sizes for kept in itertools.combinations(name, size)}


def _is_slip(given: str, name: str) -> bool:
    if len(name) < 3 or re.sub(r"\d", "", given) == re.sub(r"\d", "", name):
        return False  # `x` and `y`, or `line1` and `line2`.
    return len(name) > _SHORT_NAME or given[:1] == name[0] or sorted(given) == sorted(name)
