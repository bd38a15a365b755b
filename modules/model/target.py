"""The label as the model sees it. A model that outputs zeros makes the baseline prediction."""

import math
from collections.abc import Mapping

from pydantic import BaseModel

from modules.errors import InputError, suggestion
from modules.task.label import Label, Loss


class Target(BaseModel, frozen=True):
    mean: float = 0.0
    deviation: float = 1.0
    # Empty for a number. Of two classes, the second is the positive one.
    classes: list[str] = []
    shares: list[float] = []
    # The probability above which the positive class is predicted.
    threshold: float = 0.5
    loss: Loss = "squared"
    quantile: float | None = None
    # The constant with the least absolute or quantile loss. The mean is that for the others.
    best_constant: float | None = None
    never_negative: bool = False
    # Where a prediction's bounds lie, in multiples of the noise that the model expects there.
    interval: tuple[float, float] | None = None

    @classmethod
    def of_classes(cls, label: Label, counts: Mapping[str, float]) -> "Target":
        classes = sorted(counts)
        if len(classes) < 2:
            raise InputError(
                f"Every training row has {label.column} = '{classes[0]}', so there is nothing to"
                " learn. Add rows of another class."
            )
        if label.positive is not None and label.positive not in classes:
            raise InputError(
                f"label.positive = '{label.positive}' is in no training row. "
                + suggestion(label.positive, classes)
            )
        classes.sort(key=lambda name: name == label.positive)
        total = sum(counts.values())
        return cls(classes=classes, shares=[counts[name] / total for name in classes])

    @property
    def baseline(self) -> float:
        """The number that a model predicts before it has learned anything."""
        return self.mean if self.best_constant is None else self.best_constant

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def outputs(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    @property
    def prior_logits(self) -> list[float]:
        logits = [math.log(share) for share in self.shares]
        return [logits[1] - logits[0]] if self.binary else logits
