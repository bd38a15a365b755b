"""Whether a candidate may be served.

Models are compared by squared error on the same rows: as RMSE for a number, as the Brier score
for classes. Accuracy would not do, since a useful model of a rare class may never improve it.
"""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Literal

from pydantic import BaseModel

from components.base import storage
from components.evaluation.metrics import SliceMetrics, charts, mean, slice_metrics
from components.evaluation.tally import CANDIDATE, SERVED, TRIVIAL, Sums, Tally
from modules.model.target import Target
from modules.task.checks import Gate

VERDICT_FILE = "verdict.json"


class Check(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    name: str
    metric: str
    value: float | None
    relation: Literal["<", "<=", ">="]
    bound: float

    @property
    def passed(self) -> bool:
        value, bound = math.nan if self.value is None else self.value, self.bound
        return {"<": value < bound, "<=": value <= bound, ">=": value >= bound}[self.relation]


class Verdict(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    checks: list[Check]
    # All rows first.
    slices: list[SliceMetrics]
    classes: list[str]
    charts: dict[str, list]
    # Why the served model could not be run on this data, which refuses the candidate.
    incomparable: str | None = None
    # The `served_key` of the serving folder when the candidate was judged.
    gated_against: str = ""
    # The candidate is acceptable, yet no better than the served model on that one's own data.
    keeps_served: bool = False

    @classmethod
    def of(cls, evaluation_uri: str) -> "Verdict":
        return cls.model_validate_json(
            storage.read_bytes(storage.join(evaluation_uri, VERDICT_FILE))
        )

    @property
    def blessed(self) -> bool:
        return self.incomparable is None and all(check.passed for check in self.checks)

    @property
    def to_push(self) -> bool:
        return self.blessed and not self.keeps_served

    @property
    def metrics(self) -> dict[str, float | None]:
        return self.slices[0].values()


def judge(tally: Tally, target: Target, gate: Gate, incomparable: str | None = None) -> Verdict:
    slices = [slice_metrics(key, tally[key], target) for key in sorted(tally)]
    overall, z = tally[()], NormalDist().inv_cdf(gate.confidence)
    bound = _error(overall, TRIVIAL) - _margin(overall, TRIVIAL, z, gate.min_improvement)
    checks = [_error_check("beats the trivial guess", overall, target, "<", bound)]
    values = slices[0].values()
    for relation, bounds in ((">=", gate.at_least), ("<=", gate.at_most)):
        checks += [
            Check(
                name="meets the threshold",
                metric=m,
                value=values.get(m),
                relation=relation,
                bound=b,
            )
            for m, b in bounds.items()
        ]
    if SERVED in slices[0].models:
        bound = _error(overall, SERVED) + _margin(overall, SERVED, z, gate.tolerance)
        checks.append(_error_check("no worse than the served model", overall, target, "<=", bound))
        checks += _failed_slices(slices[1:], tally, target, gate)
    return Verdict(
        checks=checks,
        slices=slices,
        classes=target.classes,
        charts=charts(overall, target),
        incomparable=incomparable,
    )


def _failed_slices(
    slices: Sequence[SliceMetrics], tally: Tally, target: Target, gate: Gate
) -> Iterator[Check]:
    large = [found for found in slices if found.rows >= gate.min_slice_rows]
    for found in large:
        # Shared out, so that many slices do not make a false refusal likely.
        z = NormalDist().inv_cdf(1 - (1 - gate.confidence) / len(large))
        sums = tally[found.key]
        bound = _error(sums, SERVED) * (1 + gate.slice_tolerance) + _margin(sums, SERVED, z, 0)
        check = _error_check(f"no worse where {found.name}", sums, target, "<=", bound)
        if not check.passed:
            yield check


def _error(sums: Sums, model: str) -> float:
    return mean(sums[model, "error"])[0]


def _margin(sums: Sums, model: str, z: float, share: float) -> float:
    return max(z * mean(sums[model, "excess"])[1], share * _error(sums, model))


def _error_check(
    name: str, sums: Sums, target: Target, relation: Literal["<", "<="], bound: float
) -> Check:
    metric, value = "brier", _error(sums, CANDIDATE)
    if not target.classes:
        metric, value, bound = "rmse", math.sqrt(value), math.sqrt(max(0.0, bound))
    return Check(name=name, metric=metric, value=value, relation=relation, bound=bound)
