"""The default model and the label's settings, on synthetic arrays."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from modules.errors import InputError
from modules.model import decisions, fields, fitting
from modules.model.warm_start import WarmStart
from modules.task.label import WantedPrecision, WantedRecall
from tests.modules.model.problems import predicted, problem_of

SHORT = {"train": {"max_steps": 150}, "model": {"families": ["network", "trees"], "trees": 150}}
TREES = {"model": {"families": ["trees"], "trees": 60}}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth[-len(found) :]) ** 2))


def test_the_blend_learns_steps_and_many_categories_and_repeats_itself(random):
    x, ids = random.normal(size=(3000, 2)), random.integers(0, 100, (3000, 1))
    truth = 3 * (x[:, 0] > 0.5) + x[:, 1] + random.normal(size=100)[ids[:, 0]]
    labels = truth + random.normal(0, 0.5, 3000)
    (first, fitted), (second, _) = (
        predicted({"numbers": x, "categories": ids}, labels, 2500, **SHORT) for _ in range(2)
    )
    assert rmse(first["y"], truth) < 0.3
    assert len(fitted.history.blend) > 1
    assert sum(fitted.history.blend.values()) == pytest.approx(1, abs=0.01)
    np.testing.assert_array_equal(first["y"], second["y"])


@pytest.mark.parametrize("family", ["network", "trees"])
def test_sets_vectors_and_unseen_indices_are_learned(random, family):
    held, vectors = random.random((1500, 20)) < 0.3, random.normal(size=(1500, 8))
    sets = tf.ragged.constant([np.flatnonzero(row).tolist() for row in held], tf.int64).to_sparse()
    index = random.integers(-1, 3, (1500, 1))
    labels = 2.0 * held[:, 3] - held[:, 7] + vectors[:, 5] + 2 * (index[:, 0] == -1)
    features = {"sets": sets, "vectors": vectors, "own_index": index}
    found, _ = predicted(features, labels, 1200, **SHORT | {"model": {"families": [family]}})
    assert rmse(found["y"], labels) < 0.25


def test_categories_alone_are_learned_and_a_groups_own_label_is_not(random):
    groups, colours = np.repeat(np.arange(150), 10), random.integers(0, 3, 1500)
    labels = 2 * colours + random.normal(size=150)[groups]
    features = {"categories": np.c_[groups, 300 + colours]}
    found, _ = predicted(features, labels, 1200, places=groups, kind="groups", **TREES)
    assert rmse(found["y"], 2.0 * colours) < 0.3


def test_text_alone_is_left_to_the_network(random):
    labels = random.choice(["no", "yes"], 300)
    terms = tf.ragged.constant([[int(label == "yes")] for label in labels], tf.int64).to_sparse()
    found, fitted = predicted({"terms": terms}, labels, 250, **SHORT)
    assert not fitted.history.blend
    assert np.array_equal(found["y"].astype(str), labels[250:])


def test_a_label_far_from_zero_keeps_its_precision(random):
    x = random.normal(size=(1000, 1))
    labels = 1.7e9 + 30 * x[:, 0]
    found, _ = predicted({"numbers": x}, labels, 800, **TREES)
    assert rmse(found["y"], labels) < 1


def test_a_label_that_is_never_negative_gets_no_negative_prediction(random):
    x = np.r_[random.uniform(0, 1, (500, 1)), [[-3.0]]]
    found, _ = predicted({"numbers": x}, np.abs(x[:, 0]), 400, train={"max_steps": 100})
    assert found["y"].min() == 0


def test_one_event_in_two_hundred_is_learned_and_predicted(random):
    x = random.normal(size=(40_000, 6))
    chances = 1 / (1 + np.exp(5.8 - x[:, 0]))
    labels = np.where(random.random(len(x)) < chances, "yes", "no")
    found, fitted = predicted({"numbers": x}, labels, 30_000, {"threshold": "f1"})
    assert np.corrcoef(np.log(found["probability"]), x[30_000:, 0])[0, 1] > 0.9
    assert found["probability"].mean() == pytest.approx(0.005, rel=0.25)
    assert 0.005 < fitted.target.threshold < 0.1
    assert np.array_equal(found["y"] == b"yes", found["probability"] > fitted.target.threshold)
    assert b"yes" in found["y"]


@pytest.mark.parametrize("settings", [TREES, {"train": {"max_steps": 300}}])
def test_a_trend_carries_on(random, settings):
    days = np.arange(1000.0)
    scaled = (days[:, None] - 400) / 200
    labels = 100 + days + random.normal(0, 5, 1000)
    features = {"numbers": scaled / np.sqrt(1 + (scaled / 6) ** 2)}
    found, _ = predicted(features, labels, 800, places=days, kind="times", **settings)
    assert rmse(found["y"], labels) < 10


def test_growth_by_a_steady_share_carries_on(random):
    days = np.arange(1000.0)
    scaled = (days[:, None] - 400) / 200
    labels = 100 * np.exp(0.003 * days) + random.normal(0, 5, 1000)
    features = {"numbers": scaled / np.sqrt(1 + (scaled / 6) ** 2)}
    found, _ = predicted(features, labels, 800, places=days, kind="times", **TREES)
    assert rmse(found["y"], labels) < 30


def test_days_are_not_learned_by_heart(random):
    days, x = np.repeat(np.arange(100), 40), random.normal(size=4000)
    labels = x + random.normal(size=100)[days]
    features = {"numbers": np.c_[x, days / 30]}
    found, _ = predicted(features, labels, 3200, places=days, kind="times", **SHORT)
    assert np.std(found["y"] - x[3200:]) < 0.25


@pytest.mark.parametrize("family", ["network", "trees"])
@pytest.mark.parametrize(
    ("label", "multiple"),
    [
        ({"loss": "absolute"}, np.log(2)),
        ({"loss": "quantile", "quantile": 0.9}, np.log(10)),
        ({"loss": "poisson"}, 1),
    ],
)
def test_each_loss_gives_its_own_statistic(random, family, label, multiple):
    x = random.integers(1, 4, (4500, 1)).astype(float)
    labels = random.exponential(x[:, 0])
    found, _ = predicted(
        {"numbers": x}, labels, 4000, label, **SHORT | {"model": {"families": [family]}}
    )
    np.testing.assert_allclose(found["y"], multiple * x[4000:, 0], rtol=0.12)


def test_rows_count_by_their_weight(random):
    x, heavy = random.normal(size=(2000, 1)), random.random(2000) < 0.5
    labels, weights = np.where(heavy, 1, -1) * x[:, 0], np.where(heavy, 1.8, 0.2)
    found, _ = predicted({"numbers": x}, labels, 1800, weights=weights, **SHORT)
    assert rmse(found["y"], 0.8 * x[:, 0]) < 0.12


def test_an_interval_covers_and_widens_with_the_noise(random):
    x = random.uniform(-1, 1, (9000, 2))
    labels = 5 * x[:, 0] + random.normal(size=9000) * np.where(x[:, 1] > 0, 4, 1)
    found, _ = predicted({"numbers": x}, labels, 6000, {"interval": 0.9}, **TREES)
    inside = (found["lower"] <= labels[6000:]) & (labels[6000:] <= found["upper"])
    noisy, widths = x[6000:, 1] > 0, found["upper"] - found["lower"]
    # Bounds of one width would cover 80% of the noisy rows and all of the others.
    assert inside.mean() == pytest.approx(0.9, abs=0.025)
    assert (inside[noisy].mean(), inside[~noisy].mean()) == pytest.approx((0.9, 0.9), abs=0.06)
    assert widths[noisy].mean() / widths[~noisy].mean() == pytest.approx(4, rel=0.2)


def test_a_threshold_gives_the_wanted_precision_or_recall():
    chances, positive = np.linspace(0.95, 0.05, 10), np.array([0, 1, 1, 1, 0, 0, 1, 0, 0, 0])

    def threshold(wanted):
        return decisions.chosen_threshold(wanted, chances, positive, np.ones(10))

    assert threshold(0.25) == 0.25
    assert threshold(WantedPrecision(precision=0.6)) == pytest.approx(0.6)
    assert threshold(WantedRecall(recall=0.9)) == pytest.approx(0.3)
    with pytest.raises(InputError, match=r"The highest is 0\.75"):
        threshold(WantedPrecision(precision=0.9))


@pytest.mark.parametrize("rows", [3, 12])
@pytest.mark.parametrize("labels", [np.arange(14.0), np.zeros(14), np.array(["a", "b", "c"] * 5)])
def test_a_handful_of_rows_gives_a_model(labels, rows):
    x = np.arange(len(labels), dtype=float)[:, None]
    found, _ = predicted({"numbers": x}, labels, rows, **TREES)
    assert np.isfinite(found.get("probability", found["y"])).all()


def test_a_warm_start_keeps_what_each_category_taught_when_the_vocabulary_changes(random):
    shops, effects = random.integers(0, 30, (2000, 1)), random.normal(size=30)
    labels = effects[shops[:, 0]]

    def fit(vocabulary, steps, base=None, **sections):
        ids = np.argsort(vocabulary)[shops]
        problem, others = problem_of(
            {"categories": ids}, labels, 1500, train={"max_steps": steps}, **sections
        )
        problem = dataclasses.replace(problem, vocabularies={"categories": vocabulary + 1000})
        fitted = fitting.fit(problem, {}, base)
        found = fields.numbers(fitted.model(others.features), fitted.target).numpy()
        return rmse(found, labels), fitted

    error, first = fit(np.arange(30), 150)
    base = WarmStart.from_bytes(first.warm_start.to_bytes())
    warm_error, second = fit(random.permutation(35), 1, base)
    assert second.history.warm_start
    assert warm_error == pytest.approx(error, abs=0.01)
    assert error < 0.1
    # Under another split, the validation rows would be ones that the weights had learned.
    assert not fit(np.arange(30), 1, base, split={"seed": 1})[1].history.warm_start


def test_hyperparameters_change_the_validation_loss_and_are_checked(random):
    x = random.normal(size=(600, 2))
    problem, _ = problem_of({"numbers": x}, x.prod(axis=1), 600, **TREES)
    usual = fitting.validation_loss(problem, {}).mean()
    assert fitting.validation_loss(problem, {"model.leaves": 2}).mean() > 1.5 * usual
    assert fitting.validation_loss(problem, {}).mean() == usual
    assert all(name.startswith("model.") for name in fitting.default_space(problem))
    for wrong in ({"model.leaves": 1}, {"units": 3}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            fitting.validation_loss(problem, wrong)
