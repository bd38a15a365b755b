"""Permutation importance: how much the squared error rises when one column is shuffled."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from components.artifacts import sampling
from components.evaluation import tally
from components.evaluation.metrics import Estimate, mean
from components.prediction.predictor import Predictor

_MAX_ROWS = 2000
_MIN_ROWS = 50
# Each feature needs a pass over all features, so the work is rows x features squared.
_MAX_CELLS = 8_000_000
# A prediction's last bit depends on its place in the batch.
_ROUNDING = 1e-6
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Importance:
    rows: int
    # Largest first.
    rises: dict[str, Estimate]


def measure(predictor: Predictor, statistics_uri: str) -> Importance:
    names, label = list(predictor.task.features.kinds), predictor.task.label.column
    wanted = max(_MIN_ROWS, min(_MAX_ROWS, _MAX_CELLS // len(names) ** 2))
    rows = sampling.drawn(sampling.read(statistics_uri, "eval"), wanted)
    unshuffled = predictor.scores(rows)
    rises, step = {}, _ROWS_AT_ONCE // rows.num_rows
    for start in range(0, len(names), step):
        group = names[start : start + step]
        shuffled = np.split(predictor.scores(_shuffled_copies(rows, names, group)), len(group))
        # Numbered, since a column may have the name of one of the tally's own models.
        scores = {tally.CANDIDATE: unshuffled, **{str(i): s for i, s in enumerate(shuffled)}}
        answers = {name: tally.Scores(values) for name, values in scores.items()}
        sums = tally.tally_batch(rows, label, answers, predictor.card.target)[()]
        for index, name in enumerate(group):
            gain, error = mean(sums[str(index), "excess"])
            if abs(gain) + error < _ROUNDING * mean(sums[tally.CANDIDATE, "error"])[0]:
                gain = error = 0.0
            finite = np.isfinite(gain + error)
            rises[name] = (
                Estimate(value=0.0 - gain, standard_error=error) if finite else Estimate(value=None)
            )
    ranked = sorted(rises.items(), key=lambda pair: -(pair[1].value or 0))
    return Importance(rows.num_rows, dict(ranked))


def _shuffled_copies(rows: pa.RecordBatch, names: list[str], group: list[str]) -> pa.RecordBatch:
    """A copy of the rows for each column of `group`, with that one column shuffled."""
    in_order = np.arange(rows.num_rows)
    shuffle = np.random.default_rng(0).permutation(rows.num_rows)
    columns = [
        rows.column(name).take(np.concatenate([shuffle if name == g else in_order for g in group]))
        for name in names
    ]
    return pa.RecordBatch.from_arrays(columns, names)
