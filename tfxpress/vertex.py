"""The same DAG on Vertex AI. The project, region, root and image are the task's `cloud` keys."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modules.errors import InputError
from tfxpress.calling import Note, PathLike, Settings, operation, task_of

if TYPE_CHECKING:
    from modules.task import Task
    from pipeline.vertex.endpoints import Deployment

_PIPELINE_KEYS = ("project", "region", "pipeline_root", "image")
_CRON = re.compile(r"((CRON_)?TZ=[\w/+-]+ +)?[\w*/,?-]+( +[\w*/,?-]+){4}")


@dataclass(frozen=True)
class CompiledJob:
    # What the job reads, unless it is started with other parameters.
    locations: list[str]
    job: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Submission:
    """A started run, or a schedule."""

    name: str
    console_link: str
    task: "Task" = field(repr=False)

    def wait(self) -> str:
        """Follows a run to its end, and says what came of it. Raises unless it succeeded."""
        with operation() as note:
            from pipeline.vertex import jobs

            return jobs.wait(self.task, self.name, note)


def compile(
    task: PathLike,
    output: PathLike | None = None,
    *,
    sample: bool = False,
    settings: Settings | None = None,
    beam_flags: Sequence[str] = (),
) -> CompiledJob:
    """The pipeline as a job, written to `output` if that is given. Needs no network."""
    if output is not None and Path(output).suffix != ".json":
        raise InputError(f"--output {output}: the job is JSON. End the name with .json.")
    with operation() as note:
        from pipeline.vertex.data import cloud_data

        loaded = _cloud_task(task, settings, *_PIPELINE_KEYS)
        data = cloud_data(loaded, sample)
        from pipeline.vertex.spec import compile_job

        job = compile_job(loaded, data, beam_flags)
        if output is not None:
            Path(output).parent.mkdir(parents=True, exist_ok=True)
            Path(output).write_text(json.dumps(job, indent=1, sort_keys=True), encoding="utf-8")
        for path in data.unreachable:
            note(
                f"Vertex AI cannot read {path}. When you start the job, set its parameter to a "
                "gs:// or bq:// location."
            )
        _note_missing_schema(loaded, note)
        return CompiledJob(data.locations, job)


def submit(
    task: PathLike,
    *,
    sample: bool = False,
    schedule: str | None = None,
    cache: bool = True,
    settings: Settings | None = None,
    beam_flags: Sequence[str] = (),
) -> Submission:
    """Starts the pipeline or, given a cron `schedule`, has it run regularly."""
    with operation() as note:
        from pipeline.vertex.data import cloud_data

        loaded = _cloud_task(task, settings, *_PIPELINE_KEYS)
        data = cloud_data(loaded, sample)
        if data.unreachable:
            raise InputError(
                f"Vertex AI cannot read {data.unreachable[0]}. Copy it with `gcloud storage cp`, "
                "and give its gs:// location as --data or --eval-data."
            )
        if schedule is not None and not _CRON.fullmatch(schedule):
            raise InputError(
                f"--schedule '{schedule}': write five cron fields, such as '0 3 * * 1', "
                "after a time zone if you like: 'TZ=Europe/Paris 0 3 * * 1'."
            )
        from components.sources import training_version
        from pipeline.vertex import jobs
        from pipeline.vertex.spec import compile_job

        version = training_version(loaded, data.locations, note) if cache else None
        # A schedule outlives today's version of the data.
        job = compile_job(loaded, data, beam_flags, None if schedule else version)
        _note_missing_schema(loaded, note)
        if not loaded.cloud.pins_image:
            note("The image is named by a tag, which can move, so no step will be cached.")
        name = jobs.schedule(loaded, job, schedule, note) if schedule else jobs.start(loaded, job)
        return Submission(name, jobs.console_link(loaded, name), loaded)


def deploy(
    task: PathLike, version: int | None = None, *, settings: Settings | None = None
) -> "Deployment":
    """Puts a registered version, by default the latest, on the task's endpoint."""
    with operation() as note:
        loaded = _cloud_task(task, settings, "project", "region")
        from pipeline.vertex import endpoints

        return endpoints.deploy(loaded, version, note)


def _cloud_task(task: PathLike, settings: Settings | None, *required: str) -> "Task":
    loaded = task_of(task, settings)
    for key in required:
        loaded.cloud.required(key)
    return loaded


def _note_missing_schema(task: "Task", note: Note) -> None:
    if not Path(task.schema_file or "").is_file():
        note(
            "The task has no reviewed schema, so the data will not be held to one. "
            "A local `tfxpress run` writes it."
        )
