"""Arguments that several commands share."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modules.errors import InputError, suggestion
from modules.task import Task
from modules.task.loading import parse_settings
from pipeline.store.workdir import DEFAULT_WORK_DIR, WorkDir, new_run_id
from tfxpress.calling import task_of, work_dir_of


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


def add_result_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument(
        "--report", metavar="FILE.html", help="where the page goes (default: the work directory)"
    )


def report_path(arguments: argparse.Namespace, folder: str) -> str:
    """`--report`, or a new name in this folder of the work directory."""
    if arguments.report and not arguments.report.lower().endswith((".html", ".htm")):
        raise InputError(f"--report {arguments.report}: end the name with .html.")
    root = work_dir_from(arguments, task_from(arguments)).root
    return arguments.report or str(root / folder / f"{new_run_id()}.html")


def add_beam_flags(parser: argparse.ArgumentParser) -> None:
    """Collects unknown flags in `beam_flags`, for `checked_beam_flags`."""
    parser.set_defaults(beam_flags=[])
    parser.epilog = "Beam's own flags, such as --runner and --temp_location, pass through."


def settings_from(
    arguments: argparse.Namespace, flags: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The API's `settings`: `--set`, then those `flags` (values by task key) that were given."""
    # As in stock TFX, Beam's --project also says who pays for BigQuery.
    beam = dict(flag.partition("=")[::2] for flag in getattr(arguments, "beam_flags", ()))
    given = {"cloud.project": beam.get("--project"), **(flags or {})}
    return parse_settings(arguments.set) | {k: v for k, v in given.items() if v is not None}


def task_from(arguments: argparse.Namespace, flags: Mapping[str, Any] | None = None) -> Task:
    return task_of(arguments.task, settings_from(arguments, flags))


def work_dir_from(arguments: argparse.Namespace, task: Task) -> WorkDir:
    return work_dir_of(arguments.task, task, arguments.work_dir)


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
