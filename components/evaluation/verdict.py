"""What the gate found, and what to do about it."""

import math
from typing import Literal

from pydantic import BaseModel

from components.base import storage
from components.evaluation.metrics import SliceMetrics
from components.evaluation.tally import SliceKey

VERDICT_FILE = "verdict.json"
Rule = Literal["rows", "baseline", "threshold", "served", "collapse", "file"]

_ADVICE: dict[Rule, str] = {
    "rows": "That is too few to tell a good model from a bad one. Add rows, or raise"
    " split.eval_share.",
    "file": "In that file the label no longer follows from the features: look for labels that are"
    " on the wrong rows. Correct or remove the file or, if it is right, run again with"
    " --replace-served.",
    "collapse": "The served model does far worse on this data than on its own, so the data has"
    " probably changed: look for a broken column, other units or swapped labels. If the change is"
    " real, run again with --replace-served.",
    "baseline": "The model is no use on these rows. Add rows, or features that bear on the label.",
    "threshold": "Improve the data or the model, or change the bounds in [gate].",
    "served": "Improve the data or the model or, to serve it all the same, run again with"
    " --replace-served.",
}


class Check(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    name: str
    metric: str
    value: float | None
    relation: Literal["<", "<=", ">=", ">"]
    bound: float
    rule: Rule = "threshold"
    # Where the bound comes from.
    basis: str = ""
    slice: SliceKey = ()

    @property
    def passed(self) -> bool:
        value, bound = math.nan if self.value is None else self.value, self.bound
        outcomes = {"<": value < bound, "<=": value <= bound}
        return (outcomes | {">": value > bound, ">=": value >= bound})[self.relation]


class Verdict(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    checks: list[Check]
    # All rows first.
    slices: list[SliceMetrics]
    classes: list[str]
    charts: dict[str, list]
    # The metric that models are compared by.
    judged_by: str = "rmse"
    # Why the served model could not be run on this data, which refuses the candidate.
    incomparable: str | None = None
    # The evaluation rows that the served model was scored on, having never trained on them.
    served_rows: int | None = None
    # The `served_key` of the serving folder when the candidate was judged.
    gated_against: str = ""
    # The candidate is acceptable, yet no better than the served model on that one's own data.
    keeps_served: bool = False
    # Whether it does as well as the best earlier version, and so takes that one's place.
    is_best: bool = True

    @classmethod
    def of(cls, evaluation_uri: str) -> "Verdict":
        path = storage.join(evaluation_uri, VERDICT_FILE)
        return cls.model_validate_json(storage.read_bytes(path))

    def write(self, evaluation_uri: str) -> None:
        path = storage.join(evaluation_uri, VERDICT_FILE)
        storage.write_bytes(path, self.model_dump_json().encode())

    @property
    def blessed(self) -> bool:
        return self.incomparable is None and all(check.passed for check in self.checks)

    @property
    def to_push(self) -> bool:
        return self.blessed and not self.keeps_served

    @property
    def metrics(self) -> dict[str, float | None]:
        return self.slices[0].values()

    @property
    def advice(self) -> str:
        """For the terminal and the report alike. Empty if the model is to be pushed."""
        failed = {check.rule for check in self.checks if not check.passed}
        if failed:
            return next(advice for rule, advice in _ADVICE.items() if rule in failed)
        if self.incomparable:
            return "To replace the served model, run again with --replace-served."
        if self.keeps_served:
            return "To serve this model all the same, run again with --replace-served."
        return ""
