"""Rows from CSV, JSON Lines and Parquet files, through the task's query if it has one."""

import functools
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from components.sources.base import ROW_NUMBER, Chunk, Source, arrow_type
from components.sources.files import fingerprint
from components.sources.table.formats import first_table, open_table, table_files
from components.sources.values.canonical import check_schema, find_columns, to_chunk
from components.sources.values.records import Records, gathered
from components.sources.values.spellings import Spellings

if TYPE_CHECKING:
    from components.sources.table.query_input import QueryInput
    from components.sources.table.sql import Query

_QUERY = "source.query"
# Rows, and what makes a chunk with a given id of them, or of the first of them.
_Step = tuple[Records, Callable[[Records, str], Chunk]]


@dataclass(frozen=True)
class Part:
    number: int
    files: Sequence[str]
    query_input: "QueryInput | None"


class TableSource(Source):
    def version(self) -> str:
        version, query = fingerprint(self._files()), self._query()
        return f"{version}-{uuid.uuid4().hex}" if query and query.is_volatile else version

    def parts(self) -> Sequence[Part]:
        """One for each file, unless the query or the row limit must see all the rows."""
        files, query, query_input = self._files(), self._query(), None
        if query:
            from components.sources.table.query_input import QueryInput

            query_input = QueryInput.plan(query, files, self.task.source, self.columns)
        if self.row_limit or (query and not query.is_row_wise):
            return [Part(0, files, query_input)]
        return [Part(number, [file], query_input) for number, file in enumerate(files)]

    def read_part(self, part: Part) -> Iterator[Chunk]:
        query = self._query()
        if query is None or part.query_input is None:
            steps = self._plain_steps(part.files)
        elif query.is_row_wise:
            steps = self._row_wise_steps(part.files, query, part.query_input)
        else:
            steps = self._whole_table_steps(part.files, query, part.query_input)
        remaining = self.row_limit
        for index, (records, convert) in enumerate(steps):
            chunk = convert(records, f"{part.number:06}-{index:06}")
            if remaining is not None and chunk.rows.num_rows >= remaining:
                # Again, so that rejected and filtered rows past the limit are not counted.
                last = chunk.rows.column(ROW_NUMBER)[remaining - 1].as_py()
                yield convert(records.through(last), chunk.id)
                return
            if remaining is not None:
                remaining -= chunk.rows.num_rows
            yield chunk

    def _query(self) -> "Query | None":
        settings = self.task.source
        if not (self.for_training and settings.query):
            return None
        from components.sources.table.sql import Query  # sqlglot is slow to import.

        return Query(settings.query, [settings.table], _QUERY)

    def _files(self) -> list[str]:
        files, query = table_files(self.location), self._query()
        expected = [*self.columns, *(query.mentioned if query else ())]
        with first_table(files, self.task.source, expected):
            return files

    def _plain_steps(self, files: Sequence[str]) -> Iterator[_Step]:
        for name in files:
            with open_table(name, self.task.source, self.columns) as file:
                if file.has_rows:
                    check_schema(self, file.schema, name)
                    convert = self._converter(file.separator)
                    for records in file.read(find_columns(self, file.schema.names, name)):
                        yield records, convert

    def _row_wise_steps(
        self, files: Sequence[str], query: "Query", query_input: "QueryInput"
    ) -> Iterator[_Step]:
        spellings = Spellings(self.task.source)
        with query.session(query_input.header) as session:

            def convert(records: Records, chunk_id: str) -> Chunk:
                kept = session.apply(records)
                return to_chunk(self, kept, spellings, chunk_id, len(records) - len(kept))

            for records in query_input.read(files):
                if len(records) or records.rejects:
                    yield records, convert
                else:
                    result = pa.table(dict(session.apply(records).columns))
                    check_schema(self, result.schema, f"{_QUERY} over {records.file}")

    def _whole_table_steps(
        self, files: Sequence[str], query: "Query", query_input: "QueryInput"
    ) -> Iterator[_Step]:
        """Rows that the query merges or drops count as filtered."""
        unused = 0
        with query.session(query_input.header) as session:
            for records in query_input.read(files):
                session.load(self.task.source.table, records.columns, len(records))
                unused += len(records)
                if records.rejects:
                    yield records, self._only_rejects
                elif not unused:
                    check_schema(self, session.result().schema, _QUERY)
            convert = self._converter()
            for records in gathered(self._numbered(session.result())):
                unused -= len(records)
                yield records, convert
        if unused > 0:
            nothing = Records.of_batch(self.location, self._no_rows(), 1)
            yield nothing, functools.partial(self._only_rejects, filtered=unused)

    def _numbered(self, batches: pa.RecordBatchReader) -> Iterator[Records]:
        first_row = 1
        for batch in batches:
            yield Records.of_batch(self.location, batch, first_row, "the query's row")
            first_row += batch.num_rows

    def _converter(self, separator: str | None = None) -> Callable[[Records, str], Chunk]:
        spellings = Spellings(self.task.source, separator)
        return lambda records, chunk_id: to_chunk(self, records, spellings, chunk_id)

    def _only_rejects(self, records: Records, chunk_id: str, filtered: int = 0) -> Chunk:
        return Chunk(chunk_id, records.file, self._no_rows(), records.ordered_rejects, filtered)

    def _no_rows(self) -> pa.RecordBatch:
        fields = [(name, arrow_type(kind)) for name, kind in self.columns.items()]
        return pa.RecordBatch.from_pylist([], pa.schema([*fields, (ROW_NUMBER, pa.int64())]))
