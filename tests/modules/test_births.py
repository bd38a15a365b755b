"""The natality module against values worked out by hand: the example for a module's tests."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_transform as tft

from tfxpress import preprocess

# Ages have mean 30 and variance 50. The known gestations, 38 to 42, have mean 39.75.
TRAINING = pd.DataFrame(
    {
        "mother_age": [20, 25, 30, 35, 40],
        "gestation_weeks": [38, 39, 40, 42, None],
        "plurality": [1, 1, 1, 2, 1],
        "is_male": [True, True, True, False, False],
        "mother_race": [1, 1, 1, 2, 2],
    }
)
BIRTHS = pd.DataFrame(
    {
        "mother_age": [20, 40, None],
        "gestation_weeks": [38, 41, 99],
        "plurality": [1, 2, None],
        "is_male": ["True", "0", None],
        "mother_race": [" white", "2.0", "4"],
    }
)


@pytest.fixture(scope="module")
def features():
    return preprocess("natality", BIRTHS, training=TRAINING)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mother_age_normalized", [-10 / 50**0.5, 10 / 50**0.5, 0]),
        ("mother_age_log", np.log([20, 40, 30])),
        ("mother_age_bucketized", [0, 4, 2]),
        ("mother_age_missing", [0, 0, 1]),
        ("gestation_weeks_scaled", [0, 0.75, 1.75 / 4]),
        ("gestation_weeks_missing", [0, 0, 1]),
        # The commonest in training is 0, and what training never saw comes last.
        ("mother_race_index", [0, 1, 2]),
        ("is_male_index", [0, 1, 2]),
        ("is_multiple_index", [0, 1, 0]),
    ],
)
def test_each_feature(features, name, expected):
    assert features[name].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.end_to_end
def test_a_run_analyses_the_training_split_alone(run, tmp_path):
    TRAINING.assign(weight_pounds=[7, 7, 8, 6, 7]).to_csv(tmp_path / "train.csv", index=False)
    others = TRAINING[:2].assign(weight_pounds=[7, 8], mother_race=4, mother_age=60)
    others.to_csv(tmp_path / "eval.csv", index=False)
    files = ["--data", tmp_path / "train.csv", "--eval-data", tmp_path / "eval.csv"]
    settings = ["--set", "train.max_steps=1", "--set", "transform.write_text=true"]
    settings += ["--set", "transform.write_tfrecord=true"]
    assert run("natality", tmp_path, *files, *settings).status == 3

    artifacts = tmp_path / "natality/artifacts/Transform"
    transform = tft.TFTransformOutput(str(next(artifacts.glob("transform_graph/*"))))
    assert transform.vocabulary_by_name("mother_race") == [b"White", b"Black"]
    assert transform.vocabulary_by_name("is_male") == [b"true", b"false"]
    assert transform.vocabulary_by_name("is_multiple") == [b"false", b"true"]
    assert set(transform.raw_feature_spec()) == {*TRAINING, "weight_pounds"}
    text = [line for file in artifacts.glob("*/*/text/*") for line in file.read_text().splitlines()]
    assert len(text) == 7
    files = [str(file) for file in artifacts.glob("transformed_examples/*/Split-*/*")]
    records = list(tf.data.TFRecordDataset(files, "GZIP"))
    parsed = tf.io.parse_example(records, transform.transformed_feature_spec())
    assert sorted(parsed["weight_pounds"].numpy()) == [6, 7, 7, 7, 7, 8, 8]
