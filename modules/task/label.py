"""The `[label]` section: what is predicted."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, field_validator, model_validator

from modules.errors import suggestion
from modules.task.section import Kind, Section

MAX_CLASSES = 1000
LOWER, UPPER = "lower", "upper"

Share = Annotated[float, Field(gt=0, lt=1)]
Loss = Literal["squared", "absolute", "poisson", "quantile"]


class WantedPrecision(Section):
    precision: float = Field(gt=0, le=1)


class WantedRecall(Section):
    recall: float = Field(gt=0, le=1)


Threshold = Share | Literal["f1"] | WantedPrecision | WantedRecall


class Label(Section):
    column: str
    type: Literal["number", "class"]
    output: str = "prediction"
    classes: list[str] | None = Field(None, min_length=2, max_length=MAX_CLASSES)
    # Of two classes, the one whose probability is reported. Default: the later in sort order.
    positive: str | None = None
    # A column that says how much each row counts.
    weight: str | None = None
    # The probability above which the positive class is predicted, or how to choose it.
    threshold: Threshold | None = None
    loss: Loss = "squared"
    quantile: Share | None = None
    # The share of labels that should lie between a prediction's `lower` and `upper`.
    interval: Share | None = None

    @property
    def kind(self) -> Kind:
        return "number" if self.type == "number" else "category"

    @field_validator("threshold", mode="wrap")
    @classmethod
    def _explain_threshold(cls, value: Any, validate: Any) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(
                'write a probability between 0 and 1, "f1", { precision = 0.9 } or { recall = 0.9 }'
            ) from None

    @model_validator(mode="after")
    def _check_together(self) -> "Label":
        if self.type == "number" and (self.classes or self.positive):
            raise ValueError("'classes' and 'positive' need type = \"class\"")
        if self.classes and self.positive and self.positive not in self.classes:
            raise ValueError(
                f"positive = '{self.positive}' is not a class. "
                + suggestion(self.positive, self.classes)
            )
        if self.threshold and (self.type == "number" or len(self.classes or ()) > 2):
            raise ValueError("'threshold' needs a label of two classes")
        if self.type == "class" and (self.loss != "squared" or self.interval):
            raise ValueError("'loss' and 'interval' need type = \"number\"")
        if (self.loss == "quantile") != (self.quantile is not None):
            raise ValueError('loss = "quantile" and a value such as quantile = 0.9 go together')
        if self.weight == self.column:
            raise ValueError(f"'{self.column}' is both the label and its weight")
        return self
