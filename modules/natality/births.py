"""Features and model for birth weight."""

import functools
from collections.abc import Callable

import keras
import tensorflow as tf
import tensorflow_transform as tft

from modules.blueprint import Blueprint
from modules.tensors import Tensors, fold_boolean, fold_category

RACES = {
    1: "White",
    2: "Black",
    3: "American Indian",
    4: "Chinese",
    5: "Japanese",
    6: "Hawaiian",
    7: "Filipino",
    18: "Asian Indian",
    28: "Korean",
    38: "Samoan",  # The table's rows hold 38, though its description says 39.
    39: "Samoan",
    48: "Vietnamese",
}
UNKNOWN_RACE = "Unknown"
UNKNOWN_GESTATION = 99
AGE_BUCKETS = 5
# A wide weight counts half when this many rows stand behind it.
PRIOR_ROWS = 20

NUMERIC = ("mother_age_normalized", "mother_age_log", "gestation_weeks_scaled")
CATEGORICAL = ("mother_age_bucketized", "mother_race_index", "is_male_index", "is_multiple_index")
MISSING_FLAGS = ("mother_age_missing", "gestation_weeks_missing")


def race_label(values: tf.Tensor) -> tf.Tensor:
    """Callers send a code or a label."""
    spellings = [*map(str, RACES), *(label.lower() for label in RACES.values())]
    labels = [*RACES.values(), *RACES.values(), UNKNOWN_RACE]
    matches = tf.equal(fold_category(values)[:, None], spellings)
    return tf.gather(labels, tf.argmax(tf.pad(matches, [[0, 0], [0, 1]], constant_values=True), 1))


def preprocess_fn(inputs: Tensors) -> Tensors:
    # Every analyzer reads the known values alone, and none depends on another: one pass does.
    age, weeks = inputs["mother_age"], inputs["gestation_weeks"]
    age_known = tf.math.is_finite(age) & (age > 0)
    weeks_known = tf.math.is_finite(weeks) & (weeks > 0) & tf.not_equal(weeks, UNKNOWN_GESTATION)
    known_ages, known_weeks = age[age_known], weeks[weeks_known]

    mean_age = tft.mean(known_ages)
    age = tf.where(age_known, age, mean_age)
    weeks = tf.where(weeks_known, weeks, tft.mean(known_weeks))
    shortest, longest = tft.min(known_weeks), tft.max(known_weeks)

    return {
        "mother_age_normalized": tf.math.divide_no_nan(age - mean_age, tft.var(known_ages) ** 0.5),
        "mother_age_log": tf.math.log(age),
        "mother_age_bucketized": tft.apply_buckets(
            age, tft.quantiles(known_ages, AGE_BUCKETS, epsilon=0.001)
        ),
        "gestation_weeks_scaled": tf.math.divide_no_nan(weeks - shortest, longest - shortest),
        "mother_age_missing": tf.cast(~age_known, tf.float32),
        "gestation_weeks_missing": tf.cast(~weeks_known, tf.float32),
        "mother_race_index": _index("mother_race", inputs["mother_race"], race_label),
        "is_male_index": _index("is_male", inputs["is_male"], fold_boolean),
        "is_multiple_index": _index("is_multiple", inputs["plurality"] > 1, tf.strings.as_string),
    }


def _index(name: str, values: tf.Tensor, spell: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    # Work on strings is slow, so it is done once for each distinct value.
    distinct, places, counts = tf.unique_with_counts(values)
    labels = spell(distinct)
    # Exact for so few values, and it shares the other analyzers' pass instead of adding its own.
    vocabulary = tft.experimental.approximate_vocabulary(
        labels, top_k=100, vocab_filename=name, weights=tf.cast(counts, tf.float32)
    )
    return tft.apply_vocabulary(tf.gather(labels, places), vocabulary, num_oov_buckets=1)


def build_model(blueprint: Blueprint) -> keras.Model:
    inputs, sizes = blueprint.inputs, blueprint.sizes
    races = sizes["mother_race_index"]
    cross = inputs["mother_age_bucketized"] * races + inputs["mother_race_index"]
    cross_size = sizes["mother_age_bucketized"] * races

    wide = keras.layers.concatenate(
        [
            *(keras.ops.one_hot(inputs[name], sizes[name]) for name in CATEGORICAL),
            keras.ops.one_hot(cross, cross_size),
            keras.ops.stack([inputs[name] for name in MISSING_FLAGS], axis=1),
        ]
    )

    # The log and the 0-1 scale vary little around a large mean, which slows learning.
    numeric = keras.layers.Normalization(mean=[0, 3.3, 0.7], variance=[1, 0.05, 0.01])(
        keras.ops.stack([inputs[name] for name in NUMERIC], axis=1)
    )
    embedded = keras.layers.Embedding(cross_size, blueprint.settings.embedding_width)(cross)
    deep = keras.layers.concatenate([numeric, embedded])
    for units in blueprint.settings.hidden_units:
        deep = keras.layers.Dense(units, activation="relu")(deep)

    # From zero and drawn to it, so that a category or flag seen seldom or never has little effect.
    prior = keras.regularizers.L2(PRIOR_ROWS / blueprint.training_rows)
    head = functools.partial(keras.layers.Dense, blueprint.outputs, kernel_initializer="zeros")
    return keras.Model(inputs, head(kernel_regularizer=prior)(wide) + head()(deep))
