"""A run in the terminal: each step as it goes, then the verdict and what to do next."""

import argparse
import contextlib
import shlex
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from components.reporting.wording import condition, number, shortened
from pipeline.store.workdir import DEFAULT_WORK_DIR
from runners.console.terminal import Terminal

if TYPE_CHECKING:
    from components.evaluation.verdict import Verdict
    from pipeline.local.outcome import Outcome
    from pipeline.local.progress import StepRun

_SHOWN_METRICS = (
    *("rmse", "mae", "r2", "poisson_deviance", "quantile_loss", "coverage"),
    *("accuracy", "auc", "pr_auc", "precision", "recall"),
)
_MAX_CONFUSION_CLASSES = 8
_CLASS_LENGTH = 20
_DRIFTS_SHOWN = 3


class StepDisplay(contextlib.ExitStack):
    """A line for each finished step and, on a terminal, a spinner for the one that is running."""

    def __init__(self, terminal: Terminal) -> None:
        from rich.live import Live
        from rich.spinner import Spinner

        super().__init__()
        self._console = terminal.console(terminal.err)
        self._spinner = Spinner("dots", "Loading TFX")
        if self._console.is_terminal and not terminal.verbose:
            live = Live(
                self._spinner,
                console=self._console,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self.enter_context(live)

    def show(self, step: "StepRun") -> None:
        self._spinner.update(text=step.name)
        if step.finished:
            result = "cached" if step.cached else f"{step.seconds:.1f} s"
            self._console.print(f"  {step.name:<20}{result:>8}")


def summarise(
    outcome: "Outcome", arguments: argparse.Namespace, say: Callable[[str], None]
) -> None:
    rows = outcome.rows
    say(
        f"\nRows     {rows.read:,} read: {rows.train:,} train, {rows.eval:,} eval,"
        f" {rows.filtered:,} filtered, {rows.rejected:,} rejected"
    )
    if rows.unlabelled:
        say(f"         {rows.unlabelled:,} of the filtered rows have no label")
    if rows.copies:
        say(f"         {rows.copies:,} of the filtered rows are copies of evaluation rows")
    if rows.rejected:
        first = rows.first_rejects[0]
        say(f"Rejects  {first.file}, {first.position}: {first.reason}")
        say(f"         all are in {outcome.rejects_folder}")
    if outcome.data_check.drift:
        moved = [found for found in outcome.data_check.drift if found.drift >= 0.005]
        largest = ", ".join(f"{found.column} {found.drift:.2f}" for found in moved[:_DRIFTS_SHOWN])
        say(f"Drift    {largest or 'none beyond noise'}")
    for index, leak in enumerate(outcome.data_check.leaks):
        say(f"{'' if index else 'Leak?':<9}{leak}")
    if outcome.verdict:
        for line in _verdict_lines(outcome.verdict):
            say(line)
    if outcome.schema_written:
        say(f"Schema   written for your review: {outcome.schema_written}")
    if outcome.report:
        say(f"Report   {outcome.report}")
    say(f"\n{_conclusion(outcome, arguments)}")


def metric_lines(verdict: "Verdict") -> Iterator[str]:
    metrics = verdict.metrics
    shown = (f"{name} {number(metrics[name])}" for name in _SHOWN_METRICS if name in metrics)
    yield f"Metrics  {', '.join(shown)}"
    if 0 < len(verdict.classes) <= _MAX_CONFUSION_CLASSES:
        classes = shortened(verdict.classes, _CLASS_LENGTH)
        width = max(8, *map(len, classes)) + 2
        yield f"         {'predicted:':<{width + 8}}" + "".join(f"{c:>{width}}" for c in classes)
        for name, counts in zip(classes, verdict.charts["confusion"], strict=False):
            yield f"         {'actual ' + name:<{width + 8}}" + "".join(
                f"{n:>{width},}" for n in counts
            )


def _verdict_lines(verdict: "Verdict") -> Iterator[str]:
    yield from metric_lines(verdict)
    for index, check in enumerate(verdict.checks):
        result = "pass" if check.passed else "FAIL"
        yield f"{'' if index else 'Gate':<9}{result}  {check.name}: {condition(check)}"


def _conclusion(outcome: "Outcome", arguments: argparse.Namespace) -> str:
    words = [arguments.task]
    if arguments.work_dir != DEFAULT_WORK_DIR:
        words += ["--work-dir", str(arguments.work_dir)]
    task, version = shlex.join(words), outcome.served_version
    if outcome.verdict and outcome.accepted and outcome.verdict.keeps_served:
        return (
            f"Not pushed: version {version} does better on the same data, and is still served.\n"
            f"{outcome.verdict.advice}"
        )
    if outcome.accepted:
        done = (
            "Pushed version {}."
            if outcome.pushed
            else "This model is already served, as version {}."
        )
        return (
            f"{done.format(version)}\nNext: tfxpress predict {task} INPUT --output predictions.csv"
        )
    still = f"Version {version} is still served." if version else "Nothing is served."
    if outcome.verdict is None:
        return f"Stopped before training. {still}\n{outcome.data_check.refusal(task)}"
    if outcome.verdict.incomparable:
        return (
            f"Refused: the served model can't be compared, because {outcome.verdict.incomparable}."
            f" {still}\n{outcome.verdict.advice}"
        )
    return f"Refused by the gate. {still}\n{outcome.verdict.advice}"
