"""What `monitor` makes of a timeline: drift by the data check's rules, decay by the gate's."""

import math
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from components.artifacts import drift
from components.artifacts.drift import ColumnDrift
from components.artifacts.histograms import Histogram
from components.evaluation import gate, losses, metrics
from components.evaluation.assessment import Assessor
from components.evaluation.metrics import Estimate, SliceMetrics
from components.evaluation.tally import CANDIDATE
from components.evaluation.verdict import Check
from components.monitoring.timeline import Period, Timeline
from modules.model.target import Target
from modules.task import Task

# The latest periods are also judged by themselves, as many as hold this many rows.
_LATEST_ROWS = 200
# Fewer say too little of what is usual from one period to the next.
_LEAST_EARLIER_PERIODS = 3
# Nobody has checked the earlier periods, and a fault may have lasted for several.
_SOUND_SHARE = 0.7
# The loss may grow by this share, and by noise that is passed one time in a hundred.
_DECAY_SHARE, _NOISE_DEVIATIONS = 0.2, 2.33


class PeriodFacts(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    start: str
    rows: int
    drift: dict[str, float]
    labelled: int
    error: Estimate


class Findings(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    rows: int
    rejected: int
    # The broken rule of each column at fault.
    anomalies: dict[str, str]
    drift: list[ColumnDrift]
    # On the labelled rows that the model was not trained on. None without any.
    measured: SliceMetrics | None
    judged_by: str
    recorded: dict[str, float | None]
    checks: list[Check]
    periods: list[PeriodFacts]

    @property
    def has_drifted(self) -> bool:
        return bool(self.anomalies) or any(found.stops_run for found in self.drift)

    @property
    def has_decayed(self) -> bool:
        return not all(check.passed for check in self.checks)

    @property
    def advice(self) -> str:
        if self.has_drifted:
            return (
                "Look at what feeds those columns. If the change is real, train on the new data,"
                " or list the columns in drift.ignore."
            )
        return "Train on newer data, or roll back." if self.has_decayed else ""


class Judge:
    def __init__(
        self,
        task: Task,
        target: Target,
        trained: Mapping[str, Histogram],
        assessor: Assessor,
        recorded: Mapping[str, float | None],
    ) -> None:
        self._task, self._target, self._trained = task, target, trained
        self._assessor, self._recorded = assessor, dict(recorded)
        self._metric = losses.metric_of(target)

    def findings(self, timeline: Timeline, anomalies: dict[str, str], rejected: int) -> Findings:
        periods = {timeline.name(at): timeline.periods[at] for at in sorted(timeline.periods)}
        names, parts = list(periods), list(periods.values())
        whole = Period.total(parts)
        drifts = drift.measure(self._task, whole.columns, self._trained)
        start = _latest([part.rows for part in parts])
        if start >= _LEAST_EARLIER_PERIODS:
            latest = {f"the rows since {names[start]}": Period.total(parts[start:]).columns}
            drifts += drift.measure_periods(
                self._task, latest, [p.columns for p in parts[:start]], _SOUND_SHARE
            )

        measured, scored = self._measured(whole), [self._measured(part) for part in parts]
        checks = self._decay("the error is as recorded", measured)
        if start := _latest([found.rows if found else 0 for found in scored]):
            recent = self._measured(Period.total(parts[start:]))
            checks += self._decay(f"the error since {names[start]} is as recorded", recent)
        return Findings(
            rows=whole.rows,
            rejected=rejected,
            anomalies=anomalies,
            drift=drift.largest(self._task, drifts),
            measured=measured,
            judged_by=self._metric,
            recorded=self._recorded,
            checks=checks,
            periods=[self._facts(*facts) for facts in zip(names, parts, scored, strict=True)],
        )

    def _facts(self, name: str, period: Period, scored: SliceMetrics | None) -> PeriodFacts:
        drifts = drift.measure(self._task, period.columns, self._trained)
        return PeriodFacts(
            start=name,
            rows=period.rows,
            drift={found.column: found.drift for found in drifts},
            labelled=scored.rows if scored else 0,
            error=scored.models[CANDIDATE][self._metric] if scored else Estimate(value=None),
        )

    def _measured(self, period: Period) -> SliceMetrics | None:
        slices = metrics.of_slices(self._assessor.honest(period.assessment), self._target)
        return slices[0] if slices else None

    def _decay(self, name: str, found: SliceMetrics | None) -> list[Check]:
        then = self._recorded.get(self._metric)
        if found is None or found.rows < gate.LEAST_ROWS or then is None:
            return []
        now, record = found.models[CANDIDATE][self._metric], self._assessor.record
        # The recorded score is noisy too, as its own number of rows says.
        rows_then = record.eval_rows if record and record.eval_rows else found.rows
        # Relative to the score, or an error that has blown up would excuse itself by its noise.
        spread = (now.standard_error or 0) / (now.value or 1) * then
        noise = _NOISE_DEVIATIONS * spread * math.sqrt(1 + found.rows / rows_then)
        growth = math.sqrt(1 + _DECAY_SHARE) if self._metric == "rmse" else 1 + _DECAY_SHARE
        check = Check(
            name=name,
            metric=self._metric,
            value=now.value,
            relation="<=",
            bound=max(then * growth, then + noise),
            rule="collapse",
            basis=f"it scored {then:.4g} when it was pushed",
        )
        # A rare event's Brier score hardly moves, even when the model no longer finds it.
        collapse = gate.collapse(found, CANDIDATE, self._recorded, self._target)
        return [check, collapse] if collapse and check.passed else [check]


def _latest(sizes: Sequence[int]) -> int:
    """Where the last periods start that together are large enough."""
    rows = 0
    for start in reversed(range(len(sizes))):
        rows += sizes[start]
        if rows >= _LATEST_ROWS:
            return start
    return 0
