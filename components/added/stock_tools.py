"""Where stock components assume what is not so of our models."""

import copy
from typing import Any

import tensorflow as tf
import tensorflow_model_analysis as tfma
from tensorflow.core.protobuf import saved_model_pb2
from tfx.components.bulk_inferrer import executor as bulk_inferrer
from tfx.components.evaluator import executor as evaluator
from tfx.components.infra_validator import executor as infra_validator
from tfx.proto import bulk_inferrer_pb2, infra_validator_pb2
from tfx.types import Artifact
from tfx.utils import path_utils, proto_utils

from components.artifacts import blessings, versions
from components.base import storage
from modules.model.card import CARD_FILE, DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE, ModelCard
from modules.task import PROBABILITIES, PROBABILITY

_DEFAULTS = ("", DEFAULT_SIGNATURE)


def choose_signature(
    executor: type, inputs: dict[str, list[Artifact]], parameters: dict[str, Any], temp_dir: str
) -> None:
    """They send tf.Examples to the default signature, and ours takes raw values."""
    folders = [path_utils.serving_model_dir(model.uri) for model in inputs.get("model", [])]
    if not folders or not tf.io.gfile.exists(storage.join(folders[0], CARD_FILE)):
        return

    def parsed(name: str, message: Any) -> Any:
        return proto_utils.json_to_proto(parameters.get(name) or "{}", message)

    if issubclass(executor, evaluator.Executor):
        name, spec = "eval_config", parsed("eval_config", tfma.EvalConfig())
        for model in spec.model_specs or [spec.model_specs.add()]:
            _complete(model, versions.read_card(folders[0]))
    elif issubclass(executor, bulk_inferrer.Executor):
        name, spec = "model_spec", parsed("model_spec", bulk_inferrer_pb2.ModelSpec())
        _replace_default(spec.model_signature_name)
        inputs["model"] = [copy.deepcopy(inputs["model"][0])]
        inputs["model"][0].uri = temp_dir
        _copy_with_text_in_columns(folders[0], path_utils.serving_model_dir(temp_dir))
    elif issubclass(executor, infra_validator.Executor) and parameters.get("request_spec"):
        name, spec = "request_spec", parsed("request_spec", infra_validator_pb2.RequestSpec())
        _replace_default(spec.tensorflow_serving.signature_names)
    else:
        return
    parameters[name] = proto_utils.proto_to_json(spec)


def mark_undecided(executor: type, outputs: dict[str, list[Artifact]]) -> None:
    """An Evaluator without thresholds only measures, and leaves its blessing empty."""
    if issubclass(executor, evaluator.Executor):
        (blessing,) = outputs["blessing"]
        if not blessing.has_custom_property(blessings.BLESSED):
            blessing.set_int_custom_property(blessings.UNDECIDED, 1)


def _complete(model: Any, card: ModelCard) -> None:
    if model.signature_name not in (*_DEFAULTS, EXAMPLES_SIGNATURE):
        return
    model.signature_name = EXAMPLES_SIGNATURE
    target, label = card.target, card.task.label
    scores = PROBABILITY if target.binary else PROBABILITIES
    if not model.prediction_key and not model.prediction_keys:
        model.prediction_key = scores if target.classes else card.tensor_names[label.output]
    if not model.label_key and not model.label_keys:
        model.label_key = label.column


def _copy_with_text_in_columns(model_dir: str, destination: str) -> None:
    """BulkInferrer fails on a text output of shape [n], so its copy gives each as [n, 1]."""
    for name in storage.walk_files(model_dir):
        content = storage.read_bytes(storage.join(model_dir, name))
        if name == versions.GRAPH_FILE:
            saved = saved_model_pb2.SavedModel.FromString(content)
            _reshape_text(saved.meta_graphs[0])
            content = saved.SerializeToString()
        storage.write_bytes(storage.join(destination, name), content)


def _reshape_text(meta_graph: Any) -> None:
    for number, output in enumerate(meta_graph.signature_def[EXAMPLES_SIGNATURE].outputs.values()):
        if output.dtype != tf.string:
            continue
        with tf.Graph().as_default() as graph, tf.name_scope(f"as_column_{number}"):
            column = tf.reshape(tf.compat.v1.placeholder(tf.string), [-1, 1])
        _, shape, reshape = graph.as_graph_def().node
        reshape.input[0], output.name = output.name, column.name
        output.tensor_shape.CopyFrom(column.shape.as_proto())
        meta_graph.graph_def.node.extend([shape, reshape])


def _replace_default(names: Any) -> None:
    names[:] = [EXAMPLES_SIGNATURE if name in _DEFAULTS else name for name in names or [""]]
