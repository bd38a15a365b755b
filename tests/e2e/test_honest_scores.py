"""Whole runs that would once have reported a false score, or pushed a model that they shouldn't."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from components.artifacts.seen import RowSet

QUICK = ("--set", "train.max_steps=150")
TASK = """
[source]
data = "rows.csv"
[key]
column = "id"
[label]
column = "y"
type = "number"
[features.columns]
x = "number"
note = "text"
"""


def table(rows=1500, seed=0):
    """Synthetic. The notes say nothing about the label, and can be learned by heart."""
    generator = np.random.default_rng(seed)
    x = generator.normal(5, 1, rows)
    words = generator.integers(1500, size=(rows, 12))
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(rows) // 2, "D"),
            "x": x.round(5),
            "note": [" ".join(f"w{word}" for word in row) for row in words],
            "y": (x + generator.normal(0, 0.7, rows)).round(5),
        }
    )


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.toml").write_text(TASK)
    table().to_csv("rows.csv", index=False)
    return "t.toml"


def test_evaluation_rows_are_never_trained_on(task, run):
    part = table()[:300].assign(id=lambda rows: rows.id + 5000)
    part.to_csv("part.csv", index=False)
    rows = run(task, "w", "--eval-data", "part.csv", *QUICK).result["rows"]
    assert (rows["train"], rows["eval"], rows["copies"], rows["read"]) == (1200, 300, 300, 1800)
    table()[::-1].to_csv("all.csv", index=False)
    refused = run(task, "w", "--eval-data", "all.csv")
    assert refused.status == 2
    assert "1,500 of 1,500 training rows are also evaluation rows" in refused.messages


def test_copies_under_other_keys_fall_on_one_side(task, run, tmp_path):
    pd.concat([table(500)] * 3).assign(id=range(1500)).to_csv("rows.csv", index=False)
    assert run(task, "w", *QUICK).result["rows"]["filtered"] == 0
    (folder,) = tmp_path.glob("w/t/artifacts/*ExampleGen/examples/*")
    trained, evaluated = (
        {x[0] for x in pd.read_parquet(folder / f"Split-{split}").x} for split in ("train", "eval")
    )
    assert len(evaluated) > 40
    assert not trained & evaluated


@pytest.mark.end_to_end
def test_a_version_is_compared_on_rows_that_it_never_saw_and_keeps_no_private_value(
    task, run, tmp_path
):
    assert run(task, "w", *QUICK).result["pushed"]
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("w/t/serving/1/assets*/*"))
    report = next(tmp_path.glob("w/t/reports/*")).read_bytes()
    assert not [note for note in table().note if note.encode() in stored + report]

    table()[::-1].assign(id=range(1500)).to_csv("rows.csv", index=False)
    renumbered = run(task, "w", *QUICK)
    assert renumbered.result["pushed"], renumbered.messages
    assert "rows that it never saw" in renumbered.messages

    renamed = run(task, "w", *QUICK, "--set", "label.output=price")
    assert renamed.status == 3
    assert "callers find its prediction under 'prediction'" in renamed.messages


def test_on_the_same_data_the_served_error_never_grows(task, run):
    errors = []
    for steps in (150, 120, 100):
        done = run(task, "w", "--set", f"train.max_steps={steps}", "--set", "gate.tolerance=1")
        assert done.status == 0
        error = done.result["metrics"]["rmse"]
        assert done.result["pushed"] == (error <= min(errors, default=error)), done.messages
        errors.append(error)


def test_another_positive_class_needs_the_flag(task, run):
    table().assign(y=lambda rows: np.where(rows.y > 5, "high", "low")).to_csv(
        "rows.csv", index=False
    )
    classes = ("--set", "label.type=class", *QUICK)
    assert run(task, "w", *classes).result["pushed"]
    flipped = run(task, "w", *classes, "--set", "label.positive=high")
    assert flipped.status == 3
    assert "it gives the probability of 'low'" in flipped.messages
    assert "--replace-served" in flipped.messages


def test_a_broken_newest_month_stops_a_time_split(task, run):
    rows = table(3000)
    rows.loc[rows.day >= "2023-12-01", "x"] = 0
    rows.to_csv("rows.csv", index=False)
    stopped = run(task, "w", "--set", "split.method=time", "--set", 'split.columns=["day"]')
    assert stopped.status == 3
    assert "x: Kuiper distance" in stopped.messages
    assert "in the rows with day from 2023-11" in stopped.messages


def test_ten_rows_are_too_few(task, run):
    table(10).to_csv("rows.csv", index=False)
    refused = run(task, "w", *QUICK)
    assert (refused.status, "FAIL  has enough evaluation rows" in refused.messages) == (3, True)


def test_a_warm_start_is_never_scored_on_rows_that_its_base_saw(task, run):
    warm = (*QUICK, "--set", "train.warm_start=true")
    first = run(task, "w", *warm).result
    table()[::-1].assign(id=range(1500)).to_csv("rows.csv", index=False)
    second = run(task, "w", *warm, "--set", "gate.tolerance=1").result
    (evaluation,) = sorted(
        Path("w").glob("t/artifacts/Evaluator/evaluation/*/verdict.json"), key=os.path.getmtime
    )[1:]
    assert json.loads(evaluation.read_text())["slices"][0]["rows"] < second["rows"]["eval"] / 3
    assert second["pushed"]
    assert RowSet.read("w/t/serving/2/assets.extra").rows > 1.15 * first["rows"]["train"]
