"""Past runs. Each is a `pipeline_run` context in ML Metadata, which also holds its record.

Nothing here imports TFX or takes the lock, so history is quick to read, even during a run.
"""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from ml_metadata import MetadataStore, errors
from ml_metadata.proto import metadata_store_pb2 as mlmd
from pydantic import BaseModel

from modules.errors import InputError, TfxpressError
from pipeline.store.workdir import METADATA, RUN_ID, WorkDir

LATEST = "latest"
_CONTEXT_TYPE = "pipeline_run"
_PROPERTY = "tfxpress_record"


class UnreadableHistoryError(TfxpressError):
    """The database is there, but cannot be read."""


class StepRecord(BaseModel, frozen=True):
    name: str
    code: str
    # None if the run did not reach the step.
    seconds: float | None = None
    cached: bool = False


class RunRecord(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    id: str
    started: datetime
    # A run that was killed stays unfinished. One that was not to push is at best accepted.
    status: Literal["unfinished", "failed", "stopped", "refused", "accepted", "pushed", "unchanged"]
    data: str
    eval_data: str
    data_version: str
    recipe: str
    # The keys of the task that are not at their defaults, the text of its module included.
    settings: dict[str, Any]
    steps: list[StepRecord]
    version: int | None = None
    rows: dict[str, int] = {}
    metrics: dict[str, float | None] = {}
    reasons: list[str] = []
    # The fingerprint of the schema that this run wrote for review, if there was none.
    schema_written: str | None = None

    @property
    def seconds(self) -> float:
        return sum(step.seconds or 0 for step in self.steps)


def report_path(work_dir: WorkDir, run_id: str) -> Path:
    return work_dir.root / "reports" / f"{run_id}.html"


def save(work_dir: WorkDir, record: RunRecord) -> None:
    """TFX adds the run's executions to this context, since it has the run's id as its name."""
    store = _store(work_dir)
    kind = store.put_context_type(
        mlmd.ContextType(name=_CONTEXT_TYPE), can_add_fields=True, can_omit_fields=True
    )
    context = store.get_context_by_type_and_name(_CONTEXT_TYPE, record.id)
    context = context or mlmd.Context(type_id=kind, name=record.id)
    context.custom_properties[_PROPERTY].string_value = record.model_dump_json()
    store.put_contexts([context])


def read(work_dir: WorkDir) -> list[RunRecord]:
    """Oldest first."""
    with _reading(work_dir) as store:
        contexts = store.get_contexts_by_type(_CONTEXT_TYPE) if store else []
    return [
        RunRecord.model_validate_json(context.custom_properties[_PROPERTY].string_value)
        for context in sorted(contexts, key=lambda context: context.id)
        if _PROPERTY in context.custom_properties
    ]


def read_or_say_why(work_dir: WorkDir) -> tuple[list[RunRecord], str | None]:
    """For commands that have something to show without the database."""
    try:
        return read(work_dir), None
    except UnreadableHistoryError as error:
        return [], str(error)


def artifact_uris(work_dir: WorkDir, run_id: str) -> list[str]:
    """What a run made or reused, relative to the work directory."""
    with _reading(work_dir) as store:
        context = store and store.get_context_by_type_and_name(_CONTEXT_TYPE, run_id)
        if not store or not context:
            return []
        return sorted(artifact.uri for artifact in store.get_artifacts_by_context(context.id))


def choose(run_ids: Sequence[str], wanted: str) -> str:
    """A run by its id, by a part of that which is unique, or as `latest`."""
    found = list(run_ids[-1:]) if wanted == LATEST else [id_ for id_ in run_ids if wanted in id_]
    if len(found) > 1:
        raise InputError(f"'{wanted}' matches {len(found)} runs. Give more of the run's id.")
    if not found:
        raise InputError(f"There is no run '{wanted}'. `tfxpress runs TASK` lists them.")
    return found[0]


def find_report(work_dir: WorkDir, wanted: str | None, note: Callable[[str], None]) -> Path:
    recorded = [run.id for run in read_or_say_why(work_dir)[0]]
    pages = {path.stem for path in report_path(work_dir, "*").parent.glob("*.html")}
    pages = {name for name in pages if re.fullmatch(RUN_ID, name)}
    # Reports outlive a lost database, so those that it does not know are the older ones.
    run_ids = [*sorted(pages - set(recorded)), *recorded]
    if not pages:
        raise InputError(f"{work_dir.root} has no report yet. `tfxpress run` writes one.")
    if wanted:
        run_id = choose(run_ids, wanted)
    else:
        run_id = next(run_id for run_id in reversed(run_ids) if run_id in pages)
        if run_id != run_ids[-1]:
            note(f"The latest run, {run_ids[-1]}, has no report. This is an earlier one.")
    if run_id not in pages:
        raise InputError(
            f"Run {run_id} has no report; a run that fails writes none. `tfxpress runs TASK"
            f" {run_id}` shows how far it got."
        )
    return report_path(work_dir, run_id)


def _store(work_dir: WorkDir) -> MetadataStore:
    config = mlmd.ConnectionConfig()
    config.sqlite.filename_uri = str(work_dir.root / METADATA)
    config.sqlite.connection_mode = config.sqlite.READWRITE
    return MetadataStore(config)


@contextlib.contextmanager
def _reading(work_dir: WorkDir) -> Iterator[MetadataStore | None]:
    path = work_dir.root / METADATA
    try:
        yield _store(work_dir) if path.exists() else None
    except (errors.StatusError, RuntimeError) as error:
        raise UnreadableHistoryError(
            f"{path} cannot be read. If it is damaged, the next run starts a new history; no"
            " version or report depends on it."
        ) from error
