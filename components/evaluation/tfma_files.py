"""The verdict in TFMA's formats, for `tfma.load_eval_result` and `tfma.load_validation_result`."""

import math
from collections.abc import Iterable, Mapping

import tensorflow as tf
import tensorflow_model_analysis as tfma
from google.protobuf import json_format
from google.protobuf.message import Message
from tensorflow_model_analysis.proto import config_pb2, metrics_for_slice_pb2

from components.base import storage
from components.evaluation.metrics import SliceMetrics
from components.evaluation.tally import CANDIDATE, SERVED
from components.evaluation.verdict import Verdict
from modules.model.card import EXAMPLES_SIGNATURE
from modules.task import Task

_TFMA_NAMES = {"mse": "mean_squared_error", "mae": "mean_absolute_error"}


def write(uri: str, verdict: Verdict, task: Task, model_dirs: Mapping[str, str]) -> None:
    # TFMA names models only when there are two.
    names = (
        {CANDIDATE: "candidate", SERVED: "baseline"} if SERVED in model_dirs else {CANDIDATE: ""}
    )
    config = tfma.EvalConfig(
        model_specs=[
            tfma.ModelSpec(
                name=name,
                is_baseline=model == SERVED,
                signature_name=EXAMPLES_SIGNATURE,
                label_key=task.label.column,
            )
            for model, name in names.items()
        ],
        slicing_specs=[
            tfma.SlicingSpec(feature_keys=keys) for keys in [[], *task.evaluation.slices]
        ],
    )
    run = config_pb2.EvalRun(
        eval_config=config,
        version=tfma.VERSION_STRING,
        model_locations={name: model_dirs[model] for model, name in names.items()},
    )
    storage.write_bytes(
        storage.join(uri, "eval_config.json"), json_format.MessageToJson(run).encode()
    )
    # In TFMA, a row whose value is missing is in no slice of that column.
    slices = [found for found in verdict.slices if None not in dict(found.key).values()]
    _write_records(uri, "metrics", (_metrics_proto(found, names) for found in slices))
    _write_records(uri, "validations", [tfma.ValidationResult(validation_ok=verdict.blessed)])


def _metrics_proto(found: SliceMetrics, names: Mapping[str, str]) -> Message:
    proto = metrics_for_slice_pb2.MetricsForSlice()
    proto.slice_key.CopyFrom(tfma.slicer.serialize_slice_key(found.key))

    def add(model: str, metric: str, value: float, is_diff: bool = False) -> None:
        entry = proto.metric_keys_and_values.add()
        entry.key.name = _TFMA_NAMES.get(metric, metric)
        entry.key.model_name, entry.key.is_diff = names[model], is_diff
        entry.value.double_value.value = value

    values = {
        model: {"example_count": found.rows}
        | {
            name: math.nan if value is None else value
            for name, value in found.values(model).items()
        }
        for model in names
        if model in found.models
    }
    for model, metrics in values.items():
        for metric, value in metrics.items():
            add(model, metric, value)
            if model == SERVED and metric in values[CANDIDATE]:
                add(CANDIDATE, metric, values[CANDIDATE][metric] - value, is_diff=True)
    return proto


def _write_records(uri: str, name: str, protos: Iterable[Message]) -> None:
    with tf.io.TFRecordWriter(storage.join(uri, f"{name}.tfrecord")) as writer:
        for proto in protos:
            writer.write(proto.SerializeToString())
