"""Each raw feature's share of a prediction: sampled Shapley values, for any model.

A path turns one of the card's background rows into the row to explain, a feature at a time, and
credits each change of the prediction to that feature. So the shares add up exactly. Each path is
also walked in the opposite order, which splits an interaction of two features evenly.
"""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from components.artifacts import examples

CONTRIBUTIONS, BASELINE = "contributions", "baseline"
# Of the mixed rows that are held at once.
_MOST_BYTES = 16 * 2**20

# The predicted numbers, or one column of probabilities for each class.
Scorer = Callable[[pa.RecordBatch], np.ndarray]


def explain(scores: Scorer, background: pa.RecordBatch, rows: pa.RecordBatch) -> pa.RecordBatch:
    """For classes, of `probability`. A row's result depends on no other row."""
    names, width = background.schema.names, background.num_columns
    rows = pa.RecordBatch.from_arrays([rows.column(name) for name in names], names)
    forward = np.random.default_rng(0).permuted(np.tile(range(width), (len(background), 1)), axis=1)
    # For each path, the step at which each feature takes the row's value.
    turns = np.concatenate([forward, width - 1 - forward])
    starts, budget = np.tile(_matrix(scores(background)), (2, 1)), _MOST_BYTES // turns.size

    shares, baselines = [np.zeros((0, width))], [np.zeros(0)]
    pieces = examples.pieces(rows, max(1, budget // (8 * width)), max(1, budget))
    for piece in pieces if len(rows) else ():
        ends = _matrix(scores(piece))
        # Of two classes the positive one, and of more the predicted one.
        chosen = ends.argmax(axis=1) if ends.shape[1] > 2 else np.full(len(ends), -1)
        paths = np.empty((len(piece), len(turns), width + 1))
        paths[:, :, 0] = starts[:, chosen].T
        paths[:, :, 1:-1] = _between(scores, background, piece, turns, chosen)
        paths[:, :, -1] = ends[np.arange(len(ends)), chosen][:, None]
        shares.append(np.take_along_axis(np.diff(paths), turns[None], axis=2).mean(axis=1))
        baselines.append(paths[:, :, 0].mean(axis=1))
    return pa.RecordBatch.from_pydict(
        {
            BASELINE: np.concatenate(baselines),
            CONTRIBUTIONS: pa.StructArray.from_arrays([*np.concatenate(shares).T], names),
        }
    )


def _between(
    scores: Scorer,
    background: pa.RecordBatch,
    rows: pa.RecordBatch,
    turns: np.ndarray,
    chosen: np.ndarray,
) -> np.ndarray:
    """`[rows, paths, features - 1]`: the prediction after each step but the last."""
    shape = len(rows), len(turns), rows.num_columns - 1
    found = np.empty(math.prod(shape))
    both = [pa.concat_arrays(pair) for pair in zip(rows.columns, background.columns, strict=True)]
    # Even one row's mixtures may be too many, if it is very wide or long.
    at_once = max(1, _MOST_BYTES * len(rows) // (rows.nbytes + 1))
    for first in range(0, len(found), at_once):
        places = np.arange(first, min(first + at_once, len(found)))
        row, path, step = np.unravel_index(places, shape)
        start = len(rows) + path % len(background)
        mixed = [
            column.take(np.where(turns[path, feature] <= step, row, start))
            for feature, column in enumerate(both)
        ]
        scored = _matrix(scores(pa.RecordBatch.from_arrays(mixed, rows.schema.names)))
        found[places] = scored[np.arange(len(places)), chosen[row]]
    return found.reshape(shape)


def _matrix(scores: np.ndarray) -> np.ndarray:
    return scores.reshape(len(scores), -1)
