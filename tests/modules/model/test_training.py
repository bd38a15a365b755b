import keras
import numpy as np
import pytest
import tensorflow as tf

from modules.errors import InputError
from modules.model import network, training
from modules.model.target import Target
from modules.preprocessing import text
from modules.task.learning import Train
from tests.modules.model.problems import blueprint_of, data_of, rows_of

NUMBER = Target()
BINARY = Target(classes=["no", "yes"], shares=[0.5, 0.5])


def fitted(features, labels, target, rows, build=network.build_model, **settings):
    """Trains on the first `rows`, of which a tenth validate. Returns the outputs for the others."""
    keras.utils.set_random_seed(0)
    everything = rows_of(features, labels, target.classes)
    data = data_of(everything.part(0, rows))
    model = build(blueprint_of(data, target))
    loop = training.train(model, target, data, Train(**settings))
    loop.finish()
    return loop.outputs(everything)[rows:, 0], loop.history


def xor(rows):
    numbers = np.random.default_rng(0).uniform(-1, 1, (rows, 2)).astype(np.float32)
    return numbers, np.where(numbers.prod(axis=1) > 0, "yes", "no")


def tokenised(tokenise, texts):
    return tf.function(tokenise, autograph=False)(tf.constant(texts)[:, None])


def random_texts(rows):
    return [
        " ".join(map(str, row)) for row in np.random.default_rng(1).integers(0, 999, (rows, 20))
    ]


def test_xor_is_learned_from_100_rows():
    numbers, labels = xor(600)
    logits, _ = fitted({"numbers": numbers}, labels, BINARY, 100)
    assert np.mean((logits > 0) == (labels[100:] == "yes")) > 0.9


def test_useless_text_does_not_spoil_the_other_features():
    numbers, _ = xor(1000)
    labels = 3 * numbers.prod(axis=1)
    features = {"numbers": numbers, "terms": tokenised(text.hashed_terms, random_texts(1000))}
    outputs, _ = fitted(features, labels, NUMBER, 600, max_steps=300)
    assert np.std(outputs - labels[600:]) < 0.1


@pytest.mark.parametrize("name", ["terms", "words"])
def test_one_telling_word_is_found_among_many(name):
    labels = xor(1000)[1]
    texts = [f"{words} {label}" for words, label in zip(random_texts(1000), labels, strict=True)]
    features = {name: tokenised(getattr(text, f"hashed_{name}"), texts)}
    logits, _ = fitted(features, labels, BINARY, 600, max_steps=400)
    assert np.mean((logits > 0) == (labels[600:] == "yes")) > 0.95


def test_noise_stops_training_early_and_gives_nearly_the_baseline_prediction():
    generator = np.random.default_rng(0)
    numbers, labels = (generator.normal(size=size).astype(np.float32) for size in ((1200, 8), 1200))
    outputs, history = fitted({"numbers": numbers}, labels, NUMBER, 1000)
    assert history.kept_step < history.steps[-1] < 500
    assert history.kept_step == history.steps[np.argmin(history.validation_loss)]
    assert outputs.std() < 0.3


@pytest.mark.parametrize("steps", [0, 1])
def test_an_untrained_model_makes_the_baseline_prediction(steps):
    numbers, labels = xor(300)
    features = {
        "numbers": numbers,
        "categories": (labels == "yes").astype(np.int64),
        "terms": tokenised(text.hashed_terms, labels),
    }
    logits, _ = fitted(features, labels, BINARY, 200, max_steps=steps)
    assert np.abs(logits).max() < 0.01


def test_max_steps_is_exact_and_a_seed_repeats():
    steps = tf.Variable(0)

    class Counting(network.WideAndDeep):
        def call(self, features, training=False):
            steps.assign_add(int(training))
            return super().call(features, training)

    numbers, labels = xor(300)
    # The batch does not divide among the members.
    (first, history), (second, _) = (
        fitted({"numbers": numbers}, labels, BINARY, 200, Counting, max_steps=37, batch_size=50)
        for _ in range(2)
    )
    assert (int(steps), history.steps[-1]) == (2 * 37, 37)
    assert first.any()
    np.testing.assert_array_equal(first, second)


def test_features_that_are_not_numbers_are_blamed():
    numbers, labels = xor(50)
    numbers[20] = np.nan
    with pytest.raises(InputError, match="preprocess_fn gives finite values"):
        fitted({"numbers": numbers}, labels, BINARY, 40, max_steps=1)


def test_an_output_that_the_default_model_cannot_take_is_named():
    numbers, labels = xor(50)
    with pytest.raises(InputError, match="output 'raw'"):
        fitted({"raw": tf.sparse.from_dense(numbers)}, labels, BINARY, 40)
