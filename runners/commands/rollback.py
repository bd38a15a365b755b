"""`tfxpress rollback`: serve an earlier version again."""

import argparse

from components.base.locations import is_remote
from runners.commands import options
from runners.console.terminal import Terminal
from tfxpress.keeping import rollback


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    parser.add_argument(
        "--to",
        metavar="N",
        type=int,
        help="the version to restore (default: the one served before)",
    )
    parser.add_argument(
        "--serving-dir",
        metavar="DIR",
        help="a folder of versions other than the work directory's; local or gs://",
    )
    options.add_work_dir(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    terminal.quieten_libraries()
    done = rollback(
        arguments.task,
        arguments.to,
        serving_dir=arguments.serving_dir,
        work_dir=arguments.work_dir,
        settings=options.settings_from(arguments),
    )
    terminal.say(
        f"Version {done.published} is now served: a copy of version {done.restored}, in place of"
        f" version {done.replaced}.\nLater runs are gated against it."
    )
    if is_remote(arguments.serving_dir or ""):
        terminal.say("Vertex AI endpoints are unchanged: `tfxpress deploy --version N` moves one.")
