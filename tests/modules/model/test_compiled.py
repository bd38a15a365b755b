"""A loss, metrics and an optimizer given to `compile` mean what they do in Keras."""

import numpy as np
import pytest

from modules.errors import InputError
from modules.task.code import UserCode
from tests.modules.model.problems import predicted

MODULE = """
import keras
from keras import losses, metrics, optimizers

def build_model(blueprint):
    head = keras.layers.Dense({units}, activation={activation!r})
    model = keras.Model(blueprint.inputs, head(blueprint.inputs["numbers"]))
    model.compile({arguments})
    return model
"""
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 1))


def fit(labels, arguments, activation=None, units=1, **train):
    code = MODULE.format(units=units, activation=activation, arguments=arguments)
    module = UserCode(entry="own.py", files={"own.py": code})
    return predicted({"numbers": X}, labels, 2500, module=module, train={"max_steps": 300, **train})


@pytest.mark.parametrize("loss", ["'mae'", "losses.Huber(delta=1.0)"])
def test_a_loss_of_numbers_works_in_the_labels_units(loss):
    """The mean is 1,000 above the median, and a delta of one deviation would give nearly that."""
    labels = 5000 + 2000 * X[:, 0] + 10_000 * (RANDOM.random(len(X)) < 0.1)
    found, fitted = fit(labels, f"None, {loss}, metrics=['mae']")
    assert np.abs(found["y"] - 5000 - 2000 * X[2500:, 0]).mean() < 50
    assert fitted.history.metrics["mae"][-1] == pytest.approx(1000, rel=0.4)


def test_an_output_with_an_activation_is_the_prediction_itself():
    rates = np.exp(1 + X[:, 0] / 2)
    found, _ = fit(RANDOM.poisson(rates), "optimizers.Adam(0.03), 'poisson'", "exponential")
    np.testing.assert_allclose(found["y"], rates[2500:], rtol=0.15)


@pytest.mark.parametrize(
    ("loss", "activation", "units"),
    [
        ("'binary_crossentropy'", "sigmoid", 1),
        ("'binary_crossentropy'", None, 1),
        ("losses.BinaryCrossentropy(from_logits=True)", None, 1),
        ("'categorical_crossentropy'", "softmax", 2),
        ("losses.SparseCategoricalCrossentropy(from_logits=True)", None, 2),
    ],
)
def test_probabilities_are_right_whichever_form_the_output_has(loss, activation, units):
    chances = 1 / (1 + np.exp(1 - 2 * X[:, 0]))
    labels = np.where(RANDOM.random(len(X)) < chances, "yes", "no")
    arguments = f"optimizers.Adam(0.03), {loss}, metrics=['accuracy']"
    found, fitted = fit(labels, arguments, activation, units)
    assert np.abs(found["probability"] - chances[2500:]).mean() < 0.03
    assert fitted.history.metrics["accuracy"][-1] > 0.7


def test_a_softmax_of_three_classes():
    labels = np.array(["a", "b", "c"])[np.digitize(X[:, 0], [-1, 0.5])]
    found, _ = fit(labels, "optimizers.Adam(0.1), 'sparse_categorical_crossentropy'", "softmax", 3)
    assert np.mean(found["y"].astype(str) == labels[2500:]) > 0.95


def test_the_optimizer_is_used_and_a_setting_that_it_would_ignore_is_refused():
    _, fitted = fit(X[:, 0], "optimizers.SGD(0.0), 'mse'")
    assert len(set(fitted.history.validation_loss)) == 1
    with pytest.raises(InputError, match=r"train\.learning_rate would have no effect"):
        fit(X[:, 0], "'adam', 'mse'", learning_rate=0.1)
