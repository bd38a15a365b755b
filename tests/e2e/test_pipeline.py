"""Whole runs, one after another in a work directory, as users make them."""

import json
import os
import shutil
import subprocess
import sys

import pyarrow.csv
import pyarrow.parquet
import pytest

from components.artifacts import statistics
from runners.cli import run_command
from tests.support.runs import ROOT, Trained, shared

pytestmark = pytest.mark.end_to_end

SAMPLE = ROOT / "modules/natality/sample.csv"
DATA_STEPS = ["BigQueryExampleGen", "StatisticsGen", "SchemaGen", "ExampleValidator", "DataGate"]
QUICK = ("--set", "train.max_steps=200")
SMALL_TASK = """
module = "features.py"
[source]
data = "rows.csv"
[label]
column = "y"
type = "number"
[features.columns]
x = "number"
"""


def rewritten_sample(path, change):
    header, *rows = SAMPLE.read_text().splitlines()
    path.write_text("\n".join([header, *(",".join(change(row.split(","))) for row in rows)]) + "\n")
    return path


def write_small_task(folder):
    (folder / "small.toml").write_text(SMALL_TASK)
    (folder / "helper.py").write_text("SCALE = 100\n")
    (folder / "features.py").write_text(
        "import helper\n\ndef preprocess_fn(inputs):\n"
        "    import tensorflow as tf\n"
        '    x = inputs["x"]\n'
        '    return {"x": tf.where(tf.math.is_finite(x), x, 0.0) / helper.SCALE}\n'
    )
    (folder / "rows.csv").write_text("x,y\n" + "".join(f"{x},{2 * x}\n" for x in range(200)))
    return folder / "small.toml"


def test_the_sample_is_trained_on_and_pushed(trained):
    result = trained("natality").result
    assert (result["pushed"], result["version"]) == (True, 1)
    assert result["metrics"]["rmse"] < 1.1
    rows = result["rows"]
    assert rows["read"] == rows["train"] + rows["eval"] == 1450
    assert rows["eval"] / rows["read"] == pytest.approx(0.3, abs=0.03)


def test_the_local_runner_is_quiet_and_finds_everything_cached(trained, tmp_path):
    """Also from a folder with packages named as ours, and with the wrong Keras asked for."""
    copy = trained("natality").copy(tmp_path)
    for package in ("pipeline", "modules"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("raise SystemExit('not this one')")
    done = subprocess.run(
        [sys.executable, ROOT / "runners/local_runner.py", "--work-dir", copy.work_dir],
        cwd=tmp_path,
        env=os.environ | {"TF_USE_LEGACY_KERAS": "1", "TF_CPP_MIN_LOG_LEVEL": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert all(line.split()[1] == "cached" for line in done.stderr.splitlines()[1:]), done.stderr
    assert "already served, as version 1" in done.stdout
    assert "pass  beats the constant baseline: rmse" in done.stdout


def test_training_is_repeatable_even_with_legacy_keras_asked_for(trained, tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "runners/local_runner.py", "--work-dir", tmp_path, "--json"],
        env=os.environ | {"TF_USE_LEGACY_KERAS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["metrics"] == pytest.approx(
        trained("natality").result["metrics"]
    )


def test_real_data_follows_the_sample_in_one_work_directory(trained, run, tmp_path):
    copy = trained("natality").copy(tmp_path)
    second = run("natality", copy.work_dir, "--data", shared("data/natality.csv.gz"))
    assert (second.status, second.result["version"], second.result["rows"]["read"]) == (
        0,
        2,
        50_000,
    )
    assert second.result["metrics"]["rmse"] < 1.04
    assert second.result["drift"]["mother_race"] > 0.1


def test_a_worse_model_is_refused_even_after_the_database_is_deleted(trained, run, tmp_path):
    copy = trained("natality").copy(tmp_path)
    (copy.root / "metadata.sqlite").unlink()
    worse = run(
        "natality", copy.work_dir, "--set", "train.max_steps=25", "--set", "gate.at_most={}"
    )
    assert worse.status == 3
    assert "FAIL  no worse than the served model" in worse.messages
    assert os.listdir(copy.root / "serving") == ["1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda row: [str(float(row[0]) * 453.6), *row[1:]],
            "weight_pounds: must be from 0.1 to 25, but holds values such as 340.2",
        ),
        (
            lambda row: [*row[:3], "", *row[4:]],
            "mother_age: must have values, but is blank in every row",
        ),
    ],
)
def test_data_that_breaks_the_schema_stops_before_transform(run, tmp_path, change, message):
    stopped = run("natality", tmp_path, "--data", rewritten_sample(tmp_path / "bad.csv", change))
    assert stopped.status == 3
    assert message in stopped.messages
    assert stopped.executed == DATA_STEPS


def test_every_row_is_accounted_for_in_csv_and_parquet_alike(run, tmp_path):
    """Zero and false are values; blanks, nan, inf and NA are missing; a row may lack its label."""
    weeks = ["", "38", "39", "40", "nan", "inf", "NA", "99"]
    lines = [f"7.{n},false,,30,1,{value}" for n, value in enumerate(weeks)]
    lines += [",true,1,30,1,39", "0,true,1,30,1,39", "7,true,1,thirty,1,39"]
    (tmp_path / "a.csv").write_text(SAMPLE.read_text().splitlines()[0] + "\n" + "\n".join(lines))
    refused = run("natality", tmp_path / "csv", "--data", tmp_path / "a.csv")
    assert refused.status == 2
    assert "1 of 11 rows were rejected" in refused.messages
    assert "line 12" in refused.messages
    (rejects,) = (tmp_path / "csv").glob("**/rejects/*")
    assert "thirty" in json.loads(rejects.read_text())["reason"]

    pyarrow.parquet.write_table(pyarrow.csv.read_csv(tmp_path / "a.csv"), tmp_path / "a.parquet")
    for name in ("a.csv", "a.parquet"):
        options = ["--eval-data", SAMPLE, "--set", "source.max_rejected_share=0.5"]
        done = run("natality", tmp_path / name[2:], "--data", tmp_path / name, *options)
        rows = done.result["rows"]
        assert (rows["read"], rows["train"], rows["filtered"], rows["rejected"]) == (1461, 8, 2, 1)
        folder = Trained("natality", tmp_path / name[2:], {}).artifact(
            "StatisticsGen", "statistics"
        )
        seen = statistics.by_column(statistics.read(statistics.path(str(folder), "train")))
        assert (
            statistics.present(seen["gestation_weeks"]),
            seen["gestation_weeks"].num_stats.mean,
        ) == (3, 39)
        assert statistics.value_counts(seen["is_male"]) == {"false": 8}


def test_an_empty_split_is_an_error(run, tmp_path):
    split = ["--set", "split.method=time", "--set", 'split.columns=["mother_age"]']
    empty = run("natality", tmp_path, *split, "--set", "split.cutoff=90")
    assert empty.status == 2
    assert "The evaluation split is empty" in empty.messages


def test_the_cache_follows_code_settings_and_content(run, tmp_path, capfd):
    task, work, data = write_small_task(tmp_path), tmp_path / "work", tmp_path / "rows.csv"
    first = run(task, work, *QUICK)
    assert first.result["pushed"], first.messages
    assert "written for your review" in first.messages
    assert run(task, work, *QUICK).executed == []

    (tmp_path / "helper.py").write_text("SCALE = 101\n")
    edited = run(task, work, *QUICK, "--replace-served")
    assert edited.executed[edited.executed.index("DataGate") + 1 :][:2] == ["Transform", "Trainer"]
    assert not {"BigQueryExampleGen", "StatisticsGen"} & set(edited.executed)
    assert edited.result["version"] == 2

    stricter = run(task, work, *QUICK, "--set", "gate.at_least.r2=1.5")
    assert stricter.status == 3
    assert "Evaluator" in stricter.executed
    assert not {"Transform", "Trainer"} & set(stricter.executed)

    # The same size and time stamp, and ten standard deviations away.
    before = data.stat()
    data.write_text(data.read_text().replace("199,398", "199,9e9"))
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    rewritten = run(task, work, *QUICK)
    assert (rewritten.status, list(rewritten.result["anomalies"])) == (3, ["y"])

    data.write_text("x,y\n" + "".join(f"{x + 600},{2 * x}\n" for x in range(201)))
    shifted = run(task, work, *QUICK)
    assert (shifted.status, shifted.result["rows"]["read"]) == (3, 201)
    assert "has drifted" in shifted.messages
    assert "x: Kuiper distance" in shifted.messages


def test_a_schema_change_is_shown_then_accepted(run, tmp_path, capfd):
    task, schema = write_small_task(tmp_path), tmp_path / "small.schema.pbtxt"
    schema.write_text('feature { name: "x" type: FLOAT float_domain { max: 10 } }')
    assert run(task, tmp_path).status == 3
    command = ["schema", str(task), "--work-dir", str(tmp_path)]
    assert run_command(command) == 0
    assert "-    max: 10" in capfd.readouterr().out
    assert "max: 10 " in schema.read_text()
    assert run_command([*command, "--accept"]) == 0
    assert run(task, tmp_path, *QUICK).result["pushed"]


def test_a_renamed_feature_needs_the_flag_that_replaces_the_served_model(run, tmp_path):
    task = write_small_task(tmp_path)
    task.write_text(SMALL_TASK.replace('module = "features.py"', ""))
    assert run(task, tmp_path, *QUICK).result["pushed"]
    task.write_text(task.read_text().replace("x =", "size ="))
    (tmp_path / "rows.csv").write_text((tmp_path / "rows.csv").read_text().replace("x", "size"))
    refused = run(task, tmp_path, *QUICK)
    assert refused.status == 3
    assert "can't be compared, because it takes the number 'x'" in refused.messages
    assert "--replace-served" in refused.messages
    assert run(task, tmp_path, *QUICK, "--replace-served").result["version"] == 2


def test_another_task_file_of_the_same_name_does_not_get_the_model(trained, tmp_path, capfd):
    other, own = shutil.copy(trained("own").task, tmp_path), trained("own")
    data = str(own.work_dir.parent / "own.csv")
    command = [data, "--work-dir", str(own.work_dir), "--output", str(tmp_path / "p.csv")]
    assert run_command(["predict", other, *command]) == 2
    assert "holds the models of another task" in capfd.readouterr().err
    assert run_command(["predict", own.task, *command]) == 0


def test_the_training_data_cannot_be_the_evaluation_data(run, tmp_path):
    refused = run("natality", tmp_path, "--eval-data", shutil.copy(SAMPLE, tmp_path))
    assert (refused.status, "is the training data" in refused.messages) == (2, True)


def test_a_deleted_serving_folder_is_filled_again(trained, run, tmp_path):
    copy = trained("natality").copy(tmp_path)
    shutil.rmtree(copy.root / "serving")
    assert run("natality", copy.work_dir).result["pushed"]
    assert (copy.model_dir / "saved_model.pb").exists()
