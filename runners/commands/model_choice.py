"""The arguments with which `predict`, `serve` and `stream` choose a model."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from components.base.locations import is_remote
from modules.errors import InputError
from modules.task import Task
from modules.task.loading import anchor
from runners.commands.options import add_work_dir, checked_beam_flags, work_dir_from

if TYPE_CHECKING:
    import apache_beam as beam

    from components.prediction.model import Location
    from components.prediction.served import ServedModels
    from runners.console.terminal import Terminal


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


def chosen_model(arguments: argparse.Namespace, task: Task | None) -> "Location":
    from components.prediction.model import Location

    if serving_dir := _serving_dir(arguments, task):
        return Location.in_serving_dir(serving_dir, arguments.version)
    return Location.of_folder(anchor(arguments.model_dir, Path.cwd()))


def chosen_models(
    arguments: argparse.Namespace, task: Task | None, terminal: "Terminal"
) -> "ServedModels":
    """They follow pushes and rollbacks, unless the arguments name one model."""
    from components.prediction.served import ServedModels

    serving_dir = _serving_dir(arguments, task) if arguments.version is None else None
    return ServedModels(chosen_model(arguments, task), serving_dir, task, terminal.note)


def pipeline_for(
    arguments: argparse.Namespace, task: Task, locations: Iterable[str]
) -> "beam.Pipeline":
    """Dataflow would start its workers before finding that they cannot see this machine."""
    from components.base.beam_setup import beam_pipeline

    flags = checked_beam_flags(arguments)
    if not flags:
        return beam_pipeline([])
    from components.cloud.dataflow import beam_flags, names_dataflow

    for location in locations if names_dataflow(flags) else ():
        if not is_remote(location):
            raise InputError(
                f"Dataflow's workers cannot reach {location}. Copy it to gs://, and name it there "
                "(a model, with --model-dir)."
            )
    return beam_pipeline(beam_flags(task, flags))


def _serving_dir(arguments: argparse.Namespace, task: Task | None) -> str | None:
    from components.artifacts.versions import list_versions

    if task and not arguments.model_dir:
        return str(work_dir_from(arguments, task).serving)
    folder = anchor(arguments.model_dir, Path.cwd())
    return folder if list_versions(folder) else None
