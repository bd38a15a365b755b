"""`tfxpress report`: a run's HTML report."""

import argparse
import os
import webbrowser

from runners.commands import options
from runners.console.terminal import Terminal
from tfxpress.keeping import report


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
    terminal.quieten_libraries()
    path = report(
        arguments.task,
        arguments.run,
        work_dir=arguments.work_dir,
        settings=options.settings_from(arguments),
    )
    terminal.say(str(path))
    if terminal.out.isatty():
        # A text browser would wait for keys with its screen going to the libraries' log.
        os.environ.pop("TERM", None)
        webbrowser.open(path.as_uri())
