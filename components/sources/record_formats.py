"""The seam for inputs that are not plain tables: records of text, from which columns are computed.

A format either has files of its own, or fills one column of a table. It does the same work on
every route, so a model is served what it learned from. Nothing else knows a format by name.
"""

import abc
import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from components.sources.base import Source
from modules.task import Task
from modules.task.section import Kind
from modules.task.source import SourceSection

# By the value of `source.format`. Each is imported on use.
FILE_FORMATS = {"sdf": "components.sources.sdf.formats:Sdf"}
# By the key of `[source]` that names the column.
COLUMN_FORMATS = {"smiles": "components.sources.sdf.formats:Smiles"}


class Extracted(NamedTuple):
    """The values and position of each record that could be read, and the reason for each other."""

    columns: dict[str, list[Any]]
    positions: list[int]
    reasons: dict[int, str]


class RecordFormat(abc.ABC):
    # What a record describes, and what the columns computed from it are, as in "a molecule".
    subject: str
    computed_noun: str

    def __init__(self, field: str) -> None:
        """`field` holds the record in a request or a table."""
        self.field = field

    @abc.abstractmethod
    def computed(self, columns: Iterable[str]) -> list[str]:
        """Those that are worked out from a record. Any other is at most copied from it."""

    @abc.abstractmethod
    def extract(self, records: Iterable[str], columns: Sequence[str]) -> Extracted:
        """Those of the columns that a record can give."""

    @abc.abstractmethod
    def features_for(self, records: Iterable[str]) -> dict[str, Kind]:
        """The computed columns that are worth learning from, for records like these."""

    def complete(
        self,
        task: Task,
        rows: list[dict[str, Any]],
        records: Sequence[str | None],
        failures: dict[int, str],
    ) -> None:
        """Adds each record's columns to its row. Only the computed ones replace what is there."""
        computed = self.computed(task.prediction_columns)
        given = {index: record for index, record in enumerate(records) if record is not None}
        for index, row in enumerate(rows):
            # A failed lookup of the record would otherwise get the prediction for an average one.
            sent = (row.get(name) is not None for name in computed or task.features.kinds)
            if index not in given and not any(sent):
                failures.setdefault(index, f"field {self.absence}")
        places = list(given)
        found = self.extract(given.values(), list(task.prediction_columns))
        for position, reason in found.reasons.items():
            failures.setdefault(places[position], f"field '{self.field}': {reason}")
        for number, position in enumerate(found.positions):
            row = rows[places[position]]
            copied = [name for name in found.columns if row.get(name) is None]
            rows[places[position]] = row | {n: found.columns[n][number] for n in copied + computed}

    @property
    def absence(self) -> str:
        return f"'{self.field}' is missing, and so is every {self.computed_noun}"


class ColumnFormat(RecordFormat):
    @abc.abstractmethod
    def recognises(self, values: Sequence[str]) -> bool:
        """Whether the column named `field`, with these different values, is in this format."""


class FileFormat(RecordFormat):
    suffixes: tuple[str, ...]

    @abc.abstractmethod
    def source(
        self, task: Task, location: str, purpose: Literal["training", "prediction"]
    ) -> Source: ...

    @abc.abstractmethod
    def read(self, location: str, encoding: str) -> Iterator[str]:
        """Each record of a file, folder or glob, in order."""

    @abc.abstractmethod
    def frame(self, stream: Any, name: str) -> Iterator[str]:
        """Each record of a buffered binary stream, as soon as it is whole."""

    @abc.abstractmethod
    def is_record(self, message: bytes) -> bool:
        """Whether it is a bare record, and not JSON."""

    @abc.abstractmethod
    def stored_fields(self, record: str) -> dict[str, str]:
        """The named values that a record carries, such as its label."""


def file_format(settings: SourceSection) -> FileFormat | None:
    """None for tables."""
    name = settings.format
    return pkgutil.resolve_name(FILE_FORMATS[name])(name) if name in FILE_FORMATS else None


def column_format(settings: SourceSection) -> ColumnFormat | None:
    for key, path in COLUMN_FORMATS.items():
        if (column := getattr(settings, key)) is not None:
            return pkgutil.resolve_name(path)(column)
    return None


def record_format(settings: SourceSection) -> RecordFormat | None:
    return file_format(settings) or column_format(settings)
