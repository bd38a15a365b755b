"""Metrics, with their standard errors, from a slice's sums."""

import math
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from components.evaluation import losses
from components.evaluation.tally import CANDIDATE, SliceKey, Sums
from modules.model.target import Target


class Estimate(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    # None where it is undefined, such as the AUC of rows of one class.
    value: float | None
    standard_error: float | None = None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Of 95% confidence."""
        if self.value is None or self.standard_error is None:
            return None
        return self.value - 1.96 * self.standard_error, self.value + 1.96 * self.standard_error


class SliceMetrics(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    key: SliceKey
    rows: int
    # By model, then by metric.
    models: dict[str, dict[str, Estimate]]

    @property
    def name(self) -> str:
        return ", ".join(_condition(*pair) for pair in self.key) or "all rows"

    def values(self, model: str = CANDIDATE) -> dict[str, float | None]:
        return {name: estimate.value for name, estimate in self.models[model].items()}


class Dependence(NamedTuple):
    """How far rows are from independent."""

    # Independent rows or groups.
    units: int
    # By which a standard error that takes rows as independent falls short.
    inflation: float


def mean(moments: np.ndarray) -> tuple[float, float]:
    """A weighted mean and its standard error."""
    rows, weight, total, squares, products, weight_squares = map(float, moments)
    average = total / weight
    spread = max(0.0, squares - 2 * average * products + average**2 * weight_squares)
    return average, math.sqrt(spread * rows / max(1.0, rows - 1)) / weight


def dependence(sums: Sums, model: str) -> Dependence:
    """Of the candidate's error, or of its excess over another model's."""
    moments = sums[model, "error" if model == CANDIDATE else "excess"]
    if (model, "clusters") not in sums:
        return Dependence(int(moments[0]), 1.0)
    (weights, totals), (average, error) = sums[model, "clusters"], mean(moments)
    units = np.count_nonzero(weights)
    spread = np.square(totals - average * weights).sum() * units / max(1, units - 1)
    return Dependence(units, max(1.0, math.sqrt(spread) / weights.sum() / error) if error else 1.0)


def of_slices(tally: dict[SliceKey, Sums], target: Target) -> list[SliceMetrics]:
    """All rows first. A slice whose rows all weigh nothing has no metrics."""
    keys = sorted(tally, key=lambda key: [(name, value is None, value) for name, value in key])
    return [
        _of_slice(key, tally[key], target) for key in keys if (CANDIDATE, "error") in tally[key]
    ]


def _of_slice(key: SliceKey, sums: Sums, target: Target) -> SliceMetrics:
    measure = _class_metrics if target.classes else _number_metrics
    inflation, models = dependence(sums, CANDIDATE).inflation, {}
    for model in dict.fromkeys(owner for owner, _ in sums):
        own = {name: value for (owner, name), value in sums.items() if owner == model}
        models[model] = {
            name: Estimate(value=value, standard_error=error and error * inflation)
            for name, (value, error) in measure(own, target).items()
        }
    return SliceMetrics(key=key, rows=int(sums[CANDIDATE, "error"][0]), models=models)


def _condition(column: str, value: str | float | None) -> str:
    if value is None:
        return f"{column} is missing"
    return f"{column} = {repr(value).removesuffix('.0') if isinstance(value, float) else value}"


# A value and its standard error.
_Figure = tuple[float | None, float | None]


def _number_metrics(sums: dict[str, np.ndarray], target: Target) -> dict[str, _Figure]:
    mse, mse_error = mean(sums["squared"])
    rmse, centre, squares = math.sqrt(mse), mean(sums["label"])[0], mean(sums["label_squared"])[0]
    variance = squares - centre**2
    figures: dict[str, _Figure] = {
        "rmse": (rmse, mse_error / (2 * rmse) if rmse else 0.0),
        "mae": mean(sums["absolute"]),
        "r2": (1 - mse / variance if variance > 1e-12 * squares else None, None),
        "mse": (mse, mse_error),
        "mean_label": (centre + target.mean, None),
        "mean_prediction": (mean(sums["prediction"])[0] + target.mean, None),
    }
    figures.setdefault(losses.metric_of(target), mean(sums["error"]))
    if "covered" in sums:
        figures |= {"coverage": mean(sums["covered"]), "interval_width": mean(sums["width"])}
    return figures


def _class_metrics(sums: dict[str, np.ndarray], target: Target) -> dict[str, _Figure]:
    hits, chosen, actual = sums["hits"], sums["chosen"], sums["actual"]
    if target.binary:
        negatives, positives = ranks = effective_ranks(sums)
        scale = positives.sum() / actual[1] if actual[1] else 1.0
        both = chosen[1] + actual[1]
        specific = {
            "auc": _auc(negatives, positives),
            "pr_auc": (
                _average_precision(*sums["ranks"]) if ranks.any(axis=1).all() else None,
                None,
            ),
            "precision": _share(hits[1] * scale, chosen[1] * scale),
            "recall": _share(hits[1] * scale, actual[1] * scale),
            "f1": (2 * hits[1] / both if both else None, None),
        }
    else:
        seen = actual > 0  # Averaged over classes; one that is never chosen has no precision.
        specific = {
            "precision": (np.mean(hits[seen] / np.where(chosen, chosen, 1)[seen]), None),
            "recall": (np.mean(hits[seen] / actual[seen]), None),
        }
    return {
        "accuracy": mean(sums["correct"]),
        **specific,
        "log_loss": mean(sums["log_loss"]),
        "brier": mean(sums["error"]),
    }


def effective_ranks(sums: dict[str, np.ndarray]) -> np.ndarray:
    """Each class's weights, scaled to the number of unweighted rows that would be as noisy."""
    totals, squares = (
        np.array([sums[n].sum() - sums[n][1], sums[n][1]]) for n in ("actual", "actual_squares")
    )
    return np.asarray(sums["ranks"] * (totals / np.where(squares > 0, squares, 1))[:, None])


def _share(part: float, whole: float) -> _Figure:
    return mean(np.array([whole, whole, part, part, part, whole])) if whole else (None, None)


def _average_precision(negatives: np.ndarray, positives: np.ndarray) -> float:
    found, flagged = np.cumsum(positives[::-1]), np.cumsum((negatives + positives)[::-1])
    return float(positives[::-1] @ (found / np.where(flagged, flagged, 1)) / found[-1])


def _auc(negatives: np.ndarray, positives: np.ndarray) -> _Figure:
    """With DeLong's standard error."""
    if not negatives.sum() or not positives.sum():
        return None, None

    def outranking(counts: np.ndarray, others: np.ndarray) -> tuple[float, float]:
        share, rows = (np.cumsum(others) - others / 2) / others.sum(), counts.sum()
        return mean(np.array([rows, rows, counts @ share, counts @ share**2, counts @ share, rows]))

    auc, positive_error = outranking(positives, negatives)
    _, negative_error = outranking(negatives, positives)
    return auc, math.hypot(positive_error, negative_error)
