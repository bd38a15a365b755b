"""A numbered model that answers rows. Every route predicts through it."""

import functools
import os
import posixpath
import threading
import uuid
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from components.artifacts.input_check import InputCheck
from components.artifacts.versions import list_versions, read_card, require_listed, version_dir
from components.base import storage
from components.prediction.fields import Fields
from components.prediction.predictor import Predictor
from components.prediction.settings import Today
from components.sources.base import arrow_type
from components.sources.record_formats import record_format
from modules.errors import InputError
from modules.task import MODEL_VERSION, PROBABILITY

if TYPE_CHECKING:
    from components.prediction.queried import QueriedFeatures

# Finding the rows that a model raises on costs calls of their own.
_MAX_RAISING_ROWS = 1000
_NOT_FINITE = "the model gives no finite prediction; look for a value far out of range"


class ModelFolder(NamedTuple):
    path: str
    version: int

    @classmethod
    def of_folder(cls, folder: str) -> "ModelFolder":
        """Vertex's copy of a folder loses its number, so the registry sets a variable."""
        read_card(folder)  # A wrong folder is not a damaged model.
        name = os.environ.get("TFXPRESS_MODEL_VERSION") or posixpath.basename(folder.rstrip("/"))
        return cls(folder, int(name) if name.isdecimal() else 0)

    @classmethod
    def in_serving_dir(cls, serving_dir: str, version: int | None = None) -> "ModelFolder":
        """The given version, or the served one."""
        versions = list_versions(serving_dir)
        shown = storage.shown(serving_dir)
        if not versions:
            raise InputError(
                f"{shown} holds no model. Train one with `tfxpress run`, or correct --work-dir."
            )
        version = versions[-1] if version is None else require_listed(version, versions, shown)
        return cls(version_dir(serving_dir, version), version)


class Answers(NamedTuple):
    # One row for each row that did not fail, in order.
    results: pa.RecordBatch
    # Reasons, by the index of the row.
    failures: dict[int, str]
    # The canonical rows behind the results.
    rows: pa.RecordBatch


class ModelVersion:
    """Thread-safe. Pickled, it is only a recipe, from which each process loads the model once."""

    def __init__(
        self,
        folder: ModelFolder,
        today: Today | None = None,
        note: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._name, self._today, self.explains = uuid.uuid4().hex, today, False
        self.folder, self.version = folder
        self.predictor = Predictor(self.folder)
        trained = self.predictor.task
        self.task = (today or Today.as_trained(trained)).task_for(trained, note)
        self.schema = self._result_schema()
        self.output_names = self.schema.names[1 + len(self.task.key.carry) :]
        self.records = record_format(self.task.source)
        self.input_check = InputCheck(self.folder, self.task)

    @functools.cached_property
    def queried(self) -> "QueriedFeatures | None":
        if not self.task.source.query:
            return None
        from components.prediction.queried import QueriedFeatures  # sqlglot is slow to import.

        return QueriedFeatures(self.task)

    @functools.cached_property
    def fields(self) -> Fields:
        record = [self.records.field] if self.records else []
        inputs = list(dict.fromkeys([*record, *self.task.features.kinds]))
        sources = self.queried.fields if self.queried else []
        return Fields(self.task, inputs, self.predictor.card.tensor_names, sources)

    @functools.cached_property
    def explaining(self) -> "ModelVersion":
        """The same loaded model, whose results also have each feature's contribution."""
        if self.explains:
            return self
        twin = object.__new__(ModelVersion)
        vars(twin).update(vars(self), _name=uuid.uuid4().hex, explains=True)
        twin.schema = twin._result_schema()
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        _IN_THIS_PROCESS[self._name] = self
        folder = ModelFolder(self.folder, self.version)
        return _loaded_once, (self._name, folder, self._today, self.explains)

    def _result_schema(self) -> pa.Schema:
        key, kinds = self.task.key, self.task.prediction_columns
        if key.column in self.task.features.kinds:
            raise InputError(f"'{key.column}' is a feature of the model. Set another key.column.")
        no_rows = self.predictor.example_rows()[:0]
        fields = [
            *(pa.field(name, arrow_type(kinds[name])) for name in (key.column, *key.carry)),
            *self.predictor.schema,
            *(self.predictor.explain(no_rows).schema if self.explains else ()),
            pa.field(MODEL_VERSION, pa.int64()),
        ]
        names = [field.name for field in fields]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise InputError(
                f"a prediction would have two fields named '{repeated}'. Change key.column or"
                " key.carry."
            )
        return pa.schema(fields)

    def answer(self, rows: pa.RecordBatch, fallback_keys: pa.Array) -> Answers:
        """Canonical rows to results. A row without a key takes its fallback."""
        failures: dict[int, str] = {}
        keys = rows.column(self.task.key.column)
        if keys.null_count:
            keys = keys.fill_null(fallback_keys)
        pieces = self._answer_or_divide(rows, keys, 0, failures)
        if failures:
            rows = rows.take(np.delete(np.arange(len(rows)), list(failures)))
        if len(pieces) == 1:
            return Answers(pieces[0], failures, rows)
        table = pa.Table.from_batches(pieces, self.schema)
        columns = [column.combine_chunks() for column in table.columns]
        return Answers(pa.RecordBatch.from_arrays(columns, schema=self.schema), failures, rows)

    def _answer_or_divide(
        self, rows: pa.RecordBatch, keys: pa.Array, start: int, failures: dict[int, str]
    ) -> list[pa.RecordBatch]:
        """A vector's length or a user's `preprocess_fn` may fail one row, and not the others."""
        if not rows.num_rows:
            return [pa.RecordBatch.from_pylist([], self.schema)]
        try:
            return [self._answer_all(rows, keys, start, failures)]
        except InputError as error:
            reason = str(error)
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
        explained = [self.predictor.explain(rows)] if self.explains else []
        columns = {
            **{name: rows.column(name) for name in self.task.key.carry},
            self.task.key.column: keys,
            **{
                name: part.column(name)
                for part in (outputs, *explained)
                for name in part.schema.names
            },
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


_IN_THIS_PROCESS: "weakref.WeakValueDictionary[str, ModelVersion]" = weakref.WeakValueDictionary()
_loading = threading.Lock()


def _loaded_once(
    name: str, folder: ModelFolder, today: Today | None, explains: bool
) -> ModelVersion:
    with _loading:
        if (model := _IN_THIS_PROCESS.get(name)) is None:
            model = ModelVersion(folder, today)
            model = _IN_THIS_PROCESS[name] = model.explaining if explains else model
        return model
