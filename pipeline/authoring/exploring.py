"""SQL over a task's data, or over a file that has no task."""

from collections.abc import Callable, Generator, Sequence

import pyarrow as pa

from components.sources import open_source
from components.sources.table.formats import table_files
from components.sources.table.query_input import QueryInput
from components.sources.table.sql import Query, Session
from modules.task import Task
from modules.task.source import SourceSection
from pipeline.authoring.rejects import RejectCount

_DATA, _EXAMPLES = "data", "examples"


def run_query(
    sql: str, location: str, settings: SourceSection, task: Task | None, note: Callable[[str], None]
) -> Generator[pa.RecordBatch, None, None]:
    """`data` is the files' own table; `examples` is what the task makes of it."""
    tables = dict.fromkeys([settings.table, _DATA, *([_EXAMPLES] if task else [])])
    query = Query(sql, tables, "The query")
    has_files = settings.format == "table" and not location.startswith("bq://")
    raw = sorted(query.tables - {_EXAMPLES}) if has_files else []
    with query.session() as session:
        rejects = RejectCount()
        if raw:
            files = table_files(location)
            query_input = QueryInput.plan(
                query, files, settings, task.training_columns if task else {}
            )
            session.header = query_input.header
            for records in query_input.read(files):
                rejects.add(records.ordered_rejects)
                for table in raw:
                    session.load(table, records.columns, len(records))
        if task and (cooked := query.tables - set(raw)):
            _load_examples(session, sorted(cooked), task, location, rejects, note)
        if rejects.count:
            note(f"{rejects} They are left out.")
        result = session.result()
        # Even a result without rows has columns to show.
        yield pa.RecordBatch.from_arrays(
            [pa.array([], field.type) for field in result.schema], schema=result.schema
        )
        yield from result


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
