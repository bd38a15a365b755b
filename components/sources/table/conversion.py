"""From one file's records to chunks, through the task's query if that works row by row."""

from typing import TYPE_CHECKING

import pyarrow as pa

from components.sources.base import Chunk, Source
from components.sources.values.canonical import as_chunk, canonical_records, check_schema
from components.sources.values.records import Records
from components.sources.values.spellings import Conventions, Spellings

if TYPE_CHECKING:
    from components.sources.sql.session import Session
    from components.sources.table.query_input import QueryInput


class Conversion:
    """It remembers the conventions that the file has shown."""

    def __init__(
        self,
        source: Source,
        separator: str | None = None,
        query: "tuple[QueryInput, Session] | None" = None,
    ) -> None:
        self.separator, self.conventions = separator, Conventions()
        self._source, self._query = source, query
        settings = source.task.source
        self._input = Spellings(settings, separator, conventions=self.conventions)
        self._result = Spellings(settings, conventions=self.conventions) if query else self._input

    def __call__(self, records: Records, chunk_id: str) -> Chunk:
        kept = self.records(records)
        return as_chunk(kept, chunk_id, records.count - kept.count if self._query else 0)

    def anew(self) -> "Conversion":
        return Conversion(self._source, self.separator, self._query)

    def records(self, records: Records) -> Records:
        return canonical_records(self._source, self._queried(records), self._result)

    def check(self, no_rows: Records, origin: str) -> None:
        """The query's mistakes show before the scan."""
        check_schema(self._source, pa.table(dict(self._queried(no_rows).columns)).schema, origin)

    def _queried(self, records: Records) -> Records:
        if self._query is None:
            return records
        table, session = self._query
        return session.apply(table.typed(records, self._input))
