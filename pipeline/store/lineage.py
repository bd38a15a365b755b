"""What ML Metadata knows of the work directory, which must be the current folder."""

import contextlib
import os
import sqlite3
from collections.abc import Collection
from typing import TypeAlias

from ml_metadata import MetadataStore
from ml_metadata.proto import metadata_store_pb2
from tfx.orchestration import metadata

from components.base.private import mlmd_internals
from pipeline.store import manifests
from pipeline.store.workdir import METADATA

Artifact: TypeAlias = metadata_store_pb2.Artifact


def connection_config() -> metadata_store_pb2.ConnectionConfig:
    return metadata.sqlite_metadata_connection_config(f"./{METADATA}")


def prepare() -> None:
    """Leaves a database that works, and whose next executions get folders of their own."""
    if _database_is_damaged():
        os.replace(METADATA, f"{METADATA}.damaged")
    MetadataStore(connection_config())  # Makes the tables.
    mlmd_internals.number_executions_above(METADATA, manifests.highest_number())


def live_artifacts() -> list[Artifact]:
    artifacts = MetadataStore(connection_config()).get_artifacts()
    return [artifact for artifact in artifacts if artifact.state == Artifact.LIVE]


def mark_deleted(folders: Collection[str]) -> None:
    gone = [a for a in live_artifacts() if set(manifests.folders_of([a.uri])) & set(folders)]
    for artifact in gone:
        artifact.state = Artifact.DELETED
    MetadataStore(connection_config()).put_artifacts(gone)


def latest_outputs() -> dict[str, Artifact]:
    """What our own steps made or reused in the latest run, by output name."""
    store = MetadataStore(connection_config())
    runs = store.get_contexts_by_type("pipeline_run")
    executions = store.get_executions_by_context(max(run.id for run in runs)) if runs else []
    ours = {kind.id for kind in store.get_execution_types() if kind.name.startswith("components.")}
    events = store.get_events_by_execution_ids([e.id for e in executions if e.type_id in ours])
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
