"""`run`: the whole DAG, on this machine."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modules.errors import InputError
from pipeline.local.progress import StepRun
from pipeline.store.workdir import DEFAULT_WORK_DIR, new_run_id
from tfxpress import notebook
from tfxpress.calling import (
    PathLike,
    Settings,
    Table,
    location_of,
    operation,
    task_of,
    work_dir_of,
)
from tfxpress.failures import explained
from tfxpress.process import fast_imports

if TYPE_CHECKING:
    from pipeline.local.outcome import Outcome


@dataclass(frozen=True)
class RunResult:
    """The fields of `tfxpress run --json`. In a notebook it shows the run's report."""

    run: str
    # "pushed", "unchanged", "accepted" (with push=False), "refused" or "stopped".
    status: str
    pushed: bool
    accepted: bool
    # That of this run's model, or of the served one that is as good. Otherwise None.
    version: int | None
    served_version: int | None
    metrics: dict[str, float | None]
    rows: dict[str, int]
    report: str
    checks: list[dict[str, Any]] = field(repr=False)
    held_back_by: list[str] = field(repr=False)
    anomalies: dict[str, str] = field(repr=False)
    leaks: list[str] = field(repr=False)
    drift: dict[str, float] = field(repr=False)
    steps: list[StepRun] = field(repr=False)
    # The verdict, the data check and the row counts in full.
    outcome: "Outcome" = field(repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        return {"run": self.run, **self.outcome.as_json()}

    def _repr_html_(self) -> str:
        return notebook.framed(Path(self.report).read_text(encoding="utf-8"))


def run(
    task: PathLike = "natality",
    *,
    data: Table | None = None,
    eval_data: Table | None = None,
    work_dir: PathLike | None = None,
    settings: Settings | None = None,
    push: bool = True,
    replace_served: bool = False,
    beam_flags: Sequence[str] = (),
    on_step: Callable[[StepRun], None] | None = None,
    verbose: bool = False,
) -> RunResult:
    """Checks the data, trains a model, judges it and, if it passes, pushes it.

    A refusal is a result. With `push=False`, a later run pushes the model without training again.
    `on_step` hears of each step's start and finish, in place of the lines on standard error.
    """
    from components.base.locations import own_temporary_folder
    from modules.task.loading import task_path

    with explained():
        given = {**(settings or {}), **({"gate.replace_served": True} if replace_served else {})}
        loaded = task_of(task, given)
        folder, run_id = work_dir_of(task, loaded, work_dir), new_run_id()
    with explained(), operation(folder.log(run_id), verbose) as note, own_temporary_folder():
        from pipeline.local.inputs import Data

        tables = {"source.data": data, "source.eval_data": eval_data}
        located = {key: location_of(t, folder.tables) for key, t in tables.items() if t is not None}
        loaded = task_of(task, given | located) if located else loaded
        read = Data.of(loaded, note)
        _require_local(beam_flags)
        is_sample = read.location == loaded.source.sample
        note(f"{loaded.name}: {'the bundled sample' if is_sample else read.location}")

        def show(step: StepRun) -> None:
            if step.finished:
                note(step.line)

        on_step = on_step or show
        on_step(StepRun("Loading TFX"))
        with fast_imports():
            from pipeline.local.run import run_locally

        outcome = run_locally(
            read, folder, run_id, beam_flags, push, on_step, _words(task, work_dir)
        )
        folder.claim(task_path(str(task)))
    known = {k: v for k, v in outcome.as_json().items() if k in RunResult.__dataclass_fields__}
    known["steps"] = list(outcome.steps)
    return RunResult(run_id, **known, outcome=outcome)


def _words(task: PathLike, work_dir: PathLike | None) -> str:
    """How a command line names this task, for the commands that the report shows."""
    is_default = Path(work_dir or DEFAULT_WORK_DIR) == DEFAULT_WORK_DIR
    return shlex.join([str(task), *([] if is_default else ["--work-dir", str(work_dir)])])


def _require_local(beam_flags: Sequence[str]) -> None:
    if not beam_flags:
        return
    from components.cloud.dataflow import names_dataflow

    if names_dataflow(beam_flags):
        raise InputError(
            "Dataflow's workers cannot reach a local work directory. Use"
            " `tfxpress submit --set cloud.beam=dataflow`."
        )
