"""Helpers for the tests of batch, HTTP and streaming prediction."""

import contextlib
import functools
import io
import json
import re
import sys
import threading
from pathlib import Path

import httpx
import pytest

from components.prediction.served import ServedModels
from components.prediction.version import ModelFolder, ModelVersion
from runners.cli import run_command
from runners.serving.app import create_app
from runners.serving.connections import create_server
from runners.serving.settings import Limits, VertexRoutes, listen
from tests.fakes.storage import BUCKET

BIRTH = {
    "is_male": True,
    "mother_race": "White",
    "mother_age": 30,
    "plurality": 1,
    "gestation_weeks": 40,
}


@functools.cache
def loaded(model_dir):
    return ModelVersion(ModelFolder.of_folder(str(model_dir)))


def command(*words):
    return run_command([str(word) for word in words])


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line.startswith("{")]


def roughly(prediction, scale=1):
    """A batch's size changes the order of additions, and so the last digits.

    So does the processor. A number near zero is a sum of terms of the label's usual `scale`.
    """
    return {
        name: pytest.approx(value, rel=1e-5, abs=1e-6 * scale)
        if isinstance(value, float | dict)
        else value
        for name, value in prediction.items()
    }


def metric(client, name):
    found = re.search(rf"^tfxpress_{re.escape(name)} (\S+)", client.get("/metrics").text, re.M)
    return float(found[1]) if found else 0


def give_input(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))


def upload(bucket, model_dir, prefix):
    """Copies a model to the Cloud Storage fake, and returns its address."""
    for path in filter(Path.is_file, model_dir.rglob("*")):
        bucket.put(f"{prefix}/{path.relative_to(model_dir)}", path.read_bytes())
    return f"gs://{BUCKET}/{prefix}"


def served(serving_dir, note=print):
    return ServedModels(ModelFolder.in_serving_dir(str(serving_dir)), str(serving_dir), None, note)


@contextlib.contextmanager
def http_server(models, log=None, explains=False, **limits):
    """The real server on a thread. Yields a client for it."""
    app = create_app(
        models.current.task.name, models, Limits(**limits), VertexRoutes(), log, explains
    )
    server = create_server(app, Limits(**limits))
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
