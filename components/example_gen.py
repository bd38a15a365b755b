"""ExampleGen: rows from any source, split, and written as the Examples artifact."""

import json

from tfx.components.example_gen.component import QueryBasedExampleGen
from tfx.components.util import examples_utils
from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.proto import example_gen_pb2
from tfx.types.standard_component_specs import QueryBasedExampleGenSpec

from components.artifacts import examples, splitting
from components.artifacts.sharding import Sharding
from components.base.beam_setup import computed
from components.base.step import Call, Step, StepExecutor, step_spec
from components.sources import training_sources
from components.sources.base import Source
from components.sources.table import workers
from modules.task import Task
from modules.task.checks import Evaluation
from modules.task.cloud import Cloud
from modules.task.label import Label

_BIGQUERY_KEYS = {"project", "labels", "max_gb_billed", "bigquery_dataset"}
_ROW_SECTIONS = ("source", "key", "label", "features", "split", "evaluation")


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        task, artifact = call.task, call.outputs["examples"]
        data, eval_data = call.parameters["data"], call.parameters.get("eval_data")
        training, *others = training_sources(task, data, eval_data)
        sources: dict[str | None, Source] = (
            {"train": training, "eval": others[0]} if others else {None: training}
        )
        with workers.lent(lambda build: computed(build, call.beam_flags, call.temp_dir)):
            split = splitting.keeping_together(task, training.row_columns())
            kinds, *_ = [source.query_kinds() for source in sources.values()]
        sharding = Sharding(
            task.model_copy(update={"split": split}), artifact.uri, call.beam_flags, call.temp_dir
        )
        sharding.write(sources, call.parameters["code"] + sharding.task.only(*_ROW_SECTIONS))
        artifact.set_string_custom_property("query_kinds", json.dumps(kinds))
        artifact.split_names = json.dumps(list(examples.SPLITS))
        artifact.set_string_custom_property("data", data)
        artifact.set_string_custom_property("data_version", call.parameters.get("data_version", ""))
        artifact.set_int_custom_property("on_sample", int(data == task.source.sample))
        examples_utils.set_payload_format(artifact, example_gen_pb2.FORMAT_PARQUET)


class BigQueryExampleGen(Step, QueryBasedExampleGen):
    """Runs the task's BigQuery SQL, in BigQuery or in the embedded engine over files."""

    SPEC_CLASS = step_spec(
        QueryBasedExampleGenSpec, parameters=("data", "eval_data", "data_version")
    )
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    DRIVER_CLASS = BaseDriver
    SECTIONS = (*_ROW_SECTIONS, "cloud")

    def __init__(self, task: Task, **parameters: object) -> None:
        # Settings that do not change the rows stay out of the cache key.
        sliced = {name for names in task.evaluation.slices for name in names}
        evaluation = Evaluation(slices=[sorted(sliced - set(task.features.kinds))])
        label = Label(**task.label.model_dump(include={"column", "type", "classes", "weight"}))
        cloud = Cloud(**task.cloud.model_dump(include=_BIGQUERY_KEYS))
        reading = {"evaluation": evaluation, "label": label, "cloud": cloud}
        super().__init__(task.without_crosses().model_copy(update=reading), **parameters)


class FileExampleGen(BigQueryExampleGen):
    """Reads files that have no SQL engine, such as SDF."""
