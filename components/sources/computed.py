"""Any source of a table, with further columns computed from the records in one of its own."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.sources.base import ROW_NUMBER, Chunk, Reject, Source, arrow_type
from components.sources.record_formats import ColumnFormat, column_format
from modules.task import Task
from modules.task.checks import Evaluation

if TYPE_CHECKING:
    import apache_beam as beam

_SHOWN_CHARACTERS = 300


def with_computed_columns(task: Task, open_table: Callable[[Task], Source]) -> Source:
    """`open_table` is given the task as far as the table itself can answer it."""
    form = column_format(task.source)
    return cast(Source, _Computing(task, form, open_table)) if form else open_table(task)


@Source.register  # Beam checks the types of a function's arguments.
class _Computing:
    """In all but its rows, it is the table's source."""

    def __init__(self, task: Task, form: ColumnFormat, open_table: Callable[[Task], Source]):
        self._form = form
        self._computed = form.computed(task.features.kinds)
        self._table = open_table(_stored(task, form.field, self._computed))
        self.task = task
        self.columns = task.training_columns if self.for_training else task.prediction_columns

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._table, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name.startswith("_") or name in ("task", "columns")
        object.__setattr__(self if is_own else self._table, name, value)

    def read_part(self, part: Any) -> Iterator[Chunk]:
        return map(self._complete, self._table.read_part(part))

    def chunks(self) -> Iterator[Chunk]:
        return map(self._complete, self._table.chunks())

    def read(self) -> "beam.PTransform":
        import apache_beam as beam

        return self._table.read() | beam.Map(self._complete)

    def _complete(self, chunk: Chunk) -> Chunk:
        rows, field = chunk.rows, self._form.field
        records = rows.column(field)
        encoded = records.dictionary_encode()
        found = self._form.extract(encoded.dictionary.to_pylist(), self._computed)
        places = pc.index_in(encoded.indices, pa.array(found.positions, pa.int32()))
        columns = dict(zip(rows.schema.names, rows.columns, strict=True))
        sent, reasons = self._sent_instead(rows)
        for name in self._computed:
            own = pa.array(found.columns[name]).cast(arrow_type(self.columns[name])).take(places)
            columns[name] = pc.if_else(records.is_valid(), own, sent[name]) if sent else own
        known = [columns[name].is_valid().to_numpy(zero_copy_only=False) for name in self._computed]
        rejects = {}
        for index in np.flatnonzero(~np.any(known, axis=0)).tolist() if known else ():
            cause = found.reasons.get(encoded.indices[index].as_py())
            reasons.setdefault(index, f"'{field}': {cause}" if cause else self._form.absence)
        for index, reason in sorted(reasons.items()):
            text = (records[index].as_py() or "")[:_SHOWN_CHARACTERS]
            rejects[index] = Reject(chunk.file, f"row {columns[ROW_NUMBER][index]}", reason, text)
        names = [*self.columns, *(name for name in columns if name not in self._table.columns)]
        rows = pa.RecordBatch.from_pydict({name: columns[name] for name in names})
        if rejects:
            rows = rows.take(pa.array(np.delete(np.arange(rows.num_rows), list(rejects))))
        return replace(chunk, rows=rows, rejects=[*chunk.rejects, *rejects.values()])

    def _sent_instead(self, rows: pa.RecordBatch) -> tuple[dict[str, pa.Array], dict[int, str]]:
        """As a request may, a row to predict can hold the computed columns and no record."""
        from components.sources.values.canonical import canonical_columns

        records = rows.column(self._form.field)
        if self.for_training or not records.null_count:
            return {}, {}
        nothing = pa.scalar(None, pa.string())
        cells = {n: pc.if_else(records.is_null(), rows.column(n), nothing) for n in self._computed}
        return canonical_columns(cells, self.columns, self.task.source)


def _stored(task: Task, field: str, computed: list[str]) -> Task:
    """For prediction the record and the computed columns are carried, and so may be absent."""

    def own(names: list[str]) -> list[str]:
        return [name for name in names if name not in computed]

    kinds = {name: kind for name, kind in task.features.kinds.items() if name not in computed}
    changes: dict[str, Any] = {
        "features": task.features.model_copy(update={"columns": kinds, "set": None, "crosses": []}),
        "key": task.key.model_copy(update={"carry": [*task.key.carry, field, *computed]}),
    }
    # A stored model's task has only the sections that prediction needs.
    if hasattr(task, "split") and hasattr(task, "evaluation"):
        slices = [*map(own, task.evaluation.slices), [field]]
        changes["split"] = task.split.model_copy(update={"columns": own(task.split.columns)})
        changes["evaluation"] = Evaluation(slices=slices)
    return task.model_copy(update=changes)
