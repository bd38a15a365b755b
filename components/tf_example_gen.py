"""TfExampleGen: the rows as tf.Examples. In the DAG only if an added step reads them."""

import posixpath
from collections.abc import Collection

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from tfx.components.util import examples_utils
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.proto import example_gen_pb2
from tfx.types import standard_artifacts
from tfx_bsl.coders import example_coder

from components.artifacts import examples, statistics, survey
from components.base import storage
from components.base.beam_setup import beam_pipeline
from components.base.step import Call, Step, StepExecutor, step_spec
from modules.model.target import Target

_PIECE_ROWS, _PIECE_BYTES = 16_384, 8 * 2**20


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        source, artifact = call.inputs["examples"], call.outputs["tf_examples"]
        label, target = call.task.label, None
        if "statistics" in call.inputs:
            described = statistics.read(statistics.path(call.inputs["statistics"].uri, "train"))
            target = statistics.target(label, statistics.by_column(described)[label.column])
        precise = survey.of_examples(source.uri, call.task).inputs.precise
        with beam_pipeline(call.beam_flags) as pipeline:
            _ = (
                pipeline
                | beam.Create(examples.shards(source.uri, *examples.PARTS))
                | beam.Map(_convert, artifact.uri, label.column, target, precise)
            )
        artifact.split_names = source.split_names
        examples_utils.set_payload_format(artifact, example_gen_pb2.FORMAT_TF_EXAMPLE)


class TfExampleGen(Step):
    """Given `statistics`, it writes each class label as its number, which is what TFMA takes."""

    SPEC_CLASS = step_spec(
        inputs={"examples": standard_artifacts.Examples},
        optional_inputs={"statistics": standard_artifacts.ExampleStatistics},
        outputs={"tf_examples": standard_artifacts.Examples},
    )
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    SECTIONS = ("label", "features")


def _convert(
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
    split, name = posixpath.splitext(shard)[0].split("/")[-2:]
    tf.io.gfile.makedirs(storage.join(uri, split))
    options = tf.io.TFRecordOptions("GZIP", compression_level=1)
    with tf.io.TFRecordWriter(storage.join(uri, split, f"{name}.gz"), options) as writer:
        for piece in examples.pieces(lists, _PIECE_ROWS, _PIECE_BYTES):
            for record in serialized(piece, precise):
                writer.write(record)


def serialized(lists: pa.RecordBatch, precise: Collection[str] = ()) -> list[bytes]:
    columns = {name: _storable(lists.column(name), name in precise) for name in lists.schema.names}
    return list(example_coder.RecordBatchToExamples(pa.RecordBatch.from_pydict(columns)))


def _storable(column: pa.Array, is_precise: bool) -> pa.Array:
    """A tf.Example has no wider float, so the model takes numbers that need one as text."""
    if not pa.types.is_floating(column.type.value_type):
        return column
    if is_precise:
        return column.cast(pa.large_list(pa.string())).cast(pa.large_list(pa.large_binary()))
    return column.cast(pa.large_list(pa.float32()))
