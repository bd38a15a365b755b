"""From a version back to the data, code and settings that made it."""

import contextlib
import json
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel

from components.artifacts import versions
from modules.errors import InputError
from pipeline.store import history
from pipeline.store.workdir import WorkDir


class Version(BaseModel, frozen=True):
    version: int
    served: bool
    # None if it is damaged.
    provenance: versions.Provenance | None


class Trace(Version, frozen=True):
    model_id: str
    # From the run or, if the database has lost that, the sections that the model carries.
    settings: dict[str, Any]
    run: history.RunRecord | None
    # Those of the run that are still on disk.
    artifacts: list[str]
    report: str | None


def versions_in(work_dir: WorkDir) -> list[Version]:
    serving_dir = str(work_dir.serving)
    numbers, found = versions.list_versions(serving_dir), []
    for number in numbers:
        provenance = None
        with contextlib.suppress(InputError):
            versions.require_whole(folder := versions.version_dir(serving_dir, number))
            provenance = versions.read_provenance(folder)
        found.append(Version(version=number, served=number == numbers[-1], provenance=provenance))
    return found


def runs_in(work_dir: WorkDir, note: Callable[[str], None]) -> list[history.RunRecord]:
    runs, unreadable = history.read_or_say_why(work_dir)
    if unreadable:
        note(unreadable)
    return with_pushes(work_dir, runs)


def with_pushes(work_dir: WorkDir, runs: Sequence[history.RunRecord]) -> list[history.RunRecord]:
    """Adds the push of any run that was killed, or failed, before it could record it."""
    serving_dir = str(work_dir.serving)
    pushes: dict[str, dict[str, Any]] = {}
    for number in versions.list_versions(serving_dir):
        with contextlib.suppress(InputError):
            origin = versions.read_provenance(versions.version_dir(serving_dir, number))
            if origin.restored_from is None:
                pushed = {"status": "pushed", "version": number, "metrics": origin.metrics}
                pushes.setdefault(origin.run_id, pushed)
    return [
        run.model_copy(update=pushes.get(run.id)) if run.status in ("unfinished", "failed") else run
        for run in runs
    ]


def trace(work_dir: WorkDir, wanted: int | str | None, runs: Sequence[history.RunRecord]) -> Trace:
    """Of the served version, unless another is wanted."""
    listed = versions.list_versions(str(work_dir.serving))
    number = versions.require_listed(
        max(listed, default=0) if wanted is None else wanted, listed, str(work_dir.serving)
    )
    folder = work_dir.serving / str(number)
    versions.require_whole(str(folder))
    card, provenance = versions.read_card(str(folder)), versions.read_provenance(str(folder))
    run = next((run for run in runs if run.id == provenance.run_id), None)
    uris = history.artifact_uris(work_dir, run.id) if run else []
    report = history.report_path(work_dir, provenance.run_id)
    return Trace(
        version=number,
        served=number == listed[-1],
        provenance=provenance,
        model_id=card.model_id,
        settings=run.settings if run else json.loads(card.settings),
        run=run,
        artifacts=[str(path) for uri in uris if (path := work_dir.root / uri).exists()],
        report=str(report) if report.exists() else None,
    )
