"""`evaluate` and `monitor`, on synthetic rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tfxpress
from tests.support.reports import chromium, command, drawn_kinds, opened


def table(rows, seed, slope=2.0):
    generator = np.random.default_rng(seed)
    x, city = generator.normal(10, 2, rows).round(4), generator.choice(["Lyon", "Oslo"], rows)
    y = 20 + slope * (x - 10) + 3 * (city == "Oslo") + generator.normal(0, 1, rows)
    return pd.DataFrame(
        {"id": [f"{seed}-{row}" for row in range(rows)], "x": x, "city": city, "y": y}
    )


def log(days=10, change=lambda day, rows: rows):
    """As `serve --log` keeps it, with the labels that came later."""
    start = pd.Timestamp("2024-03-01", tz="UTC")
    return pd.concat(
        change(day, table(300, 100 + day)).assign(predicted_at=start + pd.Timedelta(days=day))
        for day in range(days)
    )


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    task = tfxpress.init(table(2000, 0), label="y", output=folder / "shop.toml")
    result = tfxpress.run(task, work_dir=folder, settings={"train.max_steps": 200})
    assert result.pushed
    return {"task": task, "work_dir": folder}


def test_evaluate_agrees_with_the_predictions(shop):
    rows, model = table(800, 1), tfxpress.load(**shop)
    result, errors = model.evaluate(rows), model.predict(rows).prediction - rows.y
    assert result.metrics["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    assert result.intervals["rmse"][0] < result.metrics["rmse"] < result.intervals["rmse"][1]
    assert result.rows == {
        "read": 800,
        "scored": 800,
        "filtered": 0,
        "rejected": 0,
        "trained_on": 0,
    }
    by_city = {f"city = {city}": part.abs().mean() for city, part in errors.groupby(rows.city)}
    assert {s["name"]: s["metrics"]["mae"] for s in result.slices} == pytest.approx(by_city, 1e-5)


def test_evaluate_tells_rows_that_were_trained_on_from_the_others(shop):
    result = tfxpress.evaluate(data=table(2000, 0), **shop)
    (run,) = tfxpress.runs(**shop).runs
    assert result.rows["trained_on"] == run.rows["train"]
    assert result.unseen_metrics == pytest.approx(run.metrics, rel=1e-5)


def test_evaluate_refuses_rows_without_the_label(shop):
    with pytest.raises(tfxpress.InputError, match="there is no column 'y'"):
        tfxpress.evaluate(data=table(50, 1).drop(columns="y"), **shop)


def test_an_ordinary_log_passes(shop):
    rows = log()
    result = tfxpress.monitor(data=rows.drop(columns="y"), labels=rows[["id", "y"]][::2], **shop)
    assert (result.passed, result.rows["scored"]) == (True, 1500)
    assert result.metrics["rmse"] == pytest.approx(1, abs=0.1)
    assert [period["start"] for period in result.periods] == [
        f"2024-03-{d:02}" for d in range(1, 11)
    ]


@pytest.mark.parametrize(
    ("change", "drifted", "decayed"),
    [
        (lambda day, rows: rows.assign(x=0.0) if day == 9 else rows, True, True),
        (
            lambda day, rows: rows.assign(city="Porto", y=rows.y - 3 * (rows.city == "Oslo") + 1.5),
            True,
            None,
        ),
        (lambda day, rows: table(300, 100 + day, slope=1) if day == 9 else rows, False, True),
    ],
    ids=["stuck on the last day", "a new category", "another relation on the last day"],
)
def test_drift_and_decay_are_found(shop, change, drifted, decayed):
    rows = log(change=change)
    result = tfxpress.monitor(data=rows, labels=rows, **shop)
    assert (result.passed, result.drifted) == (False, drifted)
    assert decayed in (None, result.decayed)


def test_labels_that_match_no_row_are_an_error(shop):
    with pytest.raises(tfxpress.InputError, match="no label belongs to a row"):
        tfxpress.monitor(data=log(1), labels=table(50, 1), **shop)


def test_labels_that_cannot_be_read_are_an_error(shop):
    rows = log(1)
    labels = rows[["id", "y"]].astype(str)
    labels.loc[:100, "y"] = "pending"
    with pytest.raises(tfxpress.InputError, match=r"101 of 300 labels cannot be read.*pending"):
        tfxpress.monitor(data=rows.drop(columns="y"), labels=labels, **shop)


def test_late_classes_are_matched_as_in_training(trained):
    own = trained("own")
    rows = pd.read_csv(Path(own.task).with_suffix(".csv"), dtype=str, keep_default_na=False)
    rows.loc[:99, "plan"] = "pending"
    with pytest.raises(tfxpress.InputError, match=r"100 of 1,500 labels.*not one of label.classes"):
        tfxpress.monitor(own.task, rows, labels=rows, work_dir=own.work_dir)


def test_the_commands_print_exit_and_draw(shop, tmp_path, capfd):
    rows = log(change=lambda day, rows: rows.assign(x=rows.x * 100) if day > 7 else rows)
    rows.to_csv(tmp_path / "log.csv", index=False)
    words = (shop["task"], tmp_path / "log.csv", "--work-dir", shop["work_dir"])
    watched = command(capfd, "monitor", *words, "--labels", tmp_path / "log.csv")
    assert watched.status == 3
    assert "FAIL  x has drifted" in watched.out
    scored = command(capfd, "evaluate", *words, "--json", "--report", tmp_path / "page.html")
    assert (scored.status, json.loads(scored.out)["rows"]["scored"]) == (0, 3000)
    (monitored,) = shop["work_dir"].glob("shop/monitoring/*.html")
    with chromium() as browser:
        for path, kinds in (
            (monitored, {"timeline"}),
            (tmp_path / "page.html", {"scatter", "residuals"}),
        ):
            with opened(browser, path, 360) as page:
                assert drawn_kinds(page) == kinds
