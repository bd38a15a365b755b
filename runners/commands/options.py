"""Arguments that several commands share."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modules.errors import InputError, suggestion
from modules.task import Task
from modules.task.loading import default_name, load_task, task_path
from pipeline.store.workdir import DEFAULT_WORK_DIR, WorkDir


def add_task(parser: argparse.ArgumentParser, *, default: str | None = None) -> None:
    parser.add_argument(
        "task",
        metavar="TASK",
        nargs="?" if default else None,
        default=default,
        help="natality, molecules, inspections, or the path of a task file",
    )
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="override a key of the task file",
    )


def add_work_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--work-dir",
        metavar="DIR",
        type=Path,
        default=DEFAULT_WORK_DIR,
        help="where runs and models are kept (default: ./tfxpress-work)",
    )


def add_beam_flags(parser: argparse.ArgumentParser) -> None:
    """Collects unknown flags in `beam_flags`, for `checked_beam_flags`."""
    parser.set_defaults(beam_flags=[])
    parser.epilog = "Beam's own flags, such as --runner and --temp_location, pass through."


def task_from(arguments: argparse.Namespace, flags: Mapping[str, Any] | None = None) -> Task:
    """The task, with `--set` and then those `flags` (values by task key) that were given."""
    # As in stock TFX, Beam's --project also says who pays for BigQuery.
    beam = dict(flag.partition("=")[::2] for flag in getattr(arguments, "beam_flags", ()))
    given = [
        f"{key}={json.dumps(value, ensure_ascii=False)}"
        for key, value in {"cloud.project": beam.get("--project"), **(flags or {})}.items()
        if value is not None
    ]
    return load_task(arguments.task, [*arguments.set, *given])


def work_dir_from(arguments: argparse.Namespace, task: Task) -> WorkDir:
    work_dir, file = WorkDir(arguments.work_dir.absolute() / task.name), task_path(arguments.task)
    # A name that is not just the file's was chosen, and may be shared on purpose.
    if task.name == default_name(file):
        work_dir.require_owner(file)
    return work_dir


def checked_beam_flags(arguments: argparse.Namespace) -> list[str]:
    """Beam ignores flags that it does not know, which would hide a misspelt one of ours."""
    if not arguments.beam_flags:
        return []
    from components.base.private.beam_internals import unknown_flags

    if unknown := unknown_flags(arguments.beam_flags):
        ours = [f"--{name.replace('_', '-')}" for name in vars(arguments)]
        ours = [flag for flag in ours if flag not in ("--main", "--task", "--beam-flags")]
        raise InputError(
            f"'{unknown[0]}' is an option of neither tfxpress nor Beam. "
            + suggestion(unknown[0].partition("=")[0], ours)
        )
    return list(arguments.beam_flags)
