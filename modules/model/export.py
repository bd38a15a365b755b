"""One SavedModel that holds the feature logic, the network and the label's meaning."""

import keras
import tensorflow as tf
import tensorflow_transform as tft

from modules.model.card import DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE, ModelCard
from modules.model.fields import prediction_fields
from modules.tensors import Tensors, dtype_of, missing_value, raw_feature_spec


def export(
    model: keras.Model, transform: tft.TFTransformOutput, card: ModelCard, folder: str
) -> None:
    task, names = card.task, card.tensor_names
    key, label = task.key.column, task.label
    kinds = {**task.features.kinds, key: "category"}
    transform_layer = transform.transform_features_layer()

    @tf.function(autograph=False)
    def predict(raw: Tensors) -> Tensors:
        features = {name: raw[name] for name in task.features.kinds}
        # The transform graph passes the label through, so it wants one.
        features[label.column] = tf.fill(tf.shape(raw[key]), missing_value(label.kind))
        transformed = dict(transform_layer(features))
        del transformed[label.column]
        outputs = model(transformed, training=False)
        fields = prediction_fields(outputs, card.target, names[label.output])
        return {names[key]: tf.identity(raw[key]), **fields}

    @tf.function(autograph=False, input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    def predict_examples(examples: tf.Tensor) -> Tensors:
        return predict(tf.io.parse_example(examples, raw_feature_spec(kinds)))

    specs = {
        name: tf.TensorSpec([None], dtype_of(kind), names[name]) for name, kind in kinds.items()
    }
    # Variables alone: saving Keras's own objects would trace every layer again.
    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    module.transform = tf.train.TrackableView(transform_layer).children(transform_layer)[
        "_saved_model_loader_tracked_dict"
    ]
    signatures = {
        DEFAULT_SIGNATURE: predict.get_concrete_function(specs),
        EXAMPLES_SIGNATURE: predict_examples,
    }
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, folder, signatures, options)
