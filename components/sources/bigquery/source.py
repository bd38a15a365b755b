"""Rows from BigQuery: it runs the task's query, and workers share the result's streams."""

import functools
import hashlib
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from components.sources.base import Chunk, Source
from components.sources.bigquery import sql
from components.sources.bigquery.columns import arrow_schema, cleaned, leaves
from components.sources.bigquery.jobs import Jobs
from components.sources.bigquery.streams import Stream, read_streams
from components.sources.bigquery.window import latest_partitions
from components.sources.locations import BIGQUERY_SCHEME
from components.sources.sql.kinds import kind_of
from components.sources.sql.lineage import Input, Lineage
from components.sources.sql.query import Query
from components.sources.sql.row_query import UNMATCHED, prediction_query, result_name, row_columns
from components.sources.sql.skew import check_skew
from components.sources.values.canonical import canonical_chunk, check_schema, to_chunk, typed
from components.sources.values.records import Records, match_names
from components.sources.values.spellings import CellKind, Spellings
from modules.errors import InputError
from modules.task.cloud import Cloud
from modules.task.section import Kind
from modules.task.source import SourceSection

if TYPE_CHECKING:
    import apache_beam as beam

# A stream's length is unknown until it is read, so each numbers its rows from its own base.
_ROW_NUMBERS_PER_STREAM = 10**10


class _Plan(NamedTuple):
    select: str
    schema: pa.Schema
    # The task's columns that the SQL computes for prediction, in the order of their results.
    computed: Sequence[str] = ()


@dataclass(frozen=True)
class _Share:
    streams: Sequence[Stream]
    computed: Sequence[str]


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
        return _version(jobs, self._plan(jobs).select)

    def parts(self, workers: int | None = 1) -> Sequence[_Share | _Dropped]:
        """Runs the query, if the rows need one. A share for each worker, or else each stream."""
        jobs = Jobs(self.task.cloud)
        plan, counting = self._plan(jobs), self._counting(jobs)
        self._cost(jobs, plan, counting)
        stored = self._stored(jobs, plan)
        result = stored or jobs.run(plan.select)
        if not result.num_rows and not self.for_training:
            raise InputError(f"{self._origin}: there are no rows to read. Check the table's name.")
        dropped = 0
        # Past the row limit, rows are neither read nor dropped.
        if counting and result.num_rows != self.task.source.limit:
            dropped = max(0, jobs.number(counting) - result.num_rows)
        if stored:
            size = jobs.dry_run(plan.select).total_bytes_processed
            streams = jobs.streams(stored, plan.schema.names, size)
        else:
            streams = jobs.streams(result)
        count = min(workers or len(streams), len(streams))
        shares = [_Share(streams[start::count], plan.computed) for start in range(count)]
        return [*shares, _Dropped(dropped, plan.schema)]

    def read_part(self, part: _Share | _Dropped) -> Iterator[Chunk]:
        if isinstance(part, _Dropped):
            if part.rows:
                nothing = pa.RecordBatch.from_pylist([], part.schema)
                chunk = canonical_chunk(self, nothing, chunk_id="dropped", origin=self._origin)
                yield replace(chunk, filtered=part.rows)
            return
        for stream, place, rows in read_streams(part.streams):
            first_row = stream * _ROW_NUMBERS_PER_STREAM + place * part.streams[0].batch_rows + 1
            records = Records.of_batch(self._origin, rows, first_row)
            if part.computed:
                records = _matched(records, part.computed)
            chunk_id = f"{stream:06}-{place:06}"
            yield to_chunk(self, records, Spellings(self.task.source), chunk_id)

    def read(self) -> "beam.PTransform":
        """A worker runs the query: only the account that ran it may read its result."""
        import apache_beam as beam

        from components.base.beam_setup import workers_here

        def expand(root: Any) -> beam.PCollection:
            workers = workers_here(root.pipeline.options)
            chunks = (
                root
                | beam.Create([self])
                | "Query" >> beam.FlatMap(BigQuerySource.parts, workers)
                | beam.Reshuffle()
                | "ReadStreams" >> beam.FlatMap(self.read_part)
            )
            # Dataflow's shuffle holds the rows, so that slow work on them cannot outlast the read.
            return chunks if workers else chunks | "Hold" >> beam.Reshuffle()

        return beam.ptransform_fn(expand)()

    def query_kinds(self) -> dict[str, Kind]:
        if not self._trains_on_query:
            return {}
        jobs, main = Jobs(self.task.cloud), self.task.source.table
        read = {name for table, name in self._lineage(jobs).named_inputs() if table == main}
        kinds = {field.name: kind_of(field.type) for field in self._columns(jobs, main)}
        return {name: kind for name, kind in kinds.items() if kind and name in read}

    def row_columns(self) -> list[str] | None:
        if not self._trains_on_query:
            return None
        jobs, main = Jobs(self.task.cloud), self.task.source.table

        def count(text: str) -> int:
            tables = self._tables(jobs, Query.of_task(self.task.source))
            counting = sql.over({**tables, main: sql.numbered(tables[main])}, text)
            jobs.cost_notice(counting)
            return jobs.number(counting)

        return row_columns(self.task, self._lineage(jobs), count)

    @property
    def _table(self) -> str:
        return sql.table_name(sql.split_condition(self.location)[0], self.task.source)

    @property
    def _origin(self) -> str:
        return BIGQUERY_SCHEME + self._table

    @property
    def _trains_on_query(self) -> bool:
        return self.for_training and bool(self.task.source.query)

    @functools.cached_property
    def _in_window(self) -> str:
        if not self.window:
            return ""
        return latest_partitions(Jobs(self.task.cloud), self._table, self.window)

    @property
    def _rows(self) -> str:
        _, condition = sql.split_condition(self.location)
        if self.for_training:
            return sql.bound_table(self._table, self.task.source, condition, self._in_window)
        return sql.where(self._table, condition)

    def _stored(self, jobs: Jobs, plan: _Plan) -> Any:
        """The table itself, if the plan only picks columns that the Storage Read API can send."""
        names = plan.schema.names
        is_plain = plan.select == sql.select(names, sql.whole_table(self._table))
        if not is_plain or self._table.endswith("*") or not all(map(str.isidentifier, names)):
            return None
        table = jobs.table(self._table)
        # Rows that are still being streamed in are missing from the table's size.
        return table if table.table_type == "TABLE" and not table.streaming_buffer else None

    def _plan(self, jobs: Jobs) -> _Plan:
        settings, rows = self.task.source, self._rows
        if self.for_training and self.task.split.method == "position":
            raise InputError(
                f"{self._origin}: a BigQuery table has no row order, so it cannot be split by "
                'position. Use split.method = "time" or "hash".'
            )
        if self._trains_on_query:
            query = Query.of_task(settings)
            sql.check_names(query)
            rows = sql.over(self._tables(jobs, query), query.text)
        offered = arrow_schema(jobs.dry_run(rows).schema)
        if self._trains_on_query:
            check_skew(self.task, self._lineage(jobs), lambda one: self._is_whole(jobs, one))
        elif settings.query and (plan := self._computing_plan(jobs, offered)):
            return plan
        check_schema(self, offered, self._origin)
        schema = self._used(offered)
        return _Plan(sql.select(schema.names, rows, self.row_limit), schema)

    def _computing_plan(self, jobs: Jobs, offered: pa.Schema) -> _Plan | None:
        settings = self.task.source

        def lineage(opens_tables: bool) -> Lineage:
            return self._lineage(jobs, {settings.table, *([] if opens_tables else settings.tables)})

        row_query = prediction_query(self.task, lineage, leaves(offered).names, self._origin)
        if row_query is None:
            return None
        query = Query(row_query.text, [settings.table, *settings.tables], "source.query")
        given = self._used(offered)
        select = sql.with_computed(
            self._tables(jobs, query), settings.table, row_query, given.names
        )
        results = arrow_schema(jobs.dry_run(select).schema)
        computed = [
            results.field(result_name(at)).with_name(name)
            for at, name in enumerate(row_query.names)
        ]
        schema = pa.schema([*given, *computed])
        check_schema(self, schema, self._origin)
        return _Plan(select, schema, row_query.names)

    def _used(self, offered: pa.Schema) -> pa.Schema:
        """The columns that are the task's, or hold a field that is."""
        owners = [field for field in offered for _ in leaves(pa.schema([field]))]
        names = leaves(offered).names
        places = match_names(self.columns, names, self.task.source.aliases, self._origin)
        return pa.schema(list(dict.fromkeys(owners[place] for place in sorted(places.values()))))

    def _tables(self, jobs: Jobs, query: Query) -> dict[str, str]:
        """The SQL that gives the rows of each bound name."""
        settings, tables = self.task.source, {}
        for name in (settings.table, *sorted(query.tables - {settings.table})):
            table = self._table_of(name)
            tables[name] = self._rows if name == settings.table else sql.whole_table(table)
            if settings.nulls or settings.replace:
                tables[name] = cleaned(tables[name], jobs.columns(table), settings, query.mentioned)
        return tables

    def _table_of(self, name: str) -> str:
        """A name that is not bound is BigQuery's own."""
        settings = self.task.source
        if name == settings.table:
            return self._table
        return sql.joined_table(name, settings) if name in settings.tables else name

    def _columns(self, jobs: Jobs, name: str) -> pa.Schema:
        return leaves(arrow_schema(jobs.columns(self._table_of(name))))

    def _lineage(self, jobs: Jobs, unknown: Collection[str] = ()) -> Lineage:
        def header(name: str) -> Sequence[str] | None:
            return None if name in unknown or not name else self._columns(jobs, name).names

        return Lineage(Query.of_task(self.task.source), self.task.source, header)

    def _is_whole(self, jobs: Jobs, column: Input) -> bool:
        return bool(self._columns(jobs, column.table).field(column.column).type == pa.int64())

    def _counting(self, jobs: Jobs) -> str | None:
        """SQL that counts the query's input, so that the rows it drops are accounted for."""
        if not self._trains_on_query:
            return None
        counting = sql.count(self._rows)
        try:
            jobs.dry_run(counting)
        except InputError:  # The table demands a filter on its partitions, which the query holds.
            return None
        return counting

    def _cost(self, jobs: Jobs, plan: _Plan, counting: str | None) -> str:
        notice = jobs.cost_notice(*filter(None, (plan.select, counting)))
        if self._stored(jobs, plan):
            notice += " The table is read directly, so no query is billed."
        if self._trains_on_query and not counting:
            notice += (
                " It will not count the rows that the query drops, unless the condition on the "
                "table's partitions moves to source.bigquery_filter."
            )
        return notice


@dataclass(frozen=True)
class RemoteInput:
    """A BigQuery table that a query on this machine joins."""

    location: str
    settings: SourceSection
    cloud: Cloud
    query: Query

    @property
    def kinds(self) -> dict[str, CellKind]:
        return {}

    @property
    def header(self) -> Sequence[str]:
        return list(self.schema().names)

    def schema(self) -> pa.Schema:
        return leaves(arrow_schema(Jobs(self.cloud).columns(self._table)))

    def version(self) -> str:
        return _version(Jobs(self.cloud), sql.whole_table(self._table))

    def read(self) -> Iterator[Records]:
        jobs = Jobs(self.cloud)
        schema = arrow_schema(jobs.columns(self._table))
        names = sql.mentioned_columns(self.query.text, schema.names) or schema.names[:1]
        select = sql.select(names, sql.whole_table(self._table))
        jobs.cost_notice(select)
        nothing = pa.RecordBatch.from_pylist([], pa.schema(map(schema.field, names)))
        first_row, spellings = 1, Spellings(self.settings)
        for batches in ([nothing], jobs.batches(jobs.run(select))):
            for batch in batches:
                yield typed(Records.of_batch(self.location, batch, first_row), {}, spellings)
                first_row += batch.num_rows

    @property
    def _table(self) -> str:
        return sql.table_name(self.location, SourceSection())


def _matched(records: Records, computed: Sequence[str]) -> Records:
    columns = dict(records.columns)
    unmatched = np.flatnonzero(~columns.pop(sql.MATCHED).to_numpy(False)).tolist()
    results = {name: columns.pop(result_name(place)) for place, name in enumerate(computed)}
    records = replace(records, columns=columns | results)
    return records.rejecting(dict.fromkeys(unmatched, UNMATCHED))


def _version(jobs: Jobs, select: str) -> str:
    states = _table_states(jobs, select)
    return hashlib.sha256(repr(states).encode()).hexdigest() if states else uuid.uuid4().hex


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
