"""`tfxpress report`: a run's HTML report."""

import argparse
import os
import webbrowser

from modules.errors import InputError
from runners.commands import options
from runners.console.terminal import Terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    parser.add_argument(
        "run",
        metavar="RUN",
        nargs="?",
        help="a run's id, or a part of it (default: the latest run that has a report)",
    )
    options.add_work_dir(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    work_dir = options.work_dir_from(arguments, options.task_from(arguments))
    on_terminal = terminal.out.isatty()
    terminal.quieten_libraries()
    from pipeline.store import history

    runs, _ = history.read_or_say_why(work_dir)
    recorded = [run.id for run in runs]
    # Reports outlive a lost database, so those that it does not know are the older ones.
    pages = {path.stem for path in history.report_path(work_dir, "*").parent.glob("*.html")}
    run_ids = [*sorted(pages - set(recorded)), *recorded]
    if not pages:
        raise InputError(f"{work_dir.root} has no report yet. `tfxpress run` writes one.")
    if arguments.run:
        run_id = history.choose(run_ids, arguments.run)
    else:
        run_id = next(run_id for run_id in reversed(run_ids) if run_id in pages)
        if run_id != run_ids[-1]:
            terminal.note(f"The latest run, {run_ids[-1]}, has no report. This is an earlier one.")
    if run_id not in pages:
        raise InputError(
            f"Run {run_id} has no report; a run that fails writes none. `tfxpress runs TASK"
            f" {run_id}` shows how far it got."
        )
    path = history.report_path(work_dir, run_id)
    terminal.say(str(path))
    if on_terminal:
        _open_in_browser(path.as_uri())


def _open_in_browser(address: str) -> None:
    # A text browser would wait for keys with its screen going to the libraries' log.
    os.environ.pop("TERM", None)
    webbrowser.open(address)
