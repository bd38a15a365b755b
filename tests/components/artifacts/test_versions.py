"""Versions are whole, and are pushed only over the one that was expected."""

import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from components.artifacts import publishing, versions
from components.artifacts.publishing import OvertakenError, publish
from modules.errors import InputError
from tests.fakes import storage

PROVENANCE = versions.Provenance(
    run_id="a",
    data="d",
    data_version="v",
    on_sample=False,
    recipe="r",
    gated_against="nothing",
    has_checksums=True,
)
FILES = {
    "saved_model.pb": "graph",
    "variables/variables.index": "index",
    "assets/categories": "a\nb\n",
    versions.PROVENANCE_FILE: PROVENANCE.model_dump_json(),
}
# TensorFlow reads its Cloud Storage settings once a process. Two threads push over version 1.
RACE = """
import json, os, sys
from concurrent.futures import ThreadPoolExecutor
from components.artifacts import publishing, versions
from modules.errors import TfxpressError

def push(serving, name):
    try:
        return publishing.publish(sys.argv[1], serving, {"assets/who": name}, over="1:None")
    except publishing.OvertakenError:
        return None

found = {}
for serving in sys.argv[2:]:
    with ThreadPoolExecutor() as pool:
        pushed = list(pool.map(push, [serving] * 2, [b"a", b"b"]))
    try:
        served = versions.served_dir(serving)
    except TfxpressError as error:
        served = str(error)
    listed = versions.list_versions(serving)
    found[serving.rpartition("/")[2]] = [[n for n in pushed if n], listed, served]
print(json.dumps(found), flush=True)
os._exit(0)
"""


@pytest.fixture
def model(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "model" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "model" / name).write_text(text)
    return str(tmp_path / "model")


@pytest.fixture
def serving(model, tmp_path):
    assert [publish(model, str(tmp_path / "serving"), {}) for _ in range(2)] == [1, 2]
    return tmp_path / "serving"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("assets/categories", "a\n", "has changed"),
        ("assets/categories", "b\na\n", "has changed"),
        ("saved_model.pb", None, "is missing"),
        ("variables/variables.data-00000-of-00002", "x", "was added"),
        (versions.CHECKSUMS_FILE, None, "is missing"),
        (versions.CHECKSUMS_FILE, "{}", "is unreadable"),
        (versions.PROVENANCE_FILE, None, "is missing"),
    ],
)
def test_damage_is_an_error_and_no_older_version_is_served(serving, name, content, cause):
    path = serving / "2" / name
    path.unlink() if content is None else path.write_text(content)
    assert versions.list_versions(str(serving)) == [1, 2]
    with pytest.raises(InputError, match=f"2: the model is damaged \\({name} {cause}"):
        versions.served_dir(str(serving))


def test_files_that_change_no_answer_may_be_added(serving):
    for name in ("README", "assets/.DS_Store", "assets.extra/tf_serving_warmup_requests"):
        (serving / "2" / name).write_text("x")
    (serving / "3").write_text("a file, not a version")
    assert versions.served_dir(str(serving)) == str(serving / "2")


def test_a_push_over_a_version_that_is_no_longer_served_is_refused(model, serving):
    with pytest.raises(OvertakenError, match="nothing was pushed"):
        publish(model, str(serving), {}, over=versions.key_of(str(serving), 1))
    assert sorted(os.listdir(serving)) == ["1", "2"]


def test_of_two_pushes_at_once_one_wins(model, serving, monkeypatch):
    both_have_looked, write = threading.Barrier(2), publishing.storage.write_bytes

    def write_in_step(*file):
        both_have_looked.wait(30)
        write(*file)

    monkeypatch.setattr(publishing.storage, "write_bytes", write_in_step)
    over = versions.served_key(str(serving))
    with ThreadPoolExecutor() as pool:
        pushes = [pool.submit(publish, model, str(serving), {}, over) for _ in range(2)]
    assert sorted(type(push.exception()).__name__ for push in pushes) == [
        "NoneType",
        "OvertakenError",
    ]
    assert versions.served_dir(str(serving)) == str(serving / "3")


def test_of_two_pushes_at_once_to_cloud_storage_one_wins(model, serving, monkeypatch, tmp_path):
    """In `early` the first push commits first; in `late` the second overtakes it."""
    shutil.rmtree(serving / "2")
    orders = {"early": ("2", "3"), "late": ("3", "2")}
    uploading = {folder: threading.Barrier(2) for folder in orders}
    committed = {folder: threading.Event() for folder in orders}

    def in_order(name):
        folder, version, path = name.split("/", 2)
        if folder not in orders:
            return
        if path == "assets/who":
            uploading[folder].wait(60)
            assert version == orders[folder][0] or committed[folder].wait(60)
        elif path == versions.PUSHED_MARK:
            committed[folder].set()

    with storage.running(monkeypatch, tmp_path) as bucket:
        for folder in (*orders, "damaged"):
            for path in filter(os.path.isfile, serving.rglob("*")):
                bucket.put(f"{folder}/{path.relative_to(serving)}", path.read_bytes())
        bucket.put(f"damaged/2/{versions.PUSHED_MARK}", b"")
        bucket.before_create = in_order
        root = f"gs://{storage.BUCKET}"
        folders = [f"{root}/{folder}" for folder in (*orders, "damaged")]
        done = subprocess.run([sys.executable, "-c", RACE, model, *folders], capture_output=True)
    found = json.loads(done.stdout or pytest.fail(done.stderr.decode()[-3000:]))
    assert found["early"] == [[2], [1, 2], f"{root}/early/2"]
    assert not any(name.startswith("early/3/") and name[-1] != "/" for name in bucket.objects)
    assert found["late"] == [[3], [1, 3], f"{root}/late/3"]
    assert found["damaged"][:2] == [[], [1, 2]] and "is missing" in found["damaged"][2]
