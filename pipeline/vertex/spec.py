"""The DAG as a Vertex AI pipeline job. Compiling needs neither network nor credentials."""

import json
import posixpath
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineDeploymentConfig
from tfx.orchestration.data_types import RuntimeParameter
from tfx.orchestration.kubeflow.v2.kubeflow_v2_dag_runner import (
    KubeflowV2DagRunner,
    KubeflowV2DagRunnerConfig,
)
from tfx.orchestration.pipeline import Pipeline

from components.base.image import code_version
from components.base.step import ADDED_STEP_PARAMETER
from components.cloud import dataflow, vertex
from modules.errors import InputError, suggestion
from modules.task import Task
from pipeline import dag
from pipeline.store import schema_review
from pipeline.store.workdir import ARTIFACTS, SERVING
from pipeline.vertex import entry
from pipeline.vertex.data import CloudData, portable

# A step gets its parameters in one command-line argument, which Linux limits to 131,072 bytes.
# The rest is left for the artifacts.
MAX_PARAMETER_BYTES = 100_000
_UNKNOWN = "unknown"


def compile_job(
    task: Task, data: CloudData, beam_flags: Sequence[str] = (), data_version: str | None = None
) -> dict[str, Any]:
    """Give `data_version` only for a job that starts now: without it nothing is cached."""
    root = posixpath.join(task.cloud.required("pipeline_root"), task.name)
    runner = [dataflow.DATAFLOW] if task.cloud.beam == "dataflow" else []
    context = dag.RunContext(
        pipeline_name=vertex.resource_id(task),
        pipeline_root=posixpath.join(root, ARTIFACTS),
        serving_dir=posixpath.join(root, SERVING),
        data=RuntimeParameter("data", ptype=str),
        eval_data=RuntimeParameter("eval_data", ptype=str),
        data_version=data_version or _UNKNOWN,
        reviewed_schema=schema_review.read(Path(task.schema_file or "")),
        served_key=_UNKNOWN,
        run_id="{{$.pipeline_job_name}}",  # Vertex fills it in.
        beam_args=dataflow.beam_flags(task, [*runner, *beam_flags], starts_here=False),
        register_model=True,
    )
    pipeline = dag.build_pipeline(portable(task), context)
    _size_machines(pipeline, task)
    config = KubeflowV2DagRunnerConfig(
        default_image=task.cloud.required("image"), use_pipeline_spec_2_1=True
    )
    values = data._asdict()
    job: dict[str, Any] = KubeflowV2DagRunner(config).run(pipeline, values, write_out=False)
    job["labels"].update(vertex.labels(task))

    graph = job["pipelineSpec"]["root"]
    for name, value in values.items():  # TFX leaves the defaults out of the spec.
        graph["inputDefinitions"]["parameters"][name].update(defaultValue=value, isOptional=True)
    may_cache = data_version is not None and task.cloud.pins_image
    for name, step in graph["dag"]["tasks"].items():
        parameters = step.get("inputs", {}).get("parameters", {})
        # The served model is read while the step runs, so no cache key covers it.
        step["cachingOptions"] = {"enableCache": may_cache and "serving_dir" not in parameters}
        _keep_text(parameters)
        _check_size(name, parameters)
    _prepare_containers(job, may_cache)
    return job


def _prepare_containers(job: dict[str, Any], may_cache: bool) -> None:
    version = code_version()
    # A container's variables are part of its cache key. Vertex's entries never expire, so without
    # this one they would outlive the artifacts that a bucket's lifecycle rule deletes.
    month = {"TFXPRESS_CACHE_MONTH": time.strftime("%Y-%m", time.gmtime())} if may_cache else {}
    for executor in job["pipelineSpec"]["deploymentSpec"]["executors"].values():
        container = executor.get("container", {})
        if not " ".join(container.get("command", [])).startswith("python -m tfx."):
            continue
        container["command"][2:2] = [entry.__name__, version]
        gpu = {entry.WANTS_GPU: "1"} if "accelerator" in container.get("resources", {}) else {}
        for name, value in (month | gpu).items():
            container.setdefault("env", []).append({"name": name, "value": value})


def _size_machines(pipeline: Pipeline, task: Task) -> None:
    steps = {step.id: step for step in pipeline.components}
    for name, machine in task.cloud.machines.items():
        if name not in steps:
            raise InputError(
                f"cloud.machines: there is no step '{name}'. {suggestion(name, steps)}"
            )
        # Both the old fields and their successors, as kfp's own compiler writes them.
        gpu = machine.accelerator
        accelerator = {"type": gpu, "count": 1, "resource_type": gpu, "resource_count": "1"}
        steps[name].with_platform_config(
            PipelineDeploymentConfig.PipelineContainerSpec.ResourceSpec(
                cpu_limit=machine.cpus,
                memory_limit=machine.memory_gb,
                resource_cpu_limit=str(machine.cpus),
                resource_memory_limit=f"{machine.memory_gb}G",
                accelerator=accelerator if gpu else None,
            )
        )


def _keep_text(parameters: dict[str, Any]) -> None:
    """Vertex expands `{{$...}}` and Kubernetes `$(...)`, so `$` travels as its escape."""
    escapes = {"settings": r"\u0024", ADDED_STEP_PARAMETER: r"\u0024", "reviewed_schema": r"\044"}
    for name, escape in escapes.items():
        if name in parameters:
            value = parameters[name]["runtimeValue"]
            value["constant"] = value["constant"].replace("$", escape)


def _check_size(step: str, parameters: dict[str, Any]) -> None:
    size = len(json.dumps(parameters))
    if size > MAX_PARAMETER_BYTES:
        what = "reviewed schema" if "reviewed_schema" in parameters else "task file and module"
        raise InputError(
            f"{step} would be given {size:,} bytes of settings, over the {MAX_PARAMETER_BYTES:,} "
            f"that a container can be started with. Shorten the {what}."
        )
