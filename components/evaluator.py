"""Evaluator: scores the candidate and the served model on the evaluation split, and judges."""

from collections.abc import Iterator, Mapping

import apache_beam as beam
import numpy as np
import pyarrow as pa
from tfx import components as stock
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.utils import path_utils

from components.artifacts import examples, versions
from components.base import storage
from components.base.beam_setup import beam_pipeline
from components.base.step import Call, Step, StepExecutor, step_spec
from components.evaluation import gate, tally, tfma_files
from components.evaluation.tally import CANDIDATE, SERVED, Tally
from components.prediction.predictor import Predictor
from modules.errors import InputError
from modules.model.card import ModelCard
from modules.model.target import Target
from modules.task import Task

# Bounds the matrix of probabilities when there are many classes.
_SCORES_AT_ONCE = 2**22


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        task, uri = call.task, call.outputs["evaluation"].uri
        model_dirs = {CANDIDATE: path_utils.serving_model_dir(call.inputs["model"].uri)}
        target = versions.read_card(model_dirs[CANDIDATE]).target
        served, incomparable = versions.served_dir(call.parameters["serving_dir"]), None
        if served and not task.gate.replace_served:
            incomparable = _difference(task, versions.read_card(served))
            if not incomparable:
                model_dirs[SERVED] = served

        with beam_pipeline(call.beam_flags) as pipeline:
            _ = (
                pipeline
                | beam.Create(examples.shards(call.inputs["examples"].uri, "eval"))
                | beam.Map(examples.read_rows)
                | beam.ParDo(_TallyBatch(task, target, model_dirs))
                | beam.CombineGlobally(tally.merge)
                | beam.Map(gate.judge, target, task.gate, incomparable)
                | beam.Map(_write_verdict, uri)
            )
        verdict = gate.Verdict.of(uri)
        tfma_files.write(uri, verdict, task, model_dirs)

        blessing, model = call.outputs["blessing"], call.inputs["model"]
        marker = "BLESSED" if verdict.blessed else "NOT_BLESSED"
        storage.write_bytes(storage.join(blessing.uri, marker), b"")
        blessing.set_int_custom_property("blessed", int(verdict.blessed))
        blessing.set_string_custom_property("current_model", model.uri)
        blessing.set_int_custom_property("current_model_id", model.id)


class Evaluator(Step, stock.Evaluator):
    """The baseline is what the serving folder holds, so a lost database cannot open the gate."""

    def __init__(self, task: Task, earlier_split: str = "", **others: object) -> None:
        super().__init__(task, earlier_split=earlier_split, **others)

    SPEC_CLASS = step_spec(
        stock.Evaluator.SPEC_CLASS, parameters=("serving_dir", "served_key", "earlier_split")
    )
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    SECTIONS = ("label", "features", "evaluation", "gate")


class _TallyBatch(beam.DoFn):
    def __init__(self, task: Task, target: Target, model_dirs: Mapping[str, str]) -> None:
        self._task, self._target, self._model_dirs = task, target, model_dirs

    def setup(self) -> None:
        self._predictors = {model: Predictor(folder) for model, folder in self._model_dirs.items()}

    def process(self, rows: pa.RecordBatch) -> Iterator[Tally]:
        task, step = self._task, _SCORES_AT_ONCE // self._target.outputs
        for start in range(0, rows.num_rows, step):
            piece = rows.slice(start, step)
            scores = {model: self._scores(model, piece) for model in self._predictors}
            yield tally.tally_batch(
                piece, task.label.column, scores, self._target, task.evaluation.slices
            )

    def _scores(self, model: str, rows: pa.RecordBatch) -> np.ndarray:
        """In the order of the candidate's classes."""
        predictor = self._predictors[model]
        scores, classes = predictor.scores(rows), predictor.card.target.classes
        if not np.isfinite(scores).all():
            raise InputError(
                f"The {model} model predicts NaN or infinity for some evaluation rows. Check that"
                " preprocess_fn gives finite values for missing and extreme inputs."
            )
        if classes == self._target.classes:
            return scores
        positions = [
            classes.index(name) if name in classes else -1 for name in self._target.classes
        ]
        return np.pad(scores, ((0, 0), (0, 1)))[:, positions]


def _difference(task: Task, served: ModelCard) -> str | None:
    """Why the served model cannot be scored on this task's rows."""
    label = served.task.label
    if (label.column, label.type) != (task.label.column, task.label.type):
        return f"it predicts the {label.type} '{label.column}'"
    for name, kind in served.task.features.kinds.items():
        if task.features.kinds.get(name) != kind:
            return f"it takes the {kind} '{name}', which the task no longer has"
    return None


def _write_verdict(verdict: gate.Verdict, uri: str) -> None:
    storage.write_bytes(storage.join(uri, gate.VERDICT_FILE), verdict.model_dump_json().encode())
