"""Transform: tf.Transform analyses the training split, then its graph maps whole shards."""

import functools
import itertools
import json
import math
import posixpath
from collections.abc import Sequence

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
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
from tfx_bsl.tfxio import tensor_adapter, tensor_representation_util

from components.artifacts import examples, feature_shards, survey
from components.artifacts.transform_graph import TransformGraph
from components.base import storage
from components.base.beam_setup import EachShard, beam_pipeline
from components.base.private import beam_internals, tensorflow_internals, tft_internals
from components.base.step import Call, Step, StepExecutor, step_spec
from components.sources.base import CHUNK_BYTES, CHUNK_ROWS
from modules.model import hooks
from modules.preprocessing import OUTPUTS
from modules.preprocessing.raw import graph_specs
from modules.task import Task
from modules.task.inputs import SURVEY_FILE, Inputs, Survey
from modules.tensors import missing_value

_TEXT_FOLDER = "text"
# Of text and lists.
_ANALYSED_BYTES = 8 * 2**20


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        task, examples_uri = call.task, call.inputs["examples"].uri
        graph_uri, transformed = (
            call.outputs["transform_graph"].uri,
            call.outputs["transformed_examples"],
        )
        shards, columns = examples.shards(examples_uri, *examples.PARTS), [*task.learning_columns]
        found = survey.of_examples(examples_uri, task)
        if hooks.is_stock(task):
            batches = (examples.read_rows(shard, columns) for shard in shards)
            found = survey.with_stock_types(found, batches, task.learning_columns)
        training = examples.shards(examples_uri, *examples.SPLITS["train"])
        # Two pipelines: in one, the local runner would hold all rows until the analysis ends.
        _analyse(training, task, found, graph_uri, call.beam_flags, call.temp_dir)
        # The Evaluator gives raw rows to the exported model, so no step reads that split here.
        exports = task.transform.write_tfrecord or task.transform.write_text
        if task.transform.write_tfrecord:
            transformed.set_string_custom_property(feature_shards.FOLDER_PROPERTY, "columns")
            examples_utils.set_payload_format(transformed, example_gen_pb2.FORMAT_TF_EXAMPLE)
        uris = graph_uri, transformed.uri, feature_shards.uri_of(transformed)
        with beam_pipeline(call.beam_flags) as pipeline:
            _ = pipeline | EachShard(shards if exports else training, _TransformShard, task, *uris)
        transformed.split_names = json.dumps([*examples.SPLITS] if exports else ["train"])


class Transform(Step, stock.Transform):
    SPEC_CLASS = step_spec(
        stock.Transform.SPEC_CLASS,
        # The task declares the columns.
        dropped_inputs=["schema"],
        outputs={"transformed_examples": standard_artifacts.Examples},
    )
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    SECTIONS = ("module", "label", "features", "transform")


def in_memory(task: Task, analysed: pa.RecordBatch, rows: pa.RecordBatch, folder: str) -> pa.Table:
    """The features of canonical `rows`. One of a single value a row is no list."""
    found = survey.of_rows(pa.Table.from_batches([analysed]), task)
    if hooks.is_stock(task):
        found = survey.with_stock_types(found, [analysed, rows], task.learning_columns)
    graph_uri = storage.join(folder, "transform_graph")
    shards = []
    for number, piece in enumerate(examples.pieces(analysed, CHUNK_ROWS, CHUNK_BYTES)):
        shards.append(storage.join(folder, f"{number}.parquet"))
        examples.write_shard(shards[-1], piece)
    _analyse(shards, task, found, graph_uri, (), folder)
    batches = TransformGraph(graph_uri, task).of_rows(rows)
    table = pa.Table.from_batches(map(feature_shards.as_lists, batches))
    specs = tft.TFTransformOutput(graph_uri).transformed_feature_spec()
    single = [name for name in specs if getattr(specs[name], "shape", None) in ([], [1])]
    # `numbers` is a list for one column as it is for two.
    single = [name for name in single if not specs[name].shape or name not in OUTPUTS]
    names = sorted(set(table.column_names) - {hooks.stored_label(task)})
    return pa.table({n: pc.list_flatten(table[n]) if n in single else table[n] for n in names})


def _analyse(
    shards: Sequence[str],
    task: Task,
    found: Survey,
    graph_uri: str,
    beam_flags: Sequence[str],
    temp_dir: str,
) -> None:
    with tensorflow_internals.tables_named_by_type():
        feed = hooks.choose_feed(task, found)
    found = found.model_copy(update={"from_label": list(feed.dropped)})
    storage.write_bytes(storage.join(graph_uri, SURVEY_FILE), found.model_dump_json().encode())
    metadata_io.write_metadata(
        tft.DatasetMetadata(_raw_schema(task, found.inputs)),
        storage.join(graph_uri, tft.TFTransformOutput.RAW_METADATA_DIR),
    )
    beam_internals.allow_deep_copies()
    tft_internals.trim_overheads()
    with (
        tensorflow_internals.tables_named_by_type(),
        beam_pipeline(beam_flags) as pipeline,
        tft_beam.Context(storage.literal(temp_dir), use_deep_copy_optimization=True),
    ):
        read = pipeline | EachShard(shards, _analysed_batches, task, found.inputs)
        _ = (
            (read | beam.FlatMap(list), _adapter_config(task, found.inputs))
            | tft_beam.AnalyzeDataset(functools.partial(hooks.preprocess, task, feed=feed))
            | tft_beam.WriteTransformFn(graph_uri)
        )


class _TransformShard:
    def __init__(self, task: Task, graph_uri: str, output_uri: str, columns_uri: str) -> None:
        self._task, self._output_uri, self._columns_uri = task, output_uri, columns_uri
        self._graph = TransformGraph(graph_uri, task)

    def __call__(self, shard: str) -> None:
        batches, settings = self._graph.of_shard(shard), self._task.transform
        path = feature_shards.named_after(shard, self._columns_uri)
        feature_shards.write(path, batches)
        if settings.write_tfrecord:
            self._graph.write_tf_examples(shard, self._output_uri, batches)
        if settings.write_text:
            name = posixpath.basename(path).replace(feature_shards.SUFFIX, ".jsonl")
            tf.io.gfile.makedirs(folder := storage.join(self._output_uri, _TEXT_FOLDER))
            with tf.io.gfile.GFile(storage.join(folder, name), "w") as text:
                for row in itertools.chain.from_iterable(map(pa.RecordBatch.to_pylist, batches)):
                    print(json.dumps(row, default=bytes.decode), file=text)


def _analysed_batches(shard: str, task: Task, inputs: Inputs) -> list[pa.RecordBatch]:
    rows = examples.read_rows(shard, [*task.learning_columns])
    pieces = examples.pieces(rows, len(rows), _ANALYSED_BYTES)
    return [_filled(piece, task, inputs) for piece in pieces]


def _filled(rows: pa.RecordBatch, task: Task, inputs: Inputs) -> pa.RecordBatch:
    """The tensor adapter would fill in missing values too, ten times more slowly."""
    lists = {}
    for name, kind in task.learning_columns.items():
        column = rows.column(name)
        if length := inputs.lengths.get(name):
            values = survey.vectors(column, name, length).ravel()
            column = pa.ListArray.from_arrays(range(0, len(values) + 1, length), values)
        elif kind != "categories":
            if kind == "number" and name not in inputs.precise:
                column = column.cast(pa.float32(), safe=False)
            column = column.fill_null(missing_value(kind))
        lists[name] = examples.as_lists(column)
    return pa.RecordBatch.from_pydict(lists)


def _raw_schema(task: Task, inputs: Inputs) -> schema_pb2.Schema:
    """What is missing is NaN or empty."""
    schema, representations = schema_pb2.Schema(), {}
    for name, spec in graph_specs(task.learning_columns, inputs).items():
        is_text = spec.dtype == tf.string
        schema.feature.add(name=name, type=schema_pb2.BYTES if is_text else schema_pb2.FLOAT)
        representations[name] = schema_pb2.TensorRepresentation()
        if isinstance(spec, tf.SparseTensorSpec):
            representations[name].varlen_sparse_tensor.column_name = name
            continue
        dense = representations[name].dense_tensor
        dense.column_name = name
        dense.shape.SetInParent()
        for size in spec.shape[1:]:
            dense.shape.dim.add(size=size)
        if is_text:
            dense.default_value.bytes_value = b""
        else:
            dense.default_value.float_value = math.nan
    tensor_representation_util.SetTensorRepresentationsInSchema(schema, representations)
    return schema


def _adapter_config(task: Task, inputs: Inputs) -> tensor_adapter.TensorAdapterConfig:
    representations = tensor_representation_util.GetTensorRepresentationsFromSchema(
        _raw_schema(task, inputs)
    )
    for representation in representations.values():
        if representation.HasField("dense_tensor"):
            representation.dense_tensor.ClearField("default_value")
    types = {tf.float32: pa.float32(), tf.float64: pa.float64(), tf.string: pa.string()}
    specs = graph_specs(task.learning_columns, inputs)
    return tensor_adapter.TensorAdapterConfig(
        pa.schema({name: examples.list_type(types[spec.dtype]) for name, spec in specs.items()}),
        representations,
    )
