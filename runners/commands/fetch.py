"""`tfxpress fetch`: a task's real data, from its publisher."""

import argparse
import os
import shlex

from runners.commands import options
from runners.console.terminal import Terminal
from tfxpress.authoring import fetch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    parser.add_argument(
        "--output",
        metavar="FOLDER",
        help="a local or gs:// folder (default: data/ in the task's work directory)",
    )
    parser.add_argument(
        "--files",
        metavar="N",
        type=int,
        default=5,
        help="for molecules: files of about 25,000 each (default: 5)",
    )
    parser.add_argument("--rows", metavar="N", type=int, help="for a table: at most this many rows")
    parser.add_argument("--from", metavar="URL", dest="url", help="a mirror of the publisher")
    options.add_work_dir(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    data = fetch(
        arguments.task,
        output=arguments.output,
        files=arguments.files,
        rows=arguments.rows,
        url=arguments.url,
        settings=options.settings_from(arguments),
        work_dir=arguments.work_dir,
    )
    data = data if arguments.output else os.path.relpath(data)
    command = ["tfxpress", "run", arguments.task, "--data", data]
    if arguments.work_dir != options.DEFAULT_WORK_DIR:
        command += ["--work-dir", str(arguments.work_dir)]
    terminal.say(f"Saved in {data}. Next:\n  {shlex.join(command)}")
