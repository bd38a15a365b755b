"""The search for better hyperparameters."""

from pydantic import Field

from modules.task.section import Section

# The function of the task's module that replaces the default space.
SEARCH_SPACE = "search_space"


class Tune(Section):
    # With none, the DAG has no Tuner.
    trials: int = Field(0, ge=0, le=10_000)
    # No trial starts that is likely to end later.
    max_minutes: float = Field(60, gt=0)
