"""SchemaGen: proposes what is valid, with room for data that has not been seen yet."""

from tfx import components as stock
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec

from components.artifacts import schema, statistics
from components.artifacts.examples import SPLITS
from components.base import storage
from components.base.step import Call, Step, StepExecutor, step_spec
from modules.task import Task


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        uri = call.inputs["statistics"].uri
        splits = [statistics.read(statistics.path(uri, split)) for split in SPLITS]
        label = call.task.label
        # Raises for a label that cannot be learned, which need not wait for the Trainer.
        statistics.target(label, statistics.by_column(splits[0])[label.column])
        proposed = schema.propose(call.task, splits)
        path = storage.join(call.outputs["schema"].uri, schema.SCHEMA_FILE)
        storage.write_bytes(path, schema.to_text(proposed).encode())


class SchemaGen(Step, stock.SchemaGen):
    SPEC_CLASS = step_spec(stock.SchemaGen.SPEC_CLASS)
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
    SECTIONS = ("label", "features")

    def __init__(self, task: Task, **channels: object) -> None:
        super().__init__(task.without_crosses(), **channels)
