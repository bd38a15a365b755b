"""The declared features and model, through the whole pipeline, on an awkward synthetic table."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import tensorflow_transform as tft

from components.prediction.predictor import Predictor
from components.sources.base import arrow_type
from runners.cli import run_command

ROWS = 800
TASK = """
label = { column = "y", type = "number", weight = "trust", interval = 0.8 }
source.data = "table.parquet"
train.max_steps = 400
model = { families = ["network", "trees"], trees = 100 }

[features]
crosses = [["shop", "x"], ["day", "open", "note"]]

[features.columns]
x = "number"
heavy = "number"
huge = "number"
constant = "number"
blank = "number"
half = "number"
shop = "category"
lone = "category"
open = "boolean"
day = "date"
seen = "timestamp"
note = "text"
"""
ORDINARY = {"x": 0.0, "heavy": 1.0, "huge": 0.0, "constant": 7.0, "blank": None, "half": 39.0}
ORDINARY |= {"shop": "1", "lone": "id0", "open": "false", "note": "fine"}
ORDINARY |= {"day": "2020-03-04", "seen": "2020-03-04 12:00:00"}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("awkward"), np.random.default_rng(0)
    x, shop = generator.normal(size=ROWS), generator.choice(["1", "2", "North"], ROWS)
    days = np.datetime64("2020-01-01") + generator.integers(0, 366, ROWS)
    notes = generator.choice(["fine", "very late", "late"], ROWS)
    columns = {
        "y": 2 * x + 3 * (shop == "North") + 4 * ~np.is_busday(days) + 2 * (notes == "very late"),
        "x": x,
        "trust": np.arange(ROWS) % 3 + 1,
        "heavy": generator.lognormal(0, 6, ROWS),
        "huge": generator.choice([0, 1e30, -3e38, 3e38], ROWS),
        "constant": np.full(ROWS, 7.0),
        "blank": pa.nulls(ROWS, pa.float64()),
        "half": pa.array(generator.integers(38, 41, ROWS), mask=generator.random(ROWS) < 0.6),
        "shop": shop,
        "lone": [f"id{row}" for row in range(ROWS)],
        "open": generator.random(ROWS) < 0.5,
        "day": days,
        "seen": days.astype("datetime64[s]") + generator.integers(0, 86_400, ROWS),
        "note": notes,
    }
    pq.write_table(pa.table(columns), folder / "table.parquet")
    (folder / "awkward.toml").write_text(TASK)
    assert run_command(["run", str(folder / "awkward.toml"), "--work-dir", str(folder)]) == 0
    return folder / "awkward"


@pytest.fixture(scope="module")
def predict(work):
    predictor = Predictor(str(work / "serving" / "1"))

    def predict(**changes):
        row = {
            name: pa.array([(ORDINARY | changes)[name]], arrow_type(kind))
            for name, kind in predictor.task.features.kinds.items()
        }
        return float(predictor.scores(pa.RecordBatch.from_pydict(row))[0])

    return predict


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 0),
        ({"x": 1.0}, 2),
        ({"shop": "North"}, 3),
        ({"day": "2020-03-07", "seen": "2020-03-07 12:00:00"}, 4),
        ({"note": "Very LATE!"}, 2),
    ],
)
def test_every_kind_of_column_is_learned(predict, changes, expected):
    assert predict(**changes) == pytest.approx(expected, abs=0.6)


def test_spellings_of_one_value_predict_the_same(predict):
    assert predict(shop="1.0", open="0") == predict()
    assert predict(shop=" north") == predict(shop="North")


def test_what_training_never_saw_vary_has_no_effect(predict):
    assert predict(constant=1e9, blank=5.0, lone="new") == predict()
    assert predict(constant=None) == predict()


def test_a_missing_number_is_the_median(predict):
    assert predict(x=None) == predict(x=np.inf) == pytest.approx(predict(), abs=0.5)


def test_unseen_and_absent_values_give_an_ordinary_prediction(predict):
    assert -1 < predict(shop="South") < 4
    assert -1 < predict(**dict.fromkeys(ORDINARY)) < 6
    assert predict(day="next week", seen="9") == predict(day=None, seen=None)
    assert abs(predict(x=3e38, heavy=-3e38)) < 25


def test_a_prediction_has_bounds_and_no_rows_need_no_special_care(work):
    predictor = Predictor(str(work / "serving" / "1"))
    rows = predictor.example_rows()
    found = predictor.predict(rows).to_pandas()
    assert ((found["lower"] < found["prediction"]) & (found["prediction"] < found["upper"])).all()
    assert predictor.predict(rows.slice(0, 0)).num_rows == 0


def test_the_analysis_uses_the_values_present(work):
    graph = tft.TFTransformOutput(str(next(work.rglob("transform_fn")).parent))
    assert sorted(graph.vocabulary_by_name("categories")) == [
        *(b"open=false", b"open=true", b"shop=1", b"shop=2", b"shop=north")
    ]
    raw = {
        name: tf.constant([value] * 4, spec.dtype)
        for name, spec in graph.raw_feature_spec().items()
        for value in [ORDINARY.get(name) or (0.0 if spec.dtype.is_floating else "")]
    }
    found = graph.transform_raw_features(raw | {"half": tf.constant([np.nan, 38, 39, 40])})
    # The third number, in the order of names.
    assert np.sign(found["numbers"][:, 2]).tolist() == [0, -1, 0, 1]
    assert found["numbers_missing"][:, 2].numpy().tolist() == [1, 0, 0, 0]


def test_the_inspections_sample_is_learned(trained):
    result = trained("inspections").result
    assert result["rows"]["filtered"] == 129
    assert result["metrics"]["auc"] > 0.9
