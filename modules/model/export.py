"""One SavedModel that holds the feature logic, the network and the label's meaning."""

import posixpath
import tempfile
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
import tensorflow_transform as tft

from modules.model import hooks
from modules.model.card import CARD_FILE, DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE, ModelCard
from modules.model.fields import prediction_fields
from modules.model.rows import as_input
from modules.model.target import Target
from modules.preprocessing import raw, vocabularies
from modules.task import Task
from modules.task.inputs import SURVEY_FILE, Survey
from modules.tensors import Tensors, missing_value


def export(
    model: keras.Model, transform: tft.TFTransformOutput, task: Task, target: Target, folder: str
) -> None:
    graph_dir = transform.transform_savedmodel_dir
    with tf.io.gfile.GFile(posixpath.join(posixpath.dirname(graph_dir), SURVEY_FILE)) as file:
        card = ModelCard.of(task, target, Survey.model_validate_json(file.read()))
    with tempfile.TemporaryDirectory() as copy:
        _copy_folder(graph_dir, Path(copy))
        vocabularies.conceal(Path(copy))
        _save(model, tf.saved_model.load(copy), card, folder)
    tf.io.gfile.makedirs(posixpath.dirname(posixpath.join(folder, CARD_FILE)))
    with tf.io.gfile.GFile(posixpath.join(folder, CARD_FILE), "w") as file:
        file.write(card.model_dump_json())


def _save(model: keras.Model, transform: Any, card: ModelCard, folder: str) -> None:
    task, names = card.task, card.tensor_names
    key, label, kinds = task.key.column, task.label, task.features.kinds
    specs = raw.graph_specs(kinds, card.inputs)

    # Its arguments go by position, since a column's name may be no name in Python.
    @tf.function(autograph=False, input_signature=[list(specs.values())])
    def predict_canonical(columns: list[tf.Tensor]) -> Tensors:
        features = dict(zip(kinds, columns, strict=True))
        # The Transform graph passes the label through, so it wants one.
        features[label.column] = tf.fill(tf.shape(columns[0])[:1], missing_value(label.kind))
        transformed = {name: as_input(v) for name, v in transform.transform_fn(features).items()}
        del transformed[hooks.stored_label(task)]
        outputs = model(transformed, training=False)
        return prediction_fields(outputs, card.target, names[label.output])

    @tf.function(
        autograph=False, input_signature=[tf.TensorSpec([None], tf.string), [*specs.values()]]
    )
    def predict_raw(keys: tf.Tensor, columns: list[tf.Tensor]) -> Tensors:
        read = raw.canonical(dict(zip(kinds, columns, strict=True)), kinds, task.source)
        return {names[key]: tf.identity(keys), **predict_canonical([read[name] for name in kinds])}

    @tf.function(autograph=False)
    def predict(given: Tensors) -> Tensors:
        columns = [
            tf.sparse.from_dense(given[name]) if kind == "categories" else given[name]
            for name, kind in kinds.items()
        ]
        return predict_raw(given[key], columns)

    @tf.function(autograph=False, input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    def predict_examples(examples: tf.Tensor) -> Tensors:
        given = raw.parse_examples(examples, {**kinds, key: "category"}, card.inputs)
        return predict_raw(given[key], [given[name] for name in kinds])

    # All dense, as TF Serving's REST needs: sets are padded with empty strings.
    dense = {
        name: tf.TensorSpec(spec.shape, spec.dtype, names[name])
        for name, spec in {**specs, key: tf.TensorSpec([None], tf.string)}.items()
    }
    # Variables alone: saving Keras's own objects would trace every layer again.
    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    # All are traced here: saving would trace the functions that they share a second time.
    module.transform = transform
    module.predict_canonical = predict_canonical.get_concrete_function()
    signatures = {
        DEFAULT_SIGNATURE: predict.get_concrete_function(dense),
        EXAMPLES_SIGNATURE: predict_examples.get_concrete_function(),
    }
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, folder, signatures, options)


def _copy_folder(source: str, destination: Path) -> None:
    for parent, _, files in tf.io.gfile.walk(source):
        folder = destination / parent[len(source) :].strip("/")
        folder.mkdir(exist_ok=True)
        for name in files:
            tf.io.gfile.copy(posixpath.join(parent, name), str(folder / name))
