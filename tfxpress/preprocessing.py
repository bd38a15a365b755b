"""A task's preprocessing on a few rows, for the tests of its module."""

import itertools
import tempfile
from typing import TYPE_CHECKING, Any

from modules.errors import InputError
from tfxpress.calling import PathLike, Settings, Table, operation, task_of
from tfxpress.reading import rows_to_predict

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from modules.task import Task


def preprocess(
    task: PathLike,
    data: Table,
    *,
    training: "Table | None" = None,
    settings: Settings | None = None,
) -> "pd.DataFrame":
    """The features that the model would get: a row for each of `data`, a column for each output.

    Analyzers, such as means and vocabularies, learn from `training`, or else from `data` itself.
    A cell is a value, or a list where the output has several a row. Only a stock
    `preprocessing_fn` needs the label.
    """
    with operation(), tempfile.TemporaryDirectory() as folder:
        import pandas as pd

        from components import transform

        loaded = task_of(task, settings)
        rows = _canonical_rows(loaded, data)
        analysed = rows if training is None else _canonical_rows(loaded, training)
        features = transform.in_memory(loaded, analysed, rows, folder)
        index = data.index if isinstance(data, pd.DataFrame) else None
        columns = {name: _cells(features[name].combine_chunks()) for name in features.column_names}
        return pd.DataFrame(columns, index=index)


def _canonical_rows(task: "Task", data: Table) -> "pa.RecordBatch":
    import pyarrow as pa

    from components.sources.base import arrow_type
    from modules.model import hooks
    from modules.task.columns import Features

    label, read = task.label, task
    if hooks.is_stock(task):
        read = task.model_copy(update={"features": Features(columns=task.learning_columns)})
    with rows_to_predict(read, data) as source:
        chunks = list(source.chunks())
    if reject := next((reject for chunk in chunks for reject in chunk.rejects), None):
        raise InputError(f"{reject.position}: {reject.reason}. Correct the row, or leave it out.")
    if not any(len(chunk.rows) for chunk in chunks):
        raise InputError("There are no rows to preprocess. Give at least one.")
    rows = pa.Table.from_batches([chunk.rows for chunk in chunks])
    if label.column not in rows.column_names:
        rows = rows.append_column(label.column, pa.nulls(len(rows), arrow_type(label.kind)))
    return rows.select(list(task.learning_columns)).combine_chunks().to_batches()[0]


def _cells(values: "pa.Array") -> list[Any]:
    """Through NumPy, which makes Python's values far faster than Arrow does."""
    import pyarrow as pa

    if pa.types.is_large_list(values.type):
        items, ends = _cells(values.values), values.offsets.to_numpy().tolist()
        return [items[start:stop] for start, stop in itertools.pairwise(ends)]
    cells: list[Any] = values.to_numpy(zero_copy_only=False).tolist()
    is_text = pa.types.is_large_binary(values.type)
    return [cell.decode(errors="replace") for cell in cells] if is_text else cells
