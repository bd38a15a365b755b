"""What the training rows show about a model's inputs, beyond the kinds that a task declares."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

# In the Transform step's `transform_graph`.
SURVEY_FILE = "survey.json"


class Inputs(BaseModel, frozen=True):
    """What a caller of the SavedModel needs to know."""

    # The numbers that go in as float64. The others go in as float32.
    precise: list[str] = []
    # Of each vector.
    lengths: dict[str, int] = {}


class Survey(BaseModel, frozen=True):
    inputs: Inputs = Inputs()
    # A value of each column that is no one row's own, or None.
    typical: dict[str, Any] = {}
    # Made-up rows, spread as each feature is, as columns. A moment is in seconds since 1970.
    background: dict[str, list[Any]] = {}
    # The precise numbers whose own values float32 would merge, and not only their differences.
    blurred: list[str] = []
    # The rest is for a stock `preprocessing_fn`: the columns that have missing values, those
    # whose values are all numbers, and those of them whose values are all whole.
    incomplete: list[str] = []
    numeric: list[str] = []
    whole: list[str] = []
    # Its outputs that are left out, since they depend on the label.
    from_label: list[str] = []


def rounded(quantiles: Sequence[float] | np.ndarray) -> np.ndarray:
    """Each with only the digits that set it apart from its neighbours, so it is no row's own."""
    distinct, positions = np.unique(quantiles, return_inverse=True)
    if len(distinct) < 2:
        return np.asarray(quantiles, float)
    gaps = np.pad(np.diff(distinct), 1, "edge")
    digits = [-math.floor(math.log10(gap / 2)) for gap in np.minimum(gaps[:-1], gaps[1:])]
    return np.array(list(map(round, distinct.tolist(), digits)))[positions]
