"""`tfxpress schema`: how the latest run's data differs from the reviewed schema."""

import argparse
import difflib
from pathlib import Path

from modules.errors import InputError
from modules.task.loading import BUILT_IN, load_task
from runners.commands import options
from runners.console.terminal import Terminal, fast_imports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    parser.add_argument("--accept", action="store_true", help="write the changes to the schema")
    options.add_work_dir(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    task = options.task_from(arguments)
    work_dir, file = options.work_dir_from(arguments, task), Path(task.schema_file or "")
    terminal.quieten_libraries()
    with fast_imports():
        from pipeline.store import schema_review

    before, after = schema_review.pending_change(file, work_dir)
    if before == after:
        terminal.say(before)
        terminal.note(f"No changes to {file} are waiting.")
        return
    lines = difflib.unified_diff(
        before.splitlines(), after.splitlines(), str(file), "the latest run", lineterm="", n=8
    )
    terminal.say("\n".join(lines))
    if not arguments.accept:
        terminal.note("\nTo accept these changes, add --accept.")
    elif arguments.task in BUILT_IN and task.schema_file == load_task(arguments.task).schema_file:
        raise InputError(
            "A built-in task's schema is part of the install. Keep your own instead: add"
            " --set schema_file=my.pbtxt here and to `tfxpress run`."
        )
    else:
        schema_review.write(file, after)
        terminal.note(f"\nWrote {file}.")
