"""`tfxpress runs`: list, show and compare runs, or trace a version."""

import argparse
import json

from modules.errors import InputError
from runners.commands import options
from runners.console.terminal import Terminal, fast_imports

_SERVED = "served"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs="*",
        help="one run to show, or several to compare: an id, a part of one, or `latest`",
    )
    parser.add_argument(
        "--version",
        metavar="N",
        nargs="?",
        const=_SERVED,
        help="trace a version to its data, code and settings (default: the served one)",
    )
    parser.add_argument("--all", action="store_true", help="list all runs, not only the latest")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options.add_work_dir(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    if arguments.runs and arguments.version:
        raise InputError("Name either runs or --version, not both.")
    work_dir = options.work_dir_from(arguments, options.task_from(arguments))
    terminal.quieten_libraries()
    with fast_imports():
        from pipeline.store import history, tracing
        from runners.console.history_display import HistoryDisplay

    display = HistoryDisplay(terminal)
    runs, unreadable = history.read_or_say_why(work_dir)
    if unreadable:
        terminal.note(unreadable)
    result: dict[str, object]
    if arguments.version:
        wanted = None if arguments.version == _SERVED else arguments.version
        trace = tracing.trace(work_dir, wanted, runs)
        result = trace.model_dump(mode="json")
        if not arguments.json:
            display.trace(trace)
    elif arguments.runs:
        by_id = {run.id: run for run in runs}
        chosen = [by_id[history.choose(list(by_id), wanted)] for wanted in arguments.runs]
        result = {"runs": [run.model_dump(mode="json") for run in chosen]}
        if not arguments.json:
            display.side_by_side(chosen)
    else:
        found = tracing.versions_in(work_dir)
        result = {
            "runs": [run.model_dump(mode="json") for run in runs],
            "versions": [version.model_dump(mode="json") for version in found],
        }
        if not arguments.json and not runs and not found:
            terminal.say(f"{work_dir.root} holds no runs yet.")
        elif not arguments.json:
            display.overview(runs, found, everything=arguments.all)
    if arguments.json:
        terminal.say(json.dumps(result))
