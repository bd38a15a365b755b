"""One pushed model of an awkward synthetic table, called directly as TF Serving would."""

import json
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import tomlkit

from components.prediction.predictor import Predictor
from components.sources.base import arrow_type
from modules.errors import InputError
from modules.model.card import tensor_names
from runners.cli import run_command

pytestmark = pytest.mark.end_to_end

ROWS, OFFSET = 1500, 1_700_000_000
KINDS = {
    "start": "number",
    "stop": "number",
    "from": "number",
    "self": "category",
    "a/b": "boolean",
    "opened": "timestamp",
    "closed": "timestamp",
    "tags": "categories",
    "vectors": "vector",
    "terms": "category",
}
ORDINARY = {"start": OFFSET + 5e6, "stop": OFFSET + 5e6 + 10, "from": 50_000.0, "self": "Île"}
ORDINARY |= {"a/b": "false", "opened": "2020-03-04 12:00:00", "closed": "2020-03-04 12:00:10"}
ORDINARY |= {"tags": ["blue"], "vectors": [0.0, 0.0, 0.0], "terms": None}


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    start, spans = OFFSET + generator.integers(0, 3e7, ROWS), generator.integers(0, 60, (2, ROWS))
    opened = np.datetime64("2020-01-01T00:00:00") + generator.integers(0, 3e7, ROWS)
    place, flag = generator.choice(["Île", "Oslo"], ROWS), generator.random(ROWS) < 0.5
    tags = [[tag for tag in ("blue", "old", "red") if generator.random() < 0.4] for _ in place]
    vectors, amount = generator.normal(size=(ROWS, 3)), generator.uniform(1e4, 9e4, ROWS).round(2)
    label = spans.sum(axis=0) + 20 * (place == "Oslo") + 20 * flag + 10 * vectors[:, 1]
    label += amount / 4000 + [20 * ("red" in row) for row in tags]
    return pa.table(
        {
            "numbers": OFFSET + label,
            "start": start,
            "stop": start + spans[0],
            "from": amount,
            "self": place,
            "a/b": flag,
            "opened": opened,
            "closed": opened + spans[1],
            "tags": tags,
            "vectors": vectors.tolist(),
            "terms": [f"secret{row // 3}" if row < 60 else None for row in range(ROWS)],
        }
    )


@pytest.fixture(scope="module")
def model_dir(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    pq.write_table(table, folder / "private-name.parquet")
    source = {"data": "private-name.parquet", "nulls": ["-999"], "replace": {"self": {"O": "Oslo"}}}
    task = {
        "source": source,
        "key": {"column": "class"},
        "label": {"column": "numbers", "type": "number", "output": "lambda"},
        "features": {"columns": KINDS},
        "train": {"max_steps": 500},
    }
    (folder / "t.toml").write_text(tomlkit.dumps(task))
    assert run_command(["run", str(folder / "t.toml"), "--work-dir", str(folder / "w")]) == 0
    return folder / "w/t/serving/1"


@pytest.fixture(scope="module")
def predictor(model_dir):
    return Predictor(str(model_dir))


def canonical(predictor, changes):
    row = {name: pa.array([(ORDINARY | changes)[name]], arrow_type(k)) for name, k in KINDS.items()}
    return predictor.scores(pa.RecordBatch.from_pydict(row))[0] - OFFSET


def directly(predictor, changes):
    signature, names = predictor.signatures["serving_default"], predictor.card.tensor_names
    specs = signature.structured_input_signature[1]
    given = {names[name]: value for name, value in (ORDINARY | changes | {"class": "k"}).items()}
    outputs = signature(
        **{name: tf.constant([value or ""], specs[name].dtype) for name, value in given.items()}
    )
    assert outputs[names["class"]].numpy().tolist() == [b"k"]
    return outputs[names["lambda"]].numpy()[0] - OFFSET


def as_example(predictor, changes):
    example = tf.train.Example()
    for name, value in (ORDINARY | {"start": int(ORDINARY["start"])} | changes).items():
        feature = example.features.feature[name]
        for item in value if isinstance(value, list) else [value] * (value is not None):
            if isinstance(item, str):
                feature.bytes_list.value.append(item.encode())
            else:
                (feature.int64_list if isinstance(item, int) else feature.float_list).value.append(
                    item
                )
    examples = tf.constant([example.SerializeToString(), b""])
    outputs = predictor.signatures["serving_examples"](examples=examples)
    return outputs[predictor.card.tensor_names["lambda"]].numpy()[0] - OFFSET


@pytest.mark.parametrize(
    ("changes", "gain"),
    [
        ({"stop": ORDINARY["stop"] + 30}, 30),
        ({"closed": "2020-03-04 12:00:40"}, 30),
        ({"tags": ["blue", "red"]}, 20),
        ({"vectors": [0.0, 1.0, 0.0]}, 10),
        ({"self": "Oslo"}, 20),
    ],
)
def test_seconds_between_distant_times_and_lists_are_learned(predictor, changes, gain):
    assert canonical(predictor, {}) == pytest.approx(32.5, abs=5)
    assert canonical(predictor, changes) - canonical(predictor, {}) == pytest.approx(gain, abs=5)


def test_only_the_columns_that_need_it_are_float64(predictor):
    specs = predictor.signatures["serving_default"].structured_input_signature[1]
    assert predictor.card.inputs.precise == ["start", "stop"]
    assert [specs[name].dtype for name in ("start", "from_")] == [tf.float64, tf.float32]
    assert predictor.schema == pa.schema({"lambda": pa.float64()})


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ({}, {}),
        ({"a/b": " ON"}, {"a/b": "true"}),
        ({"self": unicodedata.normalize("NFD", "\u00a0Île ")}, {}),
        ({"self": "O"}, {"self": "Oslo"}),
        ({"from": -999.0, "self": "-999.0"}, {"from": None, "self": None}),
        ({"closed": "4 March 2020 1:00:10 PM +01:00"}, {}),
        ({"closed": "NA"}, {"closed": None}),
        ({"tags": ["red", "", " blue", "red"]}, {"tags": ["blue", "red"]}),
        ({"tags": [""], "vectors": [np.nan] * 3}, {"tags": None, "vectors": None}),
    ],
)
def test_both_signatures_read_values_as_the_readers_do(predictor, sent, read):
    expected = pytest.approx(canonical(predictor, read), abs=1e-3)
    assert directly(predictor, sent) == expected
    assert as_example(predictor, {"stop": str(ORDINARY["stop"])} | sent) == expected


def test_what_a_signature_cannot_read_exactly_is_refused(predictor):
    with pytest.raises(tf.errors.InvalidArgumentError, match="ISO 8601"):
        directly(predictor, {"closed": "03/04/2020"})
    with pytest.raises(tf.errors.InvalidArgumentError, match="a float_list is not exact"):
        as_example(predictor, {})
    with pytest.raises(InputError, match="'vectors' has 3 numbers in training, and a row has 2"):
        canonical(predictor, {"vectors": [1.0, 2.0]})


def test_the_model_holds_no_rare_value_and_no_path(model_dir, table):
    files = [model_dir / "saved_model.pb", model_dir / "assets.extra/card.json"]
    files += [*model_dir.glob("assets/*"), *model_dir.glob("variables/*")]
    stored = b"".join(file.read_bytes() for file in files)
    assert b"secret" not in stored
    assert b"private-name" not in stored
    amounts = table["from"].to_numpy()
    rare = [amount for amount in amounts if amount % 1]
    assert not [amount for amount in rare if np.float64(np.float32(amount)).tobytes() in stored]
    assert not [time for time in table["start"].to_numpy() if np.float64(time).tobytes() in stored]
    example = json.loads((model_dir / "assets.extra/card.json").read_text())["example"]
    assert example["terms"] is None
    assert example["from"] % 1000 == 0


def test_any_names_get_distinct_tensor_names():
    given = ["TotalC", "is new", "is_new", "Is New", "0id", "région", "self", "Class", "None", "日"]
    names = tensor_names(given)
    assert [names[name] for name in ("TotalC", "is_new", "région", "Class", "None")] == [
        *("TotalC", "is_new", "region", "Class", "None_")
    ]
    assert len({name.lower() for name in names.values()} - {"self"}) == len(given)


def test_a_trained_models_reasons_add_up_and_find_the_true_effects(predictor):
    rows = pa.RecordBatch.from_pydict(
        {name: pa.array([ORDINARY[name]] * 2, arrow_type(kind)) for name, kind in KINDS.items()}
        | {"self": ["Île", "Oslo"]}
    )
    reasons = predictor.explain(rows).to_pylist()
    totals = [row["baseline"] + sum(row["contributions"].values()) for row in reasons]
    assert totals == pytest.approx(predictor.scores(rows), abs=1e-3)
    assert [row["contributions"]["self"] for row in reasons] == pytest.approx([-10, 10], abs=4)
