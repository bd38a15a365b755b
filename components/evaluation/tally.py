"""Sums over rows, from which every metric follows. They add up across batches and workers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import logit

from components.evaluation import losses
from modules.errors import InputError
from modules.model.target import Target

# BEST is the best version before the served one, and BASELINE the training rows' constant.
CANDIDATE, SERVED, BEST, BASELINE = "candidate", "served", "best", "baseline"
MAX_SLICES = 1000
# In place of a column, for the rows of one file that the served model was trained on, or was not.
KNOWN_FILE, NEW_FILE = "__known_file__", "__new_file__"
# Even in the logit, so that the small probabilities of a rare event are told apart too.
RANK_BINS, _RANK_REACH = 10_000, 16
CHART_BINS = 40
CHART_DEVIATIONS = 4
# Bins of any scale, in label deviations: each is 4% wider than the one nearer to zero.
_WIDTHS = np.geomspace(2.0**-30, 2.0**10, 720)
FINE_EDGES = np.concatenate([-_WIDTHS[::-1], _WIDTHS])
# Groups are hashed into this many clusters, whose sums vary as the groups' own do.
_CLUSTERS = 1024
_EPSILON = 1e-7

# The (column, value) pairs of a slice; none for all rows. A missing value is None.
SliceKey = tuple[tuple[str, str | float | None], ...]
# By (model, name of the sum).
Sums = dict[tuple[str, str], np.ndarray]
Tally = dict[SliceKey, Sums]


@dataclass(frozen=True)
class Scores:
    """One model's answers."""

    # Numbers, or a probability for each of the target's classes.
    values: np.ndarray
    threshold: float = 0.5
    # `[n, 2]`: each row's lower and upper bound.
    bounds: np.ndarray | None = None
    # The rows that the model may be scored on. None is all of them.
    unseen: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "Scores":
        bounds, unseen = (None if a is None else a[rows] for a in (self.bounds, self.unseen))
        return replace(self, values=self.values[rows], bounds=bounds, unseen=unseen)


@dataclass(frozen=True)
class _Truth:
    # Numbers, or class indices. A class that training never saw has the last, which none predicts.
    labels: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray | None

    def __getitem__(self, rows: np.ndarray) -> "_Truth":
        clusters = None if self.clusters is None else self.clusters[rows]
        return _Truth(self.labels[rows], self.weights[rows], clusters)


def tally_batch(
    rows: pa.RecordBatch,
    label: str,
    scores: Mapping[str, Scores],
    target: Target,
    slicings: Sequence[Sequence[str]] = (),
    weight: str | None = None,
    units: np.ndarray | None = None,
) -> Tally:
    """`units` holds a hash that rows share if they are not independent of each other."""
    if target.classes:
        found = pc.index_in(rows.column(label), value_set=pa.array(target.classes))
        labels = found.fill_null(len(target.classes)).to_numpy()
        constant = np.broadcast_to(target.shares, (rows.num_rows, len(target.classes)))
    else:
        labels = rows.column(label).to_numpy().astype(np.float64)
        constant = np.full(rows.num_rows, target.baseline)
    truth = _Truth(
        labels,
        rows.column(weight).to_numpy().astype(np.float64) if weight else np.ones(len(labels)),
        None if units is None else (units % np.uint64(_CLUSTERS)).astype(np.int64),
    )
    scores = {CANDIDATE: scores[CANDIDATE], **scores, BASELINE: Scores(constant, target.threshold)}
    tally: Tally = {(): _sums(truth, scores, target) | _charts(truth, scores[CANDIDATE], target)}
    for columns in slicings:
        for key, members in _slices(rows, columns):
            sliced = {model: found[members] for model, found in scores.items() if model != BEST}
            tally[key] = _sums(truth[members], sliced, target)
    return tally


def merge(tallies: Iterable[Tally]) -> Tally:
    total: Tally = {}
    for tally in tallies:
        for key, sums in tally.items():
            before = total.get(key, {})
            total[key] = before | {name: before.get(name, 0) + more for name, more in sums.items()}
    slices = [key for key in total if key and not is_file(key)]
    _require_few(len(slices), {name for key in slices for name, _ in key})
    return total


def is_file(key: SliceKey) -> bool:
    return bool(key) and key[0][0] in (KNOWN_FILE, NEW_FILE)


def _slices(rows: pa.RecordBatch, columns: Sequence[str]) -> Iterator[tuple[SliceKey, np.ndarray]]:
    codes = np.zeros(rows.num_rows, np.int64)
    for name in columns:
        encoded = rows.column(name).dictionary_encode()
        missing = len(encoded.dictionary)
        codes = codes * (missing + 1) + encoded.indices.fill_null(missing).to_numpy()
    # Up to 16 bits, this is a radix sort.
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max(initial=0))), kind="stable")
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


def _sums(all_truth: _Truth, scores: Mapping[str, Scores], target: Target) -> Sums:
    sums: Sums = {}
    for model, found in scores.items():
        rows = slice(None) if found.unseen is None else found.unseen
        truth, found = all_truth[rows], found[rows]  # type: ignore[index]
        if not truth.weights.sum():
            continue
        per_row, counts = (_class_terms if target.classes else _number_terms)(truth, found, target)
        if model == CANDIDATE:
            own, clustered = per_row, per_row["error"]
        else:
            # Paired on the same rows, which leaves far less noise than two separate means.
            clustered = per_row["excess"] = own["error"][rows] - per_row["error"]
            if target.classes:
                per_row["log_excess"] = own["log_loss"][rows] - per_row["log_loss"]
        if truth.clusters is not None:
            terms = (truth.weights, truth.weights * clustered)
            counts["clusters"] = np.stack(
                [np.bincount(truth.clusters, t, _CLUSTERS) for t in terms]
            )
        sums |= {(model, name): _moments(values, truth.weights) for name, values in per_row.items()}
        sums |= {(model, name): values for name, values in counts.items()}
    return sums


def _moments(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What `metrics.mean` takes."""
    weighted = weights * values
    pairs = (weighted, weighted), (weighted, weights), (weights, weights)
    products = [np.einsum("i,i", *pair) for pair in pairs]
    return np.array([len(values), weights.sum(), weighted.sum(), *products])


_Terms = tuple[dict[str, np.ndarray], dict[str, np.ndarray]]


def _number_terms(truth: _Truth, scores: Scores, target: Target) -> _Terms:
    labels, predicted = truth.labels, scores.values
    per_row = {
        "error": losses.of_numbers(labels, predicted, target),
        "squared": (predicted - labels) ** 2,
        "absolute": np.abs(predicted - labels),
        "label": labels - target.mean,
        "label_squared": (labels - target.mean) ** 2,
        "prediction": predicted - target.mean,
    }
    if scores.bounds is not None:
        lower, upper = scores.bounds.T
        per_row |= {"covered": (lower <= labels) & (labels <= upper), "width": upper - lower}
    return per_row, {}


def _class_terms(truth: _Truth, scores: Scores, target: Target) -> _Terms:
    labels, weights, probabilities = truth.labels, truth.weights, scores.values
    width, chosen = len(target.classes) + 1, _chosen(scores, target)
    of_truth = probabilities[np.arange(len(labels)), np.minimum(labels, width - 2)]
    of_truth = np.where(labels < width - 1, of_truth, 0)
    per_row = {
        # Half the squared distance to the true class: the Brier score, when there are two.
        "error": (np.square(probabilities).sum(axis=1) - 2 * of_truth + 1) / 2,
        "correct": chosen == labels,
        "log_loss": -np.log(np.clip(of_truth, _EPSILON, 1 - _EPSILON)),
    }
    counts = {
        "actual": np.bincount(labels, weights, width),
        "actual_squares": np.bincount(labels, weights**2, width),
        "chosen": np.bincount(chosen, weights, width),
        "hits": np.bincount(chosen, weights * per_row["correct"], width),
    }
    if target.binary:
        position = logit(probabilities[:, 1].clip(0, 1)) / (2 * _RANK_REACH) + 0.5
        bins = np.clip(position * RANK_BINS, 0, RANK_BINS - 1).astype(int)
        counts["ranks"] = _grid(labels == 1, bins, (2, RANK_BINS), weights)
    return per_row, counts


def _chosen(scores: Scores, target: Target) -> np.ndarray:
    if target.binary:
        return (scores.values[:, 1] > scores.threshold).astype(int)
    return np.asarray(scores.values.argmax(axis=1))


def _charts(truth: _Truth, scores: Scores, target: Target) -> Sums:
    labels, predicted = truth.labels, scores.values
    if not target.classes:

        def bins(values: np.ndarray) -> np.ndarray:
            position = (values - target.mean) / (2 * CHART_DEVIATIONS * target.deviation) + 0.5
            return np.clip(np.nan_to_num(position) * CHART_BINS, 0, CHART_BINS - 1).astype(int)

        def fine(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            places = np.searchsorted(FINE_EDGES[1:-1], values / target.deviation)
            return np.bincount(places, weights, len(FINE_EDGES) - 1)

        return {
            (CANDIDATE, "scatter"): _grid(bins(labels), bins(predicted), (CHART_BINS, CHART_BINS)),
            (CANDIDATE, "residuals"): fine(predicted - labels),
            (CANDIDATE, "labels"): fine(labels - target.baseline, truth.weights),
        }
    classes, chosen = len(target.classes), _chosen(scores, target)
    stated = predicted[:, 1] if target.binary else predicted.max(axis=1)
    happened = labels == (1 if target.binary else chosen)
    # A rare event's probabilities would all fall into the first tenth.
    rarity = min(1.0, 10 * target.shares[1]) if target.binary else 1.0
    edges = np.union1d(np.arange(1, 10) / 10, np.arange(1, 10) / 10 * rarity)
    bands = np.searchsorted(edges, stated, side="right")
    terms = (truth.weights, truth.weights * stated, truth.weights * happened)
    return {
        (CANDIDATE, "confusion"): _grid(labels, chosen, (classes + 1, classes)),
        (CANDIDATE, "calibration"): np.stack(
            [np.bincount(bands, t, len(edges) + 1) for t in terms]
        ),
    }


def _grid(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    return np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1]).reshape(shape)
