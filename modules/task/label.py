"""The `[label]` section: what is predicted."""

from typing import Literal

from pydantic import Field, model_validator

from modules.errors import suggestion
from modules.task.section import Kind, Section

MAX_CLASSES = 1000


class Label(Section):
    column: str
    type: Literal["number", "class"]
    output: str = "prediction"
    classes: list[str] | None = Field(None, min_length=2, max_length=MAX_CLASSES)
    # Of two classes, the one whose probability is reported. Default: the later in sort order.
    positive: str | None = None

    @property
    def kind(self) -> Kind:
        return "number" if self.type == "number" else "category"

    @model_validator(mode="after")
    def _check_classes(self) -> "Label":
        if self.type == "number" and (self.classes or self.positive):
            raise ValueError("'classes' and 'positive' need type = \"class\"")
        if self.classes and self.positive and self.positive not in self.classes:
            raise ValueError(
                f"positive = '{self.positive}' is not a class. "
                + suggestion(self.positive, self.classes)
            )
        return self
