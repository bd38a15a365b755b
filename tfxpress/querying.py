"""SQL over a task's data, or over any table."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from modules.errors import InputError
from tfxpress.authoring import reading_settings
from tfxpress.calling import Settings, Table, is_in_memory, location_of, operation, task_of

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

EVERY_ROW = "SELECT * FROM data"
_TABLES = "source.tables"


def query(
    source: Table,
    sql: str = EVERY_ROW,
    *,
    data: Table | None = None,
    tables: Mapping[str, Table] | None = None,
    settings: Settings | None = None,
) -> "pd.DataFrame | pa.Table":
    """Runs BigQuery SQL on this machine. `source` is a task or a table, which SQL knows as `data`.

    A task also has `examples`, the rows after its own query, and `data` names its input. `tables`
    are further ones to join. The result is a DataFrame, or an Arrow table if one was given.
    """
    with query_batches(source, sql, data=data, tables=tables, settings=settings) as batches:
        import pandas as pd
        import pyarrow as pa

        result = pa.Table.from_batches(batches)
        if any(isinstance(table, pa.Table | pa.RecordBatch) for table in (source, data)):
            return result
        frame = result.to_pandas()
        # NumPy would hold these as floats, which lose the last digits of a long key.
        nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
        for name, column in zip(result.column_names, result.columns, strict=True):
            if column.null_count and column.type in nullable:
                frame[name] = result.select([name]).to_pandas(types_mapper=nullable.get)[name]
        return frame


@contextlib.contextmanager
def query_batches(
    source: Table,
    sql: str,
    *,
    data: Table | None = None,
    tables: Mapping[str, Table] | None = None,
    settings: Settings | None = None,
) -> Iterator[Iterator["pa.RecordBatch"]]:
    """As `query`, for a result that may not fit in memory. There is always a first batch."""
    with operation() as note, tempfile.TemporaryDirectory(prefix="tfxpress-query-") as folder:
        from modules.task.loading import load_source
        from pipeline.authoring.exploring import run_query
        from pipeline.local.inputs import training_location

        given = dict(settings or {})
        for name, table in (tables or {}).items():
            given[f"{_TABLES}.{name}"] = location_of(table, Path(folder))
        if is_task(source):
            if data is not None:
                given["source.data"] = location_of(data, Path(folder))
            task = task_of(source, given)
            location, reading = training_location(task), task.source
            if location == reading.sample:
                note(f"{task.name}: the bundled sample. --data names other rows.")
        elif data is not None:
            raise InputError("--data goes with a task, and this is a table. Leave it out.")
        else:
            joined = load_source({k: given.pop(k) for k in list(given) if k.startswith(_TABLES)})
            reading = reading_settings(given).model_copy(update={"tables": joined.tables})
            task, location = None, location_of(source, Path(folder))
        with contextlib.closing(run_query(sql, location, reading, task, note)) as batches:
            yield batches


def is_task(source: Table) -> bool:
    from modules.task.loading import BUILT_IN

    name = "" if is_in_memory(source) else os.fspath(source)
    return name in BUILT_IN or name.lower().endswith(".toml")
