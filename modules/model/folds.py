"""Folds for cross-validation. The first always holds the validation rows."""

import math
from collections.abc import Iterator

import numpy as np

_FOLDS, _TIME_FOLDS = 5, 3
# Folds are scored until they hold this many rows.
_SCORED_ROWS = 6000

# The rows to learn from, and those to score.
Fold = tuple[np.ndarray, np.ndarray]


def by_hash(validating: np.ndarray, hashes: np.ndarray) -> Iterator[Fold]:
    """If the validation rows are few, the first fold has as many others."""
    numbers = np.where(validating, 0, (hashes % (2 * _FOLDS - 1) + 1) // 2)
    if validating.sum() >= _SCORED_ROWS / 2 or not numbers.any():
        yield np.flatnonzero(~validating), np.flatnonzero(validating)
        return
    for number in range(min(_FOLDS, math.ceil(_SCORED_ROWS * _FOLDS / len(hashes)))):
        if np.any(numbers == number):
            yield np.flatnonzero(numbers != number), np.flatnonzero(numbers == number)


def by_time(validating: np.ndarray, times: np.ndarray) -> Iterator[Fold]:
    """Each is later than the rows that predict it: the validation rows, then the ninths before."""
    yield np.flatnonzero(~validating), np.flatnonzero(validating)
    times = np.where(validating, np.inf, np.nan_to_num(times, nan=-np.inf))
    ordered, end = np.sort(times[~validating]), np.inf
    for number in range(1, _TIME_FOLDS):
        start = ordered[len(ordered) * (9 - number) // 9]
        earlier, held = times < start, (times >= start) & (times < end)
        if earlier.any() and held.any():
            yield np.flatnonzero(earlier), np.flatnonzero(held)
        end = start
