"""`tfxpress init`: a task file for the user's own table."""

import argparse
import shlex
from pathlib import Path

from modules.task.loading import parse_settings
from runners.console.terminal import Terminal
from tfxpress.authoring import init


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a table or an SDF file, or a folder or glob of them"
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
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="say how to read the file, such as source.encoding=cp1252",
    )


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    written = init(
        arguments.file,
        label=arguments.label,
        output=arguments.output,
        type=arguments.type,
        settings=parse_settings(arguments.set),
        force=arguments.force,
        say=terminal.say,
    )
    shown = str(arguments.output if arguments.output.exists() else written)
    terminal.say(f"\nWrote {shown}. Next:\n  tfxpress run {shlex.quote(shown)}")
