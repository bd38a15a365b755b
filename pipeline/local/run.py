"""One run of the DAG under `LocalDagRunner`, in a work directory."""

import contextlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from tfx.dsl.compiler import compiler, constants
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.pipeline import Pipeline
from tfx.orchestration.portable import runtime_parameter_utils

from components.artifacts import schema, versions
from components.base.locations import whole_file
from components.base.private import tfx_internals
from components.base.step import fingerprint
from components.example_validator import DataGate
from components.reporting import page, plan
from modules.errors import InputError, RefusalError
from modules.task import Task, code
from pipeline import dag
from pipeline.local import progress
from pipeline.local.inputs import Data
from pipeline.local.observer import Observer, guarding_reads
from pipeline.local.outcome import Outcome
from pipeline.store import history, lineage, schema_review
from pipeline.store.workdir import ARTIFACTS, SERVING, WorkDir


def run_locally(
    data: Data,
    work_dir: WorkDir,
    run_id: str,
    beam_flags: Sequence[str],
    push: bool,
    on_change: Callable[[progress.StepRun], None],
    task_words: str,
) -> Outcome:
    schema_file = Path(data.task.schema_file or "")
    reviewed = schema_review.read(schema_file)
    task = _movable(data.task, work_dir)
    location, eval_location = (_inside(work_dir, at) for at in (data.location, data.eval_location))
    with work_dir.entered(), contextlib.ExitStack() as stack:
        stack.callback(code.unload)
        lineage.prepare()
        with guarding_reads(task):
            recipe = dag.recipe(task, data.version)
        baseline_key = _baseline_key(task, recipe)
        context = dag.RunContext(
            pipeline_name="tfxpress",
            # Relative, so that the work directory can be moved.
            pipeline_root=ARTIFACTS,
            serving_dir=SERVING,
            data=location,
            eval_data=eval_location,
            data_version=data.version,
            reviewed_schema="" if _was_proposed(reviewed, recipe, work_dir) else reviewed,
            served_key=baseline_key,
            earlier_split=_earlier_split(work_dir, baseline_key),
            push=push,
            beam_args=beam_flags,
            metadata_config=lineage.connection_config(),
        )
        with guarding_reads(task):
            pipeline = dag.build_pipeline(task, context)
        planned = plan.of_steps(pipeline.components)
        record = history.RunRecord(
            id=run_id,
            started=datetime.now().astimezone(),
            status="unfinished",
            data=location,
            eval_data=eval_location,
            data_version=data.version,
            recipe=recipe,
            settings=task.model_dump(mode="json", exclude_defaults=True),
            steps=[history.StepRecord(name=step.name, code=step.code) for step in planned],
        )
        history.save(work_dir, record)
        steps = _launch(pipeline, record, work_dir, Observer(data, baseline_key, on_change))
        outputs = lineage.latest_outputs()
        outcome = Outcome.read(steps, outputs)
        if task.schema_file and not schema_file.exists():
            proposed = schema.to_text(schema.read_proposed(outputs["schema"].uri))
            schema_review.write(schema_file, proposed)
            outcome = replace(outcome, schema_written=str(schema_file))
            record = record.model_copy(update={"schema_written": fingerprint(proposed)})
        history.save(work_dir, outcome.recorded(_timed(record, steps)))

        report = history.report_path(work_dir, run_id)
        page_uri = outputs["report" if outcome.verdict else "data_report"].uri
        html = page.for_run(
            page_uri, planned, run_id, {step.name: step for step in steps}, task_words
        )
        with whole_file(report) as partial:
            partial.write_text(html, encoding="utf-8")
    return replace(outcome, report=str(report))


def _launch(
    pipeline: Pipeline, record: history.RunRecord, work_dir: WorkDir, observer: Observer
) -> list[progress.StepRun]:
    compiled = compiler.Compiler().compile(pipeline)
    # LocalDagRunner would name the run after the clock.
    runtime_parameter_utils.substitute_runtime_parameter(
        compiled, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: record.id}
    )
    steps = observer.steps
    with tfx_internals.observed_launches(observer):
        try:
            LocalDagRunner().run_with_ir(compiled)
        except BaseException as error:
            if isinstance(error, RefusalError) and steps[-1].name == DataGate.__name__:
                return steps
            where = f" in {steps[-1].name}" if steps else ""
            what = "interrupted" if isinstance(error, KeyboardInterrupt) else "an error"
            failed = {"status": "failed", "reasons": [what + where]}
            # A full disk fails this too, and the first error is the one to show.
            with contextlib.suppress(Exception):
                history.save(work_dir, _timed(record, steps).model_copy(update=failed))
            raise
    return steps


def _timed(record: history.RunRecord, steps: Sequence[progress.StepRun]) -> history.RunRecord:
    ran = {step.name: {"seconds": step.seconds, "cached": step.cached} for step in steps}
    timed = [step.model_copy(update=ran.get(step.name)) for step in record.steps]
    return record.model_copy(update={"steps": timed})


def _movable(task: Task, work_dir: WorkDir) -> Task:
    """Data inside the work directory, as `fetch` leaves it, stays cached when both are moved."""
    locations = {
        key: _inside(work_dir, location)
        for key in ("data", "eval_data", "sample")
        if (location := getattr(task.source, key))
    }
    return task.model_copy(update={"source": task.source.model_copy(update=locations)})


def _inside(work_dir: WorkDir, location: str) -> str:
    return location.removeprefix(f"{work_dir.root}{os.sep}")


def _was_proposed(reviewed: str, recipe: str, work_dir: WorkDir) -> bool:
    """Whether this very data wrote the schema, unedited since. Its first check then stands."""
    written = (recipe, fingerprint(reviewed))
    return any((run.recipe, run.schema_written) == written for run in history.read(work_dir))


def _earlier_split(work_dir: WorkDir, baseline_key: str) -> str:
    """Versions of release 0.1.0 do not record how their rows were split, but their runs do."""
    version = baseline_key.partition(":")[0]
    runs = {run.id: run for run in history.read(work_dir)}
    with contextlib.suppress(InputError):
        if run := runs.get(versions.read_provenance(f"{SERVING}/{version}").run_id):
            return json.dumps(run.settings.get("split", {}))
    return ""


def _baseline_key(task: Task, recipe: str) -> str:
    """Names the version that this run's model must beat, for the cache of the steps that judge.

    That is the served one, unless it is this run's own model, whose verdict then stands.
    """
    key = versions.served_key(SERVING)
    try:
        served = versions.served_dir(SERVING)
        provenance = versions.read_provenance(served) if served else None
    except InputError:
        if not task.gate.replace_served:
            raise
        return f"{key}, damaged"
    is_own = provenance and provenance.recipe == recipe and provenance.restored_from is None
    return provenance.gated_against if provenance and is_own else key
