"""`--log`, and the metrics of what a server is sent."""

import json
import os
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from components.prediction import log as log_module
from components.prediction.log import PredictionLog, logging_to
from components.prediction.log_settings import LogSettings
from tests.fakes import storage
from tests.support.prediction import (
    BIRTH,
    command,
    give_input,
    http_server,
    json_lines,
    metric,
    roughly,
    served,
)
from tests.support.runs import tfxpress

PREDICT = "/v1/models/natality:predict"


@pytest.fixture(scope="module")
def models(trained):
    return served(trained("natality").root / "serving")


def logged(folder):
    return [row for path in folder.glob("*.parquet") for row in pq.read_table(path).to_pylist()]


def test_a_server_logs_what_it_answered_and_nothing_else(models, tmp_path):
    started = datetime.now(timezone.utc)
    with logging_to(LogSettings(str(tmp_path)), print) as log, http_server(models, log) as client:
        first = client.post(PREDICT, json={"instances": [BIRTH | {"uid": "a", "note": "private"}]})
        log.write()
        client.post(PREDICT, json={"instances": [BIRTH | {"uid": "b"}, {"mother_age": "old"}]})
        client.post(PREDICT, json={"instances": [{"Mother Age": "20"}]})
    one, keyless = logged(tmp_path)
    assert len(os.listdir(tmp_path)) == 1
    assert started <= one.pop("predicted_at") <= datetime.now(timezone.utc)
    assert one == roughly(BIRTH | {"is_male": "true"} | first.json()["predictions"][0])
    assert (keyless["uid"], keyless["mother_age"], keyless["plurality"]) == (None, 20, None)


def test_a_log_is_sampled_rolled_and_pruned(models, tmp_path, monkeypatch):
    monkeypatch.setattr(log_module, "_FILE_BYTES", 1000)
    kept = [tmp_path / "19990101T000000Z-mine.parquet"]
    for days in (6, 8):
        then = datetime.now(timezone.utc) - timedelta(days)
        kept.append(tmp_path / f"{then:%Y%m%dT%H%M%SZ}-v1-0123abcd.parquet")
    for path in kept:
        pq.write_table(pa.table({"uid": pa.array([], pa.string())}), path)
    log = PredictionLog(LogSettings(str(tmp_path), sample=0.25, days=7), print)
    with http_server(models, log) as client:
        for _ in range(2):
            client.post(PREDICT, json={"instances": [BIRTH] * 2000})
            log.write()
        assert 800 < metric(client, "log_rows_total") == len(logged(tmp_path)) < 1200
    assert [path.exists() for path in kept] == [True, True, False]
    assert len(os.listdir(tmp_path)) == 4


def test_a_full_disk_fails_no_request_and_its_rows_are_counted(models, tmp_path, monkeypatch):
    def fill_the_disk(table, path, **options):
        path.write_bytes(b"PAR1")
        raise OSError(28, "No space left on device")

    def post(key):
        assert client.post(PREDICT, json={"instances": [BIRTH | {"uid": key}]}).status_code == 200
        log.write()

    notes = []
    log = PredictionLog(LogSettings(str(tmp_path)), notes.append)
    with http_server(models, log) as client:
        post("before")
        with monkeypatch.context() as patch:
            patch.setattr(pq, "write_table", fill_the_disk)
            post("lost")
            patch.setattr(log_module, "_BACKLOG_BYTES", 0)
            post("shed")
        post("after")
        assert metric(client, "log_dropped_rows_total") == 2
    assert [row["uid"] for row in logged(tmp_path)] == ["before", "after"]
    assert len(notes) == 1 and "No space left" in notes[0] and len(os.listdir(tmp_path)) == 1


def test_a_stream_logs_every_output(trained, tmp_path, monkeypatch, capfd):
    run = trained("own")
    give_input(monkeypatch, b'{"z": 0.5}\n{oops\n{"z": 0.1, "0id": "k"}')
    assert command("stream", run.task, "--work-dir", run.work_dir, "--log", tmp_path / "log") == 0
    out, err = capfd.readouterr()
    for row, answer in zip(logged(tmp_path / "log"), json_lines(out), strict=True):
        assert {name: row[name] for name in answer} == roughly(answer)
    assert "took 2 rows and dropped 0" in err


def test_a_log_on_cloud_storage(trained, tmp_path, monkeypatch):
    with storage.running(monkeypatch, tmp_path) as bucket:
        words = ["--work-dir", trained("natality").work_dir, "--log", f"gs://{storage.BUCKET}/log"]
        done = tfxpress("stream", "natality", *words, input=json.dumps(BIRTH))
    assert done.returncode == 0, done.stderr
    (name,) = (name for name in bucket.objects if name != "log/")
    content = bucket.read(f"gs://{storage.BUCKET}/{name}")
    assert pq.read_table(pa.BufferReader(content))["mother_age"].to_pylist() == [30]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--log file/log", "Name a folder that can be written"),
        ("--log log --log-sample 2", "at most 1"),
        ("--log log --log-days 0", "above 0"),
        ("--log-days 3", "needs --log"),
    ],
)
def test_a_mistake_is_refused_at_the_start(trained, tmp_path, monkeypatch, capfd, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    work_dir = trained("natality").work_dir
    assert command("stream", "natality", "--work-dir", work_dir, *words.split()) == 2
    assert message in capfd.readouterr().err


def test_metrics_count_odd_values_of_each_feature(trained):
    usual = {"z": 0.1, "a": 0.2, "région": "Île"}
    instances = [usual, usual | {"z": None}, usual | {"région": "Mars", "a": 50}, {"a": -50}]
    with http_server(served(trained("own").root / "serving")) as client:
        assert client.post("/v1/models/own:predict", json={"instances": instances}).is_success
        counts = {
            name: [
                metric(client, f'{kind}_values_total{{feature="{name}"}}')
                for kind in ("missing", "unseen", "out_of_range")
            ]
            for name in usual
        }
    assert counts == {"z": [2, 0, 0], "a": [0, 0, 2], "région": [1, 1, 0]}
