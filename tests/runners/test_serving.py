"""`tfxpress serve`, over real sockets."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from components.artifacts.publishing import publish
from components.prediction import served as served_module
from modules.errors import InputError
from runners.serving import connections
from runners.serving.settings import address, vertex_routes
from tests.fakes import storage
from tests.support.prediction import BIRTH, command, http_server, metric, served, upload
from tests.support.runs import TFXPRESS

MODEL = "/v1/models/natality"
PREDICT = f"{MODEL}:predict"
BODY = {"instances": [BIRTH]}


@pytest.fixture(scope="module")
def models(trained):
    return served(trained("natality").root / "serving")


@pytest.fixture(scope="module")
def client(models):
    with http_server(models, body_bytes=2**20) as client:
        yield client


def wait_until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def begin_request(url, length, path=PREDICT):
    """Sends the headers alone."""
    connection = socket.create_connection((url.host, url.port), timeout=60)
    connection.sendall(
        f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n".encode()
    )
    return connection


def test_status_and_metadata_have_tf_servings_shape(client):
    ok = {"error_code": "OK", "error_message": ""}
    for base in (MODEL, f"{MODEL}/versions/1"):
        states = client.get(base).json()["model_version_status"]
        assert states == [{"version": "1", "state": "AVAILABLE", "status": ok}]
        metadata = client.get(f"{base}/metadata").json()
        assert metadata["model_spec"] == {"name": "natality", "signature_name": "", "version": "1"}
        signature = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]
        assert set(signature["inputs"]) == {"uid", *BIRTH}
        assert signature["outputs"]["weight"]["dtype"] == "DT_FLOAT"
        (prediction,) = client.post(f"{base}:predict", json=BODY).json()["predictions"]
        assert list(prediction) == ["uid", "weight", "model_version"]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("POST", "/v1/models/other:predict", 404),
        ("POST", f"{MODEL}/versions/7:predict", 404),
        ("GET", f"{MODEL}/versions/latest", 404),
        ("GET", "/nothing", 404),
        ("DELETE", MODEL, 405),
        ("POST", PREDICT, 400),
    ],
)
def test_errors_have_tf_servings_shape(client, method, path, status):
    reply = client.request(method, path)
    assert reply.status_code == status and list(reply.json()) == ["error"]


def test_a_large_body_is_refused_before_it_is_sent(client):
    with begin_request(client.base_url, 10**10) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert client.post(PREDICT, content=b" " * 2**22).status_code == 413
    assert client.post(PREDICT, content=iter([b" " * 2**16] * 64)).status_code == 413
    assert (
        len(client.post(PREDICT, json={"instances": [BIRTH] * 5000}).json()["predictions"]) == 5000
    )


def test_the_openapi_page_works_behind_any_proxy(client):
    page = client.get("/", follow_redirects=True).text
    addresses = re.findall(r"""(?:href=|src=|url: )["']([^"']+)""", page)
    assert len(addresses) == 4 and client.get("/").headers["location"] == "docs"
    for url in addresses:
        assert not re.match(r"/|\w+:", url) and client.get(url).status_code == 200
    assert client.get("/openapi.json").json()["servers"] == [{"url": "."}]


def test_waiting_requests_are_batched_and_overload_is_shed(models, monkeypatch):
    release, sizes, predict = threading.Event(), [], models.current.predictor.predict

    def held(rows):
        sizes.append(rows.num_rows)
        release.wait(60)
        return predict(rows)

    def post(number):
        age = "old" if number == 5 else 20 + number
        return client.post(PREDICT, json={"instances": [{"uid": number, "mother_age": age}]})

    monkeypatch.setattr(models.current.predictor, "predict", held)
    with http_server(models, pending_requests=10) as client, ThreadPoolExecutor(10) as pool:
        replies = [pool.submit(post, 0)]
        wait_until(lambda: sizes)
        replies += [pool.submit(post, number) for number in range(1, 10)]
        wait_until(lambda: metric(client, "pending_requests") == 10)
        shed, health = post(10), client.get("/health")
        release.set()
        replies = [reply.result() for reply in replies]
        assert (shed.status_code, shed.headers["retry-after"]) == (429, "1") and health.is_success
        assert post(11).status_code == 200
        assert metric(client, 'requests_total{code="429"}') == 1
        assert metric(client, 'predictions_total{version="1"}') == 10
    assert sizes == [1, 8, 1] and replies.pop(5).status_code == 400
    assert [reply.json()["predictions"][0]["uid"] for reply in replies] == list("012346789")


def test_a_stalled_client_and_a_failing_model_free_their_places(models, monkeypatch):
    with http_server(models, pending_requests=1, body_seconds=0.3) as client:
        with begin_request(client.base_url, 100) as connection:
            assert connection.recv(100).startswith(b"HTTP/1.1 408")
        with monkeypatch.context() as patch:
            patch.setattr(models.current.predictor, "predict", lambda rows: 1 / 0)
            failed = client.post(PREDICT, json=BODY)
        assert failed.status_code == 500 and list(failed.json()) == ["error"]
        assert client.post(PREDICT, json=BODY).status_code == 200


def test_slow_clients_hold_up_no_one(models):
    with (
        http_server(models, pending_requests=2, body_bytes=1000) as client,
        contextlib.ExitStack() as stack,
    ):
        stalled = [stack.enter_context(begin_request(client.base_url, 1000)) for _ in range(40)]
        wait_until(lambda: metric(client, "pending_requests") == 40)
        for connection in stalled:
            connection.sendall(b" " * 999)
        wait_until(lambda: metric(client, "pending_requests") == 16)  # All that the budget holds.
        assert client.post(PREDICT, json=BODY).status_code == 200


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"POST /v1/mod",
        b"GET /health HTTP/1.1\r\n\r\n",
        b"GET /health HTTP/1.1\r\n\r\nGET /hea",
        b"POST /nothing HTTP/1.1\r\nContent-Length: 9\r\n\r\n{",
    ],
)
def test_an_idle_connection_is_closed(models, sent):
    with http_server(models, header_seconds=0.2, body_seconds=0.2, idle_seconds=1) as client:
        url = client.base_url
        with socket.create_connection((url.host, url.port), timeout=20) as connection:
            connection.sendall(sent)
            answer = connection.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1") == (b"\r\n\r\n" in sent)


def test_a_full_server_closes_its_longest_idle_connection(models, monkeypatch):
    monkeypatch.setattr(connections, "_room_for_connections", lambda: 3)
    with http_server(models, header_seconds=600) as client, contextlib.ExitStack() as stack:
        place = (client.base_url.host, client.base_url.port)
        idle = [stack.enter_context(socket.create_connection(place, 20)) for _ in range(3)]
        assert client.post(PREDICT, json=BODY).status_code == 200
        assert idle[0].recv(1) == b""


def test_a_refilled_folder_is_served_anew(trained, tmp_path):
    folder = shutil.copytree(trained("natality").model_dir, tmp_path / "1")
    models = served(tmp_path)
    first = models.current
    models.refresh()
    shutil.rmtree(folder)
    folder.mkdir()
    models.refresh()
    assert models.current is first
    shutil.copytree(trained("inspections").model_dir, folder, dirs_exist_ok=True)
    models.refresh()
    assert (models.current.version, models.current.task.name) == (1, "inspections")


def test_pushes_are_picked_up_and_a_broken_one_is_not(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(served_module, "POLL_SECONDS", 0.05)
    good, serving = str(trained("natality").model_dir), str(tmp_path / "serving")
    publish(good, serving, {})
    notes, seen, stop = [], [], threading.Event()
    models = served(serving, notes.append)

    def keep_asking():
        while not stop.wait(0.01):
            seen.append(client.post(PREDICT, json=BODY).json()["predictions"][0]["model_version"])

    with http_server(models) as client, models.following(), ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            publish(good, serving, {"variables/variables.index": b"damaged"})
            wait_until(lambda: metric(client, "broken_versions") == 1)
            states = client.get(MODEL).json()["model_version_status"]
            assert [(one["version"], one["state"]) for one in states] == [
                ("1", "AVAILABLE"),
                ("2", "END"),
            ]
            with pytest.raises(InputError, match="damaged"):
                served(serving)
            publish(good, serving, {})
            wait_until(lambda: 3 in seen)
            pinned = client.post(f"{MODEL}/versions/1:predict", json=BODY).json()
            assert pinned["predictions"][0]["model_version"] == 1
            shutil.rmtree(f"{serving}/3")
            wait_until(lambda: seen[-1] == 1)
        finally:
            stop.set()
        asking.result()
    assert set(seen) == {1, 3}
    assert sum("Version 2 is not served" in note for note in notes) == 1


def test_it_listens_on_loopback_unless_it_is_a_vertex_container():
    assert address(None, None, {}) == ("127.0.0.1", 8501)
    assert address(None, None, {"AIP_HTTP_PORT": "9000"}) == ("0.0.0.0", 9000)
    assert address("::1", 1, {"AIP_HTTP_PORT": "9000"}) == ("::1", 1)
    base = "/v1/endpoints/1/deployedModels/2"
    ids = {"AIP_ENDPOINT_ID": "1", "AIP_DEPLOYED_MODEL_ID": "2"}
    assert vertex_routes(ids) == (base, f"{base}:predict")


def test_mistakes_at_the_start_are_explained(client, capfd):
    assert command("serve", "natality", "--port", client.base_url.port) == 2
    assert "Choose another --port" in capfd.readouterr().err
    assert command("serve", "--model-dir", "m", "--set", "key.carry=['a']") == 2
    assert "needs a task" in capfd.readouterr().err
    assert command("serve") == 2
    assert "name the TASK" in capfd.readouterr().err


@pytest.fixture
def artifacts(trained, tmp_path, monkeypatch):
    with storage.running(monkeypatch, tmp_path) as bucket:
        yield upload(bucket, trained("natality").model_dir, "artifacts")


def test_a_vertex_container_serves_and_drains_on_sigterm(artifacts):
    environment = os.environ | {
        "AIP_STORAGE_URI": artifacts,
        "AIP_HTTP_PORT": "0",
        "AIP_HEALTH_ROUTE": "/v1/models/123/versions/456",
        "AIP_PREDICT_ROUTE": "/v1/models/123/versions/456:predict",
        "TFXPRESS_MODEL_VERSION": "12",
    }
    words = [*TFXPRESS, "serve", "--host", "127.0.0.1"]
    with subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = httpx.URL(re.search(r"http://[\d.:]+", process.stderr.readline())[0])
            body = json.dumps(BODY | {"parameters": {}}).encode()
            with (
                httpx.Client(base_url=url, timeout=60, trust_env=False) as client,
                begin_request(url, len(body), environment["AIP_PREDICT_ROUTE"]) as connection,
            ):
                assert client.get(environment["AIP_HEALTH_ROUTE"]).status_code == 200
                wait_until(lambda: metric(client, "pending_requests") == 1)
                process.send_signal(signal.SIGTERM)
                time.sleep(0.5)
                connection.sendall(body)
                head, _, reply = connection.makefile("rb").read().partition(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200")
            assert json.loads(reply)["predictions"][0]["model_version"] == 12
            assert process.wait(60) == 0
        finally:
            process.kill()
