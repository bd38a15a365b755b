"""The tables that a task's query reads on this machine: its data, and those of `source.tables`."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Union

import numpy as np
import pyarrow as pa

from components.sources.files import fingerprint
from components.sources.locations import is_bigquery, resolved
from components.sources.sql.lineage import Input, Lineage
from components.sources.sql.query import TASK_QUERY, Query
from components.sources.sql.row_query import ROW_ID
from components.sources.sql.session import Session, open_session
from components.sources.table.formats import first_table, table_files
from components.sources.table.query_input import QueryInput, guessed_kinds
from components.sources.values.arrays import is_text
from components.sources.values.records import Records, plain_name
from components.sources.values.spellings import CellKind
from modules.errors import InputError
from modules.task import Task
from modules.task.cloud import Cloud
from modules.task.source import SourceSection

if TYPE_CHECKING:
    from components.sources.bigquery.source import RemoteInput

Inputs = Mapping[str, Union[QueryInput, "RemoteInput"]]
# These describe the main table's files alone.
_LAYOUT = ("column_order", "separator", "sheet")


class QueryTables:
    """Without `files`, the main table's columns are not known and it gets no input."""

    def __init__(
        self,
        query: Query,
        settings: SourceSection,
        cloud: Cloud,
        files: Sequence[str] = (),
        declared: Mapping[str, CellKind] = {},
    ) -> None:
        query.require_bound_tables()
        self.query, self._settings, self._cloud = query, settings, cloud
        self._main_files, self._declared = files, declared
        self._schemas: dict[str, pa.Schema] = {}

    @classmethod
    def of_task(cls, task: Task, files: Sequence[str]) -> "QueryTables":
        query = Query.of_task(task.source)
        return cls(query, task.source, task.cloud, files, task.training_columns)

    @functools.cached_property
    def lineage(self) -> Lineage:
        return Lineage(self.query, self._settings, self.header)

    def header(self, table: str) -> Sequence[str] | None:
        if table == self._settings.table and not self._main_files:
            return None
        return self._schema(table).names

    def version(self, table: str) -> str:
        """Of a table of `source.tables`."""
        if self._is_remote(table):
            return self._remote(table).version()
        return fingerprint(self._reading(table)[0])

    def is_whole(self, column: Input) -> bool:
        stored = self._schema(column.table).field(column.column).type
        if not is_text(stored) or self._is_remote(column.table):
            return bool(pa.types.is_integer(stored))
        files, settings, expected = self._reading(column.table)
        kinds = guessed_kinds(files, settings, [column.column], expected)
        return kinds[column.column] == "integer"

    def inputs(self, tables: Collection[str] | None = None) -> Inputs:
        """Of the tables that the task's query reads, or of some of them."""
        tables = self.query.tables if tables is None else tables
        inputs = {table: self.plan(table, self._kinds(table)) for table in sorted(tables)}
        # A code with a letter on one side of a join makes the other side's digits codes too.
        for pair in self.lineage.compared():
            sides = [(table, self._spelling(inputs, table, name)) for table, name in pair]
            kinds = [
                inputs[table].kinds[name] if name else self._main_kind(table, column)
                for (table, name), (_, column) in zip(sides, pair, strict=True)
            ]
            for (table, name), kind in zip(sides, kinds, strict=True):
                found = inputs.get(table)
                if kind == "integer" and "category" in kinds and isinstance(found, QueryInput):
                    inputs[table] = replace(found, kinds={**found.kinds, name: "category"})
        return inputs

    def plan(
        self, table: str, declared: Mapping[str, CellKind], is_shown: bool = False
    ) -> Union[QueryInput, "RemoteInput"]:
        if self._is_remote(table):
            return self._remote(table)
        files, settings, expected = self._reading(table)
        return QueryInput.plan(self.query, files, settings, declared, expected, is_shown)

    def stated_kinds(self, table: str, shared: Collection[str] = ()) -> dict[str, CellKind]:
        """From `source.types`, where `table.column` tells one table's column from another's."""
        types, prefix = self._settings.types, f"{table}."
        plain = {name: kind for name, kind in types.items() if plain_name(name) not in shared}
        own = {name: kind for name, kind in types.items() if name.startswith(prefix)}
        return {**plain, **{name.removeprefix(prefix): kind for name, kind in own.items()}}

    def _kinds(self, table: str) -> dict[str, CellKind]:
        """A task's column lends its kind to the input column that it is, and to no other."""
        main, kinds = self._settings.table, {}
        for name, kind in self._declared.items():
            found = self.lineage.of(name)
            if found is None and table == main:
                kinds[name] = kind
            elif found and any(column.table == table for column in found.copies):
                # A cast suggests that the column is of another kind.
                kinds |= {name: kind} if kind == "category" or not found.conversions else {}
        shared = {plain_name(one) for at, one in self.lineage.named_inputs() if at == main}
        return {**kinds, **self.stated_kinds(table, () if table == main else shared)}

    def _main_kind(self, table: str, column: str) -> CellKind | None:
        stated = self.stated_kinds(table) if table == self._settings.table else {}
        return next(
            (stated[name] for name in stated if plain_name(name) == plain_name(column)), None
        )

    @staticmethod
    def _spelling(inputs: Inputs, table: str, column: str) -> str:
        names = inputs[table].kinds if table in inputs else ()
        return next((name for name in names if plain_name(name) == plain_name(column)), "")

    def _schema(self, table: str) -> pa.Schema:
        if table not in self._schemas:
            if self._is_remote(table):
                self._schemas[table] = self._remote(table).schema()
            else:
                with first_table(*self._reading(table)) as file:
                    self._schemas[table] = file.schema
        return self._schemas[table]

    def _reading(self, table: str) -> tuple[Sequence[str], SourceSection, Sequence[str]]:
        """Its files, how to read them, and the names that their header is expected to hold."""
        if table not in self._settings.tables:
            return self._main_files, self._settings, [*self._declared, *self._settings.types]
        defaults = SourceSection().model_dump(include=set(_LAYOUT))
        files = table_files(resolved(self._settings.tables[table]))
        return files, self._settings.model_copy(update=defaults), ()

    def _is_remote(self, table: str) -> bool:
        return is_bigquery(self._settings.tables.get(table, ""))

    def _remote(self, table: str) -> "RemoteInput":
        from components.sources.bigquery.source import RemoteInput  # Its client is slow to load.

        return RemoteInput(self._settings.tables[table], self._settings, self._cloud, self.query)


def main_input(inputs: Inputs, settings: SourceSection) -> QueryInput:
    found = inputs[settings.table]
    assert isinstance(found, QueryInput)
    return found


def load_joined(session: Session, inputs: Inputs, settings: SourceSection) -> Iterator[Records]:
    """Loads the tables of `source.tables`, and yields the batches that have rejects."""
    for table in filter(settings.tables.__contains__, inputs):
        rows, rejects = 0, []
        for records in inputs[table].read():
            session.load(table, records.columns, len(records))
            rows += len(records) + len(records.rejects)
            if records.rejects:
                rejects += records.ordered_rejects
                yield records
        session.header = [*session.header, *inputs[table].header]
        # A small table's rejects would be few beside the data's rows, and yet reach many of them.
        if len(rejects) > settings.max_rejected_share * rows:
            file, position, reason, _ = rejects[0]
            raise InputError(
                f"source.tables.{table}: {len(rejects):,} of {rows:,} rows cannot be read, over "
                f"source.max_rejected_share. The first: {file}, {position}: {reason}. Correct the "
                f'rows, or name the column\'s kind as "{table}.COLUMN" in source.types.'
            )


def count(sql: str, inputs: Inputs, settings: SourceSection) -> int:
    """The one number that the SQL gives, over the main table with ROW_ID."""
    with open_session(Query(sql, list(inputs), TASK_QUERY)) as session:
        for _ in load_joined(session, inputs, settings):
            pass
        rows = 0
        for records in inputs[settings.table].read():
            numbers = pa.array(np.arange(rows, rows + len(records)))
            session.load(settings.table, {**records.columns, ROW_ID: numbers}, len(records))
            rows += len(records)
        return int(session.result().read_all()[0][0].as_py())
