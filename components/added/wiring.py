"""Calls `add_components`, and makes what it returns steps of the DAG."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from tfx import components as stock
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.base_node import BaseNode
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec, ExecutorClassSpec
from tfx.types import Channel

from components.added.executor import AddedStep, Executor
from components.added.hooks import ADD_COMPONENTS, optional_hook
from components.artifacts import blessings
from components.base.step import ADDED_STEP_PARAMETER, Step, code_fingerprint
from components.reporting import plan
from components.tf_example_gen import TfExampleGen
from modules.errors import InputError
from modules.model.hooks import blaming_module
from modules.task import Task
from modules.task.code import MODULE_NAME, UserCode


def added_steps(task: Task, steps: Sequence[Step]) -> list[BaseNode]:
    """With the steps that they need for their tf.Examples."""
    hook = optional_hook(task, ADD_COMPONENTS)
    if task.module is None or hook is None:
        return []
    with blaming_module():
        returned = hook(_ByName({step.id: step for step in steps}))
        nodes = _checked([returned] if isinstance(returned, BaseNode) else returned, task.module)
    nodes = [node for node in dict.fromkeys(nodes) if node not in steps]
    nodes = [*_converters(task, steps, nodes), *nodes]
    taken = {"Report", *(step.id for step in steps)}
    for node in nodes:
        name, number = node.id, 1
        while node.id in taken:
            node.with_id(f"{name}{(number := number + 1)}")
        taken.add(node.id)
    for node in nodes:
        for missing in sorted(plan.needed_by(node) - taken):
            raise InputError(f"{task.module.entry}: {node.id} needs {missing}. Return that too.")
        if isinstance(node, BaseComponent) and not isinstance(node, Step):
            _run_by_our_executor(node, task.module)
    return nodes


def blessings_of(nodes: Sequence[BaseNode]) -> list[Channel]:
    outputs = (c for n in nodes if isinstance(n, BaseComponent) for c in n.outputs.values())
    return [channel for channel in outputs if issubclass(channel.type, blessings.KINDS)]


class _ByName(dict[str, Step]):
    def __missing__(self, name: str) -> Step:
        raise KeyError(f"there is no step {name}, only {', '.join(self)}")


def _checked(returned: Any, code: UserCode) -> list[BaseNode]:
    nodes = list(returned) if isinstance(returned, list | tuple | Iterator) else [returned]
    for node in nodes:
        if not isinstance(node, BaseNode):
            raise InputError(
                f"{code.entry}: {ADD_COMPONENTS} must return a list of TFX components, and not"
                f" {node!r:.60}."
            )
        if node.exec_properties.get("module_file"):
            raise InputError(
                f"{code.entry}: {node.id} has a module_file, which is not carried to where it runs."
                " Import that file in the task's module, and name its function by a dotted path."
            )
    return nodes


def _converters(task: Task, steps: Sequence[Step], nodes: Sequence[BaseNode]) -> list[Step]:
    """TFX's components expect tf.Examples, and our steps write columns."""
    outputs = {step.id: step.outputs for step in steps}
    raw, transformed = steps[0].outputs["examples"], outputs["Transform"]["transformed_examples"]
    further_inputs: Mapping[str, Mapping[str, Channel]] = {
        "raw": {},
        "raw, numbered": {"statistics": outputs["StatisticsGen"]["statistics"]},
        "transformed": {"transform_graph": outputs["Transform"]["transform_graph"]},
    }
    made: dict[str, Step] = {}
    for node in nodes:
        numbered = isinstance(node, stock.Evaluator) and task.label.type == "class"
        for key, channel in list(node.inputs.items()):
            if channel is raw or channel is transformed:
                kind = "transformed" if channel is transformed else "raw" + ", numbered" * numbered
                if kind not in made:
                    made[kind] = TfExampleGen(task, examples=raw, **further_inputs[kind])
                node.inputs[key] = made[kind].outputs["tf_examples"]
    return [made[kind] for kind in sorted(made)]


def _run_by_our_executor(node: BaseComponent, code: UserCode) -> None:
    own = node.executor_spec
    if not isinstance(own, ExecutorClassSpec):
        return  # A container of its own.
    if "<locals>" in own.executor_class.__qualname__:
        raise InputError(
            f"{code.entry}: the executor of {node.id} is defined inside a function. Define it at"
            " the top level of its file."
        )
    packages = {MODULE_NAME, *(PurePosixPath(name).with_suffix("").parts[0] for name in code.files)}
    dotted = [own.class_path, *map(str, node.exec_properties.values())]
    needs_module = any(name.partition(".")[0] in packages for name in dotted)
    step = AddedStep(
        name=node.id,
        executor=own.class_path,
        module=code if needs_module else None,
        code=code_fingerprint(Executor),
    )
    node.exec_properties[ADDED_STEP_PARAMETER] = step.model_dump_json()
    node.executor_spec = BeamExecutorSpec(Executor)
    node.executor_spec.add_beam_pipeline_args(getattr(own, "beam_pipeline_args", []))
