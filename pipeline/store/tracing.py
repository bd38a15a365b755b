"""From a version back to the data, code and settings that made it."""

import contextlib
import json
from collections.abc import Sequence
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


def trace(work_dir: WorkDir, wanted: str | None, runs: Sequence[history.RunRecord]) -> Trace:
    """Of the served version, unless another is wanted."""
    listed = versions.list_versions(str(work_dir.serving))
    number = versions.require_listed(
        wanted or max(listed, default=0), listed, str(work_dir.serving)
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
