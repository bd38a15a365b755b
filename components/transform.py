"""Transform: tf.Transform analyses the training split, then its graph maps whole shards."""

import functools
import json
import math
import posixpath

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import metadata_io
from tfx import components as stock
from tfx.components.util import examples_utils
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.proto import example_gen_pb2
from tfx.types import standard_artifacts
from tfx_bsl.coders import example_coder
from tfx_bsl.tfxio import tensor_adapter, tensor_representation_util

from components.artifacts import examples
from components.base import storage
from components.base.beam_setup import beam_pipeline
from components.base.private import tfx_internals
from components.base.step import Call, Step, StepExecutor, step_spec
from components.base.threads import in_threads
from modules.model import hooks
from modules.task import Task
from modules.task.section import Kind
from modules.tensors import missing_value

_TEXT_FOLDER = "text"
_PIECES, _LEAST_PIECE_ROWS = 16, 512


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        task, examples_uri = call.task, call.inputs["examples"].uri
        graph_uri, transformed = (
            call.outputs["transform_graph"].uri,
            call.outputs["transformed_examples"],
        )
        metadata_io.write_metadata(
            tft.DatasetMetadata(_raw_schema(task)),
            storage.join(graph_uri, tft.TFTransformOutput.RAW_METADATA_DIR),
        )
        # Two pipelines: in one, the local runner would hold all rows until the analysis ends.
        with (
            beam_pipeline(call.beam_flags) as pipeline,
            tft_beam.Context(storage.literal(call.temp_dir), use_deep_copy_optimization=True),
        ):
            training = (
                pipeline
                | beam.Create(examples.shards(examples_uri, *examples.SPLITS["train"]))
                | beam.Map(_read_filled, task)
            )
            _ = (
                (training, _adapter_config(task))
                | tft_beam.AnalyzeDataset(functools.partial(hooks.preprocess, task))
                | tft_beam.WriteTransformFn(graph_uri)
            )
        with beam_pipeline(call.beam_flags) as pipeline:
            _ = (
                pipeline
                | beam.Create(examples.shards(examples_uri, *examples.PARTS))
                | beam.ParDo(_TransformShard(task, graph_uri, transformed.uri))
            )
        transformed.split_names = call.inputs["examples"].split_names
        examples_utils.set_payload_format(transformed, example_gen_pb2.FORMAT_TF_EXAMPLE)


class Transform(Step, stock.Transform):
    SPEC_CLASS = step_spec(
        stock.Transform.SPEC_CLASS, outputs={"transformed_examples": standard_artifacts.Examples}
    )
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    SECTIONS = ("module", "label", "features", "transform")


class _TransformShard(beam.DoFn):
    def __init__(self, task: Task, graph_uri: str, output_uri: str) -> None:
        self._task, self._graph_uri, self._output_uri = task, graph_uri, output_uri

    def setup(self) -> None:
        transform = tft.TFTransformOutput(storage.literal(self._graph_uri))
        self._adapter = tensor_adapter.TensorAdapter(_adapter_config(self._task))
        self._to_arrow = tfx_internals.tensor_to_arrow_converter(
            transform.transformed_metadata.schema
        )
        # Traced once, here, and not by the threads. The layer keeps the vocabularies alive.
        self._layer = transform.transform_features_layer()
        traced = tf.function(self._layer.call, autograph=False)
        self._graph = traced.get_concrete_function(self._adapter.TypeSpecs())

    def process(self, shard: str) -> None:
        split, name = posixpath.splitext(shard)[0].split("/")[-2:]
        lists = _read_filled(shard, self._task)
        # Shuffled here, so that the Trainer mixes sorted data well with a small buffer.
        order = examples.shuffled_order(shard, lists.num_rows)
        pieces = np.array_split(order, min(_PIECES, math.ceil(len(order) / _LEAST_PIECE_ROWS)))
        folder = storage.join(self._output_uri, split)
        tf.io.gfile.makedirs(folder)
        options = tf.io.TFRecordOptions("GZIP", compression_level=1)
        lines: list[str] = []
        with tf.io.TFRecordWriter(storage.join(folder, f"{name}.gz"), options) as writer:
            for transformed, records in in_threads(self._encode, [lists.take(p) for p in pieces]):
                for record in records:
                    writer.write(record)
                if self._task.transform.write_text:
                    lines += (json.dumps(r, default=bytes.decode) for r in transformed.to_pylist())
        if lines:
            path = storage.join(self._output_uri, _TEXT_FOLDER, f"{name}.jsonl")
            storage.write_bytes(path, "".join(f"{line}\n" for line in lines).encode())

    def _encode(self, lists: pa.RecordBatch) -> tuple[pa.RecordBatch, list[bytes]]:
        transformed = self._to_arrow.convert(self._graph(self._adapter.ToBatchTensors(lists)))
        return transformed, example_coder.RecordBatchToExamples(transformed)


def _read_filled(shard: str, task: Task) -> pa.RecordBatch:
    """The tensor adapter would fill in missing values too, ten times more slowly."""
    rows = examples.read_rows(shard)
    return pa.RecordBatch.from_pydict(
        {
            name: examples.as_lists(
                rows.column(name).cast(_graph_type(kind), safe=False).fill_null(missing_value(kind))
            )
            for name, kind in task.learning_columns.items()
        }
    )


def _graph_type(kind: Kind) -> pa.DataType:
    return pa.float32() if kind == "number" else pa.string()


def _raw_schema(task: Task) -> schema_pb2.Schema:
    """One value a row, which is NaN or empty where it is missing."""
    schema, representations = schema_pb2.Schema(), {}
    for name, kind in task.learning_columns.items():
        representations[name] = schema_pb2.TensorRepresentation()
        dense = representations[name].dense_tensor
        dense.column_name = name
        dense.shape.SetInParent()
        if kind == "number":
            schema.feature.add(name=name, type=schema_pb2.FLOAT)
            dense.default_value.float_value = math.nan
        else:
            schema.feature.add(name=name, type=schema_pb2.BYTES)
            dense.default_value.bytes_value = b""
    tensor_representation_util.SetTensorRepresentationsInSchema(schema, representations)
    return schema


def _adapter_config(task: Task) -> tensor_adapter.TensorAdapterConfig:
    kinds = task.learning_columns
    representations = tensor_representation_util.GetTensorRepresentationsFromSchema(
        _raw_schema(task)
    )
    for representation in representations.values():
        representation.dense_tensor.ClearField("default_value")
    return tensor_adapter.TensorAdapterConfig(
        pa.schema({name: examples.list_type(_graph_type(kind)) for name, kind in kinds.items()}),
        representations,
    )
