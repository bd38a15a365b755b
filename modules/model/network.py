"""The wide-and-deep model that follows from the transformed metadata."""

import keras
import numpy as np
import tensorflow as tf

from modules.blueprint import Blueprint, Sample
from modules.errors import InputError
from modules.model import deep, wide
from modules.model.layers import matrix
from modules.preprocessing import CROSSES, OUTPUTS, RANKS, SETS, WORDS
from modules.tensors import Tensors

EMBEDDING_SCALE = 0.3
OFFSET_GAIN, TRUST_GAIN = 3.0, 20.0
# One training row in this many sets the trust in text, and never teaches its terms.
TRUST_ROWS = 8


def build_model(blueprint: Blueprint) -> keras.Model:
    return WideAndDeep(blueprint)


class WideAndDeep(keras.Model):
    """Numbers go to the deep half, crosses and sparse ids to the wide, other indices to both."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        sample, outputs, settings = blueprint.sample(), blueprint.outputs, blueprint.settings
        # A vocabulary without an extra bucket gives -1 for an unseen value, so one is added here.
        complete = set(OUTPUTS) - set(blueprint.signed)
        self._unseen = {
            name: size for name, size in blueprint.sizes.items() if name not in complete
        }
        sizes = {name: size + (name in self._unseen) for name, size in blueprint.sizes.items()}
        sample = Sample(self._indexed(sample.features), sample.labels)
        self.bags, self.texts, self.embeddings, numeric = {}, {}, {}, []
        for name, values in blueprint.inputs.items():
            size, seen = sizes.get(name), sample.features[name]
            if size is None and (values.sparse or values.dtype == "string"):
                raise InputError(
                    f"The default model cannot take preprocess_fn's output '{name}'. Make it dense"
                    " numbers or vocabulary indices, or write a build_model."
                )
            if size is None:
                numeric.append(name)
            elif name == WORDS:
                self.texts[name] = wide.word_bag(seen, size, outputs)
            elif values.sparse and name != SETS:
                self.texts[name] = wide.term_bag(seen, size, outputs, sample.labels)
            else:
                self.bags[name] = wide.category_bag(seen, size, outputs)
                if name != CROSSES:
                    shape = size, settings.embedding_width
                    self.embeddings[name] = self.add_weight(shape=shape, initializer="uniform")

        self._numeric = [name for name in numeric if name != RANKS]
        if self._numeric:
            self._centre, self._scale = _standardisation(self._numbers(sample.features).numpy())
        self.ensemble = None
        if self._numeric or self.embeddings:
            width = self._deep_inputs(sample.features).shape[1]
            ranks = sample.features[RANKS].shape[1] if RANKS in numeric else 0
            self.ensemble = deep.Ensemble(width, ranks, outputs, settings, blueprint.training_rows)
            self.trust = self.add_weight(shape=(), initializer="zeros", name="trust")
        self.offset = self.add_weight(shape=(outputs,), initializer="zeros", name="offset")
        self.built = True

    def call(self, features: Tensors, training: bool = False) -> tf.Tensor:
        features = self._indexed(features)
        # `call` directly: Keras's wrapper adds only tracing time here.
        parts = [bag.call(features[name]) for name, bag in self.bags.items()]
        texts = [bag.call(features[name], training) for name, bag in self.texts.items()]
        if self.ensemble is not None:
            inputs = self._deep_inputs(features)
            parts.append(self.ensemble.call(inputs, features.get(RANKS), training))
            texts = [self._trusted(text, features, training) for text in texts]
        return tf.add_n(parts + texts) + OFFSET_GAIN * self.offset.value

    def _indexed(self, features: Tensors) -> Tensors:
        indexed = dict(features)
        for name in sorted(self._unseen.keys() & features.keys()):
            ids = getattr(features[name], "values", features[name])
            ids = tf.where(ids < 0, tf.cast(self._unseen[name], ids.dtype), ids)
            sparse = isinstance(features[name], tf.SparseTensor)
            indexed[name] = features[name].with_values(ids) if sparse else ids
        return indexed

    def _trusted(self, text: tf.Tensor, features: Tensors, training: bool) -> tf.Tensor:
        """Even useless text can memorise its rows, which would starve the other features.

        So its share of the output is learned from rows that its terms never learn from.
        """
        trust = tf.sigmoid(TRUST_GAIN * self.trust.value)
        if not training:
            return text * trust
        held_out = _row_hashes(features) % TRUST_ROWS == 0
        return tf.where(held_out, tf.stop_gradient(text) * trust, text * tf.stop_gradient(trust))

    def _numbers(self, features: Tensors) -> tf.Tensor:
        return tf.concat([matrix(features[name]) for name in self._numeric], axis=1)

    def _deep_inputs(self, features: Tensors) -> tf.Tensor:
        parts = [
            EMBEDDING_SCALE * _embedded(table.value, features[name])
            for name, table in self.embeddings.items()
        ]
        if self._numeric:
            parts.append((self._numbers(features) - self._centre) * self._scale)
        return tf.concat(parts, axis=1)


def _embedded(table: tf.Variable, ids: tf.Tensor | tf.SparseTensor) -> tf.Tensor:
    """Side by side for categories; for a set, the sum of its members over the root of its size."""
    if isinstance(ids, tf.SparseTensor):
        members = tf.gather(table, ids.values)
        return tf.math.unsorted_segment_sqrt_n(members, ids.indices[:, 0], ids.dense_shape[0])
    return matrix(tf.gather(table, ids))


def _standardisation(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What never varied in training, such as an unused missing flag, gets a scale of zero."""
    numbers = numbers.astype(np.float64)
    # The range keeps a rare flag from becoming huge.
    spread = np.maximum(numbers.std(axis=0), np.ptp(numbers, axis=0) / 6)
    scale = np.divide(1, spread, np.zeros_like(spread), where=np.ptp(numbers, axis=0) > 0)
    return numbers.mean(axis=0).astype(np.float32), scale.astype(np.float32)


def _row_hashes(features: Tensors) -> tf.Tensor:
    """`[n, 1]`."""
    columns = [
        tf.math.unsorted_segment_sum(values.values, values.indices[:, 0], values.dense_shape[0])
        if isinstance(values, tf.SparseTensor)
        else values
        for _, values in sorted(features.items())
    ]
    joined = tf.concat([matrix(column) for column in columns], axis=1)
    return tf.cast(tf.fingerprint(joined)[:, :1], tf.int32)
