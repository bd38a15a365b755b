"""Runs a compiled job's containers as Vertex AI would: one process each, from the wheel."""

import contextlib
import graphlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import requests

from tests.support.runs import ROOT


@contextlib.contextmanager
def installed_wheel(folder):
    """Yields a function that runs `python -m ...` in `folder`, which has only the wheel."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "site-packages")
    python = folder / "python"
    script = shutil.copy(Path(__file__).with_name("warm_python.py"), folder)
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{script}" "$@"\n')
    python.chmod(0o755)
    variables = {"PYTHONPATH": str(folder / "site-packages"), "WARM_PYTHON": str(python)}

    def run(command):
        assert command[0] == "python"
        options = {"cwd": folder, "env": os.environ | variables, "timeout": 600}
        return subprocess.run([python, *command[1:]], capture_output=True, text=True, **options)

    with subprocess.Popen(
        [sys.executable, script, "--serve"],
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as server:
        try:
            assert b"ready\n" in server.stdout
            yield run
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@contextlib.contextmanager
def prediction_container(model, tfxpress):
    """Starts a registered model's command with Vertex's variables. Yields its prediction URL."""
    port = _spare_port()
    route = "/v1/endpoints/1/deployedModels/2"
    variables = {
        "AIP_STORAGE_URI": model.artifact_uri,
        "AIP_HTTP_PORT": str(port),
        "AIP_HEALTH_ROUTE": route,
        "AIP_PREDICT_ROUTE": f"{route}:predict",
        **{entry.name: entry.value for entry in model.container_spec.env},
    }
    program, *arguments = model.container_spec.command
    assert program == "tfxpress"
    url, deadline = f"http://127.0.0.1:{port}{route}", time.monotonic() + 180
    with subprocess.Popen([*tfxpress, *arguments], env=os.environ | variables) as server:
        try:
            while not _is_healthy(url):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            yield f"{url}:predict"
        finally:
            server.kill()


def _spare_port():
    """Below those that the kernel hands out, which another test may get while the server starts."""
    while True:
        port = random.SystemRandom().randrange(20_000, 30_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def _is_healthy(url):
    with contextlib.suppress(requests.ConnectionError, requests.Timeout):
        return requests.get(url, timeout=10).ok
    return False


class Replay:
    """One pipeline's runs, which share a cache with Vertex's documented key."""

    def __init__(self, run_command, storage):
        self._run_command, self._storage = run_command, storage
        self._cache, self._runs = {}, 0
        self.executed = []

    def run(self, job):
        """The output artifacts of each step, by name."""
        self._runs += 1
        self.executed = []
        steps, outputs = job["pipelineSpec"]["root"]["dag"]["tasks"], {}
        order = {name: step.get("dependentTasks", []) for name, step in steps.items()}
        for name in graphlib.TopologicalSorter(order).static_order():
            outputs[name] = self._step(job, name, steps[name], outputs)
        return outputs

    def _step(self, job, name, step, outputs):
        spec = job["pipelineSpec"]
        component = spec["components"][step["componentRef"]["name"]]
        container = spec["deploymentSpec"]["executors"][component["executorLabel"]]["container"]
        inputs = self._inputs(job, step, outputs)
        key = json.dumps([container, component, inputs], sort_keys=True)
        if step["cachingOptions"]["enableCache"] and key in self._cache:
            return self._cache[key]

        folder = f"{job['runtimeConfig']['gcsOutputDirectory']}/{self._job_name}/{name}"
        artifacts = {
            output: {
                "name": f"artifacts/{self._job_name}-{name}-{output}",
                "uri": f"{folder}/{output}",
                "type": definition["artifactType"],
                "metadata": definition.get("metadata", {}),
            }
            for output, definition in component.get("outputDefinitions", {})
            .get("artifacts", {})
            .items()
        }
        result_file = f"{folder}/executor_output.json"
        listed = {output: {"artifacts": [artifact]} for output, artifact in artifacts.items()}
        call = {"inputs": inputs, "outputs": {"artifacts": listed, "outputFile": result_file}}
        arguments = [json.dumps(call) if text == "{{$}}" else text for text in container["args"]]
        self.executed.append(name)
        done = self._run_command([*container["command"], *arguments])
        assert done.returncode == 0, f"{name} failed:\n{done.stderr[-6000:]}"
        for output, found in (
            json.loads(self._storage.read(result_file)).get("artifacts", {}).items()
        ):
            artifacts[output].update(*found["artifacts"])
        self._cache[key] = artifacts
        return artifacts

    @property
    def _job_name(self):
        return f"job-{self._runs}"

    def _inputs(self, job, step, outputs):
        parameters = {
            name: job["runtimeConfig"]["parameterValues"][given["componentInputParameter"]]
            if "componentInputParameter" in given
            else given["runtimeValue"]["constant"].replace(
                "{{$.pipeline_job_name}}", self._job_name
            )
            for name, given in step["inputs"]["parameters"].items()
        }
        artifacts = {}
        for name, given in step["inputs"].get("artifacts", {}).items():
            origin = given["taskOutputArtifact"]
            found = outputs[origin["producerTask"]][origin["outputArtifactKey"]]
            artifacts[name] = {"artifacts": [found]}
        return {"parameterValues": parameters, "artifacts": artifacts}
