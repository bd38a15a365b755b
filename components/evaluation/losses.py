"""What a wrong number costs, under each `label.loss`."""

import numpy as np
from scipy.special import xlogy

from modules.model.target import Target

# The metric that shows each loss. Classes are judged by the Brier score.
METRICS = {
    "squared": "rmse",
    "absolute": "mae",
    "poisson": "poisson_deviance",
    "quantile": "quantile_loss",
}
_LEAST_RATE = 1e-9


def metric_of(target: Target) -> str:
    return "brier" if target.classes else METRICS[target.loss]


def of_numbers(labels: np.ndarray, predicted: np.ndarray | float, target: Target) -> np.ndarray:
    residuals = labels - predicted
    if target.loss == "poisson":
        rates, counts = np.maximum(predicted, _LEAST_RATE), np.maximum(labels, 0)
        return np.asarray(2 * (xlogy(counts, counts / rates) - counts + rates))
    if target.quantile is not None:
        return np.maximum(target.quantile * residuals, (target.quantile - 1) * residuals)
    return np.abs(residuals) if target.loss == "absolute" else residuals**2
