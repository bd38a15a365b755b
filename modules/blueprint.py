"""What a `build_model` function is given."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from modules.task.learning import ModelSection
from modules.tensors import Tensors


@dataclass(frozen=True)
class Sample:
    """Rows of the fit part: all of a small table, and a bounded number of a large one."""

    features: Tensors
    # `[n]`: the standardised label, or the index of the class.
    labels: np.ndarray


@dataclass(frozen=True)
class Blueprint:
    """The model maps `inputs` to `[n, outputs]`: a standardised label, or logits of classes."""

    # One Keras input for each output of `preprocess_fn`.
    inputs: dict[str, keras.KerasTensor]
    # How many values each vocabulary index or bucket can take.
    sizes: dict[str, int]
    outputs: int
    settings: ModelSection
    training_rows: int
    # Reads training rows, for a layer that adapts to them.
    sample: Callable[[], Sample]
    # The Tuner's choices, other than settings. Empty without a Tuner.
    hyperparameters: Mapping[str, Any] = field(default_factory=dict)
    # The indices that are -1 for an unseen value, since their vocabulary has no bucket for it.
    signed: Collection[str] = ()

    @classmethod
    def from_metadata(
        cls,
        transform: tft.TFTransformOutput,
        label: str,
        outputs: int,
        settings: ModelSection,
        rows: int,
        sample: Callable[[], Sample],
    ) -> "Blueprint":
        specs = transform.transformed_feature_spec()
        inputs = {
            name: _keras_input(name, spec) for name, spec in sorted(specs.items()) if name != label
        }
        domains = {
            name: domain
            for name, domain in transform.transformed_domains().items()
            if name in inputs and getattr(domain, "is_categorical", False)
        }
        sizes = {name: domain.max + 1 for name, domain in domains.items()}
        signed = [name for name, domain in domains.items() if domain.min < 0]
        return cls(inputs, sizes, outputs, settings, rows, sample, signed=signed)


def _keras_input(name: str, spec: tf.io.FixedLenFeature | tf.io.VarLenFeature) -> keras.KerasTensor:
    sparse = not isinstance(spec, tf.io.FixedLenFeature)
    shape = (None,) if sparse else tuple(spec.shape)
    return keras.Input(shape, dtype=spec.dtype.name, sparse=sparse, name=name.replace("/", "_"))
