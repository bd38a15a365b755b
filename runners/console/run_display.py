"""A run in the terminal: each step as it goes, then the verdict and what to do next."""

import argparse
import contextlib
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING

from pipeline.store.workdir import DEFAULT_WORK_DIR
from runners.console.score_display import check_lines, drift_line, metric_lines, under
from runners.console.terminal import Terminal

if TYPE_CHECKING:
    from pipeline.local.outcome import Outcome
    from pipeline.local.progress import StepRun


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
            self._console.print(step.line)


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
    lines = [drift_line(outcome.data_check.drift)] if outcome.data_check.drift else []
    lines += under("Leak?", outcome.data_check.leaks)
    if outcome.verdict:
        lines += [
            *metric_lines(outcome.verdict),
            *under("Gate", check_lines(outcome.verdict.checks)),
        ]
    for line in lines:
        say(line)
    if outcome.schema_written:
        say(f"Schema   written for your review: {outcome.schema_written}")
    if outcome.report:
        say(f"Report   {outcome.report}")
    say(f"\n{_conclusion(outcome, arguments)}")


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
    still = f"Version {version} is still served." if version else "Nothing is served."
    if outcome.accepted and outcome.not_to_push:
        return (
            f"Accepted, and not pushed. {still}\nTo push it without training again, run the same"
            " command without --no-push."
        )
    if outcome.held_back_by and outcome.verdict and outcome.verdict.blessed:
        return f"Held back: no blessing from {', '.join(outcome.held_back_by)}. {still}"
    if outcome.accepted:
        done = (
            "Pushed version {}."
            if outcome.pushed
            else "This model is already served, as version {}."
        )
        return (
            f"{done.format(version)}\nNext: tfxpress predict {task} INPUT --output predictions.csv"
        )
    if outcome.verdict is None:
        return f"Stopped before training. {still}\n{outcome.data_check.refusal(task)}"
    if outcome.verdict.incomparable:
        return (
            f"Refused: the served model can't be compared, because {outcome.verdict.incomparable}."
            f" {still}\n{outcome.verdict.advice}"
        )
    return f"Refused by the gate. {still}\n{outcome.verdict.advice}"
