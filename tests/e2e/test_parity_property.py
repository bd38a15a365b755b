"""Whatever a column is called and however a value is written, every route answers as the
SavedModel does when it is given the plain value."""

import csv
import json
import math
import os
import random
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import tomlkit

from modules.task.section import FALSE_WORDS, LIST_KINDS, TRUE_WORDS
from tests.support.prediction import command, give_input, http_server, json_lines, served
from tests.support.runs import shared_by_workers, tfxpress
from tfxpress.prediction import load

pytestmark = pytest.mark.end_to_end

NAMES = [
    *("from", "class", "self", "lambda", "inputs", "examples", "0 day", "größe", "年齢", "a/b"),
    *('say "x"', "it's", "50%", "tab;le", "{x}", "__init__", "b64", "select", "[0]", "é", "a,b"),
]
CATEGORIES = ["NA", "02134", "Île", "7", 'a "b", c', "null", "=1"]
WORDS = ["late", "paid", "née", "twice"]
EPOCH = 1_700_000_000
CODE = -999
# For each sort of column: its kind, a random value, and what a value adds to the label.
SORTS = {
    "small": ("number", lambda r: round(r.uniform(-2, 2), 3), lambda v: v),
    "whole": ("number", lambda r: r.randrange(2000), lambda v: v / 500),
    "precise": ("number", lambda r: EPOCH + r.randrange(60), lambda v: (v - EPOCH) / 15),
    "category": ("category", lambda r: r.choice(CATEGORIES), CATEGORIES.index),
    "code": ("category", lambda r: str(r.randrange(4)), int),
    "boolean": ("boolean", lambda r: r.random() < 0.5, lambda v: 3 * v),
    "date": (
        "date",
        lambda r: date(2020, 1, 1) + timedelta(r.randrange(365)),
        lambda v: v.month / 3,
    ),
    "timestamp": (
        "timestamp",
        lambda r: datetime(2021, 3, 1) + timedelta(seconds=r.randrange(9_000_000)),
        lambda v: v.hour / 6,
    ),
    "text": ("text", lambda r: " ".join(r.choices(WORDS, k=3)), lambda v: 3 * ("née" in v)),
    "set": (
        "categories",
        lambda r: r.sample(CATEGORIES, r.randint(1, 3)),
        lambda v: 3 * ("7" in v),
    ),
    "vector": ("vector", lambda r: [round(r.gauss(0, 1), 3) for _ in range(3)], sum),
}
COLUMNS = dict(zip(random.Random(0).sample(NAMES, len(NAMES)), [*SORTS] * 3, strict=False))
COLUMNS |= {"home.city": "category", "home.size": "small"}
KINDS = {name: SORTS[sort][0] for name, sort in COLUMNS.items()}


def random_rows(generator, count):
    def value(sort):
        return None if generator.random() < 0.1 else SORTS[sort][1](generator)

    return [{name: value(sort) for name, sort in COLUMNS.items()} for _ in range(count)]


def as_text(generator, kind, value):
    """One of the ways in which a file or a caller may write it."""
    if kind in LIST_KINDS:
        return "" if value is None else json.dumps(value)
    if value is None:
        words = [] if kind in ("category", "text") else ["NA", "null", "NaN"]
        return generator.choice(["", " ", str(CODE), *words])
    if kind == "number":
        ways = [str(value), f"{value:.12e}", f"{value:+}", f"{value:,.4f}"]
    elif kind == "boolean":
        ways = [
            case(word) for word in (FALSE_WORDS, TRUE_WORDS)[value] for case in (str, str.upper)
        ]
    elif kind == "date":
        ways = [f"{value:{way}}" for way in ("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%d %b %Y")]
    elif kind == "timestamp":
        zoned = value.replace(tzinfo=timezone.utc).astimezone(timezone(timedelta(hours=-5)))
        ways = [str(value), f"{value.isoformat()}Z", zoned.isoformat()]
    else:
        ways = [value, value.replace("Î", "I\u0302").replace("é", "e\u0301")]
    return generator.choice(["{}", " {} "]).format(generator.choice(ways))


def as_json(generator, kind, value):
    if generator.random() < 0.4 or isinstance(value, date):
        return as_text(generator, kind, value)
    if value is None and kind not in LIST_KINDS:
        return generator.choice([None, CODE, float(CODE)])
    return int(value) if value in ("0", "1", "2", "3", "7") else value


def as_typed(generator, kind, value):
    """As Parquet or pandas holds it."""
    return generator.choice([None, CODE]) if value is None and kind == "number" else value


def written(generator, rows, write):
    """With the columns in any order, and their names in either case."""
    names = {name: generator.choice([name, name, name.title()]) for name in COLUMNS}
    order = generator.sample(list(names), len(names))
    return [{names[n]: write(generator, KINDS[n], row[n]) for n in order} for row in rows]


def nested(rows):
    """With a struct in place of the columns that are its fields."""
    return [
        {name: value for name, value in row.items() if "." not in name}
        | {"home": {name.partition(".")[2]: value for name, value in row.items() if "." in name}}
        for row in rows
    ]


def write_csv(path, rows, delimiter=","):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path


def train(folder, name):
    rows = random_rows(random.Random(1), 3000)
    for row in rows:
        row["y"] = sum(SORTS[sort][2](row[n]) for n, sort in COLUMNS.items() if row[n] is not None)
    pq.write_table(pa.Table.from_pylist(nested(rows)), folder / "rows.parquet")
    settings = {
        "source": {"data": "rows.parquet", "nulls": [str(CODE)], "date_order": "day-first"},
        "label": {"column": "y", "type": "number", "interval": 0.9},
        "features": {"columns": KINDS},
        "train": {"max_steps": 200},
    }
    task = folder / f"{name}.toml"
    task.write_text(tomlkit.dumps(settings), encoding="utf-8")
    done = tfxpress("run", task, "--work-dir", folder / "work", "--json")
    assert done.returncode == 0, done.stderr
    return {"task": str(task), "result": json.loads(done.stdout)}


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    return shared_by_workers(base / "trained-any", "any", train)


@pytest.fixture(scope="module")
def model(pushed):
    return load(pushed.task, work_dir=pushed.work_dir)


@pytest.fixture(scope="module")
def client(pushed):
    with http_server(served(pushed.root / "serving")) as client:
        yield client


@pytest.fixture(scope="module")
def direct(pushed):
    """The SavedModel and its card, with none of our code between."""
    saved = tf.saved_model.load(str(pushed.model_dir))
    names = json.loads((pushed.model_dir / "assets.extra/card.json").read_text())["tensor_names"]

    def call(rows, output="prediction"):
        signature = saved.signatures["serving_default"]
        specs, inputs = signature.structured_input_signature[1], {"key": tf.fill([len(rows)], "")}
        for name, kind in KINDS.items():
            missing, plain = (math.nan, float) if kind == "number" else ("", str)
            values = [missing if row[name] is None else plain(row[name]) for row in rows]
            if kind in LIST_KINDS:
                padding = [math.nan if kind == "vector" else ""] * 3
                values = [[*(row[name] or ()), *padding][:3] for row in rows]
            inputs[names[name]] = tf.constant(values, specs[names[name]].dtype)
        return signature(**inputs)[output].numpy()

    return call


def assert_agree(routes, expected):
    for route, found in routes.items():
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4, err_msg=route)


def test_every_column_moves_the_prediction(direct):
    """Otherwise a route could misread one, and still agree."""
    rows = random_rows(random.Random(2), 100)
    for name in COLUMNS:
        moved = [row | {name: other[name]} for row, other in zip(rows, rows[::-1], strict=True)]
        both = [
            a[name] is not None and b[name] is not None for a, b in zip(rows, moved, strict=True)
        ]
        assert np.abs(direct(moved) - direct(rows))[both].mean() > 0.005, name


@pytest.mark.parametrize("seed", range(6))
def test_every_format_and_request_agrees_with_the_saved_model(
    seed, model, client, direct, tmp_path
):
    generator = random.Random(seed)
    rows = random_rows(generator, generator.choice([1, 40, 300]) if seed else 300)
    typed = pa.Table.from_pylist(written(generator, rows, as_typed))
    texts, objects = written(generator, rows, as_text), written(generator, rows, as_json)
    pq.write_table(typed, tmp_path / "typed.parquet")
    pq.write_table(pa.Table.from_pylist(texts), tmp_path / "texts.parquet")
    write_csv(tmp_path / "a.csv", texts)
    write_csv(tmp_path / "a.tsv", written(generator, rows, as_text), "\t")
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, objects)))
    (tmp_path / "nested.jsonl").write_text("\n".join(map(json.dumps, nested(objects))))
    tables = {path.name: path for path in tmp_path.iterdir()}
    tables |= {"Arrow": typed, "pandas": typed.to_pandas()}
    tables["structs"] = pa.Table.from_pylist(nested(typed.to_pylist()))
    tables["pandas, nullable"] = typed.to_pandas().convert_dtypes()
    routes = {name: model.predict(table)["prediction"] for name, table in tables.items()}

    url = "/v1/models/any:predict"
    sparse = [{name: value for name, value in row.items() if value is not None} for row in objects]
    requests = {"texts": texts, "objects": objects, "absent": sparse, "nested": nested(objects)}
    for route, instances in requests.items():
        reply = client.post(url, json={"instances": instances}).json()
        assert "error" not in reply, reply
        routes[route] = [row["prediction"] for row in reply["predictions"]]
    columns = {name: [row[name] for row in objects] for name in objects[0]}
    routes["columns"] = client.post(url, json={"inputs": columns}).json()["outputs"]["prediction"]

    def for_the_graph(kind, value):
        if value is None:
            return None if kind in LIST_KINDS else generator.choice([None, CODE])
        return value if kind in ("number", *LIST_KINDS) else as_text(generator, kind, value)

    routes["SavedModel"] = direct([{n: for_the_graph(KINDS[n], r[n]) for n in r} for r in rows])
    assert_agree(routes, direct(rows))


def test_openapi_describes_every_kind_and_its_example_is_answered(client):
    page, url = client.get("/openapi.json").json(), "/v1/models/any:predict"
    fields = page["components"]["schemas"]["Instance"]["properties"]
    vector = next(name for name, kind in KINDS.items() if kind == "vector")
    assert set(fields) == {"key", *KINDS} and fields[vector]["maxItems"] == 3
    examples = page["paths"][url]["post"]["requestBody"]["content"]["application/json"]["examples"]
    assert all(client.post(url, json=one["value"]).is_success for one in examples.values())
    reply = client.post(url, json={"instances": [{vector: [1, 2, 3]}, {vector: [1, 2]}]})
    assert reply.json()["error"].startswith(f"instance 1: The vector '{vector}'")


def test_every_output_agrees_even_after_the_task_is_edited(
    pushed, model, client, direct, tmp_path, capfd, monkeypatch
):
    generator, edited = random.Random(9), tmp_path / "edited.toml"
    rows = random_rows(generator, 200)
    data = write_csv(tmp_path / "in.csv", written(generator, rows, as_text))
    settings = tomlkit.parse(Path(pushed.task).read_text(encoding="utf-8")).unwrap()
    settings["source"] = {"nulls": ["0", "1"], "date_order": "month-first"}
    settings["features"]["columns"].popitem()
    edited.write_text(tomlkit.dumps({"name": "any", **settings}), encoding="utf-8")
    work = ("--work-dir", pushed.work_dir)

    assert command("predict", edited, data, "--output", tmp_path / "out.jsonl", *work) == 0
    assert "source.nulls differs" in capfd.readouterr().err
    assert command("publish", edited, data, *work) == 0
    give_input(monkeypatch, capfd.readouterr().out.encode())
    assert command("stream", edited, *work) == 0
    texts = {"batch": (tmp_path / "out.jsonl").read_text(), "stream": capfd.readouterr().out}
    results = {name: json_lines(text) for name, text in texts.items()}
    results["python"] = model.predict(data).to_dict("records")
    instances = {"instances": written(generator, rows, as_json)}
    results["HTTP"] = client.post("/v1/models/any:predict", json=instances).json()["predictions"]
    for output in ("prediction", "lower", "upper"):
        routes = {name: [row[output] for row in found] for name, found in results.items()}
        assert_agree(routes, direct(rows, output))
