"""Several models as one, weighted by how they did on the validation rows."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
import scipy.optimize
import scipy.special
import tensorflow as tf

from modules.model import fields, linear
from modules.model.rows import Rows
from modules.model.target import Target
from modules.tensors import Tensors

# How much log-likelihood it takes to move the shares far from where they start.
_PRIOR_STRENGTH = 10
# A member with a smaller share is not worth its time in prediction, unless it guards the others.
_LEAST_SHARE = 0.1
# So many validation rows tell which of a family is best, and its others are left out for speed.
_TELLING_ROWS = 2500
_ROWS_A_MOMENT = 10
_USUAL_DISAGREEMENT = 0.999


class Member(NamedTuple):
    """What a family of models hands in. The model may since have learned the validation rows."""

    family: str
    name: str
    model: keras.layers.Layer
    validation_outputs: np.ndarray
    # Its share when the validation rows are too few to tell.
    prior: float


class Blend(keras.Model):
    def __init__(
        self, members: Sequence[Member], validation: Rows, target: Target, timed: bool
    ) -> None:
        super().__init__()
        discount = _discount(members, validation, target, timed)
        shares = _shares(members, validation, target, discount)
        if validation.size >= _TELLING_ROWS and not timed and len(members) > 2:
            best = {members[at].family: at for at in np.argsort(shares, kind="stable")}
            members = [members[at] for at in sorted(best.values())]
            shares = _shares(members, validation, target, discount)
        guarded = len(members) == 3 and not target.classes and not timed
        if not guarded:
            shares[shares < _LEAST_SHARE] = 0
        shares = (shares / shares.sum()).astype(np.float32)
        kept = [member for member, share in zip(members, shares, strict=True) if share]
        self._shares, self.models = shares[shares > 0], [member.model for member in kept]
        self.shares = {
            m.name: round(float(share), 3) for m, share in zip(kept, self._shares, strict=True)
        }
        outputs = np.stack([member.validation_outputs for member in kept])
        self._reach = None
        if guarded:
            distances = np.abs(outputs - np.median(outputs, axis=0)).max(axis=0)
            self._reach = float(np.quantile(distances, _USUAL_DISAGREEMENT))
        self.validation_outputs = self._combined(list(outputs)).numpy()
        self.built = True

    def call(self, features: Tensors, training: bool = False) -> tf.Tensor:
        return self._combined(
            [
                model(features, training=False)
                if isinstance(model, keras.Model)
                else model.call(features)
                for model in self.models
            ]
        )

    def _combined(self, outputs: list[tf.Tensor]) -> tf.Tensor:
        if self._reach is not None:
            # On an outlying row one model can be wildly off. The other two then hold it back.
            first, second, third = outputs
            middle = tf.clip_by_value(third, tf.minimum(first, second), tf.maximum(first, second))
            bounds = middle - self._reach, middle + self._reach
            outputs = [tf.clip_by_value(output, *bounds) for output in outputs]
        return tf.add_n([tf.multiply(o, s) for o, s in zip(outputs, self._shares, strict=True)])


def _shares(
    members: Sequence[Member], validation: Rows, target: Target, discount: float
) -> np.ndarray:
    outputs = np.stack([member.validation_outputs for member in members])
    prior = np.array([member.prior for member in members])
    prior, losses = prior / prior.sum(), linear.traced_losses(target)

    strength = _PRIOR_STRENGTH * discount

    def total(shares: np.ndarray) -> tuple[float, np.ndarray]:
        blended = tf.constant(np.tensordot(shares, outputs, 1), tf.float32)
        loss, slopes = losses(blended, validation.labels, validation.weights)
        return float(loss), np.tensordot(outputs, slopes.numpy(), 2)

    def cost(logits: np.ndarray) -> tuple[float, np.ndarray]:
        shares = scipy.special.softmax(logits)
        loss, slopes = total(shares)
        if not target.classes:
            # As a log-likelihood, with the noise as large as the errors show it to be.
            scale, loss = validation.size / 2, max(loss, 1e-20)
            loss, slopes = scale * np.log(loss), scale * slopes / loss
        loss -= strength * prior @ scipy.special.log_softmax(logits)
        return loss, shares * (slopes - shares @ slopes) + strength * (shares - prior)

    found = scipy.optimize.minimize(cost, np.log(prior), jac=True, method="L-BFGS-B")
    return scipy.special.softmax(found.x)


def _discount(members: Sequence[Member], validation: Rows, target: Target, timed: bool) -> float:
    """How many validation rows it takes to tell as much as one independent, ordinary row."""
    # Rows of one moment share its luck.
    rows = len(np.unique(validation.places)) * _ROWS_A_MOMENT if timed else validation.size
    if not target.classes and target.loss == "squared":
        # With long tails, a few errors decide the loss. Normal errors have a kurtosis of 3.
        outputs = np.mean([member.validation_outputs for member in members], axis=0)
        squares = np.square(fields.numbers(outputs, target) - validation.labels)
        squares = squares / target.deviation**2 + 1e-30
        rows = min(rows, 3 * squares.sum() ** 2 / np.sum(squares**2))
    return max(1.0, validation.size / rows)
