"""What a work directory can do without. Versions, reports, history and data are never listed.

Hold the work directory's lock: a running step's output looks like a leftover.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from components.artifacts import publishing, versions
from components.base.step import fingerprint
from modules.errors import InputError
from pipeline.store import history, lineage, manifests, tracing
from pipeline.store.manifests import Manifest
from pipeline.store.workdir import METADATA, RUN_ID, TABLES, WorkDir

_UNPUSHED_RUNS_KEPT = 10
_LOG = re.compile(rf"{RUN_ID}\.log")
_TABLE = re.compile(r"table-[0-9a-f]{16}\.parquet")
_STAGING = re.compile(rf"{re.escape(publishing.STAGING_PREFIX)}\w{{8}}")


@dataclass(frozen=True)
class Removed:
    kind: str
    # Relative to the work directory.
    path: str
    size_bytes: int


def clean(work_dir: WorkDir, keep: int, dry_run: bool) -> list[Removed]:
    runs = tracing.with_pushes(work_dir, history.read(work_dir))
    kept = _kept_runs(work_dir, runs, keep)
    uris = [uri for run_id in kept for uri in history.artifact_uris(work_dir, run_id)]
    needed, removed = set(manifests.folders_of(uris)), []
    for manifest in [*manifests.read_all(), *_released_manifests()]:
        if needed.isdisjoint(manifest.outputs):
            files = [path for path in manifest.own_paths() if not path.endswith("/")]
            for folder in manifest.outputs + manifest.scratch:
                size = sum(os.lstat(f).st_size for f in files if f.startswith(f"{folder}/"))
                removed.append(Removed("artifacts", folder, size))
            if not dry_run:
                manifest.remove()
    if not dry_run and os.path.exists(METADATA):
        lineage.mark_deleted({item.path for item in removed})
    for kind, path in _others(runs, kept):
        size = sum(file.lstat().st_size for file in (path, *path.rglob("*")) if file.is_file())
        removed.append(Removed(kind, str(path), size))
        if not dry_run:
            (shutil.rmtree if path.is_dir() else os.unlink)(path)
    return [item for item in removed if item.size_bytes]


def _others(runs: list[history.RunRecord], kept: set[str]) -> Iterator[tuple[str, Path]]:
    # A run opens its log and saves its table before it takes the lock, so a new one may be in use.
    since = runs[-1].started.timestamp() if runs else 0
    in_use = {path for run in runs if run.id in kept for path in (run.data, run.eval_data)}
    for kind, pattern in (("logs", _LOG), (TABLES, _TABLE)):
        for path in _named(Path(kind), pattern):
            is_old = path.is_file() and path.stat().st_mtime < since
            if is_old and path.stem not in kept and str(path) not in in_use:
                yield kind, path
    for path in _named(Path(), _STAGING):
        if path.is_dir() and set(os.listdir(path)) <= {"model"}:
            yield "unfinished pushes", path


def _named(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    found = (path for path in folder.glob("*") if pattern.fullmatch(path.name))
    return sorted(path for path in found if not path.is_symlink())


def _released_manifests() -> Iterator[Manifest]:
    """Release 0.1.0 kept a fingerprint of each artifact's names and sizes."""
    for artifact in lineage.live_artifacts() if os.path.exists(METADATA) else []:
        if "listing" in artifact.custom_properties:
            found, folder = manifests.contents([artifact.uri]), artifact.uri
            sizes = {os.path.relpath(p, folder): os.lstat(p).st_size for p in found if p[-1] != "/"}
            if fingerprint(sizes) == artifact.custom_properties["listing"].string_value:
                yield Manifest(execution=int(Path(folder).name), outputs=[folder], contents=found)


def _kept_runs(work_dir: WorkDir, runs: list[history.RunRecord], keep: int) -> set[str]:
    """The latest, the latest that was judged, those that await a push, and the served model's."""
    kept = {run.id for run in runs[-keep:]}
    kept.update([run.id for run in runs if run.metrics][-1:])
    judged = {run.recipe: run for run in runs if run.status in ("accepted", "pushed", "unchanged")}
    waiting = [run.id for run in runs if run is judged.get(run.recipe) and run.status == "accepted"]
    kept.update(waiting[-_UNPUSHED_RUNS_KEPT:])
    if served := versions.served_version(str(work_dir.serving)):
        with contextlib.suppress(InputError):
            kept.add(versions.read_provenance(str(work_dir.serving / str(served))).run_id)
        kept.update([run.id for run in runs if run.version == served][-1:])
    return kept
