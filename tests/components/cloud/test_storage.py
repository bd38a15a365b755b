"""Credentials and listings, through TensorFlow's and Google's clients and a loopback fake."""

import json
import os
import traceback

import pytest
import tensorflow as tf

from components.cloud import credentials, objects
from modules.errors import InputError
from modules.task.loading import load_task
from pipeline.vertex import checks
from tests.fakes import storage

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
    message = str(credentials.storage_refusal("".join(traceback.format_exception(caught.value))))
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
    credentials.anchor_paths()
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
