"""A linear model with an L2 penalty, for any of the losses."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.linalg
import scipy.optimize
import tensorflow as tf

from modules.model import objective
from modules.model.target import Target

# Each is about the number of rows that it takes to bring a weight halfway from zero.
PENALTIES = (3000, 600, 120, 25, 2)
_ITERATIONS = 25

# From outputs, labels and weights: the total loss, and its gradient for each output.
Losses = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[tf.Tensor, tf.Tensor]]


def traced_losses(target: Target) -> Losses:
    def losses(outputs: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, ...]:
        with tf.GradientTape() as tape:
            tape.watch(outputs)
            rows = objective.row_losses(outputs, labels, target) * weights
        return tf.reduce_sum(tf.cast(rows, tf.float64)), tape.gradient(rows, outputs)

    labels = tf.TensorSpec([None], tf.int64 if target.classes else tf.float64)
    return tf.function(losses, autograph=False).get_concrete_function(
        tf.TensorSpec([None, target.outputs]), labels, tf.TensorSpec([None])
    )


def fits(
    basis: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    target: Target,
    losses: Losses,
    penalties: Sequence[float] = PENALTIES,
) -> Iterator[np.ndarray]:
    """For each penalty, `[columns + 1, outputs]` coefficients, of which the last is the offset."""
    centre = np.average(basis, axis=0, weights=weights).astype(np.float32)
    centred = np.c_[basis - centre, np.ones(len(basis), np.float32)]
    curvature, unit = _curvature(target)
    gram = (centred.T @ (centred * weights[:, None])).astype(np.float64) * curvature
    solution = np.zeros((centred.shape[1], target.outputs))
    constants = tf.constant(labels), tf.constant(weights)
    for penalty in penalties:
        ridge = np.append(np.full(len(centre), penalty * unit), 1e-3)[:, None]
        # In these coordinates the loss is nearly round, so L-BFGS needs few steps.
        root = scipy.linalg.cholesky(gram + np.diag(ridge[:, 0] + 1e-5 * gram.diagonal()))

        def loss(flat: np.ndarray, root: np.ndarray = root, ridge: np.ndarray = ridge) -> tuple:
            trial = scipy.linalg.solve_triangular(root, flat.reshape(len(root), -1))
            total, slopes = losses(tf.constant(centred @ trial.astype(np.float32)), *constants)
            gradient = centred.T @ slopes.numpy() + ridge * trial
            rounded = scipy.linalg.solve_triangular(root, gradient, "T", check_finite=False)
            return float(total) + np.sum(ridge * trial**2) / 2, rounded.ravel()

        options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
        found = scipy.optimize.minimize(
            loss, (root @ solution).ravel(), jac=True, method="L-BFGS-B", options=options
        )
        solution = scipy.linalg.solve_triangular(root, found.x.reshape(solution.shape))
        yield np.r_[solution[:-1], solution[-1:] - centre @ solution[:-1]].astype(np.float32)


def residuals(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """What least squares leaves of `values`, but for their mean."""
    centred = basis - basis.mean(axis=0)
    gram = centred.T @ centred + PENALTIES[2] * np.eye(basis.shape[1])
    return values - centred @ np.linalg.solve(gram, centred.T @ values)


def _curvature(target: Target) -> tuple[float, float]:
    """A row's second derivative at the baseline, and that of the row that penalties count in."""
    if target.classes:
        return float(np.mean([share * (1 - share) for share in target.shares])), 0.25
    curvature = 2 * (target.mean / target.deviation) ** 2 if target.loss == "poisson" else 2
    return curvature, curvature
