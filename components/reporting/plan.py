"""The DAG as data. An executor sees only its own step, so the report is given the rest."""

import graphlib
from collections.abc import Sequence

from pydantic import BaseModel, TypeAdapter
from tfx.dsl.components.base.base_node import BaseNode

from components.base.step import ADDED_STEP_PARAMETER, Step, fingerprint
from modules.errors import InputError


class PlannedStep(BaseModel, frozen=True):
    name: str
    after: list[str]
    code: str
    settings: str


_PLAN = TypeAdapter(list[PlannedStep])


def of_steps(steps: Sequence[BaseNode]) -> list[PlannedStep]:
    """Each after those that it needs."""
    by_name = {step.id: step for step in steps}
    needs = {step.id: sorted(needed_by(step)) for step in steps}
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise InputError(
            f"These steps wait for each other: {', '.join(error.args[1][1:])}. Correct"
            " add_components; Pusher waits for every step that gives a blessing."
        ) from None
    return [_planned(by_name[name], needs[name]) for name in order]


def needed_by(step: BaseNode) -> set[str]:
    producers = (channel.get_data_dependent_node_ids() for channel in step.inputs.values())
    return {node.id for node in step.upstream_nodes}.union(*producers)


def _planned(step: BaseNode, after: list[str]) -> PlannedStep:
    if isinstance(step, Step):
        code, settings = step.exec_properties["code"], step.exec_properties["settings"]
    else:
        # An added step's code is among its parameters.
        settings = {name: str(value) for name, value in step.exec_properties.items()}
        code = fingerprint([step.type, settings.pop(ADDED_STEP_PARAMETER, None)])
    return PlannedStep(name=step.id, after=after, code=code, settings=fingerprint(settings))


def to_parameter(steps: Sequence[BaseNode]) -> str:
    return _PLAN.dump_json(of_steps(steps)).decode()


def from_parameter(text: str) -> list[PlannedStep]:
    return _PLAN.validate_json(text)
