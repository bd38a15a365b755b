"""The threshold and the interval's bounds, set on rows that the model did not learn from."""

import math

import numpy as np

from modules.errors import InputError
from modules.model.objective import weighted_quantile
from modules.task.label import Threshold, WantedPrecision, WantedRecall


def chosen_threshold(
    wanted: Threshold, probabilities: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> float:
    """The positive class is predicted above it."""
    if isinstance(wanted, float):
        return wanted
    values, ranks = np.unique(-probabilities, return_inverse=True)

    def at_or_above(amounts: np.ndarray) -> np.ndarray:
        return np.cumsum(np.bincount(ranks, amounts * weights))

    predicted, found = at_or_above(np.ones(len(ranks))), at_or_above(positive)
    if wanted == "f1":
        # The probabilities are calibrated, so they steady the count of a rare class's few rows.
        found = (found + at_or_above(probabilities)) / 2
        last = int(np.argmax(found / (predicted + found[-1])))
    elif not found[-1]:
        raise InputError(
            "label.threshold: no validation row is of the positive class. Raise"
            " split.validation_share, or give the threshold as a probability."
        )
    elif isinstance(wanted, WantedRecall):
        last = int(np.argmax(found >= wanted.recall * found[-1]))
    else:
        last = _last_precise(wanted, found, predicted)
    return float(-values[last] - np.append(values, 0)[last + 1]) / 2


def _last_precise(wanted: WantedPrecision, found: np.ndarray, predicted: np.ndarray) -> int:
    precisions = found / predicted.clip(1e-30)
    if precisions.max() < wanted.precision:
        raise InputError(
            f"label.threshold: no threshold gives a precision of {wanted.precision:g} on the"
            f" validation rows. The highest is {math.floor(precisions.max() * 100) / 100:g}. Ask"
            " for less, or add better features."
        )
    reached = precisions >= wanted.precision
    # Of those that find as much, the most precise.
    return int(np.argmax(reached & (found == found[reached].max())))


def interval_multiples(
    coverage: float, scaled_errors: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Split conformal prediction, with as many labels left below the interval as above it."""
    rows = len(scaled_errors)
    if rows * (1 - coverage) < 1:
        raise InputError(
            f"label.interval = {coverage:g} needs {math.ceil(1 / (1 - coverage) - 1e-9):,}"
            f" validation rows or more, and there are {rows:,}. Add rows, or raise"
            " split.validation_share."
        )
    share = min(1.0, (1 + coverage) / 2 * (rows + 0.5) / rows)
    below, above = (weighted_quantile(sign * scaled_errors, weights, share) for sign in (-1, 1))
    return min(0.0, -below), max(0.0, above)
