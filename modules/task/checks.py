"""The sections that decide whether data is trained on and whether a model is served."""

from typing import Literal, get_args

from pydantic import Field

from modules.task.section import Section

RegressionMetric = Literal["rmse", "mae", "r2", "poisson_deviance", "quantile_loss", "coverage"]
Metric = Literal[
    RegressionMetric, "accuracy", "auc", "pr_auc", "precision", "recall", "f1", "log_loss", "brier"
]
REGRESSION_METRICS = get_args(RegressionMetric)


class Evaluation(Section):
    slices: list[list[str]] = []


class Gate(Section):
    at_least: dict[Metric, float] = {}
    at_most: dict[Metric, float] = {}
    confidence: float = Field(0.95, ge=0.5, lt=1)
    # Shares of the loss: to gain on the constant baseline, and allowed to lose to the
    # served model. With many rows, sampling noise alone is smaller than a change of seed.
    min_improvement: float = Field(0.01, ge=0, lt=1)
    tolerance: float = Field(0.01, ge=0)
    slice_tolerance: float = Field(0.1, ge=0)
    min_slice_rows: int = Field(200, gt=1)
    # Leave the served model out of the gate and of the drift check.
    replace_served: bool = False


class Drift(Section):
    # The distance, from 0 to 1 and beyond sampling noise, at which a run stops. 1 never stops.
    threshold: float = Field(0.3, ge=0, le=1)
    ignore: list[str] = []
