"""Contributions, against functions whose true ones are known. The rows are synthetic."""

import numpy as np
import pyarrow as pa
import pytest

from components.artifacts import survey
from components.prediction import explaining
from modules.task import Task

KINDS = {"a": "number", "b": "number", "idle": "date", "city": "category", "tags": "categories"}
KINDS |= {"note": "text"}


@pytest.fixture(scope="module")
def rows():
    generator, count = np.random.default_rng(1), 2000
    return pa.RecordBatch.from_pydict(
        {
            "a": generator.normal(10, 1, count),
            "b": generator.uniform(-1, 1, count),
            "idle": (np.datetime64("2020-01-01") + np.arange(count)).astype(str),
            "city": generator.choice(["Oslo", "Rome"], count, p=[0.25, 0.75]),
            "tags": [["red"] if row % 2 else None for row in range(count)],
            "note": [f"note {row}" for row in range(count)],
        }
    )


@pytest.fixture(scope="module")
def background(rows):
    task = Task(name="t", label={"column": "y", "type": "number"}, features={"columns": KINDS})
    found = survey.of_rows(pa.Table.from_batches([rows]), task)
    return survey.background_rows(found.background, KINDS)


def terms(rows):
    a, b, city, tags = (
        np.array(rows[name].to_pylist(), object) for name in ("a", "b", "city", "tags")
    )
    red = np.array([bool(row) for row in tags])
    return {"a": 3.0 * a, "b": -2.0 * b**3, "city": 4.0 * (city == "Oslo"), "tags": 1.0 * red}


def additive(rows):
    return sum(terms(rows).values()).astype(float)


def explained(function, background, rows):
    result = explaining.explain(function, background, rows)
    shares = [share.to_numpy() for share in result["contributions"].flatten()]
    return result["baseline"].to_numpy(), dict(zip(background.schema.names, shares, strict=True))


def test_each_term_of_a_sum_is_found_less_its_mean(rows, background):
    baseline, shares = explained(additive, background, rows[:300])
    for name, true in terms(rows).items():
        np.testing.assert_allclose(shares[name], (true - true.mean())[:300].astype(float), atol=0.1)
    assert not shares["idle"].any()
    assert not shares["note"].any()
    np.testing.assert_allclose(baseline, additive(rows).mean(), atol=0.15)
    np.testing.assert_allclose(baseline + sum(shares.values()), additive(rows[:300]))


def test_an_interaction_is_shared_evenly():
    def product(rows):
        return rows["a"].to_numpy() * rows["b"].to_numpy() + rows["c"].to_numpy()

    zeros = pa.RecordBatch.from_pydict({name: [0.0] for name in "abc"})
    row = pa.RecordBatch.from_pydict({"c": [1.0], "a": [2.0], "b": [5.0]})
    assert explaining.explain(product, zeros, row).to_pylist() == [
        {"baseline": 0, "contributions": {"a": 5, "b": 5, "c": 1}}
    ]


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_explain_the_reported_probability(rows, background, classes):
    def probabilities(rows):
        odds = np.exp(
            (additive(rows)[:, None] - 31) * np.arange(classes) / 3 - np.arange(classes) ** 2 / 4
        )
        return odds / odds.sum(axis=1, keepdims=True)

    baseline, shares = explained(probabilities, background, rows[:50])
    found = probabilities(rows[:50])
    reported = found[:, 1] if classes == 2 else found.max(axis=1)
    np.testing.assert_allclose(baseline + sum(shares.values()), reported)


def test_a_rows_reasons_depend_on_neither_its_batch_nor_the_memory(rows, background, monkeypatch):
    def tangled(rows):
        return np.sin(additive(rows))

    together = explaining.explain(tangled, background, rows[:20])
    monkeypatch.setattr(explaining, "_MOST_BYTES", 2000)
    assert explaining.explain(tangled, background, rows[7:9]).equals(together[7:9])
    assert explaining.explain(tangled, background, rows[:0]).schema == together.schema


def test_the_background_holds_no_rows_own_value(rows, background):
    for name in ("a", "b", "note"):
        assert not set(background[name].to_pylist()) & set(rows[name].to_pylist())
