"""SQL over a task's data, or over a file that has no task."""

import itertools
from collections.abc import Callable, Generator, Sequence

import pyarrow as pa

from components.sources import is_bigquery, open_source
from components.sources.record_formats import file_format
from components.sources.sql.query import Query
from components.sources.sql.session import Session, open_session
from components.sources.table.formats import announce_files
from components.sources.table.query_tables import QueryTables
from components.sources.table.source import data_files
from modules.errors import InputError
from modules.task import Task
from modules.task.cloud import Cloud
from modules.task.source import SourceSection
from pipeline.authoring.rejects import RejectCount

_DATA, _EXAMPLES = "data", "examples"


def run_query(
    sql: str, location: str, settings: SourceSection, task: Task | None, note: Callable[[str], None]
) -> Generator[pa.RecordBatch, None, None]:
    """`data` is the files' own table; `examples` is what the task makes of it."""
    bound = dict.fromkeys([settings.table, _DATA, *([_EXAMPLES] if task else []), *settings.tables])
    query = Query(sql, bound, "The query")
    has_files = not (task and (is_bigquery(location) or file_format(settings)))
    if not task and is_bigquery(location):
        raise InputError(f"{location}: query it in BigQuery, or give it to a task with --data.")
    joined = query.tables & set(settings.tables)
    own = query.tables - joined - {_EXAMPLES} if has_files else set()
    with open_session(query) as session:
        rejects = RejectCount()
        files = data_files(location, settings) if own else ()
        if files:
            announce_files(location, note)
        declared = task.training_columns if task else {}
        tables = QueryTables(query, settings, task.cloud if task else Cloud(), files, declared)
        for table in sorted(own | joined):
            # A task's query may compute a column under an input's name, and of another kind.
            kinds = {} if settings.query or table in joined else declared
            found = tables.plan(table, {**kinds, **tables.stated_kinds(table)}, is_shown=True)
            session.header = [*session.header, *found.header]
            for records in found.read():
                rejects.add(records.ordered_rejects)
                session.load(table, records.columns, len(records))
        if task and (cooked := query.tables - own - joined):
            _load_examples(session, sorted(cooked), task, location, rejects, note)
        if rejects.count:
            note(f"{rejects} They are left out.")
        result = session.result()
        names = _distinct(result.schema.names)
        # Even a result without rows has columns to show.
        yield pa.record_batch([pa.array([], field.type) for field in result.schema], names)
        yield from (pa.record_batch(batch.columns, names) for batch in result)


def _distinct(names: Sequence[str]) -> list[str]:
    """A repeated name is numbered, as in BigQuery's console, so that no column hides another."""
    chosen: dict[str, None] = {}
    for name in names:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        free = (one for one in numbered if one not in chosen and one not in names)
        chosen[next(free) if name in chosen else name] = None
    return list(chosen)


def _load_examples(
    session: Session,
    tables: Sequence[str],
    task: Task,
    location: str,
    rejects: RejectCount,
    note: Callable[[str], None],
) -> None:
    source = open_source(task, location, "training")
    source.announce(note)
    session.header = [*session.header, *source.columns]
    for chunk in source.chunks():
        rejects.add(chunk.rejects)
        columns = {name: chunk.rows.column(name) for name in source.columns}
        for table in tables:
            session.load(table, columns, chunk.rows.num_rows)
