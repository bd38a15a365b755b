"""Metrics, with their standard errors, from a slice's sums."""

import math

import numpy as np
from pydantic import BaseModel

from components.evaluation.tally import CANDIDATE, CHART_BINS, CHART_DEVIATIONS, SliceKey, Sums
from modules.model.target import Target

_ROC_POINTS = 200


class Estimate(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    # None where it is undefined, such as the AUC of rows of one class.
    value: float | None
    standard_error: float | None = None


class SliceMetrics(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    key: SliceKey
    rows: int
    # By model, then by metric.
    models: dict[str, dict[str, Estimate]]

    @property
    def name(self) -> str:
        pairs = (f"{c} = {v:g}" if isinstance(v, float) else f"{c} = {v}" for c, v in self.key)
        return ", ".join(pairs) or "all rows"

    def values(self, model: str = CANDIDATE) -> dict[str, float | None]:
        return {name: estimate.value for name, estimate in self.models[model].items()}


def mean(moments: np.ndarray) -> tuple[float, float]:
    """The mean and its standard error, from a count, a sum and a sum of squares."""
    count, total, squares = map(float, moments)
    variance = max(0.0, squares - total**2 / count) / max(1.0, count - 1)
    return total / count, math.sqrt(variance / count)


def slice_metrics(key: SliceKey, sums: Sums, target: Target) -> SliceMetrics:
    measure = _class_metrics if target.classes else _number_metrics
    models = {
        model: measure(
            {name: value for (owner, name), value in sums.items() if owner == model}, target
        )
        for model in dict.fromkeys(owner for owner, _ in sums)
    }
    return SliceMetrics(key=key, rows=int(sums[CANDIDATE, "error"][0]), models=models)


def charts(sums: Sums, target: Target) -> dict[str, list]:
    """What the report draws, for the candidate on all rows."""
    if not target.classes:
        reach = CHART_DEVIATIONS * target.deviation
        edges = np.linspace(-reach, reach, CHART_BINS + 1)
        drawn = {"residual_edges": edges, "scatter_edges": edges + target.mean}
        names = ("residuals", "scatter")
    else:
        drawn, names = {}, ("confusion", "calibration")
        if target.binary and sums[CANDIDATE, "ranks"].sum(axis=1).all():
            above = np.cumsum(sums[CANDIDATE, "ranks"][:, ::-1], axis=1)
            rates = np.pad(above / above[:, -1:], ((0, 0), (1, 0)))
            drawn["roc"] = rates[
                :, np.searchsorted(rates.sum(axis=0), np.linspace(0, 2, _ROC_POINTS))
            ]
    drawn |= {name: sums[CANDIDATE, name] for name in names}
    return {name: values.tolist() for name, values in drawn.items()}


def _estimate(moments: np.ndarray) -> Estimate:
    value, error = mean(moments)
    return Estimate(value=value, standard_error=error)


def _number_metrics(sums: dict[str, np.ndarray], target: Target) -> dict[str, Estimate]:
    mse, mse_error = mean(sums["error"])
    rmse = math.sqrt(mse)
    count, total, squares = sums["label"]
    variance = squares / count - (total / count) ** 2
    varies = variance > 1e-12 * squares / count
    return {
        "rmse": Estimate(value=rmse, standard_error=mse_error / (2 * rmse) if rmse else 0.0),
        "mae": _estimate(sums["absolute"]),
        "r2": Estimate(value=1 - mse / variance if varies else None),
        "mse": _estimate(sums["error"]),
        "mean_label": Estimate(value=total / count + target.mean),
        "mean_prediction": Estimate(value=mean(sums["prediction"])[0]),
    }


def _class_metrics(sums: dict[str, np.ndarray], target: Target) -> dict[str, Estimate]:
    hits, chosen, actual = sums["hits"], sums["chosen"], sums["actual"]
    if target.binary:
        specific = {
            "auc": _auc(*sums["ranks"]),
            "precision": _share(hits[1], chosen[1]),
            "recall": _share(hits[1], actual[1]),
        }
    else:
        seen = actual > 0  # Averaged over classes; one that is never chosen has no precision.
        specific = {
            "precision": Estimate(value=np.mean(hits[seen] / np.maximum(chosen[seen], 1))),
            "recall": Estimate(value=np.mean(hits[seen] / actual[seen])),
        }
    return {
        "accuracy": _estimate(sums["correct"]),
        **specific,
        "log_loss": _estimate(sums["log_loss"]),
        "brier": _estimate(sums["error"]),
    }


def _share(part: int, whole: int) -> Estimate:
    return _estimate(np.array([whole, part, part])) if whole else Estimate(value=None)


def _auc(negatives: np.ndarray, positives: np.ndarray) -> Estimate:
    """With DeLong's standard error."""
    if not negatives.sum() or not positives.sum():
        return Estimate(value=None)

    def outranking(counts: np.ndarray, others: np.ndarray) -> tuple[float, float]:
        share = (np.cumsum(others) - others / 2) / others.sum()
        return mean(np.array([counts.sum(), counts @ share, counts @ share**2]))

    auc, positive_error = outranking(positives, negatives)
    _, negative_error = outranking(negatives, positives)
    return Estimate(value=auc, standard_error=math.hypot(positive_error, negative_error))
