"""Boosted trees, alone or correcting a linear model. Cross-validation says how far each goes."""

import collections
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.stats
import tensorflow as tf

from modules.errors import InputError
from modules.model import design as designs
from modules.model import folds, linear
from modules.model.blend import Member
from modules.model.clocks import Clocks
from modules.model.design import Design, Encoding
from modules.model.forest import Forest
from modules.model.layers import Fixed
from modules.model.linear import PENALTIES
from modules.model.target import Target
from modules.model.training_data import TrainingData
from modules.task.learning import ModelSection
from modules.tensors import Tensors

MAX_OUTPUTS = 20
# The trees learn from a sample of at most this many cells, which bounds their time and memory.
_MAX_CELLS, _MAX_ROWS = 3_000_000, 250_000
# Trees alone take this many times more: they gain more from rows, and a row takes less memory.
_MORE_FOR_TREES = 4
# Further folds are scored only while all of them together fit at most this many cells.
_FOLD_CELLS = 1_000_000
_LARGE_TABLE_ROWS = 12_000
# With few rows, a split's time goes on scanning all columns' bins, so a wide table's are coarser.
_MAX_BINS = 9000
_ROUNDS_A_CHECK, _PATIENCE_CHECKS = 5, 6
# The rate has doubled after this many rounds. Noisy data stops early, after fine steps, and clean
# data gets far with few trees, which keeps prediction fast.
_DOUBLING_ROUNDS, _HIGHEST_RATE = 200, 0.3
# The last trees are left out if they gain less than these shares of the loss and of all gain.
_SPARE_LOSS, _SPARE_GAIN = 0.004, 0.005
# Trees alone model the log of an amount that is this skewed.
_SKEWED = 1.0
# Under a time split, steady growth carries on to this multiple of the highest label.
_MOST_GROWTH = 100


class Boosted(Fixed):
    def __init__(self, design: Design, fit: "_Fit", target: Target) -> None:
        super().__init__()
        self.design, self.encodings = design, self.hold(fit.encoding.table)
        trees = fit.booster.dump_model()["tree_info"]
        self.forest = Forest(trees, target.outputs) if trees else None
        self._target, self._ceiling = target, fit.ceiling
        self._linear = fit.coefficients is not None
        if self._linear:
            self.slopes, self.offset, self.effects = map(self.hold, fit.linear_tables())

    def call(self, features: Tensors) -> tf.Tensor:
        numbers, basis, slots = self.design.call(features, self._linear)
        scores = tf.zeros([tf.shape(numbers)[0], self._target.outputs])
        if self._linear:
            effects = tf.reduce_sum(tf.gather(self.effects.value, slots), axis=1)
            scores += basis @ self.slopes.value + self.offset.value + effects
        if self.forest is not None:
            encoded = tf.gather(self.encodings.value, slots)
            scores += self.forest.call(designs.tree_matrix(numbers, encoded, self.design))
        return _as_outputs(scores, self._ceiling, self._target)


class Booster:
    """Holds the rows and their folds, for both kinds of model."""

    def __init__(
        self,
        data: TrainingData,
        target: Target,
        sizes: dict[str, int],
        clocks: Clocks | None,
        settings: ModelSection,
        seed: int,
    ) -> None:
        self.target, self.settings, self.seed = target, settings, seed
        sample = data.sample_rows()
        effects = designs.effects_of(sample.labels.numpy(), len(target.classes))
        self.design = Design(sample, effects, sizes, clocks)
        numbers, _, slots = self.design.call(sample.part(0, 1).features, linear=False)
        self.columns = max(1, numbers.shape[1] + slots.shape[1])
        width = self.columns * target.outputs
        self._linear_rows = min(_MAX_ROWS, _MAX_CELLS // width)
        fit = data.fit.first.part(0, _MORE_FOR_TREES * self._linear_rows)
        # More rows help only if the sample held all the others, or if they are the latest.
        self._refits = min(fit.size, self._linear_rows) == data.rows or data.places == "times"
        self._parts, self._validation_rows = (data.validation, fit), data.validation.size
        self.labels, self.weights, places = (
            np.concatenate([getattr(part, name) for part in self._parts])
            for name in ("labels", "weights", "places")
        )
        self.effects = designs.effects_of(self.labels, len(target.classes))
        self.hashes = places.astype(np.int64) if data.places == "groups" else self._row_hashes()
        most_folds = max(1, _FOLD_CELLS // (width * len(places)))
        validating = np.arange(len(places)) < self._validation_rows
        divided = (
            folds.by_time(validating, places)
            if data.places == "times"
            else folds.by_hash(validating, self.hashes)
        )
        self.folds = list(divided)[:most_folds]
        self.losses = linear.traced_losses(target)
        # An amount may be a product of effects rather than their sum. Then its log is modelled.
        self.is_amount = target.never_negative and target.loss == "squared"
        self.is_amount &= target.deviation > target.mean / 100 > 0
        self.as_counts = target.model_copy(update={"loss": "poisson"})
        self.count_losses = linear.traced_losses(self.as_counts) if self.is_amount else self.losses
        self.growth = _MOST_GROWTH if clocks else 1

    def fit(self, with_linear: bool, finish: bool) -> Callable[[], Member]:
        """Runs in any thread. What it returns builds Keras layers, so call that in the main one."""
        columns = self._columns(with_linear)
        count = len(columns.numbers)
        fits = [_Fit(self, columns, rows[rows < count], with_linear) for rows, _ in self.folds]
        held = [rows[rows < count] for _, rows in self.folds]
        penalty = None
        if with_linear:
            penalty = self._start_from_linear(fits, held)
        else:
            for fit in fits:
                fit.logarithmic = self.is_amount and scipy.stats.skew(self.labels) > _SKEWED
        rounds = self._boost(fits, held)
        fit, held_out = fits[0], fits[0].outputs(np.arange(self._validation_rows), rounds)
        share = 1 - np.mean([len(rows) for rows, _ in self.folds]) / len(self.labels)
        if self._refits and finish:
            fit = _Fit(self, columns, np.arange(count), with_linear)
            fit.logarithmic = fits[0].logarithmic
            if penalty is not None:
                (fit.coefficients,) = fit.linear_fits([penalty])
            fit.begin()
            fit.grow(min(round(rounds * (1 + share / 3)), self._most_rounds))
        while fit is fits[0] and fit.booster.current_iteration() > rounds:
            fit.booster.rollback_one_iter()
        name = "linear model with trees" if with_linear else "trees"
        prior = 0.35 if with_linear else 0.25
        return lambda: Member(
            "trees", name, Boosted(self.design, fit, self.target), held_out, prior
        )

    @property
    def _most_rounds(self) -> int:
        """A round has a tree for each output. Beside a small table's ensemble, trees are quick."""
        large = len(self.labels) > _LARGE_TABLE_ROWS
        return max(1, int(self.settings.trees / self.target.outputs ** (0.8 if large else 0.5)))

    def _start_from_linear(self, fits: list["_Fit"], held: list[np.ndarray]) -> float:
        """Gives each fold the best kind of linear model, and returns its penalty."""
        totals: dict[tuple[bool, float], float] = collections.defaultdict(float)
        found: dict[tuple[bool, float], list[np.ndarray]] = collections.defaultdict(list)
        for fit, rows in zip(fits, held, strict=True):
            basis = fit.basis(rows)
            truth = tf.constant(self.labels[rows]), tf.constant(self.weights[rows])
            for fit.logarithmic in (False, True) if self.is_amount else (False,):
                for penalty, weights in zip(PENALTIES, fit.linear_fits(PENALTIES), strict=True):
                    scores = tf.constant(basis @ weights[:-1] + weights[-1])
                    loss = self.losses(_as_outputs(scores, fit.ceiling, self.target), *truth)[0]
                    totals[fit.logarithmic, penalty] += np.nan_to_num(loss, nan=np.inf)
                    found[fit.logarithmic, penalty].append(weights)
        best = min(totals, key=totals.__getitem__)
        for fit, weights in zip(fits, found[best], strict=True):
            fit.logarithmic, fit.coefficients = best[0], weights
        return best[1]

    def _boost(self, fits: list["_Fit"], held: list[np.ndarray]) -> int:
        """Grows all folds' trees in step, and returns the best number of rounds."""
        for fit, rows in zip(fits, held, strict=True):
            fit.begin(rows)
        totals: list[float] = []
        while True:
            scores = [fit.booster.eval_valid()[0][2] for fit in fits]
            totals.append(np.dot(scores, [self.weights[rows].sum() for rows in held]))
            best = int(np.argmin(np.nan_to_num(totals, nan=np.inf)))
            grown = (len(totals) - 1) * _ROUNDS_A_CHECK
            if len(totals) - best > _PATIENCE_CHECKS or grown >= self._most_rounds:
                spare = min(
                    _SPARE_LOSS * abs(totals[best]), _SPARE_GAIN * (totals[0] - totals[best])
                )
                return int(np.argmax(np.array(totals) <= totals[best] + spare)) * _ROUNDS_A_CHECK
            for fit in fits:
                fit.grow(_ROUNDS_A_CHECK)

    def _columns(self, with_linear: bool) -> designs.Columns:
        validation, fit = self._parts
        parts = [
            self.design.call(rows.features, with_linear)
            for part in (validation, fit.part(0, self._linear_rows) if with_linear else fit)
            for rows in part.slices(most_rows=_MAX_ROWS)
        ]
        joined = (None if v[0] is None else np.concatenate(v) for v in zip(*parts, strict=True))
        return designs.Columns(*joined)

    def _row_hashes(self) -> np.ndarray:
        """Equal rows share a fold, so that none is scored on a copy of itself."""
        numbers, _, slots = self._columns(with_linear=False)
        values = np.c_[numbers, slots, self.labels, np.full(len(slots), self.seed)]
        return tf.fingerprint(values).numpy().view("<u4")[:, 0].astype(np.int64)


class _Fit:
    """The encoding, the linear model and the trees, as learned from some of the rows."""

    def __init__(
        self, source: Booster, columns: designs.Columns, rows: np.ndarray, with_linear: bool
    ) -> None:
        self._source, self._columns, self._rows, self._linear = source, columns, rows, with_linear
        slots = columns.slots[rows]
        effects = source.effects[rows]
        if with_linear and slots.size:
            # A category's mean is far steadier once the numbers have explained their part.
            effects = linear.residuals(columns.basis[rows], effects)
        learned = effects, source.weights[rows] + 1e-9, source.hashes[rows]
        self.encoding = Encoding.fit(slots, *learned, source.design)
        self._few = designs.has_few_levels(source.design)
        self._indicated = np.unique(slots[:, self._few])
        self.coefficients: np.ndarray | None = None
        self.logarithmic = False

    @property
    def ceiling(self) -> float | None:
        """The highest log of a prediction over the mean, if logs are what is modelled."""
        source = self._source
        highest = source.growth * source.labels.max()
        # Rounded, so that the model does not hold one row's label.
        return (
            math.ceil(10 * math.log(highest / source.target.mean)) / 10
            if self.logarithmic
            else None
        )

    def linear_fits(self, penalties: Any) -> Iterator[np.ndarray]:
        source, rows = self._source, self._rows
        learned = source.labels[rows], source.weights[rows] + np.float32(1e-9)
        target = source.as_counts if self.logarithmic else source.target
        losses = source.count_losses if self.logarithmic else source.losses
        return linear.fits(self.basis(), *learned, target, losses, penalties)

    def basis(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Of other rows, or by default of those that it learns from. So for `_matrix`."""
        encoded, rows = self._encoded(rows)
        indicators = np.zeros((len(rows), len(self._indicated) + 1), np.float32)
        places = np.full(len(self.encoding.table), -1)
        places[self._indicated] = np.arange(len(self._indicated))
        np.put_along_axis(indicators, places[self._columns.slots[rows][:, self._few]], 1, axis=1)
        means = 2 * encoded[:, ~self._few, :-1].reshape(len(rows), -1)
        return np.c_[self._columns.basis[rows], indicators[:, :-1], means]

    def linear_tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights of the design's basis, the offset, and the whole effect of each category."""
        assert self.coefficients is not None
        ends = np.cumsum([self._columns.basis.shape[1], len(self._indicated)])
        slopes, own, of_means = np.split(self.coefficients[:-1], ends)
        effects = np.zeros((len(self.encoding.table), slopes.shape[1]), np.float32)
        effects[self._indicated] = own
        means = 2 * self.encoding.table[:, :-1]
        of_means = of_means.reshape(-1, means.shape[1], slopes.shape[1])
        for slots, weights in zip(self._columns.slots.T[~self._few], of_means, strict=True):
            effects[slots] = means[slots] @ weights
        return slopes, self.coefficients[-1], effects

    def begin(self, held: np.ndarray | None = None) -> None:
        lightgbm, parameters = _lightgbm(), self._parameters()
        learned = lightgbm.Dataset(**self._dataset(None), params=parameters)
        self.booster = lightgbm.Booster(parameters, learned)
        self._rate, self._rounds = parameters["learning_rate"], 0
        self._can_split = any(map(learned.feature_num_bin, range(learned.num_feature())))
        if held is not None:
            self.booster.add_valid(
                learned.create_valid(**self._dataset(held), params=parameters), "held out"
            )

    def grow(self, rounds: int) -> None:
        for _ in range(rounds if self._can_split else 0):
            if self._rounds % (_ROUNDS_A_CHECK * 5) == 0:
                rate = self._rate * (1 + self._rounds / _DOUBLING_ROUNDS)
                self.booster.reset_parameter({"learning_rate": min(rate, _HIGHEST_RATE)})
            self.booster.update()
            self._rounds += 1

    def outputs(self, rows: np.ndarray, rounds: int) -> np.ndarray:
        scores = self._start(rows)
        if rounds:
            found = self.booster.predict(self._matrix(rows), 0, rounds, True, num_threads=1)
            scores = scores + found.reshape(scores.shape).astype(np.float32)
        return np.asarray(_as_outputs(scores, self.ceiling, self._source.target))

    def _encoded(self, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        if rows is None:
            return self.encoding.fitted, self._rows
        return self.encoding.table[self._columns.slots[rows]], rows

    def _matrix(self, rows: np.ndarray | None) -> np.ndarray:
        encoded, rows = self._encoded(rows)
        numbers = self._columns.numbers[rows]
        return designs.tree_matrix(numbers, encoded, self._source.design).numpy()

    def _start(self, rows: np.ndarray | None) -> np.ndarray:
        if self.coefficients is not None:
            return self.basis(rows) @ self.coefficients[:-1] + self.coefficients[-1]
        count = len(self._rows if rows is None else rows)
        return np.zeros((count, self._source.target.outputs), np.float32)

    def _dataset(self, rows: np.ndarray | None) -> dict[str, Any]:
        target, chosen = self._source.target, self._rows if rows is None else rows
        labels, start = self._source.labels[chosen], self._start(rows) + (target.prior_logits or 0)
        if self.logarithmic or target.loss == "poisson":
            labels = labels / target.mean
        elif not target.classes:
            labels = (labels - target.baseline) / target.deviation
        return {
            "data": self._matrix(rows),
            "label": labels,
            "weight": self._source.weights[chosen] + 1e-9,
            "init_score": start if target.outputs > 1 else start[:, 0],
        }

    def _parameters(self) -> dict[str, Any]:
        source, rows = self._source, len(self._source.labels)
        large, settings = rows > _LARGE_TABLE_ROWS, source.settings
        usual_rows = 20 if large else 8 if self._linear else 5
        return {
            **_objective(source.target, self.logarithmic),
            "learning_rate": settings.tree_rate or (0.1 if large else 0.05),
            "num_leaves": settings.leaves or (31 if large else 15),
            "min_data_in_leaf": settings.leaf_rows or usual_rows,
            "feature_fraction_bynode": settings.column_share,
            "bagging_fraction": 0.8,
            "bagging_freq": int(rows >= 50),
            "lambda_l2": 3,
            "max_bin": 255 if large else min(127, _MAX_BINS // source.columns),
            "feature_pre_filter": False,
            "seed": source.seed % 2**30 + self._linear,
            # One thread gives the same trees on any machine. The two kinds grow side by side.
            "num_threads": 1,
            "force_col_wise": True,
            "verbose": -1,
        }


def _objective(target: Target, logarithmic: bool) -> dict[str, Any]:
    if target.classes:
        many = {"objective": "multiclass", "num_class": target.outputs}
        return {"objective": "binary"} if target.binary else many
    if logarithmic or target.loss == "poisson":
        metric = "l2" if logarithmic else "poisson"
        return {"objective": "poisson", "metric": metric, "poisson_max_delta_step": 0.3}
    if target.loss == "squared":
        return {"objective": "l2"}
    return {"objective": "quantile", "alpha": target.quantile or 0.5}


def _as_outputs(scores: tf.Tensor, ceiling: float | None, target: Target) -> tf.Tensor:
    if ceiling is None:
        return scores
    return tf.math.expm1(tf.minimum(scores, ceiling)) * (target.mean / target.deviation)


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            "LightGBM cannot find OpenMP. Install it (`apt install libgomp1`, `dnf install libgomp`"
            ' or `brew install libomp`), or set model.families = ["network"].'
        ) from error
    return lightgbm
