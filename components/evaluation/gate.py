"""Whether a candidate may be served.

Models are compared by their loss on the same rows: `label.loss` for a number, the Brier score for
classes. Accuracy would not do, since a useful model of a rare class may never improve it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit, xlogy

from components.evaluation import charts, losses, metrics
from components.evaluation.metrics import SliceMetrics, dependence, mean
from components.evaluation.tally import (
    BASELINE,
    BEST,
    CANDIDATE,
    FINE_EDGES,
    KNOWN_FILE,
    NEW_FILE,
    SERVED,
    Sums,
    Tally,
    is_file,
)
from components.evaluation.verdict import Check, Verdict
from modules.model.target import Target
from modules.task.checks import Gate

LEAST_ROWS = 20
# The served model may have trained on most evaluation rows, as after a change of split.
LEAST_SERVED_ROWS = 10
_BEATS_BASELINE = "beats the constant baseline"
# The chance of a false refusal is shared by the served model, the best one and the slices.
_COMPARISONS = 3
# Ranking is a second way past the baseline, so chance gets less room there.
_RANKING_STRICTNESS = 5
# A collapse loses this share of the skill that was recorded, and at least this much skill.
_COLLAPSED_SHARE, _COLLAPSED_SKILL = 1 / 3, 0.1
# On calmer rows R² falls although the model is as good as ever, so its error must also have grown.
_COLLAPSED_RMSE = 1.2


@dataclass(frozen=True)
class Served:
    """What the gate knows of the served model, apart from its scores."""

    # Its metrics when it was pushed. Empty if they say nothing about this data.
    recorded: Mapping[str, float | None]
    target: Target
    same_data: bool = False
    best_version: int | None = None


def judge(
    tally: Tally,
    target: Target,
    gate: Gate,
    served: Served | None = None,
    newest_rows: bool = False,
) -> Verdict:
    """`newest_rows` says that the evaluation rows are later than the training rows."""
    parts, overall = metrics.of_slices(tally, target), tally[()]
    slices = [part for part in parts if not is_file(part.key)]
    rules = _Rules(target, gate)
    checks = [*rules.enough_rows(overall)] or rules.against_baseline(overall, slices[0])
    checks += rules.thresholds(slices[0])
    verdict = Verdict(
        checks=checks,
        slices=slices,
        classes=target.classes,
        charts=charts.of(overall, target),
        judged_by=losses.metric_of(target),
    )
    if served is None:
        return verdict
    rows = int(overall.get((SERVED, "error"), [0])[0])
    if rows < min(LEAST_SERVED_ROWS, slices[0].rows):
        reason = f"it was trained on {'all but ' + str(rows) if rows else 'all'} of these rows"
        return verdict.model_copy(update={"incomparable": reason})

    has_best = overall.get((BEST, "error"), [0])[0] >= LEAST_SERVED_ROWS
    checks.append(rules.no_worse("no worse than the served model", overall, SERVED))
    if has_best:
        name = f"no worse than version {served.best_version}, the best so far"
        checks.append(rules.no_worse(name, overall, BEST))
    checks += rules.failed_slices(slices[1:], tally)
    # A model of the earlier rows that does well on the newest ones shows that they are sound.
    if not newest_rows or collapse(slices[0], CANDIDATE, served.recorded, served.target):
        checks += filter(None, [collapse(slices[0], SERVED, served.recorded, served.target)])
    checks += _broken_files(parts, served.target)
    same_rows = served.same_data and rows == slices[0].rows
    findings = {
        "checks": checks,
        "served_rows": rows,
        "keeps_served": same_rows and _is_worse(overall, SERVED),
        "is_best": not _is_worse(overall, BEST if has_best else SERVED),
    }
    return verdict.model_copy(update=findings)


def collapse(
    found: SliceMetrics, model: str, recorded: Mapping[str, float | None], target: Target
) -> Check | None:
    """A failed check, if the model has lost much of its recorded skill, beyond noise."""
    now = found.models[model]
    metric = "auc" if target.binary else "accuracy" if target.classes else "r2"
    value, then = now[metric].value if metric in now else None, recorded.get(metric)
    if then is None or (value is None and target.classes):
        return None
    if target.classes:
        floor, error = 0.5 if target.binary else max(target.shares), now[metric].standard_error
    else:
        rmse, mse = now["rmse"].value or 0, now["mse"]
        if rmse <= _COLLAPSED_RMSE * (recorded.get("rmse") or math.inf):
            return None
        value = -math.inf if value is None else value  # The label no longer varies.
        floor, error = 0.0, (mse.standard_error or 0) / (mse.value or 1) * min(1, 1 - value)
    lost = max(_COLLAPSED_SHARE * (then - floor), _COLLAPSED_SKILL * (1 - floor))
    check = Check(
        name="the served model holds up on this data",
        metric=metric,
        value=value if value is not None and math.isfinite(value) else None,
        relation=">=",
        # Both scores are noisy.
        bound=then - lost - 1.645 * math.sqrt(2) * (error or 0),
        rule="collapse",
        basis=f"it scored {then:.3g} when it was pushed",
    )
    return None if check.passed else check


def _broken_files(parts: Sequence[SliceMetrics], target: Target) -> Iterator[Check]:
    """New files whose labels no longer follow from their features, as after a misaligned join.

    After a real change, the candidate has learned the new file. Seasons differ, so the bar is set
    by the worst of the earlier files.
    """
    files = [p for p in parts if is_file(p.key) and p.rows >= LEAST_ROWS and SERVED in p.models]
    earlier = [part.models[SERVED] for part in files if part.key[0][0] == KNOWN_FILE]
    worst = {
        name: pick(values)
        for name, pick in (("auc", min), ("accuracy", min), ("r2", min), ("rmse", max))
        if (values := [v for m in earlier if name in m and (v := m[name].value) is not None])
    }
    for part in files:
        kind, path = part.key[0]
        is_lost = kind == NEW_FILE and collapse(part, SERVED, worst, target)
        if is_lost and (check := collapse(part, CANDIDATE, worst, target)):
            basis = f"no earlier file scores under {worst[check.metric]:.3g}"
            yield check.model_copy(
                update={"name": f"holds up on {path}", "rule": "file", "basis": basis}
            )


def _is_worse(sums: Sums, model: str) -> bool:
    """By more than the last digits, which depend on a row's place in its batch."""
    return mean(sums[model, "excess"])[0] > 1e-6 * mean(sums[model, "error"])[0]


@dataclass(frozen=True)
class _Rules:
    target: Target
    gate: Gate

    def enough_rows(self, sums: Sums) -> Iterator[Check]:
        rows, groups = sums[CANDIDATE, "error"][0], dependence(sums, CANDIDATE).units
        for metric, value, least in (("rows", rows, LEAST_ROWS), ("groups", groups, 2)):
            if value < least:
                name = "has enough evaluation rows"
                yield Check(
                    name=name, metric=metric, value=value, relation=">=", bound=least, rule="rows"
                )
                return

    def against_baseline(self, sums: Sums, found: SliceMetrics) -> list[Check]:
        chance = 1 - self.gate.confidence
        by_loss = self._below_baseline(sums, "error", self._noise(sums, BASELINE, chance))
        if by_loss.passed or not self.target.classes:
            return [by_loss]
        # A rare class hardly moves the Brier score, however well it is found.
        if self.target.binary:
            others = [self._below_baseline(sums, "log_loss", 0), self._ranking(sums, found)]
        else:
            noise = self._noise(sums, BASELINE, chance / _RANKING_STRICTNESS, "log_excess")
            others = [self._below_baseline(sums, "log_loss", noise)]
        return others if all(check.passed for check in others) else [by_loss]

    def thresholds(self, found: SliceMetrics) -> list[Check]:
        values = found.values()
        return [
            Check(
                name="meets the threshold",
                metric=metric,
                value=values.get(metric),
                relation=relation,
                bound=bound,
            )
            for relation, bounds in ((">=", self.gate.at_least), ("<=", self.gate.at_most))
            for metric, bound in bounds.items()
        ]

    def no_worse(self, name: str, sums: Sums, model: str, slices: int = 0) -> Check:
        """On the rows that the other model did not train on."""
        error, excess = mean(sums[model, "error"])[0], mean(sums[model, "excess"])[0]
        noise = self._noise(sums, model, (1 - self.gate.confidence) / _COMPARISONS / (slices or 1))
        if slices:
            margin, reason = self.gate.slice_tolerance * error + noise, "tolerance and noise"
        else:
            margin = max(noise, self.gate.tolerance * error)
            reason = "noise" if margin == noise else "gate.tolerance"
        rows, all_rows = (int(sums[whose, "error"][0]) for whose in (model, CANDIDATE))
        where = f" on the {rows:,} rows that it never saw" if rows < all_rows else ""
        return Check(
            name=name,
            metric=losses.metric_of(self.target),
            value=self._shown(error + excess),
            relation="<=",
            bound=self._shown(error + margin),
            rule="served",
            basis=f"its {self._shown(error):.4g}{where}, plus {reason}",
        )

    def failed_slices(self, slices: Sequence[SliceMetrics], tally: Tally) -> Iterator[Check]:
        least = self.gate.min_slice_rows
        large = [s for s in slices if tally[s.key].get((SERVED, "error"), [0])[0] >= least]
        for found in large:
            name = f"no worse where {found.name}"
            check = self.no_worse(name, tally[found.key], SERVED, len(large))
            if not check.passed:
                yield check.model_copy(update={"slice": found.key})

    def _below_baseline(self, sums: Sums, loss: str, noise: float) -> Check:
        baseline, best = mean(sums[BASELINE, loss])[0], self._best_constant(sums, loss)
        shown = self._shown if loss == "error" else float
        margin = max(noise, self.gate.min_improvement * baseline)
        reason = "noise" if margin == noise else "gate.min_improvement"
        return Check(
            name=_BEATS_BASELINE,
            metric=losses.metric_of(self.target) if loss == "error" else loss,
            value=shown(mean(sums[CANDIDATE, loss])[0]),
            relation="<",
            bound=shown(min(best, baseline - margin)),
            rule="baseline",
            basis="the best constant for these rows"
            if best < baseline - margin
            else f"the baseline's {shown(baseline):.4g}, less {reason}",
        )

    def _best_constant(self, sums: Sums, loss: str) -> float:
        """The loss of a constant that is fitted to the evaluation rows themselves."""
        target = self.target
        if target.classes:
            shares = sums[CANDIDATE, "actual"] / sums[CANDIDATE, "actual"].sum()
            return float(
                (1 - shares @ shares) / 2 if loss == "error" else -xlogy(shares, shares).sum()
            )
        if target.loss in ("squared", "poisson"):
            best = np.array(mean(sums[CANDIDATE, "label"])[0] + target.mean)
            gain = losses.of_numbers(best, target.baseline, target)
        else:
            shares = sums[CANDIDATE, "labels"] / sums[CANDIDATE, "labels"].sum()
            offsets = (FINE_EDGES[1:] + FINE_EDGES[:-1]) / 2 * target.deviation
            best = offsets[np.searchsorted(np.cumsum(shares)[:-1], target.quantile or 0.5)]
            gain = shares @ (
                losses.of_numbers(offsets, 0, target) - losses.of_numbers(offsets, best, target)
            )
        return mean(sums[BASELINE, "error"])[0] - max(0.0, float(gain))

    def _ranking(self, sums: Sums, found: SliceMetrics) -> Check:
        own = {name: value for (model, name), value in sums.items() if model == CANDIDATE}
        negatives, positives = metrics.effective_ranks(own).sum(axis=1).clip(min=1)
        # Mann and Whitney's, for scores that have nothing to do with the label.
        error = math.sqrt((negatives + positives + 1) / (12 * negatives * positives))
        chance = (1 - self.gate.confidence) / _RANKING_STRICTNESS
        return Check(
            name="ranks better than chance",
            metric="auc",
            value=found.values()["auc"],
            relation=">",
            bound=0.5 + self._noise_factor(sums, BASELINE, chance) * error,
            rule="baseline",
            basis="0.5, plus noise",
        )

    def _noise(self, sums: Sums, model: str, chance: float, excess: str = "excess") -> float:
        """What the candidate's excess over a model of the same quality passes with that chance."""
        return self._noise_factor(sums, model, chance) * mean(sums[model, excess])[1]

    def _noise_factor(self, sums: Sums, model: str, chance: float) -> float:
        units, inflation = dependence(sums, model)
        return float(stdtrit(max(1, units - 1), 1 - chance)) * inflation

    def _shown(self, error: float) -> float:
        return math.sqrt(max(0.0, error)) if losses.metric_of(self.target) == "rmse" else error
