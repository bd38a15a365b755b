"""Sources of rows. Each is imported on use, since their libraries are slow to load."""

from collections.abc import Callable, Iterable
from typing import Literal

from components.sources.base import Source
from modules.errors import InputError
from modules.task import Task
from modules.task.code import PROJECT_ROOT

# A bundled file, wherever tfxpress is installed: a container's path is not the laptop's.
PACKAGE_SCHEME = "package://"


def open_source(task: Task, location: str, purpose: Literal["training", "prediction"]) -> Source:
    if location.startswith(PACKAGE_SCHEME):
        location = str(PROJECT_ROOT / location.removeprefix(PACKAGE_SCHEME))
    if location.startswith("bq://"):
        from components.sources.bigquery.source import BigQuerySource

        return BigQuerySource(task, location, purpose)
    if task.source.format == "sdf":
        from components.sources.sdf.source import SdfSource

        return SdfSource(task, location, purpose)
    from components.sources.table.source import TableSource

    return TableSource(task, location, purpose)


def training_version(task: Task, locations: Iterable[str], note: Callable[[str], None]) -> str:
    """Of the training and evaluation data. Finds a wrong name, type or cost before a run starts."""
    sources = [open_source(task, location, "training") for location in locations if location]
    for source in sources:
        source.announce(note)
    versions = [source.version() for source in sources]
    if len(set(versions)) < len(versions):
        raise InputError(
            f"{sources[-1].location} is the training data, so the gate would judge the model on"
            " rows that it has seen. Give other rows, or leave --eval-data out."
        )
    return "+".join(versions)
