"""What a work directory keeps: runs, reports, versions and the reviewed schema."""

import contextlib
import difflib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modules.errors import InputError
from tfxpress.calling import PathLike, Settings, operation, task_of, work_dir_of

if TYPE_CHECKING:
    from pipeline.store.cleanup import Removed
    from pipeline.store.history import RunRecord
    from pipeline.store.rollback import Rollback
    from pipeline.store.tracing import Trace, Version
    from pipeline.store.workdir import WorkDir


@dataclass(frozen=True)
class History:
    """Oldest first."""

    runs: list["RunRecord"]
    versions: list["Version"]
    folder: Path

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": [run.model_dump(mode="json") for run in self.runs],
            "versions": [version.model_dump(mode="json") for version in self.versions],
        }


@dataclass(frozen=True)
class SchemaChange:
    """The reviewed schema's text, and the same with the rules that the latest run's data needs."""

    file: Path
    before: str
    after: str

    @property
    def diff(self) -> str:
        """Empty if no change is waiting."""
        texts = self.before.splitlines(), self.after.splitlines()
        names = str(self.file), "the latest run"
        return "\n".join(difflib.unified_diff(*texts, *names, lineterm="", n=8))


def runs(
    task: PathLike,
    *wanted: str,
    work_dir: PathLike | None = None,
    settings: Settings | None = None,
) -> History:
    """All versions, and all runs or those `wanted`: each an id, a part of one, or "latest"."""
    with operation() as note:
        folder = _folder(task, work_dir, settings)
        from pipeline.store import history, tracing

        by_id = {run.id: run for run in tracing.runs_in(folder, note)}
        chosen = [history.choose(list(by_id), name) for name in wanted] or list(by_id)
        return History([by_id[name] for name in chosen], tracing.versions_in(folder), folder.root)


def trace(
    task: PathLike,
    version: int | str | None = None,
    *,
    work_dir: PathLike | None = None,
    settings: Settings | None = None,
) -> "Trace":
    """The data, code and settings behind a version; by default, the served one."""
    with operation() as note:
        folder = _folder(task, work_dir, settings)
        from pipeline.store import tracing

        return tracing.trace(folder, version, tracing.runs_in(folder, note))


def report(
    task: PathLike,
    run: str | None = None,
    *,
    work_dir: PathLike | None = None,
    settings: Settings | None = None,
) -> Path:
    """The HTML file of a run; by default, of the latest that has one."""
    with operation() as note:
        folder = _folder(task, work_dir, settings)
        from pipeline.store import history

        return history.find_report(folder, run, note)


def rollback(
    task: PathLike,
    to: int | None = None,
    *,
    serving_dir: PathLike | None = None,
    work_dir: PathLike | None = None,
    settings: Settings | None = None,
) -> "Rollback":
    """Serves an earlier version again; by default, the one that was served before."""
    with operation() as note, contextlib.ExitStack() as stack:
        from modules.task.loading import anchor

        folder = _folder(task, work_dir, settings)
        own = anchor(str(folder.serving), Path.cwd())
        chosen = anchor(str(serving_dir or own), Path.cwd()).rstrip("/")
        if chosen == own and folder.serving.exists():
            # Spares a run from training a model that it could then not push.
            stack.enter_context(folder.entered())
        from pipeline.store.rollback import roll_back

        return roll_back(chosen, to, note)


def clean(
    task: PathLike,
    *,
    keep: int = 1,
    dry_run: bool = False,
    work_dir: PathLike | None = None,
    settings: Settings | None = None,
) -> list["Removed"]:
    """Frees the space of the artifacts and logs that are older than the latest `keep` runs."""
    if keep < 1:
        raise InputError("--keep must be at least 1: the latest run is the next one's cache.")
    with operation():
        folder = _folder(task, work_dir, settings)
        if not (folder.root / "format").exists():
            raise InputError(f"{folder.root} holds no runs. Check TASK and --work-dir.")
        with folder.entered():
            from pipeline.store import cleanup

            return cleanup.clean(folder, keep, dry_run)


def schema(
    task: PathLike,
    *,
    accept: bool = False,
    work_dir: PathLike | None = None,
    settings: Settings | None = None,
) -> SchemaChange:
    """How the latest run's data differs from the reviewed schema. `accept` writes the change."""
    with operation():
        from modules.task.loading import BUILT_IN

        loaded = task_of(task, settings)
        folder, file = work_dir_of(task, loaded, work_dir), Path(loaded.schema_file or "")
        from pipeline.store import schema_review

        change = SchemaChange(file, *schema_review.pending_change(file, folder))
        if accept and change.diff:
            if task in BUILT_IN and loaded.schema_file == task_of(task).schema_file:
                raise InputError(
                    "A built-in task's schema is part of the install. Keep your own instead: add"
                    " --set schema_file=my.pbtxt here and to `tfxpress run`."
                )
            schema_review.write(file, change.after)
        return change


def _folder(task: PathLike, work_dir: PathLike | None, settings: Settings | None) -> "WorkDir":
    return work_dir_of(task, task_of(task, settings), work_dir)
