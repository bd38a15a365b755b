"""The module that a user of stock TFX would write."""

import functools
from typing import Any

import keras
import tensorflow as tf
import tensorflow_transform as tft
from tfx.components.trainer.fn_args_utils import FnArgs
from tfx_bsl.public import tfxio

from modules.blueprint import Blueprint
from modules.model import hooks, training
from modules.model.network import WideAndDeep
from modules.model.rows import Rows
from modules.model.target import Target
from modules.model.training_data import TrainingData, sample_of
from modules.task import Task
from modules.tensors import Tensors, missing_value


def preprocessing_fn(inputs: dict[str, Any], custom_config: dict[str, Any]) -> Tensors:
    """CsvExampleGen guesses types, and a column with blanks arrives sparse."""
    task = Task.from_sections(custom_config["task"])
    columns = {}
    for name, kind in task.learning_columns.items():
        values = inputs[name]
        if kind == "number":
            values, blank = tf.cast(values, tf.float32), missing_value("number")
        else:
            values, blank = (values if values.dtype == tf.string else _as_text(values)), ""
        if isinstance(values, tf.SparseTensor):
            shape = [values.dense_shape[0], 1]
            values = tf.sparse.to_dense(
                tf.SparseTensor(values.indices, values.values, shape), blank
            )
        columns[name] = tf.reshape(values, [-1])
    return hooks.preprocess(task, columns)


def run_fn(arguments: FnArgs) -> None:
    config = arguments.custom_config
    task, transform = (
        Task.from_sections(config["task"]),
        tft.TFTransformOutput(arguments.transform_output),
    )
    label, binary = task.label.column, task.label.type == "class"

    def dataset(files: list[str], size: int) -> tf.data.Dataset:
        options = tfxio.TensorFlowDatasetOptions(batch_size=size, label_key=label)
        schema = transform.transformed_metadata.schema
        return arguments.data_accessor.tf_dataset_factory(files, options, schema).repeat()

    batches = functools.partial(dataset, arguments.train_files)
    validation = dataset(arguments.eval_files, task.train.batch_size).take(arguments.eval_steps)

    def rows(files: list[str], steps: int) -> Rows:
        size = min(config["rows"], steps * task.train.batch_size)
        features, labels = next(iter(dataset(files, size)))
        columns = {
            name: tf.RaggedTensor.from_sparse(values)
            if isinstance(values, tf.SparseTensor)
            else values
            for name, values in features.items()
        }
        return Rows.of(columns, labels.numpy().ravel().astype("int64" if binary else "float64"))

    @functools.cache
    def data() -> TrainingData:
        return TrainingData.in_memory(
            rows(arguments.train_files, arguments.train_steps),
            rows(arguments.eval_files, arguments.eval_steps),
        )

    target = Target(classes=["0", "1"], shares=[0.5, 0.5]) if binary else Target()
    blueprint = Blueprint.from_metadata(
        transform, label, 1, task.model, config["rows"], lambda: sample_of(data(), target)
    )
    model = hooks.build_model(task, blueprint)
    if isinstance(model, WideAndDeep):
        # Keras's Adam would rewrite this model's large tables at every step, which is no fair
        # baseline. So it gets tfxpress's own loop.
        training.train(model, target, data(), task.train)
    else:
        model.compile(
            keras.optimizers.Adam(task.train.learning_rate), "mse", steps_per_execution=50
        )
        model.fit(
            batches(task.train.batch_size),
            steps_per_epoch=arguments.train_steps,
            validation_data=validation,
            verbose=0,
        )

    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    module.transform = transform.transform_features_layer()

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    def serve(examples: tf.Tensor) -> Tensors:
        features = dict(
            module.transform(tf.io.parse_example(examples, transform.raw_feature_spec()))
        )
        del features[label]
        outputs = model(features)
        return {"outputs": tf.sigmoid(outputs) if binary else outputs}

    tf.saved_model.save(module, arguments.serving_model_dir, {"serving_default": serve})


def _as_text(values: Any) -> Any:
    if isinstance(values, tf.SparseTensor):
        return values.with_values(tf.strings.as_string(values.values))
    return tf.strings.as_string(values)
