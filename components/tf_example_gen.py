"""TfExampleGen: raw or transformed rows as tf.Examples, for an added step that reads them."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc
from tfx.components.util import examples_utils
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.proto import example_gen_pb2
from tfx.types import Artifact, standard_artifacts

from components.artifacts import examples, statistics, survey, tf_examples
from components.artifacts.transform_graph import TransformGraph
from components.base.beam_setup import EachShard, beam_pipeline
from components.base.step import Call, Step, StepExecutor, step_spec
from modules.model.target import Target
from modules.task import Task


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        source, artifact = call.inputs["examples"], call.outputs["tf_examples"]
        with beam_pipeline(call.beam_flags) as pipeline:
            _ = pipeline | _conversion(call, source, artifact.uri)
        artifact.split_names = source.split_names
        examples_utils.set_payload_format(artifact, example_gen_pb2.FORMAT_TF_EXAMPLE)


class TfExampleGen(Step):
    """Given `statistics`, it writes each class label as its number, which is what TFMA takes.

    Given `transform_graph`, it writes the transformed rows.
    """

    SPEC_CLASS = step_spec(
        inputs={"examples": standard_artifacts.Examples},
        optional_inputs={
            "statistics": standard_artifacts.ExampleStatistics,
            "transform_graph": standard_artifacts.TransformGraph,
        },
        outputs={"tf_examples": standard_artifacts.Examples},
    )
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    SECTIONS = ("label", "features")


def _conversion(call: Call, source: Artifact, uri: str) -> EachShard:
    shards = examples.shards(source.uri, *examples.PARTS)
    if graph := call.inputs.get("transform_graph"):
        return EachShard(shards, _ConvertFeatures, call.task, graph.uri, uri)
    label, target = call.task.label, None
    if "statistics" in call.inputs:
        described = statistics.read(statistics.path(call.inputs["statistics"].uri, "train"))
        target = statistics.target(label, statistics.by_column(described)[label.column])
    precise = survey.of_examples(source.uri, call.task).inputs.precise
    return EachShard(shards, _convert_rows, uri, label.column, target, precise)


class _ConvertFeatures:
    def __init__(self, task: Task, graph_uri: str, uri: str) -> None:
        self._graph, self._uri = TransformGraph(graph_uri, task), uri

    def __call__(self, shard: str) -> None:
        self._graph.write_tf_examples(shard, self._uri, self._graph.of_shard(shard))


def _convert_rows(
    shard: str, uri: str, label: str, target: Target | None, precise: Collection[str]
) -> None:
    lists = examples.read_lists(shard)
    if target:
        labels = examples.read_rows(shard, [label]).column(0)
        # A class that training never saw is not the positive one, or is TFMA's "no class".
        numbers = pc.index_in(labels, pa.array(target.classes)).fill_null(
            0 if target.binary else -1
        )
        columns = dict(zip(lists.schema.names, lists.columns, strict=True))
        lists = pa.RecordBatch.from_pydict(
            columns | {label: examples.as_lists(numbers.cast(pa.int64()))}
        )
    tf_examples.write(shard, uri, [tf_examples.storable(lists, precise)])
