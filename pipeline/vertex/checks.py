"""Free, read-only calls that show whether the caller can use each service."""

import functools
from collections.abc import Callable
from typing import cast

from components.cloud import vertex
from components.cloud.clients import REQUEST_SECONDS, storage_client, vertex_client
from components.cloud.credentials import unusable_for_files
from components.cloud.errors import STORAGE, VERTEX, explained
from components.sources import BIGQUERY_SCHEME, is_bigquery
from components.sources.bigquery.source import BigQuerySource
from components.sources.computed import with_computed_columns
from modules.errors import InputError
from modules.task import Task


def for_task(task: Task) -> dict[str, Callable[[], str]]:
    """Each returns what it found, or raises with the remedy."""
    checks = {"Vertex AI": _vertex, "Cloud Storage": _bucket, "image": _image}
    if task.source.bigquery_table or is_bigquery(task.source.data or ""):
        checks["BigQuery"] = _bigquery
    return {name: functools.partial(check, task) for name, check in checks.items()}


def _vertex(task: Task) -> str:
    with explained(VERTEX), vertex_client("Model", task.cloud) as client:
        client.list_models({"parent": vertex.parent(task), "page_size": 1}, **vertex.ONCE)
    return f"{vertex.parent(task)} answers."


def _bucket(task: Task) -> str:
    if reason := unusable_for_files():
        raise InputError(reason)
    root = task.cloud.required("pipeline_root")
    bucket, _, folder = root.removeprefix("gs://").partition("/")
    with explained(STORAGE):
        objects = storage_client().list_blobs(
            bucket, prefix=folder, max_results=1, timeout=REQUEST_SECONDS, retry=None
        )
        list(objects)
    return f"{root} can be listed."


def _image(task: Task) -> str:
    image = task.cloud.required("image")
    naming = "digest" if task.cloud.pins_image else "tag, so no step will be cached"
    return f"{image} is named by {naming}. Whether it exists was not checked."


def _bigquery(task: Task) -> str:
    data = task.source.data or ""
    location = data if is_bigquery(data) else BIGQUERY_SCHEME
    source = with_computed_columns(
        task, lambda stored: BigQuerySource(stored, location, "training")
    )
    return cast(BigQuerySource, source).cost_notice()
