"""`tfxpress rollback`: serve an earlier version again."""

import argparse
from pathlib import Path

from components.base.locations import is_remote
from modules.task.loading import anchor
from runners.commands import options
from runners.console.terminal import Terminal, fast_imports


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
    work_dir = options.work_dir_from(arguments, options.task_from(arguments))
    serving_dir = anchor(arguments.serving_dir or str(work_dir.serving), Path.cwd()).rstrip("/")
    if serving_dir == anchor(str(work_dir.serving), Path.cwd()) and work_dir.serving.exists():
        # Keeps out a run, which would push a model that was gated against the undone version.
        terminal.enter_context(work_dir.entered())
    terminal.quieten_libraries()
    with fast_imports():
        from pipeline.store.rollback import roll_back

    done = roll_back(serving_dir, arguments.to, terminal.note)
    terminal.say(
        f"Version {done.published} is now served: a copy of version {done.restored}, in place of"
        f" version {done.replaced}.\nLater runs are gated against it."
    )
    if is_remote(serving_dir):
        terminal.say("Vertex AI endpoints are unchanged: `tfxpress deploy --version N` moves one.")
