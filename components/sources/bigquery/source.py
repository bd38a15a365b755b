"""Rows from BigQuery: it runs the task's query, and each stream of the result is one part."""

import hashlib
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from components.sources.base import Chunk, Source
from components.sources.bigquery import sql
from components.sources.bigquery.jobs import Jobs, Stream
from components.sources.values.canonical import canonical_chunk, check_schema, find_columns
from modules.errors import InputError

if TYPE_CHECKING:
    import apache_beam as beam

# A stream's length is unknown until it is read, so each numbers its rows from its own base.
_ROW_NUMBERS_PER_STREAM = 10**10
# As the Storage Read API sends them. GEOGRAPHY and JSON are text.
_ARROW_TYPES = {
    "INTEGER": pa.int64(),
    "FLOAT": pa.float64(),
    "NUMERIC": pa.decimal128(38, 9),
    "BIGNUMERIC": pa.decimal256(76, 38),
    "BOOLEAN": pa.bool_(),
    "BYTES": pa.binary(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "DATETIME": pa.timestamp("us"),
    "TIMESTAMP": pa.timestamp("us", "UTC"),
    "INTERVAL": pa.month_day_nano_interval(),
    "RECORD": pa.struct([]),
    "RANGE": pa.struct([]),
}


class _Plan(NamedTuple):
    select: str
    schema: pa.Schema


@dataclass(frozen=True)
class _Dropped:
    """The part that reports the rows which the query left out."""

    rows: int
    schema: pa.Schema


class BigQuerySource(Source):
    def cost_notice(self) -> str:
        """What a read will cost, from dry runs. Raises as the read would for names and types."""
        jobs = Jobs(self.task.cloud)
        return self._cost(jobs, self._plan(jobs), self._counting(jobs))

    def announce(self, note: Callable[[str], None]) -> None:
        note(self.cost_notice())

    def version(self) -> str:
        jobs = Jobs(self.task.cloud)
        select = self._plan(jobs).select
        states = _table_states(jobs, select)
        return hashlib.sha256(repr(states).encode()).hexdigest() if states else uuid.uuid4().hex

    def parts(self) -> Sequence[Stream | _Dropped]:
        """Runs the query, which is what is billed."""
        jobs = Jobs(self.task.cloud)
        plan, counting = self._plan(jobs), self._counting(jobs)
        self._cost(jobs, plan, counting)
        result = jobs.run(plan.select)
        if not result.num_rows and not self.for_training:
            raise InputError(f"{self._origin}: there are no rows to read. Check the table's name.")
        dropped = 0
        # Past the row limit, rows are neither read nor dropped.
        if counting and result.num_rows != self.task.source.limit:
            (counted,) = jobs.batches(jobs.run(counting))
            dropped = max(0, counted[0][0].as_py() - result.num_rows)
        return [*jobs.streams(result), _Dropped(dropped, plan.schema)]

    def read_part(self, part: Stream | _Dropped) -> Iterator[Chunk]:
        if isinstance(part, _Dropped):
            if part.rows:
                nothing = pa.RecordBatch.from_pylist([], part.schema)
                chunk = canonical_chunk(self, nothing, chunk_id="dropped", origin=self._origin)
                yield replace(chunk, filtered=part.rows)
            return
        for index, batch in enumerate(part.batches()):
            yield canonical_chunk(
                self,
                batch,
                chunk_id=f"{part.index:06}-{index:06}",
                origin=self._origin,
                first_row=part.index * _ROW_NUMBERS_PER_STREAM + index * part.batch_rows + 1,
            )

    def read(self) -> "beam.PTransform":
        """A worker runs the query: only the account that ran it may read its result."""
        import apache_beam as beam

        return (
            beam.Create([self])
            | "Query" >> beam.FlatMap(BigQuerySource.parts)
            | beam.Reshuffle()
            | "ReadStreams" >> beam.FlatMap(self.read_part)
        )

    @property
    def _table(self) -> str:
        return sql.table_name(self.location, self.task.source)

    @property
    def _origin(self) -> str:
        return sql.SCHEME + self._table

    def _plan(self, jobs: Jobs) -> _Plan:
        settings, table = self.task.source, self._table
        if self.for_training and self.task.split.method == "position":
            raise InputError(
                f"{self._origin}: a BigQuery table has no row order, so it cannot be split by "
                'position. Use split.method = "time" or "hash".'
            )
        query = sql.task_query(table, settings) if self.for_training else sql.whole_table(table)
        offered = pa.schema(map(_arrow_field, jobs.dry_run(query).schema))
        check_schema(self, offered, self._origin)
        places = sorted(find_columns(self, offered.names, self._origin).values())
        schema = pa.schema([offered.field(place) for place in places])
        return _Plan(sql.select(schema.names, query, self.row_limit), schema)

    @property
    def _may_drop_rows(self) -> bool:
        return self.for_training and bool(self.task.source.query)

    def _counting(self, jobs: Jobs) -> str | None:
        """SQL that counts the query's input, so that the rows it drops are accounted for."""
        if not self._may_drop_rows:
            return None
        counting = sql.count(sql.bound_table(self._table, self.task.source))
        try:
            jobs.dry_run(counting)
        except InputError:  # The table demands a filter on its partitions, which the query holds.
            return None
        return counting

    def _cost(self, jobs: Jobs, plan: _Plan, counting: str | None) -> str:
        notice = jobs.cost_notice(*filter(None, (plan.select, counting)))
        if self._may_drop_rows and not counting:
            notice += (
                " It will not count the rows that the query drops, unless the condition on the "
                "table's partitions moves to source.bigquery_filter."
            )
        return notice


def _table_states(jobs: Jobs, select: str) -> list[tuple[str, str, int]] | None:
    """None if the result could change while these stay the same."""
    named = sql.repeatable_tables(select)
    if named is None or any(name.endswith("*") for name in named):
        return None
    # A function can read tables that the SQL does not name.
    names = named | {str(table) for table in jobs.dry_run(select).referenced_tables}
    states = []
    for name in sorted(names):
        try:
            table = jobs.table(name)
        except InputError:  # The tables behind an authorised view are hidden from its readers.
            return None
        # Views, external files and streamed rows change without a new modification time.
        if table.table_type not in ("TABLE", "SNAPSHOT") or table.streaming_buffer:
            return None
        states.append((name, str(table.modified), table.num_rows))
    return states


def _arrow_field(column: Any) -> pa.Field:
    kind = _ARROW_TYPES.get(column.field_type, pa.string())
    return pa.field(column.name, pa.list_(kind) if column.mode == "REPEATED" else kind)
