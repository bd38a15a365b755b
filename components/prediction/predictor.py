"""The one predictor, behind evaluation and batch, HTTP and streaming prediction."""

import numpy as np
import pyarrow as pa
import tensorflow as tf
from google.protobuf.message import DecodeError

from components.artifacts.versions import read_card, require_whole
from components.base import storage
from components.base.threads import in_threads
from components.sources.base import arrow_type
from modules.errors import InputError
from modules.model.card import DEFAULT_SIGNATURE
from modules.task import PROBABILITIES, PROBABILITY

# Keeps a batch's activations in the processor's cache, and bounds their memory.
_ROWS_PER_CALL, _LEAST_ROWS_PER_CALL, _BYTES_PER_CALL = 8192, 256, 2 * 2**20


class Predictor:
    """Takes canonical rows, as `components.sources.base` describes them. Thread-safe."""

    def __init__(self, model_dir: str) -> None:
        require_whole(model_dir)
        self.card = read_card(model_dir)
        self.task = self.card.task
        try:
            self._model = tf.saved_model.load(storage.literal(model_dir))
            self.signatures = self._model.signatures
            self._signature = self.signatures[DEFAULT_SIGNATURE]
            self.predict(self.example_rows())
        except (OSError, ValueError, LookupError, DecodeError, tf.errors.OpError) as error:
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
            raise InputError(
                f"{storage.shown(model_dir)}: the model is damaged ({cause}). Use `tfxpress"
                " rollback`, or train another with --replace-served."
            ) from error

    def example_rows(self) -> pa.RecordBatch:
        """The card's example, and a row in which every value is missing."""
        return pa.RecordBatch.from_pydict(
            {
                name: pa.array([self.card.example.get(name), None], arrow_type(kind))
                for name, kind in self.task.features.kinds.items()
            }
        )

    def predict(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """The task's output and, for classes, its probability."""
        output = self.task.label.output
        results = self._run(rows)
        values = pa.array(results[self.card.tensor_names[output]])
        if not self.card.target.classes:
            return pa.RecordBatch.from_pydict({output: values})
        return pa.RecordBatch.from_pydict(
            {output: values.cast(pa.string()), PROBABILITY: pa.array(results[PROBABILITY])}
        )

    def scores(self, rows: pa.RecordBatch) -> np.ndarray:
        """The predicted numbers, or one column of probabilities for each class."""
        results, target = self._run(rows), self.card.target
        if not target.classes:
            return results[self.card.tensor_names[self.task.label.output]].astype(np.float64)
        if target.binary:
            positive = results[PROBABILITY].astype(np.float64)
            return np.stack([1 - positive, positive], axis=1)
        return results[PROBABILITIES].astype(np.float64)

    def _run(self, rows: pa.RecordBatch) -> dict[str, np.ndarray]:
        size = _ROWS_PER_CALL
        if rows.num_rows > _LEAST_ROWS_PER_CALL:
            size = max(
                _LEAST_ROWS_PER_CALL, min(size, _BYTES_PER_CALL * len(rows) // (rows.nbytes + 1))
            )
        pieces = [rows.slice(start, size) for start in range(0, max(rows.num_rows, 1), size)]
        results = list(in_threads(self._call, pieces))
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    def _call(self, rows: pa.RecordBatch) -> dict[str, np.ndarray]:
        names = self.card.tensor_names
        key = names[self.task.key.column]
        inputs = {names[name]: _tensor(rows.column(name)) for name in self.task.features.kinds}
        # Callers keep their keys in Arrow, which spares converting them twice.
        inputs[key] = tf.constant(b"", shape=[rows.num_rows])
        outputs = self._signature(**inputs)
        return {name: values.numpy() for name, values in outputs.items() if name != key}


def _tensor(column: pa.Array) -> tf.Tensor:
    if pa.types.is_floating(column.type):
        return tf.constant(column.to_numpy(zero_copy_only=False).astype(np.float32))
    if column.null_count:
        column = column.fill_null("")
    return tf.constant(column.view(pa.binary()).to_numpy(zero_copy_only=False), tf.string)
