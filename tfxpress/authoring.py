"""Getting to a first run: a task file for a table, and the data of a built-in task."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from modules.errors import InputError
from tfxpress.calling import (
    Note,
    PathLike,
    Settings,
    Table,
    is_in_memory,
    location_of,
    operation,
    task_of,
    work_dir_of,
)

if TYPE_CHECKING:
    from modules.task.source import SourceSection

# These choose rows, where the other keys of [source] say how to read them.
_NEED_A_TASK = (
    "data",
    "eval_data",
    "sample",
    "query",
    "limit",
    "bigquery_table",
    "bigquery_filter",
)


def init(
    table: Table,
    *,
    label: str,
    output: PathLike = "task.toml",
    type: Literal["number", "class"] | None = None,
    settings: Settings | None = None,
    force: bool = False,
    say: Note | None = None,
) -> Path:
    """Writes a task file that predicts `label` from a table, and returns its path.

    Args:
        table: A file, folder or glob; or a DataFrame or Arrow table, which is saved as Parquet
            beside the task file.
        label: The column to predict.
        output: The task file. Its name becomes the task's.
        type: What the label is, if not what its values suggest.
        settings: How to read the table, such as `{"source.encoding": "cp1252"}`.
        force: Whether to replace an existing task file.
        say: Takes the summary of what was decided, which otherwise goes to standard error.
    """
    with operation() as note:
        path = Path(output).expanduser()
        # This also keeps `force` from replacing the data with its own task file.
        if path.suffix.lower() != ".toml":
            raise InputError(f"--output {path}: a task file's name ends in .toml. Change it.")
        if path.exists() and not force:
            raise InputError(
                f"{path} exists. Choose another --output, or replace it with --force "
                "(in Python, force=True)."
            )
        if type not in (None, "number", "class"):
            raise InputError(f"type={type!r}: a label is a 'number' or a 'class'.")
        reading = reading_settings(settings or {})

        from components.base.locations import whole_file
        from pipeline.authoring.draft import draft_task
        from pipeline.authoring.task_text import summary, task_text

        with _located(table, path.parent) as location:
            draft = draft_task(location, str(label), type, reading)
            data = location if "://" in location else os.path.relpath(location, path.parent)
            with whole_file(path) as partial:
                partial.write_text(task_text(draft, data), encoding="utf-8")
        if not say:
            note(summary(draft))
    if say:
        say(summary(draft))
    return path.absolute()


def fetch(
    task: PathLike,
    *,
    output: PathLike | None = None,
    files: int = 5,
    rows: int | None = None,
    url: str | None = None,
    settings: Settings | None = None,
    work_dir: PathLike | None = None,
) -> str:
    """Downloads a task's real data, and returns its location, to give to `run` as `data`.

    Args:
        task: A built-in task, or one with `source.bigquery_table`.
        output: A local or gs:// folder. Default: `data/` in the task's work directory.
        files: How many files, for data that is published in whole files.
        rows: At most how many rows, for a table. Default: all.
        url: A mirror of the publisher.
    """
    with operation() as note:
        from pipeline.authoring.downloads import Order, download

        loaded = task_of(
            task, {**(settings or {}), **({} if rows is None else {"source.limit": rows})}
        )
        folder = os.path.expanduser(output or work_dir_of(task, loaded, work_dir).data)
        return download(Order(loaded, folder.rstrip("/"), files, url, note))


def reading_settings(settings: Settings) -> "SourceSection":
    """For a file that has no task yet."""
    from modules.task.loading import load_source

    source = load_source(settings)
    if refused := source.model_fields_set.intersection(_NEED_A_TASK):
        raise InputError(
            f"source.{min(refused)} does not apply to a file that has no task. Leave it out, and "
            "add it to the task file."
        )
    return source


@contextlib.contextmanager
def _located(table: Table, folder: Path) -> Iterator[str]:
    """Rows in memory are saved in the folder, and stay there only if all goes well."""
    if not is_in_memory(table):
        yield os.path.expanduser(table)
        return
    before = set(folder.absolute().glob("*"))
    location = location_of(table, folder)
    try:
        yield location
    except BaseException:
        if Path(location) not in before:
            os.remove(location)
        raise
