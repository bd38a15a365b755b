"""Permutation importance: how much the squared error rises when one column is shuffled."""

from collections.abc import Iterator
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
_KEPT_GROUPS, _PARTS = 20, 5
# A prediction's last bit depends on its place in the batch.
_ROUNDING = 1e-6
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Importance:
    rows: int
    # Largest first. Of very many columns, only those that were tried alone.
    rises: dict[str, Estimate]


def measure(predictor: Predictor, statistics_uri: str) -> Importance:
    """Of very many columns, groups are shuffled, and those that matter most are divided further."""
    names = list(predictor.task.features.kinds)
    wanted = max(_MIN_ROWS, min(_MAX_ROWS, _MAX_CELLS // len(names) ** 2))
    rows = sampling.drawn(sampling.read(statistics_uri, "eval"), wanted)
    count = len(names) if _MIN_ROWS * len(names) ** 2 <= _MAX_CELLS else _KEPT_GROUPS * _PARTS
    groups = _divided(names, count)
    while True:
        rises = zip(groups, _rises(predictor, rows, groups), strict=True)
        ranked = sorted(rises, key=lambda pair: -(pair[1].value or 0))
        if all(len(group) == 1 for group in groups):
            return Importance(rows.num_rows, {group[0]: rise for group, rise in ranked})
        groups = [part for group, _ in ranked[:_KEPT_GROUPS] for part in _divided(group, _PARTS)]


def _divided(names: list[str], count: int) -> list[list[str]]:
    return [names[start::count] for start in range(min(count, len(names)))]


def _rises(
    predictor: Predictor, rows: pa.RecordBatch, groups: list[list[str]]
) -> Iterator[Estimate]:
    label, target = predictor.task.label.column, predictor.card.target
    unshuffled, step = predictor.scores(rows), _ROWS_AT_ONCE // rows.num_rows
    for start in range(0, len(groups), step):
        some = groups[start : start + step]
        shuffled = np.split(predictor.scores(_shuffled_copies(rows, some)), len(some))
        # Numbered, since a column may have the name of one of the tally's own models.
        scores = {tally.CANDIDATE: unshuffled, **{str(i): s for i, s in enumerate(shuffled)}}
        answers = {name: tally.Scores(values) for name, values in scores.items()}
        sums = tally.tally_batch(rows, label, answers, target)[()]
        for index in range(len(some)):
            gain, error = mean(sums[str(index), "excess"])
            if abs(gain) + error < _ROUNDING * mean(sums[tally.CANDIDATE, "error"])[0]:
                gain = error = 0.0
            finite = np.isfinite(gain + error)
            yield (
                Estimate(value=0.0 - gain, standard_error=error) if finite else Estimate(value=None)
            )


def _shuffled_copies(rows: pa.RecordBatch, groups: list[list[str]]) -> pa.RecordBatch:
    """A copy of the rows for each group, with that group's columns shuffled."""
    orders = np.stack([np.arange(rows.num_rows), np.random.default_rng(0).permutation(len(rows))])
    group_of = {name: index for index, group in enumerate(groups) for name in group}
    columns = [
        column.take(orders[(np.arange(len(groups)) == group_of.get(name)).astype(int)].ravel())
        for name, column in zip(rows.schema.names, rows.columns, strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, rows.schema.names)
