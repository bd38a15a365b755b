"""A numbered model that answers rows. Every route predicts through it."""

import os
import posixpath
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from components.artifacts.versions import list_versions, version_dir
from components.base import storage
from components.prediction.predictor import Predictor
from components.sources.base import arrow_type
from modules.errors import InputError
from modules.task import MODEL_VERSION, PROBABILITY, Task

# Finding the rows that a model raises on costs calls of their own.
_MAX_RAISING_ROWS = 1000
_NOT_FINITE = "the model gives no finite prediction; look for a value far out of range"


class Location(NamedTuple):
    folder: str
    version: int

    @classmethod
    def of_folder(cls, folder: str) -> "Location":
        """Vertex's copy of a folder loses its number, so the registry sets a variable."""
        name = os.environ.get("TFXPRESS_MODEL_VERSION") or posixpath.basename(folder.rstrip("/"))
        return cls(folder, int(name) if name.isdecimal() else 0)

    @classmethod
    def in_serving_dir(cls, serving_dir: str, version: int | None = None) -> "Location":
        """The given version, or the served one."""
        versions = list_versions(serving_dir)
        shown = storage.shown(serving_dir)
        if not versions:
            raise InputError(
                f"{shown} holds no model. Train one with `tfxpress run`, or correct --work-dir."
            )
        if version is not None and version not in versions:
            raise InputError(
                f"{shown} has no version {version}. The latest are "
                f"{', '.join(map(str, versions[-10:]))}."
            )
        version = versions[-1] if version is None else version
        return cls(version_dir(serving_dir, version), version)


class Answers(NamedTuple):
    # One row for each row that did not fail, in order.
    results: pa.RecordBatch
    # Reasons, by the index of the row.
    failures: dict[int, str]


def result_schema(task: Task) -> pa.Schema:
    kinds = task.prediction_columns
    types = {name: arrow_type(kinds[name]) for name in (task.key.column, *task.key.carry)}
    types[task.label.output] = arrow_type(task.label.kind)
    if task.label.type == "class":
        types[PROBABILITY] = pa.float32()
    return pa.schema({**types, MODEL_VERSION: pa.int64()})


def as_trained(today: Task, trained: Task) -> Task:
    """The columns are the model's. How values are spelt, and the cloud settings, are today's."""
    source = today.source.model_copy(update={"format": trained.source.format})
    sections = {"key": trained.key, "label": trained.label, "features": trained.features}
    return today.model_copy(update={"source": source, **sections})


class Model:
    def __init__(self, location: Location, today: Task | None = None) -> None:
        self.folder, self.version = location
        self.predictor = Predictor(location.folder)
        self.task = as_trained(today, self.predictor.task) if today else self.predictor.task
        self.schema = result_schema(self.task)

    def answer(self, rows: pa.RecordBatch, fallback_keys: pa.Array) -> Answers:
        """Canonical rows to results. A row without a key takes its fallback."""
        failures: dict[int, str] = {}
        keys = rows.column(self.task.key.column)
        if keys.null_count:
            keys = keys.fill_null(fallback_keys)
        pieces = self._answer_or_divide(rows, keys, 0, failures)
        if len(pieces) == 1:
            return Answers(pieces[0], failures)
        table = pa.Table.from_batches(pieces, self.schema)
        columns = [column.combine_chunks() for column in table.columns]
        return Answers(pa.RecordBatch.from_arrays(columns, schema=self.schema), failures)

    def _answer_or_divide(
        self, rows: pa.RecordBatch, keys: pa.Array, start: int, failures: dict[int, str]
    ) -> list[pa.RecordBatch]:
        """A user's `preprocess_fn` may raise on one value, which must not fail the other rows."""
        if not rows.num_rows:
            return [pa.RecordBatch.from_pylist([], self.schema)]
        try:
            return [self._answer_all(rows, keys, start, failures)]
        except tf.errors.InvalidArgumentError as error:
            # The cause follows a trace of the graph, and the names of its functions follow that.
            lines = [line.strip() for line in error.message.splitlines() if "[[{{" not in line]
            reason = f"the model refuses it: {next(filter(None, reversed(lines)), '')[:200]}"
        if len(failures) > _MAX_RAISING_ROWS:
            raise InputError(f"over {_MAX_RAISING_ROWS:,} rows fail. For one, {reason}")
        if rows.num_rows == 1:
            failures[start] = reason
            return self._answer_or_divide(rows[:0], keys[:0], start, failures)
        half = rows.num_rows // 2
        return [
            *self._answer_or_divide(rows[:half], keys[:half], start, failures),
            *self._answer_or_divide(rows[half:], keys[half:], start + half, failures),
        ]

    def _answer_all(
        self, rows: pa.RecordBatch, keys: pa.Array, start: int, failures: dict[int, str]
    ) -> pa.RecordBatch:
        outputs = self.predictor.predict(rows)
        columns = {
            **{name: rows.column(name) for name in self.task.key.carry},
            self.task.key.column: keys,
            **dict(zip(outputs.schema.names, outputs.columns, strict=True)),
            MODEL_VERSION: pa.array(np.full(rows.num_rows, self.version, np.int64)),
        }
        results = pa.RecordBatch.from_arrays(
            [columns[name] for name in self.schema.names], schema=self.schema
        )
        number = self.task.label.output if self.task.label.type == "number" else PROBABILITY
        finite = np.isfinite(columns[number].to_numpy())
        if finite.all():
            return results
        failures.update(dict.fromkeys((start + np.flatnonzero(~finite)).tolist(), _NOT_FINITE))
        return results.filter(pa.array(finite))
