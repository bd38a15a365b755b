"""Metrics, checks and drift as lines of text, for `run`, `evaluate` and `monitor`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from components.reporting.wording import condition, number, shortened

if TYPE_CHECKING:
    from components.artifacts.drift import ColumnDrift
    from components.evaluation.verdict import Check, Verdict
    from tfxpress.evaluation import EvaluationResult
    from tfxpress.monitoring import MonitorResult

_SHOWN_METRICS = (
    *("rmse", "mae", "r2", "poisson_deviance", "quantile_loss", "coverage"),
    *("accuracy", "auc", "pr_auc", "precision", "recall"),
)
_MAX_CONFUSION_CLASSES, _CLASS_LENGTH = 8, 20
_DRIFTS_SHOWN, _SLICES_SHOWN = 3, 5


def under(heading: str, lines: Iterable[str]) -> Iterator[str]:
    return (f"{'' if index else heading:<9}{line}" for index, line in enumerate(lines))


def metric_lines(verdict: "Verdict") -> Iterator[str]:
    lines = [_metrics(verdict.metrics)]
    if 0 < len(verdict.classes) <= _MAX_CONFUSION_CLASSES:
        classes = shortened(verdict.classes, _CLASS_LENGTH)
        width = max(8, *map(len, classes)) + 2
        lines.append(f"{'predicted:':<{width + 8}}" + "".join(f"{c:>{width}}" for c in classes))
        lines += [
            f"{'actual ' + name:<{width + 8}}" + "".join(f"{n:>{width},}" for n in counts)
            for name, counts in zip(classes, verdict.charts["confusion"], strict=False)
        ]
    return under("Metrics", lines)


def check_lines(checks: Sequence["Check"]) -> list[str]:
    return [f"{'pass' if c.passed else 'FAIL'}  {c.name}: {condition(c)}" for c in checks]


def drift_line(drifts: Sequence["ColumnDrift"]) -> str:
    moved = [f"{found.column} {found.drift:.2f}" for found in drifts if found.drift >= 0.005]
    return f"Drift    {', '.join(moved[:_DRIFTS_SHOWN]) or 'none beyond noise'}"


def evaluation_lines(result: "EvaluationResult") -> Iterator[str]:
    rows, metric = result.rows, result.verdict.judged_by
    yield f"Version  {result.version}"
    yield (
        f"Rows     {rows['read']:,} read: {rows['scored']:,} scored, {rows['filtered']:,} filtered,"
        f" {rows['rejected']:,} rejected"
    )
    yield from metric_lines(result.verdict)
    if interval := result.intervals.get(metric):
        yield f"         {metric} is {' to '.join(map(number, interval))}, with 95% confidence"
    if rows["trained_on"]:
        yield f"Unseen   {_metrics(result.unseen_metrics) or 'none: it was trained on every row'}"
    worst = result.slices[:_SLICES_SHOWN]
    lines = [
        f"{s['name']}: {metric} {number(s['metrics'][metric])}, {s['rows']:,} rows" for s in worst
    ]
    if more := len(result.slices) - len(worst):
        lines.append(f"These are the worst; the report has {more:,} more.")
    yield from under("Slices", lines)
    yield f"Report   {result.report}"


def monitor_lines(result: "MonitorResult") -> Iterator[str]:
    rows, found = result.rows, result.findings
    yield f"Version  {result.version}"
    yield "Rows     {read:,} read: {rejected:,} rejected, {scored:,} scored".format(**rows)
    yield drift_line(found.drift)
    if result.metrics:
        yield f"Metrics  {_metrics(result.metrics)}"
    faults = [f"{column}: {rule}" for column, rule in found.anomalies.items()]
    faults += [f"{c.column} has drifted: {c.description}" for c in found.drift if c.stops_run]
    yield from under(
        "Checks", [*(f"FAIL  {fault}" for fault in faults), *check_lines(found.checks)]
    )
    yield f"Report   {result.report}\n"
    unknown = "" if found.checks else " Its error is unknown without enough --labels."
    yield found.advice or f"The inputs are like those that the model was trained on.{unknown}"


def _metrics(values: Mapping[str, float | None]) -> str:
    return ", ".join(f"{name} {number(values[name])}" for name in _SHOWN_METRICS if name in values)
