"""What the report draws, for the candidate on all rows."""

import numpy as np

from components.evaluation.tally import CANDIDATE, CHART_BINS, CHART_DEVIATIONS, FINE_EDGES, Sums
from modules.model.target import Target

_CURVE_POINTS = 200
# The residuals' chart reaches this share of the rows; the rest join its outer bins.
_RESIDUALS_SHOWN = 0.99


def of(sums: Sums, target: Target) -> dict[str, list]:
    if target.classes:
        drawn = {name: sums[CANDIDATE, name] for name in ("confusion", "calibration")}
        if target.binary and sums[CANDIDATE, "ranks"].any(axis=1).all():
            drawn |= _curves(sums[CANDIDATE, "ranks"])
    else:
        edges = np.linspace(-CHART_DEVIATIONS, CHART_DEVIATIONS, CHART_BINS + 1)
        drawn = {
            "scatter_edges": edges * target.deviation + target.mean,
            "scatter": sums[CANDIDATE, "scatter"],
            **_residuals(sums[CANDIDATE, "residuals"], target.deviation),
        }
    return {name: values.tolist() for name, values in drawn.items()}


def _curves(ranks: np.ndarray) -> dict[str, np.ndarray]:
    above = np.cumsum(ranks[:, ranks.any(axis=0)][:, ::-1], axis=1)
    rates = above / above[:, -1:]
    at = np.searchsorted(rates.sum(axis=0), np.linspace(0, 2, _CURVE_POINTS))
    at = np.unique(at.clip(max=rates.shape[1] - 1))
    return {
        "roc": np.pad(rates[:, at], ((0, 0), (1, 0))),
        "precision_recall": np.stack([rates[1, at], above[1, at] / above[:, at].sum(axis=0)]),
    }


def _residuals(fine: np.ndarray, deviation: float) -> dict[str, np.ndarray]:
    """Even bins, as wide as the residuals themselves ask for."""
    below, tail = np.append(0, np.cumsum(fine)), (1 - _RESIDUALS_SHOWN) / 2
    ends = np.searchsorted(below, [tail * below[-1], (1 - tail) * below[-1]])
    reach = np.abs(FINE_EDGES[[max(0, ends[0] - 1), ends[1]]]).max()
    edges = np.linspace(-reach, reach, CHART_BINS + 1)
    passed = np.round([0, *np.interp(edges[1:-1], FINE_EDGES, below), below[-1]])
    return {"residual_edges": edges * deviation, "residuals": np.diff(passed).astype(int)}
