"""What the report says of the model, in the shapes that its tables and charts take."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from components.artifacts.trials import Trial
from components.evaluation.metrics import SliceMetrics
from components.evaluation.verdict import Verdict
from components.prediction.predictor import Predictor
from components.reporting.importance import Importance
from modules.model.card import DEFAULT_SIGNATURE

_PORT = 8501
_CLASSES_SHOWN = 15
# Keeps the request short enough to read, and to pass as one argument.
_EXAMPLE_TEXT_LENGTH = 300


class Tensor(NamedTuple):
    name: str
    column: str
    type: str
    shape: str


class Confusion(NamedTuple):
    predicted: list[str]
    # Each actual class with its counts.
    rows: list[tuple[str, list[int]]]


@dataclass(frozen=True)
class ScoreFacts:
    predictor: Predictor
    verdict: Verdict
    min_slice_rows: int

    @property
    def confusion(self) -> Confusion:
        return confusion_table(self.verdict)

    @property
    def slices(self) -> list[SliceMetrics]:
        return ranked_slices(self.verdict, self.min_slice_rows)


@dataclass(frozen=True)
class ModelFacts(ScoreFacts):
    """Of a run's model."""

    history: dict[str, Any]
    trials: Sequence[Trial]
    importance: Importance
    # The version that this model is served as, if it was pushed.
    version: int | None
    # The added steps that withheld their blessing.
    held_back_by: list[str]
    # The outputs of a stock `preprocessing_fn` that depend on the label.
    left_out: list[str]
    registered_model: str
    recipe: str

    @property
    def signature(self) -> dict[str, list[Tensor]]:
        function = self.predictor.signatures[DEFAULT_SIGNATURE]
        columns = {tensor: column for column, tensor in self.predictor.card.tensor_names.items()}
        sides = {
            "input": function.structured_input_signature[1],
            "output": function.structured_outputs,
        }
        return {
            side: [
                Tensor(
                    name,
                    columns.get(name, name),
                    spec.dtype.name,
                    f"[{', '.join(str(size or 'n') for size in spec.shape)}]",
                )
                for name, spec in sorted(specs.items())
            ]
            for side, specs in sides.items()
        }

    @property
    def request(self) -> str:
        """The JSON is ASCII, so no value can hold a character that steers a terminal."""
        card = self.predictor.card
        row = {
            name: value[:_EXAMPLE_TEXT_LENGTH] if isinstance(value, str) else value
            for name, value in card.example.items()
        }
        return (
            f"curl http://127.0.0.1:{_PORT}/v1/models/{card.task.name}:predict \\\n"
            "  -H 'Content-Type: application/json' \\\n"
            f"  -d {shlex.quote(json.dumps({'instances': [row]}))}"
        )


def ranked_slices(verdict: Verdict, least_rows: int) -> list[SliceMetrics]:
    """All rows; then those that failed, the large ones and the small ones, each worst first."""
    overall, *slices = verdict.slices
    failed = {check.slice for check in verdict.checks if not check.passed}

    def rank(found: SliceMetrics) -> tuple[bool, bool, float]:
        error = found.values()[verdict.judged_by] or 0
        return found.key not in failed, found.rows < least_rows, -error

    return [overall, *sorted(slices, key=rank)]


def confusion_table(verdict: Verdict) -> Confusion:
    """Of many classes, the commonest, with the rest as one."""
    classes, counts = verdict.classes, np.array(verdict.charts["confusion"])
    known, unseen = counts[:-1], counts[-1]
    if len(classes) > _CLASSES_SHOWN:
        order = np.argsort(-known.sum(axis=1), kind="stable")
        groups = np.arange(_CLASSES_SHOWN + 1)
        known = np.add.reduceat(known[order], groups, axis=0)
        known = np.add.reduceat(known[:, order], groups, axis=1)
        unseen = np.add.reduceat(unseen[order], groups)
        classes = [*(classes[index] for index in order[:_CLASSES_SHOWN]), "(others)"]
    rows = list(zip(classes, known.tolist(), strict=True))
    if unseen.any():
        rows.append(("(not in training)", unseen.tolist()))
    return Confusion(classes, rows)
