"""The one predictor, behind evaluation and batch, HTTP and streaming prediction."""

import functools

import numpy as np
import pyarrow as pa
import tensorflow as tf
from google.protobuf.message import DecodeError

from components.artifacts import examples, graph_inputs, survey
from components.artifacts.versions import damaged, model_id, read_card, require_whole
from components.base import storage
from components.base.threads import in_threads
from components.prediction import explaining
from components.sources.base import arrow_type
from modules.model.card import DEFAULT_SIGNATURE
from modules.task import PROBABILITIES, PROBABILITY

# These keep a call's activations in the processor's cache, and bound their memory.
_MOST_ROWS, _LEAST_ROWS, _MOST_VALUES, _MOST_TEXT_BYTES = 8192, 1024, 2**19, 2**18


class Predictor:
    """Takes canonical rows, as `components.sources.base` describes them. Thread-safe."""

    def __init__(self, model_dir: str) -> None:
        require_whole(model_dir)
        self.card = read_card(model_dir)
        self.task = self.card.task
        self._kinds = self.task.features.kinds
        width = len(self._kinds) + sum(self.card.inputs.lengths.values())
        self._rows_per_call = max(_LEAST_ROWS, min(_MOST_ROWS, _MOST_VALUES // width))
        try:
            self._model = tf.saved_model.load(storage.literal(model_dir))
            self.signatures = self._model.signatures
            self.schema = self.predict(self.example_rows()).schema
        except (OSError, ValueError, LookupError, DecodeError, tf.errors.OpError) as error:
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
            raise damaged(model_dir, cause) from error

    def example_rows(self) -> pa.RecordBatch:
        """The card's example, and a row in which every value is missing."""
        return pa.RecordBatch.from_pydict(
            {
                name: pa.array([self.card.example.get(name), None], arrow_type(kind))
                for name, kind in self._kinds.items()
            }
        )

    def predict(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """The task's output, then the model's other fields: probabilities, or bounds."""
        output, results = self.task.label.output, self._run(rows)
        values = pa.array(results.pop(self.card.tensor_names[output]))
        fields = {output: values.cast(pa.string()) if self.card.target.classes else values}
        for name in sorted(results, key=lambda name: (name != PROBABILITY, name)):
            fields[name] = (
                pa.StructArray.from_arrays([*results[name].T], self.card.target.classes)
                if name == PROBABILITIES
                else pa.array(results[name])
            )
        return pa.RecordBatch.from_pydict(fields)

    def scores(self, rows: pa.RecordBatch) -> np.ndarray:
        """The predicted numbers, or one column of probabilities for each class."""
        results, target = self._run(rows), self.card.target
        if not target.classes:
            return results[self.card.tensor_names[self.task.label.output]].astype(np.float64)
        if target.binary:
            positive = results[PROBABILITY].astype(np.float64)
            return np.stack([1 - positive, positive], axis=1)
        return results[PROBABILITIES].astype(np.float64)

    def explain(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """`baseline`, and the `contributions` that lead from it to the number or `probability`."""
        # Release 0.1.0 stored only an example.
        background = self.example_rows()[:1]
        if self.card.background:
            background = survey.background_rows(self.card.background, self._kinds)
        return explaining.explain(self.scores, background, rows)

    def _run(self, rows: pa.RecordBatch) -> dict[str, np.ndarray]:
        pieces = examples.pieces(rows, self._rows_per_call, _MOST_TEXT_BYTES)
        results = list(in_threads(self._call, pieces))
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    def _call(self, rows: pa.RecordBatch) -> dict[str, np.ndarray]:
        columns = [
            graph_inputs.tensor(rows, *column, self.card.inputs) for column in self._kinds.items()
        ]
        if hasattr(self._model, "predict_canonical"):
            # The signatures would read every value again, as the readers just have.
            outputs = self._model.predict_canonical(columns)
        else:
            outputs = self._call_signature(columns, len(rows))
        return {name: values.numpy() for name, values in outputs.items()}

    def _call_signature(self, columns: list[tf.Tensor], rows: int) -> dict[str, tf.Tensor]:
        """All that a model of release 0.1.0 has."""
        names = self.card.tensor_names
        key = names[self.task.key.column]
        inputs = {names[name]: column for name, column in zip(self._kinds, columns, strict=True)}
        inputs[key] = tf.constant(b"", shape=[rows])
        outputs = self.signatures[DEFAULT_SIGNATURE](**inputs)
        return {name: values for name, values in outputs.items() if name != key}


def candidate(model_dir: str) -> Predictor:
    """The steps after the Trainer each use its model. In one process they load it once."""
    return _last_loaded(storage.shown(model_dir), model_id(model_dir))


@functools.lru_cache(maxsize=1)
def _last_loaded(model_dir: str, _content: str) -> Predictor:
    return Predictor(model_dir)
