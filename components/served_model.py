"""ServedModel: the served version as a Model artifact, for training that starts from it."""

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import standard_artifacts
from tfx.utils import path_utils

from components.artifacts import versions
from components.base import storage
from components.base.step import Call, Step, StepExecutor, step_spec


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        serving_dir = call.parameters["serving_dir"]
        version = versions.served_version(serving_dir)
        if version is None:
            return
        served = versions.version_dir(serving_dir, version)
        # A run gets this far with a damaged version only if it is to replace it.
        if versions.is_whole(served):
            copy = path_utils.serving_model_dir(call.outputs["served_model"].uri)
            for name in storage.walk_files(served):
                content = storage.read_bytes(storage.join(served, name))
                storage.write_bytes(storage.join(copy, name), content)


class ServedModel(Step):
    """Its artifact is empty if nothing is served."""

    SPEC_CLASS = step_spec(
        outputs={"served_model": standard_artifacts.Model}, parameters=("serving_dir", "served_key")
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
