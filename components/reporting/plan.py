"""The DAG as data. An executor sees only its own step, so the report is given the rest."""

from collections.abc import Sequence

from pydantic import BaseModel, TypeAdapter

from components.base.step import Step, fingerprint


class PlannedStep(BaseModel, frozen=True):
    name: str
    after: list[str]
    code: str
    settings: str


_PLAN = TypeAdapter(list[PlannedStep])


def of_steps(steps: Sequence[Step]) -> list[PlannedStep]:
    return [
        PlannedStep(
            name=step.id,
            after=sorted(
                {channel.producer_component_id for channel in step.inputs.values()}
                | {node.id for node in step.upstream_nodes}
            ),
            code=step.exec_properties["code"],
            settings=fingerprint(step.exec_properties["settings"]),
        )
        for step in steps
    ]


def to_parameter(steps: Sequence[Step]) -> str:
    return _PLAN.dump_json(of_steps(steps)).decode()


def from_parameter(text: str) -> list[PlannedStep]:
    return _PLAN.validate_json(text)
