"""Starts, follows and schedules a compiled job on Vertex AI Pipelines."""

import json
import secrets
import time
from collections.abc import Callable
from typing import Any

from google.api_core.exceptions import AlreadyExists
from google.cloud.aiplatform_v1 import PipelineJob, PipelineState, PipelineTaskDetail

from components.cloud import vertex
from components.cloud.clients import vertex_client
from components.cloud.errors import VERTEX, explained
from modules.errors import RefusalError, TfxpressError
from modules.task import Task

POLL_SECONDS = 10
_ENDED = (
    PipelineState.PIPELINE_STATE_SUCCEEDED,
    PipelineState.PIPELINE_STATE_FAILED,
    PipelineState.PIPELINE_STATE_CANCELLED,
    PipelineState.PIPELINE_STATE_PAUSED,
)


def start(task: Task, compiled: dict[str, Any]) -> str:
    """Returns the job's resource name."""
    moment = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    job_id = f"{vertex.resource_id(task)}-{moment}-{secrets.token_hex(2)}"
    request = {**_job_request(task, compiled), "pipeline_job_id": job_id}
    with explained(VERTEX), vertex_client("Pipeline", task.cloud) as client:
        try:
            return str(client.create_pipeline_job(request, **vertex.REPEATABLE).name)
        except AlreadyExists:  # An attempt whose reply was lost did start it.
            return f"{vertex.parent(task)}/pipelineJobs/{job_id}"


def schedule(task: Task, compiled: dict[str, Any], cron: str, note: Callable[[str], None]) -> str:
    """Replaces the task's earlier schedule, which would go on training with the old settings."""
    name = vertex.resource_id(task)
    settings = {
        "display_name": name,
        "cron": cron,
        "create_pipeline_job_request": _job_request(task, compiled),
        "max_concurrent_run_count": 1,
        # Two runs at once would be gated against the same served model.
        "max_concurrent_active_run_count": 1,
    }
    with explained(VERTEX), vertex_client("Schedule", task.cloud) as client:
        search = {"parent": vertex.parent(task), "filter": f'display_name="{name}"'}
        earlier = list(client.list_schedules(search, **vertex.REPEATABLE))
        created = client.create_schedule(
            parent=vertex.parent(task), schedule=settings, **vertex.ONCE
        )
        for old in earlier:
            note(f"Removing the task's earlier schedule, {old.cron}.")
            vertex.outcome(client.delete_schedule(name=old.name, **vertex.ONCE))
    return str(created.name)


def wait(task: Task, name: str, note: Callable[[str], None]) -> str:
    """What became of the model. Raises unless the job succeeded and the gate agreed."""
    shown: dict[str, str] = {}
    with explained(VERTEX), vertex_client("Pipeline", task.cloud) as client:
        while True:
            job = client.get_pipeline_job(name=name, **vertex.REPEATABLE)
            for step in job.job_detail.task_details:
                state = getattr(step.state, "name", "unknown").lower().replace("_", " ")
                if shown.get(step.task_name) != state:
                    shown[step.task_name] = state
                    note(f"{step.task_name}: {state}")
            if job.state in _ENDED:
                steps = {step.task_name: step for step in job.job_detail.task_details}
                pages = _artifacts(steps, "Report", "report")
                for page in (pages or _artifacts(steps, "ExampleValidator", "data_report"))[:1]:
                    note(f"The report is in {page.uri}")
                return _result(job, steps)
            time.sleep(POLL_SECONDS)


def console_link(task: Task, name: str) -> str:
    *_, kind, id_ = name.split("/")
    page = "schedules" if kind == "schedules" else "runs"
    return (
        f"https://console.cloud.google.com/vertex-ai/locations/{task.cloud.region}"
        f"/pipelines/{page}/{id_}?project={task.cloud.project}"
    )


def _job_request(task: Task, compiled: dict[str, Any]) -> dict[str, Any]:
    job = PipelineJob.from_json(json.dumps(compiled))
    job.service_account = task.cloud.service_account
    return {"parent": vertex.parent(task), "pipeline_job": job}


def _result(job: Any, steps: dict[str, Any]) -> str:
    if job.state != PipelineState.PIPELINE_STATE_SUCCEEDED:
        if "DataGate" in steps and steps["DataGate"].state == PipelineTaskDetail.State.FAILED:
            raise RefusalError("the data check stopped the run. The report says why.")
        state = job.state.name.removeprefix("PIPELINE_STATE_").lower()
        raise TfxpressError(f"the run ended as {state}. {job.error.message}".strip())
    if _property(steps, "Evaluator", "blessing", "blessed") == 0:
        raise RefusalError("the gate refused the model. The report says why.")
    registered = _property(steps, "Pusher", "pushed_model", "registered_model")
    return f"The run succeeded{f', and registered {registered}' if registered else ''}."


def _property(steps: dict[str, Any], step: str, output: str, name: str) -> Any:
    found = (artifact.metadata or {} for artifact in _artifacts(steps, step, output))
    return next(found, {}).get(name)


def _artifacts(steps: dict[str, Any], step: str, output: str) -> list[Any]:
    known = step in steps and output in steps[step].outputs
    return list(steps[step].outputs[output].artifacts) if known else []
