"""DataFrames and Arrow tables, read by the same rules as files."""

import uuid
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from components.sources.base import Chunk, Source
from components.sources.values.canonical import check_schema, find_columns, to_chunk
from components.sources.values.records import Records, gathered
from components.sources.values.requests import text_of
from components.sources.values.spellings import Spellings
from components.sources.values.typed import decoded
from components.sources.values.units import refusing_fractions
from modules.errors import InputError
from modules.task import Task

if TYPE_CHECKING:
    import pandas as pd

ORIGIN = "the table"


class FrameSource(Source):
    """Rows in memory, to which the task's query does not apply. Row numbers count from 1."""

    def __init__(
        self, task: Task, table: pa.Table, purpose: Literal["training", "prediction"]
    ) -> None:
        super().__init__(task, ORIGIN, purpose)
        check_schema(self, table.schema, ORIGIN)
        while any(pa.types.is_struct(found) for found in table.schema.types):
            table = table.flatten()
        places = find_columns(self, table.schema.names, ORIGIN)
        self._table = table.select(list(places.values())).rename_columns(list(places))

    def version(self) -> str:
        return uuid.uuid4().hex

    def parts(self) -> Sequence[None]:
        return [None]

    def read_part(self, part: None) -> Iterator[Chunk]:
        batches = self._table.slice(0, self.row_limit).to_batches()
        spellings = Spellings(self.task.source)
        table = refusing_fractions(gathered(Records.of_batches(ORIGIN, batches)), self.task.source)
        for index, records in enumerate(table):
            yield to_chunk(self, records, spellings, f"000000-{index:06}")


def to_table(frame: Any) -> pa.Table:
    """A DataFrame, or anything that Arrow takes as a table, in types that Parquet can store.

    The levels of an index that have a name become columns. Other indexes only number the rows.
    """
    import pandas as pd

    if isinstance(frame, pd.DataFrame):
        names = [_name(name) for name in frame.columns]
        columns = [_column(name, frame.iloc[:, place]) for place, name in enumerate(names)]
        for level, name in enumerate(frame.index.names):
            if name is not None and _name(name) not in names:
                names.append(_name(name))
                columns.append(_column(names[-1], frame.index.get_level_values(level).to_series()))
        table = pa.table(columns, names)
    elif isinstance(frame, pa.RecordBatch):
        table = pa.Table.from_batches([frame])
    elif isinstance(frame, pa.Table):
        table = frame
    else:
        raise InputError(
            f"A {type(frame).__name__} is not a table. Give a location, a pandas DataFrame or "
            "an Arrow table."
        )
    for place, found in enumerate(table.schema.types):
        if found == pa.float16():
            chunks = [decoded(chunk) for chunk in table.column(place).chunks]
            wider = pa.chunked_array(chunks, pa.float32())
            table = table.set_column(place, table.schema.names[place], wider)
    return table.replace_schema_metadata()


def _name(label: Any) -> str:
    """The levels of a column's label are joined as a struct's fields are."""
    levels = label if isinstance(label, tuple) else (label,)
    return ".".join(str(level) for level in levels if level != "")


def _column(name: str, values: "pd.Series") -> pa.Array | pa.ChunkedArray:
    import pandas as pd

    if isinstance(values.dtype, pd.CategoricalDtype):
        codes = values.cat.codes.to_numpy()
        categories = _column(name, values.cat.categories.to_series())
        return categories.take(pa.array(codes, mask=codes < 0))
    if isinstance(values.dtype, pd.SparseDtype):
        return _column(name, values.sparse.to_dense())
    if isinstance(values.dtype, pd.PeriodDtype):
        return _column(name, values.dt.to_timestamp())
    # Of mixed objects Arrow would convert some with a loss: a time among dates, True among floats.
    is_mixed = values.dtype == object and pd.api.types.infer_dtype(values) in ("date", "mixed")
    kinds = set(map(type, values.dropna())) if is_mixed else set()
    if not isinstance(values.dtype, pd.IntervalDtype) and len(kinds) < 2:
        try:
            return _as_text_if_it_is(pa.array(values, from_pandas=True))
        except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
            pass
    cells = values.astype(object).where(values.notna(), None)
    try:
        return pa.array(map(text_of, cells), pa.string())
    except UnicodeError:
        raise InputError(
            f"{ORIGIN}: column '{name}' holds bytes that are not UTF-8 text. Decode or drop it."
        ) from None


def _as_text_if_it_is(column: pa.Array) -> pa.Array:
    """pandas reads the text of SAS and HDF5 files as bytes."""
    try:
        return column.cast(pa.string()) if pa.types.is_binary(column.type) else column
    except pa.ArrowInvalid:
        return column
