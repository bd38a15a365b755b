"""Credentials and listings, through TensorFlow's and Google's clients and a loopback fake."""

import json
import os

import pytest
import tensorflow as tf

from components.cloud import objects
from components.sources import training_version
from modules.errors import InputError
from modules.task.loading import load_task
from pipeline.local.inputs import Data
from pipeline.vertex import checks
from tests.fakes import storage
from tfxpress import process
from tfxpress.failures import explain

VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "login.json"))
    with storage.running(monkeypatch, tmp_path) as fake:
        yield fake


@pytest.mark.parametrize(
    ("status", "kind", "remedy"),
    [
        (403, "authorized_user", "Grant roles/storage.objectUser"),
        (401, "service_account", "Run `gcloud auth application-default login`, or"),
        (401, "impersonated_service_account", "without impersonation"),
    ],
)
def test_each_refusal_has_its_remedy(bucket, tmp_path, status, kind, remedy):
    (tmp_path / "login.json").write_text(json.dumps({"type": kind}))
    url, bucket.refusal = bucket.put("a.csv", b"x"), (status, "No storage.objects.get.")
    with pytest.raises(tf.errors.OpError) as caught:
        tf.io.gfile.stat(url)
    message = str(explain(caught.value, None))
    assert message.startswith(f"Cloud Storage denied access to {url}: No storage.objects.get. ")
    assert remedy in message


def test_doctor_refuses_credentials_that_tensorflow_cannot_use(bucket, tmp_path):
    task = load_task("natality", [f"cloud.pipeline_root=gs://{storage.BUCKET}"])
    check = checks.for_task(task)["Cloud Storage"]
    (tmp_path / "login.json").write_text('{"type": "authorized_user"}')
    assert "can be listed" in check()
    (tmp_path / "login.json").write_text('{"type": "external_account"}')
    with pytest.raises(InputError, match="external_account, with which TensorFlow cannot read"):
        check()


def test_a_relative_path_of_credentials_is_anchored(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(VARIABLE, "key.json")
    with process.restored():
        assert os.environ[VARIABLE] == str(tmp_path / "key.json")


def test_a_thousand_partitions_are_stamped_by_one_listing(bucket, monkeypatch):
    monkeypatch.setattr(storage, "PAGE_SIZE", 1000)  # As on Cloud Storage.
    urls = [bucket.put(f"table/day={day}/part.csv", b"%d" % day) for day in range(1000)]
    other = bucket.put("shops.csv", b"0")
    before = objects.stamps([*urls, other, "local.csv", f"gs://{storage.BUCKET}/no/such.csv"])
    assert before.keys() == {*urls, other} and len(bucket.requests) == 3
    bucket.put("table/day=0/part.csv", b"0")
    bucket.put("table/day=1/part.csv", b"2")
    after = objects.stamps(urls[:2])
    assert [after[url].content == before[url].content for url in urls[:2]] == [True, False]
    assert after[urls[0]].generation != before[urls[0]].generation


@pytest.mark.parametrize(("ending", "pattern"), [(".csv", ""), ("", "/part-*")])
def test_a_thousand_files_are_versioned_by_a_few_requests(bucket, monkeypatch, ending, pattern):
    monkeypatch.setattr(storage, "PAGE_SIZE", 1000)
    location = f"gs://{storage.BUCKET}/births{pattern}"
    task = load_task("natality", [f"source.data={location}"]).with_source(query=None)
    header = ",".join(task.training_columns).encode()
    for number in range(1000):
        bucket.put(f"births/part-{number:03}{ending}", header + b"\n%d" % number)
    data = Data.of(task, print)
    assert len(bucket.requests) < 60
    assert training_version(task, [location], print) == data.version
    bucket.put(f"births/part-999{ending}", header)
    assert training_version(task, [location], print) != data.version
    with pytest.raises(InputError, match="changed while the run was reading it"):
        data.require_unchanged()
