"""What training minimises."""

import numpy as np
import tensorflow as tf

from modules.errors import InputError
from modules.model.rows import Rows
from modules.model.target import Target
from modules.task.label import Label


def row_losses(outputs: tf.Tensor, labels: tf.Tensor, target: Target) -> tf.Tensor:
    """`[n]`. A number's loss is on the standardised scale, so that one learning rate suits all."""
    if target.classes:
        logits = outputs + target.prior_logits
        if target.binary:
            truth = tf.cast(labels, logits.dtype)
            return tf.nn.sigmoid_cross_entropy_with_logits(truth, logits[:, 0])
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    values = outputs[:, 0]
    if target.loss == "poisson":
        ratio = tf.cast(labels / target.mean, values.dtype)
        deviance = 2 * (tf.exp(values) - ratio - ratio * values + tf.math.xlogy(ratio, ratio))
        return deviance * (target.mean / target.deviation) ** 2
    errors = tf.cast((labels - target.baseline) / target.deviation, values.dtype) - values
    if target.loss == "squared":
        return tf.square(errors)
    quantile = target.quantile or 0.5
    return 2 * tf.maximum(quantile * errors, (quantile - 1) * errors)


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    order = np.argsort(values, kind="stable")
    totals = np.cumsum(weights[order], dtype=np.float64)
    return float(values[order][min(np.searchsorted(totals, share * totals[-1]), len(values) - 1)])


def refined(target: Target, label: Label, sample: Rows, lowest: float) -> Target:
    """Adds what the statistics lack: weights, full precision and the label's settings."""
    labels, weights = sample.labels.numpy(), sample.weights.numpy().astype(np.float64)
    if label.threshold and not target.binary:
        raise InputError(
            f"label.threshold needs two classes, and '{label.column}' has {len(target.classes)}."
            " Remove it."
        )
    if target.classes:
        # One more row of average weight keeps every share above zero.
        totals, counts = (np.bincount(labels, w, len(target.classes)) + 1 for w in (weights, None))
        shares = np.array(target.shares) * totals / counts
        return target.model_copy(update={"shares": (shares / shares.sum()).tolist()})
    mean = float(np.average(labels, weights=weights))
    if label.loss == "poisson" and (lowest < 0 or mean == 0):
        raise InputError(
            f"label.loss = \"poisson\" is for counts and amounts, but '{label.column}' is"
            f" {'negative in some' if lowest < 0 else 'zero in all'} rows. Choose another loss."
        )
    by_rank = label.loss in ("absolute", "quantile")
    return Target(
        mean=mean,
        deviation=float(np.average((labels - mean) ** 2, weights=weights)) ** 0.5 or 1.0,
        loss=label.loss,
        quantile=label.quantile,
        best_constant=weighted_quantile(labels, weights, label.quantile or 0.5)
        if by_rank
        else None,
        never_negative=lowest >= 0,
    )
