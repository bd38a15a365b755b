"""The transformed examples, as training and model building see them."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from modules.blueprint import Sample
from modules.model.target import Target

SAMPLE_ROWS = 100_000
SAMPLE_VALUES = 8_000_000
_SAMPLE_BATCH_ROWS = 1024


@dataclass(frozen=True)
class TrainingData:
    # Endless shuffled batches of (features, label) from the fit part, given their size.
    batches: Callable[[int], tf.data.Dataset]
    # The same, from the fit and validation parts together.
    all_batches: Callable[[int], tf.data.Dataset]
    validation: tf.data.Dataset
    rows: int


def sample_of(data: TrainingData, target: Target) -> Sample:
    wanted = min(data.rows, SAMPLE_ROWS)
    count = -(-wanted // _SAMPLE_BATCH_ROWS)
    batches, values = [], 0
    for features, labels in data.batches(wanted // count).take(count):
        batches.append((features, encoded_labels(labels, target)))
        values += sum(int(tf.size(getattr(part, "values", part))) for part in features.values())
        if values > SAMPLE_VALUES:
            break
    features, labels = tf.nest.map_structure(_joined, *batches)
    return Sample(features, labels.numpy())


def encoded_labels(labels: tf.Tensor, target: Target) -> tf.Tensor:
    if target.classes:
        return tf.argmax(tf.equal(labels[:, None], target.classes), axis=1)
    return (labels - target.mean) / target.deviation


def _joined(*parts: tf.Tensor) -> tf.Tensor:
    if isinstance(parts[0], tf.SparseTensor):
        return tf.sparse.concat(0, list(parts), expand_nonconcat_dims=True)
    return tf.concat(parts, axis=0)
