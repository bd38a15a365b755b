"""`tfxpress runs`: list, show and compare runs, or trace a version."""

import argparse
import json

from modules.errors import InputError
from runners.commands import options
from runners.console.history_display import HistoryDisplay
from runners.console.terminal import Terminal
from tfxpress.keeping import runs, trace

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
    terminal.quieten_libraries()
    place = {"work_dir": arguments.work_dir, "settings": options.settings_from(arguments)}
    if arguments.version:
        wanted = None if arguments.version == _SERVED else arguments.version
        traced = trace(arguments.task, wanted, **place)
        if arguments.json:
            terminal.say(json.dumps(traced.model_dump(mode="json")))
        else:
            HistoryDisplay(terminal).trace(traced)
        return
    found = runs(arguments.task, *arguments.runs, **place)
    if arguments.json:
        terminal.say(json.dumps(found.as_json()))
    elif arguments.runs:
        HistoryDisplay(terminal).side_by_side(found.runs)
    elif found.runs or found.versions:
        HistoryDisplay(terminal).overview(found.runs, found.versions, everything=arguments.all)
    else:
        terminal.say(f"{found.folder} holds no runs yet.")
