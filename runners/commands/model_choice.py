"""The arguments with which a command chooses a model."""

import argparse
from collections.abc import Collection
from typing import Any

from runners.commands.options import add_work_dir, settings_from
from tfxpress.choosing import Choice


def add_model_choice(parser: argparse.ArgumentParser) -> None:
    add_work_dir(parser)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--version", metavar="N", type=int, help="use this version (default: the served one)"
    )
    choice.add_argument(
        "--model-dir",
        metavar="DIR",
        help="use the model in this folder, or the latest of its versions; local or gs://",
    )


def add_explain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--explain", action="store_true", help="add each feature's contribution to a prediction"
    )


def model_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """As the keyword arguments of `tfxpress.load`."""
    options = {name: getattr(arguments, name) for name in ("work_dir", "version", "model_dir")}
    return {**options, "settings": settings_from(arguments)}


def choice_from(arguments: argparse.Namespace, honoured: Collection[str]) -> Choice:
    return Choice(arguments.task, **model_options(arguments), honoured=honoured)
