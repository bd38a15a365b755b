"""Rows from files of tables, through the task's query if it has one.

The SQL modules are imported where a query needs them, since sqlglot is slow to load.
"""

import contextlib
import functools
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from components.base.locations import is_object, is_remote
from components.sources.base import ROW_NUMBER, Chunk, Source, arrow_type
from components.sources.files import fingerprint, latest, sizes
from components.sources.locations import files_without, is_bigquery, resolved
from components.sources.table import large_files, small_files, table_file
from components.sources.table.conversion import Conversion
from components.sources.table.formats import (
    announce_files,
    first_table,
    is_streamed,
    open_table,
    table_files,
)
from components.sources.table.table_file import IndivisibleError, Span, TableFile
from components.sources.values.arrays import is_text
from components.sources.values.canonical import check_schema, find_columns
from components.sources.values.records import Records, gathered, match_names
from components.sources.values.spellings import Conventions, Spellings
from modules.errors import InputError
from modules.task import Task
from modules.task.section import Kind
from modules.task.source import SourceSection

if TYPE_CHECKING:
    import apache_beam as beam

    from components.sources.sql.query import Query
    from components.sources.sql.session import Session
    from components.sources.table.computed import Computer, Plan
    from components.sources.table.query_input import QueryInput
    from components.sources.table.query_tables import Inputs, QueryTables

# Rows, and what makes a chunk with a given id of them, or of the first of them.
_Step = tuple[Records, Callable[[Records, str], Chunk]]


@dataclass(frozen=True)
class FileGroup:
    number: int
    files: Sequence[str]
    # What the training query reads, by table.
    inputs: "Inputs | None" = None
    # Of its one file, if others read the rest.
    span: Span | None = None

    def chunk_id(self, index: int) -> str:
        place = f"-{self.span.place:06}" if self.span else ""
        return f"{self.number:06}{place}-{index:06}"


class TableSource(Source):
    def announce(self, note: Callable[[str], None]) -> None:
        joined = self.task.source.tables.values() if self.for_training else ()
        for location in (self.location, *joined):
            if not is_bigquery(location):
                announce_files(resolved(location), note)
        if others := files_without(table_files(self.location), self._listed_files()):
            note(f"Left out of {self.location}, to be evaluated on or joined: {', '.join(others)}.")
        if self.window:
            first, *rest = (path.removeprefix(f"{self.location}/") for path in self._data_files())
            last = f" to {rest[-1]}, {len(rest) + 1:,} files" if rest else ""
            note(f"The window holds {first}{last}.")

    def files(self) -> Sequence[str]:
        return [*self._data_files(), *_joined_files(self.task.source, self.for_training)]

    def version(self) -> str:
        """Of data on Cloud Storage it reads one head at most, and ExampleGen checks the rest."""
        if in_cloud := is_object(self.location):
            files = self._data_files()
            list(self._open_files(list(filter(is_streamed, files[:1]))))
        else:
            files = self._files()
        if not self._trains_on_query:
            return fingerprint(files)
        tables = self._tables(files) if in_cloud else self._checked_tables(files)
        versions = [fingerprint(files)]
        versions += map(tables.version, sorted(tables.query.tables & set(self.task.source.tables)))
        return "-".join([*versions, uuid.uuid4().hex] if tables.query.is_volatile else versions)

    def parts(self) -> Sequence[FileGroup]:
        """One for each file or run of small ones, unless the row limit or the query needs all."""
        files, inputs, together = self._files(), None, bool(self.row_limit)
        if self._trains_on_query:
            inputs, together = self._inputs, together or not self._query.is_row_wise
        elif self.task.source.query and self.task.source.tables:
            together = True  # So that the joined tables are read once.
        if together:
            return [FileGroup(0, files, inputs)]
        if inputs:  # A part is pickled with all that it holds, and there may be thousands.
            inputs = {self.task.source.table: replace(self._main(inputs), files=())}
        is_grouped = self.for_training and not (inputs and self._query.is_volatile)
        groups = small_files.grouped(files) if is_grouped else [[file] for file in files]
        return [FileGroup(number, group, inputs) for number, group in enumerate(groups)]

    def spread(self) -> "beam.PTransform":
        return large_files.spread(self)

    def has_large_file(self, parts: Sequence[FileGroup]) -> bool:
        alone = [part.files[0] for part in parts if not part.files[1:]]
        return self._is_divisible and max(sizes(alone), default=0) >= 2 * table_file.SPAN_BYTES

    def divided(self, part: FileGroup) -> list[FileGroup]:
        """Into spans that are still to be tried."""
        is_alone = not part.files[1:] and is_streamed(part.files[0])
        spans = [
            s for file in self._open_files(part.files if is_alone else []) for s in file.spans()
        ]
        return [replace(part, span=span) for span in spans] or [part]

    def tried(self, part: FileGroup) -> large_files.Trial | None:
        """A fault is left to the read of the whole file, which knows its true line."""
        if part.span is None:
            return None
        rows, shown = 0, Conventions()
        with contextlib.suppress(InputError, IndivisibleError):
            for file in self._open_files(part.files, part.span):
                if not self.for_training and may_compute(self.task, file.schema.names, file.name):
                    return None  # The query may need all the rows.
                with self._steps(part, [file]) as steps:
                    for records, conversion in steps:
                        conversion.records(records)
                        rows += records.count
                        shown |= conversion.conventions
                # What one span has of these, all must have.
                currencies = frozenset(name for name, _ in shown if name.startswith("currency"))
                shown.add(("columns", (file.names_read, currencies)))
                return large_files.Trial(rows, file.lines, shown)
        return None

    def file_parts(self) -> Sequence[tuple[Sequence[str], FileGroup]]:
        if is_remote(self.location) or not self._is_divisible or len(self._data_files()) < 2:
            return []
        return [(part.files, part) for part in self.parts()]

    def recipe_of(self, part: FileGroup) -> object:
        return part.inputs

    def read_part(self, part: FileGroup) -> Iterator[Chunk]:
        with self._steps(part, self._open_files(part.files, part.span)) as steps:
            if part.files[1:] and self.for_training and self._is_divisible:
                for index, chunk in enumerate(small_files.converted(steps)):
                    yield replace(chunk, id=part.chunk_id(index))
            else:
                yield from self._up_to_limit(part, steps)

    def _up_to_limit(self, part: FileGroup, steps: Iterator[_Step]) -> Iterator[Chunk]:
        remaining = self.row_limit
        for index, (records, convert) in enumerate(steps):
            chunk = convert(records, part.chunk_id(index))
            if remaining is not None and chunk.rows.num_rows >= remaining:
                # Again, so that rejected and filtered rows past the limit are not counted.
                last = chunk.rows.column(ROW_NUMBER)[remaining - 1].as_py()
                yield convert(records.through(last), chunk.id)
                return
            if remaining is not None:
                remaining -= chunk.rows.num_rows
            yield chunk

    def query_kinds(self) -> dict[str, Kind]:
        return self._main(self._inputs).query_kinds() if self._trains_on_query else {}

    def row_columns(self) -> list[str] | None:
        if not self._trains_on_query:
            return None
        from components.sources.sql.row_query import row_columns

        return row_columns(self.task, self._tables(self._files()).lineage, self._count)

    @property
    def _trains_on_query(self) -> bool:
        return self.for_training and bool(self.task.source.query)

    @property
    def _is_divisible(self) -> bool:
        """Whether it makes no difference to a row which others are read with it."""
        if self._trains_on_query and (self._query.is_volatile or not self._query.is_row_wise):
            return False
        return not self.row_limit

    @property
    def _query(self) -> "Query":
        from components.sources.sql.query import Query

        return Query.of_task(self.task.source)

    def _tables(self, files: Sequence[str]) -> "QueryTables":
        from components.sources.table.query_tables import QueryTables

        return QueryTables.of_task(self.task, files)

    def _main(self, inputs: "Inputs") -> "QueryInput":
        from components.sources.table.query_tables import main_input

        return main_input(inputs, self.task.source)

    def _checked_tables(self, files: Sequence[str]) -> "QueryTables":
        from components.sources.sql.skew import check_skew

        tables = self._tables(files)
        check_skew(self.task, tables.lineage, tables.is_whole)
        return tables

    @functools.cached_property
    def _inputs(self) -> "Inputs":
        """Kept, since it may cost a pass over the data."""
        tables = self._checked_tables(self._files())
        return tables.inputs({self.task.source.table, *tables.query.tables})

    def _listed_files(self) -> list[str]:
        settings = self.task.source
        return data_files(self.location, settings, self.held_out, self.for_training)

    def _data_files(self) -> list[str]:
        return latest(self._listed_files(), self.window)

    def _files(self) -> list[str]:
        files = self._data_files()
        with first_table(files, self.task.source, self._expected):
            return files

    @property
    def _expected(self) -> list[str]:
        return [*self.columns, *self.task.source.types]

    def _open_files(self, files: Sequence[str], span: Span | None = None) -> Iterator[TableFile]:
        for name in files:
            with open_table(name, self.task.source, self._expected) as file:
                if span:
                    file.narrow(span)
                if file.has_rows:
                    yield file

    @contextlib.contextmanager
    def _steps(self, part: FileGroup, files: Iterable[TableFile]) -> Iterator[Iterator[Any]]:
        if part.inputs is None:
            yield self._plain_steps(files, part.files)
            return
        from components.sources.sql.session import open_session

        with open_session(self._query) as session:
            session.header = self._main(part.inputs).header
            if self._query.is_row_wise:
                yield self._row_wise_steps(files, self._main(part.inputs), session)
            else:
                yield self._whole_table_steps(part.inputs, session)

    def _plain_steps(self, files: Iterable[TableFile], names: Sequence[str]) -> Iterator[_Step]:
        computer, checked = None, False
        with contextlib.ExitStack() as stack:
            for file in files:
                plan, header = None, file.schema.names
                if not self.for_training and may_compute(self.task, header, file.name):
                    computer = computer or stack.enter_context(contextlib.closing(self._computer()))
                    plan = self._computing_plan(computer, file)
                if computer and plan:
                    if plan.query.is_grouped and not checked:
                        computer.check_groups(plan, self._sources(computer, names))
                        checked = True
                    yield from self._computing_steps(computer, plan, file)
                else:
                    check_schema(self, file.schema, file.name)
                    convert = Conversion(self, file.separator)
                    for records in file.read(find_columns(self, header, file.name)):
                        yield records, convert

    def _computer(self) -> "Computer":
        from components.sources.table.computed import Computer

        return Computer(self.task)

    def _computing_plan(self, computer: "Computer", file: TableFile) -> "Plan | None":
        """A model of release 0.1.0 does not record the kinds, so the file has to show them."""
        from components.sources.table.query_input import guessed_kinds

        if (plan := computer.plan(file.schema.names, file.name)) is None:
            return None
        texts = [name for name, at in plan.places.items() if is_text(file.schema.types[at])]
        unknown = [name for name in texts if name not in plan.kinds]
        guessed = guessed_kinds([file.name], self.task.source, unknown, self._expected)
        return plan._replace(kinds={**guessed, **plan.kinds})

    def _sources(
        self, computer: "Computer", files: Sequence[str]
    ) -> Iterator[tuple[Records, Spellings]]:
        for file in self._open_files(files):
            if plan := computer.plan(file.schema.names, file.name):
                spellings = Spellings(self.task.source, file.separator)
                yield from ((records, spellings) for records in file.read(plan.places))

    def _computing_steps(
        self, computer: "Computer", plan: "Plan", file: TableFile
    ) -> Iterator[_Step]:
        settings, header = self.task.source, file.schema.names
        given = match_names(self.columns, header, settings.aliases, file.name)
        spellings, convert = Spellings(settings, file.separator), Conversion(self, file.separator)
        for records in file.read({**plan.places, **given}):
            sources = {name: records.columns[name] for name in plan.places}
            computed = computer.compute(plan, replace(records, columns=sources), spellings)
            rows = np.searchsorted(records.numbers, computed.numbers)
            columns = {name: records.columns[name].take(rows) for name in given}
            yield replace(computed, columns={**columns, **computed.columns}), convert

    def _row_wise_steps(
        self, files: Iterable[TableFile], main: "QueryInput", session: "Session"
    ) -> Iterator[_Step]:
        checked = None
        for file in files:
            convert = Conversion(self, file.separator, (main, session))
            if checked is None or file.schema != checked:
                places, checked = main.places(file), file.schema
                convert.check(file.no_rows(places), f"{self._query.origin} over {file.name}")
            yield from ((records, convert) for records in file.read(places))

    def _whole_table_steps(self, inputs: "Inputs", session: "Session") -> Iterator[_Step]:
        """Rows that the query merges or drops count as filtered."""
        from components.sources.table.query_tables import load_joined

        table, unused = self.task.source.table, 0
        for records in load_joined(session, inputs, self.task.source):
            yield records, self._only_rejects
        for records in inputs[table].read():
            session.load(table, records.columns, len(records))
            unused += len(records)
            if records.rejects:
                yield records, self._only_rejects
            elif not unused:
                check_schema(self, session.result().schema, self._query.origin)
        convert = Conversion(self)
        for records in gathered(self._numbered(session.result())):
            unused -= len(records)
            yield records, convert
        if unused > 0:
            nothing = Records.of_batch(self.location, self._no_rows(), 1)
            yield nothing, functools.partial(self._only_rejects, filtered=unused)

    def _count(self, sql: str) -> int:
        from components.sources.table.query_tables import count

        return count(sql, self._inputs, self.task.source)

    def _numbered(self, batches: pa.RecordBatchReader) -> Iterator[Records]:
        first_row = 1
        for batch in batches:
            yield Records.of_batch(self.location, batch, first_row, "the query's row")
            first_row += batch.num_rows

    def _only_rejects(self, records: Records, chunk_id: str, filtered: int = 0) -> Chunk:
        return Chunk(chunk_id, records.file, self._no_rows(), records.ordered_rejects, filtered)

    def _no_rows(self) -> pa.RecordBatch:
        fields = [(name, arrow_type(kind)) for name, kind in self.columns.items()]
        return pa.RecordBatch.from_pylist([], pa.schema([*fields, (ROW_NUMBER, pa.int64())]))


def may_compute(task: Task, header: Sequence[str], origin: str) -> bool:
    """Whether rows to predict lack a column that the task's query could give."""
    settings, wanted = task.source, task.prediction_columns
    if not settings.query:
        return False
    absent = set(wanted) - set(match_names(wanted, header, settings.aliases, origin))
    text = settings.query.casefold()
    return any(name in task.features.kinds or name.casefold() in text for name in absent)


def data_files(
    location: str, settings: SourceSection, held_out: Sequence[str] = (), needs_tables: bool = True
) -> list[str]:
    """A folder of data may also hold the evaluation data and the joined tables."""
    files, joined = table_files(location), _joined_files(settings, needs_tables)
    files = files_without(files, joined) or files
    if kept := files_without(files, files_without(held_out, joined)):
        return kept
    raise InputError(
        f"{location} is the training data and lies within the evaluation data, so the gate would "
        "judge the model on rows that it has seen. Give other rows, or leave --eval-data out."
    )


def _joined_files(settings: SourceSection, are_needed: bool) -> list[str]:
    files = []
    for location in settings.tables.values():
        with contextlib.suppress(*([] if are_needed else [InputError])):
            files += [] if is_bigquery(location) else table_files(resolved(location))
    return files
