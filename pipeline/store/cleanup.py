"""What a work directory can do without. Versions, reports, history and data are never listed."""

import contextlib
import shutil
from pathlib import Path

from components.artifacts import publishing, versions
from modules.errors import InputError
from pipeline.store import history
from pipeline.store.workdir import ARTIFACTS, WorkDir


def unneeded(work_dir: WorkDir, keep: int) -> dict[str, list[Path]]:
    """By kind. Hold the work directory's lock: a running step's output looks like a leftover."""
    root, runs = work_dir.root, history.read(work_dir)
    kept = _kept_runs(work_dir, runs, keep)
    needed = {root / uri for run_id in kept for uri in history.artifact_uris(work_dir, run_id)}
    # A run opens its log before it takes the lock, so one newer than the history may be in use.
    since = runs[-1].started.timestamp() if runs else 0
    return {
        # STEP/OUTPUT/EXECUTION, which also matches TFX's scratch folders in STEP/.system.
        "artifacts": [
            path for path in sorted(root.glob(f"{ARTIFACTS}/*/*/*")) if path not in needed
        ],
        "logs": [
            path
            for path in sorted(work_dir.log("*").parent.glob("*.log"))
            if path.stem not in kept and path.stat().st_mtime < since
        ],
        "unfinished pushes": sorted(root.glob(f"{publishing.STAGING_PREFIX}*")),
    }


def size(path: Path) -> int:
    files = path.rglob("*") if _is_folder(path) else [path]
    return sum(file.lstat().st_size for file in files if not _is_folder(file))


def remove(path: Path) -> None:
    """ML Metadata learns of it when the next run checks the cache."""
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink()


def _kept_runs(work_dir: WorkDir, runs: list[history.RunRecord], keep: int) -> set[str]:
    """The latest runs, the latest that trained to the end, and those behind the served model."""
    kept = {run.id for run in runs[-keep:]}
    kept.update([run.id for run in runs if run.metrics][-1:])
    if served := versions.served_dir(str(work_dir.serving)):
        with contextlib.suppress(InputError):
            kept.add(versions.read_provenance(served).run_id)
        kept.update([run.id for run in runs if str(run.version) == Path(served).name][-1:])
    return kept


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
