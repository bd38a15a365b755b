"""From labelled rows to their tally. The Evaluator, `evaluate` and `monitor` all score this way."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from components.evaluation import tally
from components.evaluation.tally import CANDIDATE, Scores, Tally
from components.prediction.predictor import Predictor
from modules.errors import InputError
from modules.task import Task
from modules.task.label import LOWER, UPPER

# Bounds the matrix of probabilities when there are many classes.
_SCORES_AT_ONCE = 2**22


def tallies(
    task: Task,
    predictors: Mapping[str, Predictor],
    rows: pa.RecordBatch,
    unseen: Mapping[str, np.ndarray | None] = {},
    units: np.ndarray | None = None,
) -> Iterator[Tally]:
    """`unseen` holds, by model, the rows that it may be scored on."""
    target = predictors[CANDIDATE].card.target
    step = _SCORES_AT_ONCE // target.outputs
    for start in range(0, rows.num_rows, step):
        piece, part = rows.slice(start, step), slice(start, start + step)
        scores = {}
        for model, predictor in predictors.items():
            mask = unseen.get(model)
            scores[model] = Scores(
                _values(model, predictor, piece, target.classes),
                predictor.card.target.threshold,
                _bounds(predictor, piece),
                None if mask is None else mask[part],
            )
        yield tally.tally_batch(
            piece,
            task.label.column,
            scores,
            target,
            task.evaluation.slices,
            task.label.weight,
            None if units is None else units[part],
        )


def _values(model: str, predictor: Predictor, rows: pa.RecordBatch, order: list[str]) -> np.ndarray:
    """Probabilities are put in the given order of classes."""
    scores, classes = predictor.scores(rows), predictor.card.target.classes
    if not np.isfinite(scores).all():
        raise InputError(
            f"The {model} model predicts NaN or infinity for some evaluation rows. Check that"
            " preprocess_fn gives finite values for missing and extreme inputs."
        )
    if classes == order:
        return scores
    positions = [classes.index(name) if name in classes else -1 for name in order]
    return np.pad(scores, ((0, 0), (0, 1)))[:, positions]


def _bounds(predictor: Predictor, rows: pa.RecordBatch) -> np.ndarray | None:
    if predictor.card.target.interval is None:
        return None
    outputs = predictor.predict(rows)
    return np.stack([outputs.column(name).to_numpy() for name in (LOWER, UPPER)], axis=1)
