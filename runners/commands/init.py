"""`tfxpress init`: a task file for the user's own table."""

import argparse
import os
import shlex
from pathlib import Path

from components.base.locations import is_remote
from modules.errors import InputError
from runners.commands.file_options import add_set, file_settings
from runners.console.terminal import Terminal, fast_imports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a CSV, JSON Lines or Parquet file, or a folder"
    )
    parser.add_argument("--label", metavar="COLUMN", required=True, help="the column to predict")
    parser.add_argument(
        "--output",
        metavar="TASK.toml",
        type=Path,
        default=Path("task.toml"),
        help="the task file to write (default: task.toml)",
    )
    parser.add_argument(
        "--type", choices=["number", "class"], help="what the label is (default: from its values)"
    )
    parser.add_argument("--force", action="store_true", help="replace an existing task file")
    add_set(parser, "say how the file is spelt, such as source.encoding=cp1252")


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    output: Path = arguments.output
    # This also keeps --force from replacing the data with its own task file.
    if output.suffix.lower() != ".toml":
        raise InputError(f"--output {output}: a task file's name ends in .toml. Change it.")
    if output.exists() and not arguments.force:
        raise InputError(f"{output} exists. Choose another --output, or replace it with --force.")
    settings = file_settings(arguments.set)
    terminal.quieten_libraries()
    with fast_imports():
        from pipeline.authoring.draft import draft_task
        from pipeline.authoring.task_text import task_text
        from runners.console.tables import aligned

    location = os.path.expanduser(arguments.file)
    draft = draft_task(location, arguments.label, arguments.type, settings)
    data = location if is_remote(location) else os.path.relpath(location, output.parent)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(task_text(draft, data), encoding="utf-8")

    terminal.say(f"Read {draft.rows:,} rows. Predicting {draft.task.label.column!r} is")
    terminal.say(f"{draft.label_reason}.\n")
    for line in aligned([[name, *role] for name, role in draft.roles.items()]):
        terminal.say(f"  {line}")
    terminal.say(f"\nRows are split {draft.split_reason}.")
    if draft.group_column:
        terminal.say(
            f"Rows share values of {draft.group_column!r}. If the model must work on new ones, "
            "use the group split that the task file shows."
        )
    for warning in draft.warnings:
        terminal.say(warning)
    terminal.say(f"\nWrote {output}. Next:\n  tfxpress run {shlex.quote(str(output))}")
