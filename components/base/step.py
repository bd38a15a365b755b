"""What all our components share: stock channels, and a cache key that tells the truth.

TFX keys its cache on a step's inputs and parameters. Each step therefore carries, as parameters,
the sections of the task that it reads and a fingerprint of the code that it runs.
"""

import functools
import hashlib
import importlib.metadata
import inspect
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from tensorflow.io import gfile
from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.types import Artifact, Channel, ComponentSpec
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from modules.task import Task
from modules.task.code import own_sources

# Holds the executor and the code of a component that the task's module added.
ADDED_STEP_PARAMETER = "tfxpress_settings"
_LIBRARIES = ("tfx", "tensorflow", "keras", "apache-beam", "pyarrow", "duckdb", "sqlglot", "rdkit")


@dataclass(frozen=True)
class Call:
    """One execution of a step."""

    task: Task
    inputs: Mapping[str, Artifact]
    outputs: Mapping[str, Artifact]
    parameters: Mapping[str, Any]
    beam_flags: Sequence[str]
    temp_dir: str
    # Known to the local runner only.
    run_id: str | None


class StepExecutor(BaseBeamExecutor):
    def __init__(self, context: Any = None) -> None:
        # The stock constructor builds a source package of TFX whenever Beam has a flag.
        BaseExecutor.__init__(self, context)
        self.context = context
        self.beam_flags = list(getattr(context, "beam_pipeline_args", None) or [])

    def Do(
        self,
        input_dict: dict[str, list[Artifact]],
        output_dict: dict[str, list[Artifact]],
        exec_properties: dict[str, Any],
    ) -> Any:
        gfile.makedirs(self.context.get_tmp_path())
        call = Call(
            task=Task.from_sections(exec_properties["settings"]),
            inputs={name: found[0] for name, found in input_dict.items() if found},
            outputs={name: found[0] for name, found in output_dict.items()},
            parameters=exec_properties,
            beam_flags=self.beam_flags,
            temp_dir=self.context.get_tmp_path(),
            run_id=self.context.pipeline_run_id,
        )
        self.run(call)
        # Arrow would keep this step's buffers, of which TensorFlow can make no use in the next.
        pa.default_memory_pool().release_unused()

    def run(self, call: Call) -> None:
        raise NotImplementedError


class Step(BaseComponent):
    """Goes before a stock component among a class's bases, and replaces its constructor."""

    SECTIONS: tuple[str, ...] = ()

    def __init__(self, task: Task, **inputs_and_parameters: Any) -> None:
        outputs = {name: Channel(type=slot.type) for name, slot in self.SPEC_CLASS.OUTPUTS.items()}
        spec = self.SPEC_CLASS(
            settings=task.only(*self.SECTIONS),
            code=code_fingerprint(type(self)),
            **inputs_and_parameters,
            **outputs,
        )
        BaseComponent.__init__(self, spec)

    def add_inputs(self, channels: Mapping[str, Channel]) -> None:
        """For inputs whose number the step's class cannot know."""
        slots = {name: ChannelParameter(channel.type) for name, channel in channels.items()}
        spec = type(self.spec)
        self.spec.__class__ = type(spec.__name__, (spec,), {"INPUTS": {**spec.INPUTS, **slots}})
        self.spec.inputs.update(channels)


def step_spec(
    stock: type[ComponentSpec] | None = None,
    *,
    inputs: Mapping[str, type[Artifact]] = {},
    optional_inputs: Mapping[str, type[Artifact]] = {},
    dropped_inputs: Collection[str] = (),
    outputs: Mapping[str, type[Artifact]] = {},
    parameters: Sequence[str] = (),
) -> type[ComponentSpec]:
    """The stock spec's required channels, and those named. So a step accepts only what it reads."""

    def slots(kinds: Mapping[str, type[Artifact]], optional: bool = False) -> dict[str, Any]:
        return {name: ChannelParameter(kind, optional) for name, kind in kinds.items()}

    def required(stock_slots: Mapping[str, ChannelParameter]) -> dict[str, Any]:
        return {
            name: slot
            for name, slot in stock_slots.items()
            if not slot.optional and name not in dropped_inputs
        }

    members = {
        "PARAMETERS": {
            name: ExecutionParameter(type=str) for name in ("settings", "code", *parameters)
        },
        "INPUTS": required(stock.INPUTS if stock else {})
        | slots(inputs)
        | slots(optional_inputs, optional=True),
        "OUTPUTS": required(stock.OUTPUTS if stock else {}) | slots(outputs),
    }
    return type("StepSpec", (stock or ComponentSpec,), members)


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def code_fingerprint(component: type) -> str:
    """Covers the component's file, all of ours that it imports, and the libraries' versions."""
    sources = own_sources(Path(inspect.getfile(component)))
    return fingerprint([sources, _library_versions()])


@functools.cache
def _library_versions() -> list[str]:
    return [importlib.metadata.version(name) for name in _LIBRARIES]
