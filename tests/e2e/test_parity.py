"""Every route gives the same numbers, for each built-in task and a user's own."""

import csv
import gzip
import itertools
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from components.sources import open_source
from components.sources.sdf.files import record_texts
from modules.task.loading import load_task
from tests.fakes import pubsub
from tests.support.prediction import command, give_input, http_server, json_lines, roughly, served
from tfxpress.prediction import load

ROWS = 60


def raw_input(task, folder):
    """A file of the first rows, and the same rows as a caller would send them."""
    data = task.source.data or task.source.sample
    if task.source.format == "sdf":
        records = list(itertools.islice(record_texts(data), ROWS))
        (folder / "in.sdf").write_text("".join(records))
        return folder / "in.sdf", [{"sdf": record} for record in records]
    with (gzip.open if data.endswith(".gz") else open)(data, "rt", newline="") as file:
        rows = list(itertools.islice(csv.DictReader(file), ROWS))
    with open(folder / "in.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return folder / "in.csv", rows


def by_signature(model, task, path):
    """The SavedModel alone, as TF Serving would call it."""
    (chunk,) = open_source(task, str(path), "prediction").chunks()
    names, key = model.predictor.card.tensor_names, task.key.column
    inputs = {names[key]: tf.fill([ROWS], "")}
    for name, kind in task.features.kinds.items():
        missing = float("nan") if kind == "number" else ""
        values = chunk.rows.column(name).fill_null(missing).to_pylist()
        inputs[names[name]] = tf.constant(values)
    outputs = model.predictor.signatures["serving_default"](**inputs)
    return {name: tensor.numpy() for name, tensor in outputs.items()}


def assert_same(route, found, expected):
    assert len(found) == len(expected), route
    for one, other in zip(found, expected, strict=True):
        assert list(one) == list(other), route
        assert one == roughly(other), route


@pytest.mark.parametrize(
    "name",
    ["natality", "molecules", "inspections", pytest.param("own", marks=pytest.mark.end_to_end)],
)
def test_every_route_agrees(name, trained, tmp_path, capfd, monkeypatch):
    run = trained(name)
    task, work = load_task(run.task), ("--work-dir", run.work_dir)
    path, instances = raw_input(task, tmp_path)
    models, routes = served(run.root / "serving"), {}

    for suffix in ("jsonl", "csv", "parquet"):
        assert (
            command("predict", run.task, path, "--output", tmp_path / f"out.{suffix}", *work) == 0
        )
    expected = json_lines((tmp_path / "out.jsonl").read_text())
    routes["parquet"] = pq.read_table(tmp_path / "out.parquet").to_pylist()
    with open(tmp_path / "out.csv", newline="") as file:
        texts = {field.name for field in models.current.schema if field.type == "string"}
        routes["csv"] = [
            {key: text if key in texts else json.loads(text) for key, text in row.items()}
            for row in csv.DictReader(file)
        ]

    routes["python"] = load(run.task, work_dir=run.work_dir).predict(path).to_dict("records")

    capfd.readouterr()
    assert command("publish", run.task, path) == 0
    published = capfd.readouterr().out
    give_input(monkeypatch, published.encode())
    assert command("stream", run.task, *work) == 0
    routes["standard streams"] = json_lines(capfd.readouterr().out)

    with pubsub.running(monkeypatch) as fake:
        rows, answers, dead = map(fake.topic, ("rows", "answers", "dead"))
        assert command("publish", run.task, path, "--output", rows) == 0
        topics = ("--input", rows, "--output", answers, "--dead-letter", dead)
        assert command("stream", run.task, *topics, "--until-idle", 0.5, *work) == 0
        assert command("subscribe", answers, "--count", ROWS) == 0
    routes["pub/sub"] = json_lines(capfd.readouterr().out)

    with http_server(models) as client:
        url = f"/v1/models/{task.name}:predict"
        for route, sent in (("raw", instances), ("typed", json_lines(published))):
            routes[route] = client.post(url, json={"instances": sent}).json()["predictions"]
        columns = {field: [row[field] for row in instances] for field in instances[0]}
        outputs = client.post(url, json={"inputs": columns}).json()["outputs"]
        routes["columns"] = [{key: outputs[key][row] for key in outputs} for row in range(ROWS)]
        alone = client.post(url, json={"instances": instances[:1]}).json()["predictions"]
        assert_same("alone", alone, expected[:1])
        page = client.get("/openapi.json").json()["paths"][url]["post"]["requestBody"]
        for example in page["content"]["application/json"]["examples"].values():
            assert client.post(url, json=example["value"]).status_code == 200

    for route, found in routes.items():
        assert_same(route, found, expected)
    assert len({row[task.key.column] for row in expected}) == ROWS
    assert {row["model_version"] for row in expected} == {run.result["version"]}
    number = task.label.output if task.label.type == "number" else "probability"
    direct = by_signature(models.current, task, path)
    assert [row[number] for row in expected] == pytest.approx(direct[number], rel=1e-5, abs=1e-6)
    assert np.std(direct[number]) > 0
    if task.label.type == "class":
        assert [row[task.label.output].encode() for row in expected] == list(
            direct[task.label.output]
        )
    if "probabilities" in direct:
        classes = models.current.predictor.card.target.classes
        found = [[row["probabilities"][name] for name in classes] for row in expected]
        assert found == pytest.approx(direct["probabilities"], rel=1e-5, abs=1e-6)
    assert ("probabilities" in expected[0]) == (name == "own")


@pytest.mark.parametrize("name", ["natality", pytest.param("own", marks=pytest.mark.end_to_end)])
def test_every_route_explains_alike(name, trained, tmp_path, capfd, monkeypatch):
    run = trained(name)
    task, options = load_task(run.task), ("--work-dir", run.work_dir, "--explain")
    path, instances = raw_input(task, tmp_path)
    assert command("predict", run.task, path, "--output", tmp_path / "out.jsonl", *options) == 0
    expected = json_lines((tmp_path / "out.jsonl").read_text())
    for row in expected:
        assert list(row["contributions"]) == list(task.features.kinds)
        explained = row.get("probability", row[task.label.output])
        total = row["baseline"] + sum(row["contributions"].values())
        assert total == pytest.approx(explained, abs=1e-4)

    model = load(run.task, work_dir=run.work_dir)
    assert_same("python", model.predict(path, explain=True).to_dict("records"), expected)
    assert "contributions" not in model.predict(path)
    capfd.readouterr()
    give_input(monkeypatch, "\n".join(map(json.dumps, instances)).encode())
    assert command("stream", run.task, *options) == 0
    assert_same("stream", json_lines(capfd.readouterr().out), expected)
    for always, verb in ((False, "explain"), (True, "predict")):
        with http_server(served(run.root / "serving"), explains=always) as client:
            url = f"/v1/models/{task.name}:{verb}"
            reply = client.post(url, json={"instances": instances}).json()
            assert_same(verb, reply["predictions"], expected)
            reply = client.post(url, json={"instances": instances * 20}).json()
            assert "over the limit of 1,000" in reply["error"]
            schemas = client.get("/openapi.json").json()["components"]["schemas"]
            assert set(schemas["Explanation"]["properties"]) == set(expected[0])
