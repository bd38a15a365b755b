"""What `submit` sends, run through TFX's container entry point against loopback fakes.

Every file is a gs:// object, and Beam's work is done by separate processes, as on Dataflow.
"""

import json
from pathlib import Path
from types import SimpleNamespace

import pyarrow.csv
import pytest
import requests
from google.cloud.aiplatform_v1 import PipelineJob

from modules.task.loading import load_task
from runners.cli import run_command
from tests.e2e.replay.containers import Replay, installed_wheel, prediction_container
from tests.fakes import bigquery, storage, vertex
from tests.support.runs import TFXPRESS

SETTINGS = [
    "--project=my-project",
    "--region=us-central1",
    f"--pipeline-root=gs://{storage.BUCKET}/root",
    f"--image=tfxpress@sha256:{'0' * 64}",
    "--direct_running_mode=multi_processing",
    "--direct_num_workers=2",
]
SCEPTIC = """
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model, ModelBlessing

@component
def sceptic(model: InputArtifact[Model], blessing: OutputArtifact[ModelBlessing]):
    blessing.set_string_custom_property("note", "costs $(5)")
    blessing.set_int_custom_property("blessed", 0)

def add_components(steps):
    return [sceptic(model=steps["Trainer"].outputs["model"])]
"""


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    with (
        pytest.MonkeyPatch.context() as patch,
        bigquery.running(patch) as tables,
        storage.running(patch, folder) as files,
        vertex.running(patch) as services,
        installed_wheel(folder) as python,
    ):
        yield SimpleNamespace(bigquery=tables, storage=files, vertex=services, python=python)


def submitted(cloud, name, *arguments):
    assert run_command(["submit", name, *SETTINGS, *arguments]) == 0
    *_, job = cloud.vertex.jobs.values()
    return json.loads(PipelineJob.to_json(job))


def sample_in_cloud(cloud, name):
    """Each task reaches its sample in another way."""
    sample = Path(load_task(name).source.sample)
    if name == "natality":
        return ["--data", cloud.bigquery.put("my-project.us.births", pyarrow.csv.read_csv(sample))]
    if name == "inspections":
        return ["--data", cloud.storage.put(f"data/{sample.name}", sample.read_bytes())]
    return ["--sample"]


@pytest.mark.parametrize(
    "name", [pytest.param("natality", marks=pytest.mark.end_to_end), "molecules", "inspections"]
)
def test_the_cloud_pushes_what_a_local_run_does_and_refuses_a_worse_model(
    cloud, trained, name, tmp_path
):
    replay, data = Replay(cloud.python, cloud.storage), sample_in_cloud(cloud, name)
    serving = f"gs://{storage.BUCKET}/root/{name}/serving"

    first = replay.run(submitted(cloud, name, *data))
    provenance = json.loads(cloud.storage.read(f"{serving}/1/assets.extra/provenance.json"))
    assert provenance["metrics"] == pytest.approx(trained(name).result["metrics"], rel=1e-4)
    entry = f"projects/{vertex.PROJECT_NUMBER}/locations/us-central1/models/tfxpress-{name}"
    assert first["Pusher"]["pushed_model"]["metadata"]["registered_model"] == f"{entry}@1"

    (tmp_path / "mine.py").write_text(SCEPTIC)
    added = [f"--set=module={tmp_path / 'mine.py'}"] if name == "inspections" else []
    second = replay.run(submitted(cloud, name, *data, *added, "--set=train.max_steps=1"))
    if added:
        assert second["sceptic"]["blessing"]["metadata"]["note"] == "costs $(5)"
        assert second["Pusher"]["pushed_model"]["metadata"]["held_back_by"] == '["sceptic"]'
    assert {"ExampleValidator", "DataGate", "Trainer", "Evaluator"} <= set(replay.executed)
    assert "Transform" not in replay.executed
    verdict = json.loads(
        cloud.storage.read(f"{second['Evaluator']['evaluation']['uri']}/verdict.json")
    )
    (comparison,) = (c for c in verdict["checks"] if c["name"] == "no worse than the served model")
    assert comparison["value"] > comparison["bound"]
    assert second["Evaluator"]["blessing"]["metadata"]["blessed"] == 0
    assert not any(f"{name}/serving/2" in path for path in cloud.storage.objects)
    (registered,) = cloud.vertex.models[entry]
    assert registered.artifact_uri == f"{serving}/1"
    assert b"<html" in cloud.storage.read(f"{second['Report']['report']['uri']}/report.html")

    if name == "natality":
        with prediction_container(registered, TFXPRESS) as url:
            birth = {"uid": "a", "is_male": True, "mother_age": 30, "gestation_weeks": 40}
            (answer,) = requests.post(url, json={"instances": [birth]}).json()["predictions"]
        assert (answer["uid"], answer["model_version"]) == ("a", 1)
        assert 6 < answer["weight"] < 9
