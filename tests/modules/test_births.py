"""The natality module against values worked out by hand."""

import math

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft

from modules.model.card import tensor_names
from modules.natality.births import race_label
from modules.tensors import fold_boolean

HEADER = "weight_pounds,is_male,mother_race,mother_age,plurality,gestation_weeks\n"
# Ages have mean 30 and variance 50. The known gestations, 38 to 42, have mean 39.75.
TRAINING = [
    "7,true,1,20,1,38",
    "7,true,1,25,1,39",
    "8,true,1,30,1,40",
    "6,false,2,35,2,42",
    "7,false,2,40,1,",
]


def test_race_codes_and_labels_become_labels():
    given = ["1", "1.0", "White", " white ", "38", "39", "18", "9", "", "78", "10"]
    expected = ["White"] * 4 + ["Samoan"] * 2 + ["Asian Indian"] + ["Unknown"] * 4
    assert [label.decode() for label in race_label(tf.constant(given)).numpy()] == expected


def test_booleans_have_one_spelling():
    folded = fold_boolean(tf.constant(["true", "True", "1", "1.0", "FALSE", "0", "", "maybe"]))
    assert folded.numpy().tolist() == [b"true"] * 4 + [b"false"] * 2 + [b""] * 2


def test_awkward_names_get_distinct_tensor_names():
    names = tensor_names(["TotalC", "is new", "is_new", "Is New", "0id", "région", "self"])
    assert (names["TotalC"], names["is_new"], names["région"]) == ("TotalC", "is_new", "region")
    assert len({name.lower() for name in names.values()} - {"self"}) == 7


@pytest.mark.end_to_end
def test_preprocess_fn_learns_from_the_training_split_alone(run, tmp_path):
    (tmp_path / "train.csv").write_text(HEADER + "\n".join(TRAINING))
    (tmp_path / "eval.csv").write_text(HEADER + "7,true,4,60,1,20\n8,false,4,60,1,21\n")
    files = ["--data", tmp_path / "train.csv", "--eval-data", tmp_path / "eval.csv"]
    settings = ["--set", "train.max_steps=1", "--set", "transform.write_text=true"]
    untrained = run("natality", tmp_path, *files, *settings)
    assert untrained.status == 3
    assert not untrained.result["pushed"]

    artifacts = tmp_path / "natality/artifacts/Transform"
    transform = tft.TFTransformOutput(str(next(artifacts.glob("transform_graph/*"))))
    features = transform.transform_raw_features(
        {
            "mother_age": tf.constant([20, 40, math.nan]),
            "gestation_weeks": tf.constant([38, 41, 99.0]),
            "plurality": tf.constant([1, 2, math.nan]),
            "is_male": tf.constant(["True", "0", ""]),
            "mother_race": tf.constant(["White", "2", "4"]),
            "weight_pounds": tf.zeros(3),
        }
    )
    expected = {
        "mother_age_normalized": [-10 / 50**0.5, 10 / 50**0.5, 0],
        "mother_age_log": np.log([20, 40, 30]),
        "mother_age_bucketized": [0, 4, 2],
        "mother_age_missing": [0, 0, 1],
        "gestation_weeks_scaled": [0, 0.75, 1.75 / 4],
        "gestation_weeks_missing": [0, 0, 1],
        "mother_race_index": [0, 1, 2],
        "is_male_index": [0, 1, 2],
        "is_multiple_index": [0, 1, 0],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(features[name], values, atol=1e-5, err_msg=name)
    assert transform.vocabulary_by_name("mother_race") == [b"White", b"Black"]
    assert transform.vocabulary_by_name("is_male") == [b"true", b"false"]
    assert transform.vocabulary_by_name("is_multiple") == [b"false", b"true"]
    assert set(transform.raw_feature_spec()) == set(HEADER.strip().split(","))
    text = [line for file in artifacts.glob("*/*/text/*") for line in file.read_text().splitlines()]
    assert len(text) == 7
