"""What the training rows show about a model's inputs, beyond the kinds that a task declares."""

from typing import Any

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
    # The precise numbers whose own values float32 would merge, and not only their differences.
    blurred: list[str] = []
    # The rest is for a stock `preprocessing_fn`: the columns that have missing values, those
    # whose values are all numbers, and those of them whose values are all whole.
    incomplete: list[str] = []
    numeric: list[str] = []
    whole: list[str] = []
