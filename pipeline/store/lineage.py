"""What ML Metadata knows of the work directory, which must be the current folder."""

import contextlib
import os
import shutil
import sqlite3
from typing import TypeAlias

from ml_metadata import ListOptions, MetadataStore
from ml_metadata.proto import metadata_store_pb2
from tfx.orchestration import metadata

from components.base.step import LISTING_PROPERTY, listing
from pipeline.store.workdir import ARTIFACTS, METADATA

Artifact: TypeAlias = metadata_store_pb2.Artifact


def connection_config() -> metadata_store_pb2.ConnectionConfig:
    return metadata.sqlite_metadata_connection_config(f"./{METADATA}")


def drop_stale_artifacts() -> None:
    """TFX's cache trusts any folder that exists, even an emptied or half-written one."""
    if _database_is_damaged():
        os.replace(METADATA, f"{METADATA}.damaged")
    store = MetadataStore(connection_config())
    if not store.get_executions(ListOptions(limit=1)):
        # A new database numbers its folders from 1 again.
        shutil.rmtree(ARTIFACTS, ignore_errors=True)
    for artifact in store.get_artifacts():
        if artifact.state == Artifact.LIVE and not _is_whole(artifact):
            artifact.state = Artifact.DELETED
            store.put_artifacts([artifact])


def latest_outputs() -> dict[str, Artifact]:
    """The artifacts that the latest run made or reused, by output name."""
    store = MetadataStore(connection_config())
    runs = store.get_contexts_by_type("pipeline_run")
    executions = store.get_executions_by_context(max(run.id for run in runs)) if runs else []
    events = store.get_events_by_execution_ids([execution.id for execution in executions])
    return {
        event.path.steps[0].key: store.get_artifacts_by_id([event.artifact_id])[0]
        for event in events
        if event.type == event.OUTPUT
    }


def _database_is_damaged() -> bool:
    """It holds only the cache and the history, so a run can go on without it."""
    with contextlib.closing(sqlite3.connect(METADATA)) as database:
        try:
            return bool(database.execute("PRAGMA quick_check").fetchone() != ("ok",))
        except sqlite3.OperationalError:
            raise  # A full disk or a lock, which is no reason to give up the file.
        except sqlite3.DatabaseError:
            return True


def _is_whole(artifact: Artifact) -> bool:
    recorded = artifact.custom_properties[LISTING_PROPERTY].string_value
    return os.path.isdir(artifact.uri) and listing(artifact.uri) == recorded
