"""A caller's table as a source of rows, with the features that the task's query computes."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from modules.errors import TfxpressError
from tfxpress.calling import Table, is_in_memory, location_of

if TYPE_CHECKING:
    from components.sources.base import Source
    from modules.task import Task


@contextlib.contextmanager
def rows_to_predict(task: "Task", data: Table) -> Iterator["Source"]:
    import pyarrow as pa

    from components.sources import open_source
    from components.sources.base import arrow_type
    from components.sources.computed import with_computed_columns
    from components.sources.table.frames import ORIGIN, FrameSource, to_table
    from components.sources.table.source import may_compute

    if not is_in_memory(data):
        yield open_source(task, location_of(data, Path()), "prediction")
        return
    table, wanted = to_table(data), task.prediction_columns
    if task.source.query and not len(table):  # There is nothing to compute.
        table = pa.table({name: pa.array([], arrow_type(kind)) for name, kind in wanted.items()})
    if not may_compute(task, table.schema.names, ORIGIN):
        yield with_computed_columns(task, lambda stored: FrameSource(stored, table, "prediction"))
        return
    # The query reads files.
    with tempfile.TemporaryDirectory() as folder:
        path = location_of(table, Path(folder))
        try:
            yield open_source(task, path, "prediction")
        except TfxpressError as error:
            raise type(error)(str(error).replace(path, ORIGIN)) from None
