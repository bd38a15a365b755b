"""Sources of rows. Each is imported on use, since their libraries are slow to load."""

from collections.abc import Callable, Iterable
from typing import Literal

from components.sources.base import Source
from components.sources.computed import with_computed_columns
from components.sources.locations import BIGQUERY_SCHEME, PACKAGE_SCHEME, is_bigquery, resolved
from components.sources.record_formats import file_format
from modules.errors import InputError
from modules.task import Task

__all__ = [
    "BIGQUERY_SCHEME",
    "PACKAGE_SCHEME",
    "is_bigquery",
    "open_source",
    "training_sources",
    "training_version",
]


def open_source(task: Task, location: str, purpose: Literal["training", "prediction"]) -> Source:
    location = resolved(location)
    if not is_bigquery(location) and (records := file_format(task.source)):
        return records.source(task, location, purpose)
    table = _table_source(location)
    return with_computed_columns(task, lambda stored: table(stored, location, purpose))


def _table_source(location: str) -> Callable[..., Source]:
    """By import statements, which a step's cache key follows to the code that it covers."""
    if is_bigquery(location):
        from components.sources.bigquery.source import BigQuerySource

        return BigQuerySource
    from components.sources.table.source import TableSource

    return TableSource


def training_sources(task: Task, data: str, eval_data: str | None = None) -> list[Source]:
    """The training data and, if given, the evaluation data, whose files the first leaves out."""
    training = open_source(task, data, "training")
    if not eval_data:
        return [training]
    evaluation = open_source(task.with_source(window=None), eval_data, "training")
    training.held_out = evaluation.files()
    return [training, evaluation]


def training_version(task: Task, locations: Iterable[str], note: Callable[[str], None]) -> str:
    """Of the training and evaluation data. Finds a wrong name, type or cost before a run starts."""
    sources = training_sources(task, *locations)
    for source in sources:
        source.announce(note)
    versions = [source.version() for source in sources]
    if len(set(versions)) < len(versions):
        raise InputError(
            f"{sources[-1].location} is the training data, so the gate would judge the model on"
            " rows that it has seen. Give other rows, or leave --eval-data out."
        )
    return "+".join(versions)
