"""What a predict request may hold, its limits, and a seeded fuzz of its parsing."""

import base64
import json
import random

import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from components.prediction.fields import Fields
from components.prediction.message import Message
from components.prediction.parsing import MAX_NESTING, parse_json
from components.prediction.streams import answer_messages
from components.prediction.version import ModelFolder, ModelVersion
from components.sources.sdf.files import record_texts
from modules.errors import InputError
from modules.task import Task
from modules.task.loading import load_task
from runners.serving.protocol import MAX_INSTANCES, answer_requests
from tests.support.prediction import BIRTH, loaded, roughly


@pytest.fixture(scope="module")
def model(trained):
    return loaded(trained("natality").model_dir)


def encoded(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def ask(model, *bodies):
    replies = answer_requests(model, [encoded(body) for body in bodies])
    return [(reply.status, json.loads(reply.body)) for reply in replies]


def predictions(model, *instances, **more):
    ((status, reply),) = ask(model, {"instances": instances, **more})
    assert status == 200, reply
    return reply["predictions"]


def test_spellings_of_one_row_predict_the_same(model):
    changes = [
        {},
        {"is_male": "True", "mother_race": 1, "mother_age": " 30 "},
        {"is_male": 1, "mother_race": 1.0, "mother_age": 30.0},
        {"mother_race": {"b64": base64.b64encode(b"White").decode()}, "mother_age": [30]},
        {"weight_pounds": 3, "extra": {"nested": [1, 2]}},
    ]
    renamed = {name.replace("_", " ").title(): value for name, value in BIRTH.items()}
    found = predictions(model, *(BIRTH | change for change in changes), renamed)
    assert [row["weight"] for row in found] == pytest.approx([found[0]["weight"]] * 6)


def test_spellings_of_missing_predict_the_same_and_zero_is_a_value(trained):
    model = loaded(trained("own").model_dir)
    absent = {"a": 0.1, "région": "02134"}
    values = [None, float("nan"), float("inf"), "", "NA", 0]
    rows = predictions(model, absent, *(absent | {"z": value} for value in values))
    *missing, zero = (row["probability"] for row in rows)
    assert missing == pytest.approx([missing[0]] * 6) and zero != pytest.approx(missing[0])


def test_keys_come_back_as_typed(model):
    keys = ["02134", 2**53 + 1, 10**30, "NA", "e\u0301", None]
    found = predictions(model, *(BIRTH | {"uid": key} for key in keys))
    assert [row["uid"] for row in found] == [*map(str, keys[:-1]), "6"]


def test_serialized_examples_predict_as_the_signature_does(model):
    example = tf.train.Example()
    example.features.feature["uid"].bytes_list.value.append(b"k")
    example.features.feature["mother_race"].bytes_list.value.append(b"Black")
    example.features.feature["gestation_weeks"].float_list.value.append(33)
    data = example.SerializeToString()
    instance = {"b64": base64.b64encode(data).decode()}
    (found,) = predictions(model, instance, signature_name="serving_examples")
    direct = model.predictor.signatures["serving_examples"](examples=tf.constant([data]))
    assert (found["uid"], found["weight"]) == ("k", pytest.approx(float(direct["weight"][0])))


def test_a_molecule_may_be_a_record_or_its_counts(trained):
    model = loaded(trained("molecules").model_dir)
    record = next(record_texts(load_task("molecules").source.sample))
    methane = "\n\n\n  1  0  0  0  0  0  0  0  0  0999 V2000\n"
    methane += "    0.0000    0.0000    0.0000 C   0  0\nM  END\n"
    counts = {"TotalC": 1, "TotalH": 4, "TotalO": 0, "TotalN": 0}
    found = predictions(model, record, {"sdf": record, "ID": "mine"}, {"sdf": methane}, counts)
    assert found[1]["ID"] == "mine" and found[0]["energy"] == pytest.approx(found[1]["energy"])
    assert found[2]["energy"] == pytest.approx(found[3]["energy"])
    ((status, reply),) = ask(model, {"instances": [record, {"sdf": record[:200]}]})
    assert status == 400 and reply["error"].startswith("instance 1: field 'sdf'")
    ((status, reply),) = ask(model, {"instances": [{"sdf": None}]})
    assert status == 400 and "is missing" in reply["error"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"instances": [BIRTH, {"mother_age": "old"}]}, "instance 1: field mother_age = 'old'"),
        ({"inputs": {"is_male": [True, "maybe"]}}, "instance 1: field is_male = 'maybe'"),
        ({"instances": [{"mother_age": 1e39}]}, "too large"),
        ({"instances": [{"mother_age": [1, 2]}]}, "instance 0: field 'mother_age' holds a list"),
        ({"instances": [BIRTH | {"uid": "\ud800"}]}, "field 'uid' is not valid UTF-8"),
        ({"instances": [BIRTH | {"uid": {"b64": "?"}}]}, "field 'uid' is not valid base64"),
        ({"instances": [BIRTH | {"uid": "x" * (2**20 + 1)}]}, "bytes for a field"),
        ({"instances": [{"years": 30}]}, "field 'years' is unknown, and no feature is given"),
        ({"instances": [{}]}, "no feature is given, not even as null. Send is_male"),
        ({"instances": [{"uid": "a"}]}, "no feature is given"),
        ({"instances": [{"plurality": 1, "moter_age": 30}]}, "Did you mean 'mother_age'?"),
        ({"inputs": {"plurality": [1], "is_mael": [True]}}, "field 'is_mael' is unknown"),
        (b'{"instances": [{"mother_age": 1e400}]}', "mother_age"),
        (b'{"instances": [{"mother_race": -1e400}]}', "mother_race"),
        ({"instances": [{"mother_age": "1e400"}]}, "mother_age"),
        ({"instances": [{"mother_age": 10**400}]}, "mother_age"),
        ({"instances": [{"b64": "!!!"}], "signature_name": "serving_examples"}, "'examples'"),
        ({"instances": [{"b64": ""}], "signature_name": "serving_examples"}, "no feature"),
        ({"instances": [[True, 1, 30, 1, 40]]}, "instance 0: it is not an object"),
        ({"instances": []}, "no list of instances"),
        ({"instances": [BIRTH], "inputs": {}}, "one of 'instances' and 'inputs'"),
        ({"inputs": {"plurality": [1], "mother_age": [1, 2]}}, "'mother_age' of 'inputs' has 2"),
        ({"instances": [BIRTH], "signature_name": "other"}, "signature_name must be"),
        ({"instances": [BIRTH | {"Mother Age": 5}]}, "'mother_age' is given twice"),
        ({"instances": [BIRTH], "signature_name": "serving_examples"}, "tf.train.Example"),
        ({"instances": [{}] * (MAX_INSTANCES + 1)}, "over the limit of 100,000"),
        ({"inputs": {"uid": [0] * (MAX_INSTANCES + 1)}}, "over the limit of 100,000"),
        (b"[" * 5_000_000, "nested deeper than the limit of 32"),
        (b'"' + b'\\"[' * 1_000_000, "not JSON"),
        (b'{"instances": [' + b"9" * 100_000 + b"]}", "thousands of digits"),
        (b"\xff{}", "not UTF-8"),
        (b"", "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_explained_and_fails_no_other(model, body, message):
    before, (status, reply), after = ask(
        model, {"instances": [BIRTH | {"uid": "a"}]}, body, {"inputs": {"plurality": [2, 3]}}
    )
    assert status == 400 and list(reply) == ["error"] and message in reply["error"]
    assert before[1]["predictions"][0]["uid"] == "a"
    assert after[1]["outputs"]["uid"] == ["1", "2"]


@pytest.mark.parametrize(
    ("feature", "slips", "others"),
    [
        ("amount", "amout ammount amuont Amoutn smount amounts", "account mount_point y"),
        ("city", "cty citty ctiy citi icty", "pity id country"),
        ("temperature_max", "temprature_max tempratur_max", "temperature_min temperature"),
        ("mother_age", "mothers_age motherAeg", "father_age"),
        ("line1", "lnie1", "line2 line12 line"),
        ("x", "", "z xx x1"),
        ("grade", "grad", "trade"),  # The label is no misspelling.
    ],
)
def test_a_misspelt_feature_is_refused_and_other_fields_are_not(feature, slips, others):
    columns = {feature: "number", "given": "number"}
    task = Task(
        name="t", label={"column": "trade", "type": "number"}, features={"columns": columns}
    )
    fields = Fields(task, list(columns), {})
    for field in slips.split():
        with pytest.raises(InputError, match=f"'{field}' is unknown.*Did you mean '{feature}'"):
            fields.by_column({"given": 1, field: 2})
        assert fields.by_column({field: 2, feature: None})[feature] is None
    for field in others.split():
        assert feature not in fields.by_column({"given": 1, field: 2})


def test_a_nested_object_gives_a_structs_columns():
    columns = {"home.city": "category", "home.place.height": "number", "x": "number"}
    task = Task(name="t", label={"column": "y", "type": "number"}, features={"columns": columns})
    by_column = Fields(task, list(columns), {}).by_column
    found = by_column({"Home": {"City": "Paris", "place": {"height": 3}}, "more": {"x": 1}})
    assert [found.get(name) for name in columns] == ["Paris", 3, None]
    assert by_column({"home": None}) == {"home.city": None, "home.place.height": None}
    for instance, message in (
        ({"x": 1, "home": {"cty": "Paris"}}, "Did you mean 'home.city'"),
        ({"x": 1, "home": "Paris"}, "'home' is not an object"),
        ({"home.city": "Rome", "home": {"city": "Paris"}}, "given twice"),
    ):
        with pytest.raises(InputError, match=message):
            by_column(instance)


def test_a_misspelt_or_empty_message_is_a_dead_letter(model):
    sent = [b"{}", b'{"plurality": 1, "mother_aeg": 30}', b'{"plurality": 1, "note": 30}']
    good, dead = answer_messages(model, [Message(data, "1") for data in sent])
    assert len(good) == 1 and [letter.data for letter in dead] == sent[:2]
    assert "mother_aeg" in dead[1].error


def test_rows_that_the_model_raises_on_or_overflows_on_fail_alone(model):
    @tf.function
    def fussy(ages):
        tf.debugging.assert_non_negative(ages, "ages must not be negative")
        return tf.exp(ages)

    class Fussy:
        card = model.predictor.card

        def predict(self, rows):
            ages = tf.constant(rows.column("mother_age").to_numpy(), tf.float32)
            return pa.RecordBatch.from_pydict({"weight": fussy(ages).numpy()})

    changed = ModelVersion(ModelFolder(model.folder, 1))
    changed.predictor = Fussy()
    replies = ask(changed, *({"instances": [{"mother_age": age}]} for age in (0, -1, 0, 1000, 0)))
    assert [status for status, _ in replies] == [200, 400, 200, 400, 200]
    assert "ages must not be negative" in replies[1][1]["error"]
    assert "no finite prediction" in replies[3][1]["error"]
    assert replies[4][1]["predictions"][0]["weight"] == 1


@given(st.integers(MAX_NESTING - 2, MAX_NESTING + 2), st.text('[]{}"\\a'))
def test_only_real_nesting_counts(depth, text):
    value = text
    for level in range(depth):
        value = [text, value] if level % 2 else {text: value}
    if depth <= MAX_NESTING:
        assert parse_json(encoded(value)) == value
    else:
        with pytest.raises(InputError, match="nested"):
            parse_json(encoded(value))


_TEXT = st.text(st.characters(), max_size=8) | st.sampled_from(["2020-01-31", "1,234", "01/02/03"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("b64") | _TEXT, inner),
    max_leaves=3,
)
_FIELDS = (
    st.sampled_from(["0id", "z", "price / unit", "région", "Is New", "joined", "note"]) | _TEXT
)


@settings(max_examples=150)
@given(st.lists(st.dictionaries(_FIELDS, _VALUES, max_size=3) | _VALUES, min_size=1, max_size=4))
def test_fuzzed_values_are_answered_as_they_would_be_alone(trained, instances):
    model = loaded(trained("own").model_dir)
    bodies = [{"instances": [instance]} for instance in instances]
    for body, (status, reply) in zip(bodies, ask(model, *bodies), strict=True):
        ((alone_status, alone),) = ask(model, body)
        assert status == alone_status and status in (200, 400)
        if status == 200:
            assert 0 < reply["predictions"][0]["probability"] <= 1
            assert reply["predictions"][0] == roughly(alone["predictions"][0])


def test_fuzzed_bytes_get_an_answer_or_a_reason(model):
    generator = random.Random(0)

    def mutated(value):
        data = bytearray(encoded(value))
        for _ in range(generator.randint(1, 3)):
            start = generator.randrange(len(data))
            piece = generator.choice([*b'[]{}",:\\-e.19\0\xff'])
            data[start : start + generator.randint(0, 3)] = [piece] * generator.randint(0, 2)
        return bytes(data)

    shapes = [{"instances": [BIRTH]}, {"inputs": {name: [BIRTH[name]] for name in BIRTH}}]
    replies = ask(model, *(mutated(generator.choice(shapes)) for _ in range(5000)))
    assert {status for status, _ in replies} == {200, 400}
    messages = [Message(mutated(BIRTH), str(number)) for number in range(1000)]
    good, dead = answer_messages(model, messages)
    assert good and dead and sorted(int(one.request_id) for one in good + dead) == [*range(1000)]
