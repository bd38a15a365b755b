"""`tfxpress predict`: every row accounted for, and an output that is whole or absent."""

import csv
import io
import json
import os
import shutil
import types
from pathlib import Path
from unittest import mock

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from hypothesis import given
from hypothesis import strategies as st

from components.prediction import batch
from components.prediction.formats import FORMATS, for_bigquery
from components.prediction.transforms import pipeline_for, run_to_end, try_image
from components.sources.base import CHUNK_ROWS
from modules.errors import InputError
from modules.task.loading import load_task
from tests.fakes import bigquery as fake_bigquery
from tests.fakes import storage as fake_storage
from tests.fakes.dataflow import FLAGS, FakeDataflowRunner
from tests.support.prediction import command, json_lines, upload
from tests.support.runs import tfxpress
from tfxpress.failures import explained

HEADER = "uid,is_male,mother_race,mother_age,plurality,gestation_weeks\n"
ROW = "true,1,30,1,40\n"


@pytest.fixture
def predict(trained, tmp_path, monkeypatch, capfd):
    work_dir = trained("natality").work_dir
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(f"{HEADER}a,{ROW}")

    def run(*words):
        return command("predict", "natality", "--work-dir", work_dir, *words), *capfd.readouterr()

    return run


def test_rows_read_are_predictions_and_rejects(predict, tmp_path):
    (tmp_path / "in.csv").write_text(f"{HEADER}007,{ROW}b,true,1,old,1,40\n,,,,,40\n,{ROW}")
    status, out, err = predict("in.csv", "--output", "out.jsonl")
    predictions = json_lines((tmp_path / "out.jsonl").read_text())
    assert status == 0 and "4 rows read = 3 predictions + 1 rejected" in out
    assert [row["uid"] for row in predictions] == ["007", "3", "4"]
    (reject,) = json_lines((tmp_path / "out.jsonl.rejects.jsonl").read_text())
    assert reject["position"] == "line 3" and "mother_age" in reject["reason"]
    assert "out.jsonl.rejects.jsonl" in err

    (tmp_path / "in.csv").write_text(f"{HEADER}a,{ROW}")
    _, out, _ = predict("in.csv", "--output", "out.jsonl", "--json")
    assert json.loads(out)["rows"] == {"read": 1, "predicted": 1, "rejected": 0}
    assert sorted(os.listdir()) == ["in.csv", "out.jsonl"]


def test_several_chunks_keep_their_order(predict, tmp_path):
    count = 2 * CHUNK_ROWS + 5
    (tmp_path / "in.csv").write_text(HEADER + f",{ROW}" * count)
    assert predict("in.csv", "--output", "out.csv")[0] == 0
    with open("out.csv", newline="") as file:
        assert [int(row["uid"]) for row in csv.DictReader(file)] == list(range(1, count + 1))


def test_keyless_rows_of_a_folder_name_their_file(predict, tmp_path):
    (tmp_path / "parts").mkdir()
    for name in "ab":
        (tmp_path / "parts" / f"{name}.csv").write_text(f"{HEADER},{ROW}")
    assert predict("parts", "--output", "new folder/out.jsonl")[0] == 0
    predictions = json_lines((tmp_path / "new folder/out.jsonl").read_text())
    assert [row["uid"] for row in predictions] == ["a.csv:1", "b.csv:1"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in.csv --output in.csv", "part of the input"),
        ("in.csv --output link.csv", "part of the input"),
        (". --output out.csv", "part of the input"),
        ("*.csv --output out.csv", "part of the input"),
        ("in.csv --output out.xlsx", ".jsonl, .csv, .parquet"),
        ("in.csv --output in.csv/out.csv", "part of the input"),
        ("absent.csv --output out.csv", "no such file"),
        ("in.csv --output out.csv --version 9", "no version 9"),
        ("in.csv --output out.csv --work-dir empty", "tfxpress run"),
        ("in.csv --output out.csv --model-dir .", "not a tfxpress model"),
        ("in.csv --output out.csv --set train.max_steps=5", "train.max_steps would have no"),
        ("in.csv --output out.csv --set source.limit=1", "source.limit would have no"),
        ("in.csv --output out.csv --set features.columns.x=number", "would have no effect"),
        ("in.csv --output out.csv --verison 1", "Did you mean '--version'"),
        ("in.csv --output out.csv --runner DataflowRunner", "cannot reach"),
    ],
)
def test_refusals_write_nothing(predict, tmp_path, words, message):
    (tmp_path / "link.csv").symlink_to("in.csv")
    status, _, err = predict(*words.split())
    assert status == 2 and message in err
    assert sorted(os.listdir()) == ["in.csv", "link.csv"]
    assert (tmp_path / "in.csv").read_text() == f"{HEADER}a,{ROW}"


def test_a_failure_leaves_the_earlier_output(predict, tmp_path, monkeypatch):
    def fill_the_disk(paths):
        yield b"half a li"
        raise OSError(28, "No space left on device")

    (tmp_path / "out.jsonl").write_text("earlier")
    (tmp_path / "bad.csv").write_text(f"{HEADER}a,true,1,old,1,40\n")
    status, _, err = predict("bad.csv", "--output", "out.jsonl")
    assert status == 2 and "every row was rejected" in err
    monkeypatch.setattr(batch, "_contents", fill_the_disk)
    status, _, err = predict("in.csv", "--output", "out.jsonl")
    assert status == 1 and "disk is full" in err
    assert (tmp_path / "out.jsonl").read_text() == "earlier"
    assert sorted(os.listdir()) == ["bad.csv", "in.csv", "out.jsonl"]


def test_the_model_is_chosen_and_a_damaged_one_is_an_error(predict, trained, tmp_path):
    for version in (3, 10):
        shutil.copytree(trained("natality").model_dir, tmp_path / f"w/natality/serving/{version}")
    for words, version in (("--work-dir w", 10), ("--work-dir w --version 3", 3)):
        assert predict(*f"in.csv --output out.jsonl {words}".split())[0] == 0
        assert json_lines((tmp_path / "out.jsonl").read_text())[0]["model_version"] == version
    (tmp_path / "w/natality/serving/10/saved_model.pb").unlink()
    status, _, err = predict("in.csv", "--output", "out.jsonl", "--work-dir", "w")
    assert status == 2 and "serving/10" in err and "damaged" in err


def test_given_settings_are_honoured(predict, tmp_path):
    (tmp_path / "in.csv").write_text(f"town,{HEADER}Paris,a,{ROW}")
    settings = ['key.carry=["uid", "mother_age"]', "key.column=town", "label.output=weight"]
    assert predict("in.csv", "--output", "out.jsonl", *(f"--set={s}" for s in settings))[0] == 0
    (row,) = json_lines((tmp_path / "out.jsonl").read_text())
    assert list(row.items())[:3] == [("town", "Paris"), ("uid", "a"), ("mother_age", 30)]


@pytest.mark.parametrize(
    ("fault", "status", "message", "lift"),
    [
        ({"z": "oops"}, 2, "100 of 200 rows were rejected", "source.max_rejected_share=1"),
        ({"région": "Elsewhere"}, 3, "région", 'drift.ignore=["région"]'),
        ({"price / unit": "4500"}, 3, "price / unit", "drift.threshold=1"),
    ],
)
def test_what_would_stop_training_stops_a_batch(
    trained, tmp_path, capfd, fault, status, message, lift
):
    run, data, output = trained("own"), tmp_path / "in.csv", tmp_path / "out.jsonl"
    rows = pandas.read_csv(Path(run.task).with_suffix(".csv"), dtype=str, na_filter=False)
    pandas.concat([rows[:100], rows[100:200].assign(**fault)]).to_csv(data, index=False)
    output.write_text("earlier")
    words = ["predict", run.task, data, "--output", output, "--work-dir", run.work_dir]
    assert command(*words) == status and message in capfd.readouterr().err
    assert output.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2
    assert command(*words, "--set", lift) == 0 and json_lines(output.read_text())


def test_from_one_bigquery_table_to_another(predict, monkeypatch):
    births = {"uid": [7], "is_male": [True], "mother_race": [1], "mother_age": [30]}
    with fake_bigquery.running(monkeypatch) as fake:
        fake.put(
            "my-project.d.births", pa.table(births | {"plurality": [1], "gestation_weeks": [40]})
        )
        tables = ("bq://my-project.d.births", "--output", "bq://my-project.d.weights")
        status, _, err = predict(*tables, "--set", "cloud.project=my-project")
        assert status == 0, err
        (row,) = fake.tables["my-project.d.weights"].rows.to_pylist()
    assert row["uid"] == "7" and 6 < row["weight"] < 9


def test_input_model_and_output_on_cloud_storage(trained, tmp_path, monkeypatch):
    with fake_storage.running(monkeypatch, tmp_path) as bucket:
        data = bucket.put("in.csv", f"{HEADER}a,{ROW}b,true,1,old,1,40\n".encode())
        model = upload(bucket, trained("natality").model_dir, "serving/5").removesuffix("/5")
        output = bucket.put("out/p.parquet", b"earlier")
        done = tfxpress("predict", "natality", data, "--output", output, "--model-dir", model)
    assert done.returncode == 0, done.stderr
    (row,) = pq.read_table(pa.BufferReader(bucket.read(output))).to_pylist()
    assert (row["uid"], row["model_version"]) == ("a", 5)
    files = {name for name in bucket.objects if name.startswith("out/") and name != "out/"}
    assert files == {"out/p.parquet", "out/p.parquet.rejects.jsonl"}


def test_a_failed_load_keeps_the_predictions_in_the_bucket(trained, tmp_path, monkeypatch):
    (tmp_path / "in.csv").write_text(f"{HEADER}a,{ROW}")
    words = ["--output", "bq://my-project.d.weights", "--work-dir", trained("natality").work_dir]
    words += ["--set", "cloud.project=my-project", f"--temp_location=gs://{fake_storage.BUCKET}/t"]
    with (
        fake_storage.running(monkeypatch, tmp_path) as bucket,
        fake_bigquery.running(monkeypatch) as fake,
    ):
        fake.put("my-project.d.births", pa.table({"uid": [7]}))
        refusal = fake_bigquery.Refusal(403, "quotaExceeded", "Too many loads")
        fake.storage = mock.Mock(objects=[], **{"read.side_effect": refusal})
        done = tfxpress("predict", "natality", tmp_path / "in.csv", *words)
    assert done.returncode == 1 and "The predictions are kept as gs://" in done.stderr, done.stderr
    assert "Too many loads" in done.stderr
    assert sum(name.endswith(".parquet") for name in bucket.objects) == 1


@pytest.mark.parametrize(
    ("failure", "expected"),
    [(fake_bigquery.Refusal(403, "accessDenied", "No tables.create"), 2), (KeyboardInterrupt, 130)],
)
def test_a_failed_load_keeps_local_predictions(predict, tmp_path, monkeypatch, failure, expected):
    with fake_bigquery.running(monkeypatch) as fake:
        fake.put("my-project.d.births", pa.table({"uid": [7]}))
        if failure is KeyboardInterrupt:
            monkeypatch.setattr(batch, "_load_table", mock.Mock(side_effect=failure))
        fake._load = mock.Mock(side_effect=failure)
        words = ["--output", "bq://my-project.d.weights", "--set", "cloud.project=my-project"]
        status, _, err = predict("in.csv", *words)
    (shard,) = tmp_path.glob("predictions-*/*.parquet")
    assert status == expected and f"kept as {shard.parent}/*.parquet. Load each" in err
    assert pq.read_table(shard)["uid"].to_pylist() == ["a"]


def test_a_dataflow_job_runs_only_in_an_image_of_its_version(monkeypatch):
    task, jobs = load_task("natality"), []
    monkeypatch.setattr(FakeDataflowRunner, "on_submit", jobs.append)
    of_a_stream = [*FLAGS, "--streaming", "--update", "--job_name=live", "--network=ours"]
    try_image(task, of_a_stream, print)
    assert "network" in jobs[0] and not any(map(jobs[0].get, ["streaming", "update", "job_name"]))
    monkeypatch.setattr(FakeDataflowRunner, "image_version", "0123")
    for start in (
        lambda: try_image(task, of_a_stream, print),
        lambda: run_to_end(pipeline_for(task, FLAGS, ()), print),
    ):
        with pytest.raises(InputError, match=r"the image holds 0123\. Build the"), explained():
            start()


def test_ctrl_c_names_and_cancels_a_dataflow_job():
    job, notes = mock.Mock(**{"wait_until_finish.side_effect": KeyboardInterrupt}), []
    job.job_id.return_value = "j1"
    options = PipelineOptions(["--project=p", "--region=r"])
    with pytest.raises(KeyboardInterrupt):
        run_to_end(types.SimpleNamespace(run=lambda: job, options=options), notes.append)
    assert job.cancel.called and "jobs cancel j1 --project p --region r" in notes[-1]


def test_objects_and_lists_in_each_format():
    rows = [
        {"p": {'a "b"': 0.25, "=c": 0.75}, "tags": tags}
        for tags in (["skipped"], ['x"', "y"], None, [])
    ]
    batch = pa.RecordBatch.from_pylist(rows)[1:]
    assert json_lines(written(".jsonl", batch)) == rows[1:]
    cells = csv.DictReader(io.StringIO(written(".csv", batch)))
    assert [{k: json.loads(v or "null") for k, v in row.items()} for row in cells] == rows[1:]
    loaded = pq.read_table(pa.BufferReader(for_bigquery(batch))).to_pylist()
    assert [{pair["name"]: pair["value"] for pair in row["p"]} for row in loaded] == [
        row["p"] for row in rows[1:]
    ]


def written(suffix, rows):
    file = io.BytesIO()
    FORMATS[suffix].join(rows.schema, [FORMATS[suffix].encode(rows)], file)
    return file.getvalue().decode()


def test_csv_text_stays_text_in_a_spreadsheet():
    texts = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\tx", " =1", "-5", 'a "b",\nc']
    rows = pa.RecordBatch.from_pydict({"=name": texts, "n": [-1.5] * len(texts)})
    header, *found = csv.reader(io.StringIO(written(".csv", rows), newline=""))
    assert header == ["'=name", "n"]
    assert [row[0] for row in found] == [*(f"'{text}" for text in texts[:6]), *texts[6:]]
    assert {row[1] for row in found} == {"-1.5"}


@given(
    st.text(),
    st.lists(
        st.tuples(
            st.none() | st.text(), st.floats(width=32, allow_nan=False, allow_infinity=False)
        ),
        min_size=1,
    ),
)
def test_json_lines_hold_any_text_and_float(name, pairs):
    schema = pa.schema({f"t{name}": pa.string(), "n": pa.float32()})
    rows = pa.RecordBatch.from_arrays(list(zip(*pairs, strict=True)), schema=schema)
    lines = written(".jsonl", rows).split("\n")[:-1]
    found = [json.loads(line, parse_int=float) for line in lines]
    assert pa.RecordBatch.from_pylist(found, schema).equals(rows)
