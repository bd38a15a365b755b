"""Sums over rows, from which every metric follows. They add up across batches and workers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from modules.errors import InputError
from modules.model.target import Target

CANDIDATE, SERVED, TRIVIAL = "candidate", "served", "trivial"
MAX_SLICES = 1000
# TFMA's AUC has 10,000 thresholds, which make this many bins.
AUC_BINS = 9999
CHART_BINS = 40
CHART_DEVIATIONS = 4
_EPSILON = 1e-7

# The (column, value) pairs of a slice; none for all rows.
SliceKey = tuple[tuple[str, str | float], ...]
# By (model, name of the sum).
Sums = dict[tuple[str, str], np.ndarray]
Tally = dict[SliceKey, Sums]


def tally_batch(
    rows: pa.RecordBatch,
    label: str,
    scores: Mapping[str, np.ndarray],
    target: Target,
    slicings: Sequence[Sequence[str]],
) -> Tally:
    """`scores` holds, by model, numbers or a probability for each of the target's classes."""
    if target.classes:
        # A class that training never saw has the last index, and no model predicts it.
        found = pc.index_in(rows.column(label), value_set=pa.array(target.classes))
        labels = found.fill_null(len(target.classes)).to_numpy()
        guess = np.broadcast_to(target.shares, (rows.num_rows, len(target.classes)))
    else:
        labels = rows.column(label).to_numpy().astype(np.float64)
        guess = np.full(rows.num_rows, target.mean)
    scores = {**scores, TRIVIAL: guess}
    tally: Tally = {(): _sums(labels, scores, target) | _charts(labels, scores[CANDIDATE], target)}
    for columns in slicings:
        for key, members in _slices(rows, columns):
            sliced = {model: values[members] for model, values in scores.items()}
            tally[key] = _sums(labels[members], sliced, target)
    return tally


def merge(tallies: Iterable[Tally]) -> Tally:
    total: Tally = {}
    for tally in tallies:
        for key, sums in tally.items():
            before = total.get(key, {})
            total[key] = {name: before.get(name, 0) + value for name, value in sums.items()}
    _require_few(len(total) - 1, {name for key in total for name, _ in key})
    return total


def _slices(rows: pa.RecordBatch, columns: Sequence[str]) -> Iterator[tuple[SliceKey, np.ndarray]]:
    """As in TFMA, a row whose value is missing is in no slice of that column."""
    codes, known = np.zeros(rows.num_rows, np.int64), np.ones(rows.num_rows, bool)
    for name in columns:
        encoded = rows.column(name).dictionary_encode()
        codes = codes * len(encoded.dictionary) + encoded.indices.fill_null(0).to_numpy()
        known &= encoded.is_valid().to_numpy(zero_copy_only=False)
    order = np.flatnonzero(known)[np.argsort(codes[known], kind="stable")]
    starts = np.flatnonzero(np.diff(codes[order])) + 1
    _require_few(len(starts), columns)
    for members in np.split(order, starts) if len(order) else ():
        yield tuple((name, rows.column(name)[members[0]].as_py()) for name in columns), members


def _require_few(slices: int, columns: Iterable[str]) -> None:
    if slices > MAX_SLICES:
        raise InputError(
            f"Slicing by {', '.join(sorted(columns))} gives more than {MAX_SLICES:,} slices."
            " Keep evaluation.slices to columns with few values."
        )


def _sums(labels: np.ndarray, scores: Mapping[str, np.ndarray], target: Target) -> Sums:
    sums: Sums = {}
    errors = {}
    for model, predicted in scores.items():
        if target.classes:
            per_row, counts = _class_terms(labels, predicted, target)
        else:
            residuals = predicted - labels
            per_row = {"error": residuals**2, "absolute": np.abs(residuals)}
            per_row |= {"label": labels - target.mean, "prediction": predicted}
            counts = {}
        errors[model] = per_row["error"]
        if model != CANDIDATE:
            # Paired on the same rows, which leaves far less noise than two separate means.
            per_row["excess"] = errors[CANDIDATE] - errors[model]
        sums |= {(model, name): _moments(values) for name, values in per_row.items()}
        sums |= {(model, name): values for name, values in counts.items()}
    return sums


def _moments(values: np.ndarray) -> np.ndarray:
    return np.array([len(values), values.sum(), np.square(values).sum()], np.float64)


def _class_terms(
    labels: np.ndarray, probabilities: np.ndarray, target: Target
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    width = len(target.classes) + 1
    chosen = probabilities.argmax(axis=1)
    of_truth = probabilities[np.arange(len(labels)), np.minimum(labels, width - 2)]
    of_truth = np.where(labels < width - 1, of_truth, 0)
    per_row = {
        # Half the squared distance to the true class: the Brier score, when there are two.
        "error": (np.square(probabilities).sum(axis=1) - 2 * of_truth + 1) / 2,
        "correct": (chosen == labels).astype(np.float64),
        "log_loss": -np.log(np.clip(of_truth, _EPSILON, 1 - _EPSILON)),
    }
    counts = {
        "actual": np.bincount(labels, minlength=width),
        "chosen": np.bincount(chosen, minlength=width),
        "hits": np.bincount(chosen[chosen == labels], minlength=width),
    }
    if target.binary:
        bins = np.clip(np.ceil(probabilities[:, 1] * AUC_BINS) - 1, 0, AUC_BINS - 1).astype(int)
        counts["ranks"] = _grid(labels == 1, bins, 2, AUC_BINS)
    return per_row, counts


def _charts(labels: np.ndarray, predicted: np.ndarray, target: Target) -> Sums:
    if not target.classes:

        def bins(values: np.ndarray) -> np.ndarray:
            position = np.nan_to_num(values) / (2 * CHART_DEVIATIONS * target.deviation) + 0.5
            return np.clip(position * CHART_BINS, 0, CHART_BINS - 1).astype(int)

        actual, guessed = bins(labels - target.mean), bins(predicted - target.mean)
        return {
            (CANDIDATE, "scatter"): _grid(actual, guessed, CHART_BINS, CHART_BINS),
            (CANDIDATE, "residuals"): np.bincount(bins(predicted - labels), minlength=CHART_BINS),
        }
    classes, chosen = len(target.classes), predicted.argmax(axis=1)
    stated = predicted[:, 1] if target.binary else predicted.max(axis=1)
    happened = labels == (1 if target.binary else chosen)
    tenth = np.clip(np.nan_to_num(stated) * 10, 0, 9).astype(int)
    return {
        (CANDIDATE, "confusion"): _grid(labels, chosen, classes + 1, classes),
        (CANDIDATE, "calibration"): np.stack(
            [np.bincount(tenth, weights, 10) for weights in (None, stated, happened)]
        ),
    }


def _grid(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.bincount(rows * width + columns, minlength=height * width).reshape(height, width)
