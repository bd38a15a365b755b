"""`tfxpress schema`: how the latest run's data differs from the reviewed schema."""

import argparse

from runners.commands import options
from runners.console.terminal import Terminal
from tfxpress.keeping import schema


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    parser.add_argument("--accept", action="store_true", help="write the changes to the schema")
    options.add_work_dir(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    terminal.quieten_libraries()
    change = schema(
        arguments.task,
        accept=arguments.accept,
        work_dir=arguments.work_dir,
        settings=options.settings_from(arguments),
    )
    terminal.say(change.diff or change.before)
    if not change.diff:
        terminal.note(f"No changes to {change.file} are waiting.")
    elif arguments.accept:
        terminal.note(f"\nWrote {change.file}.")
    else:
        terminal.note("\nTo accept these changes, add --accept.")
