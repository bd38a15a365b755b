"""Compiling, submitting, registering and deploying, against a loopback fake of Vertex AI."""

import json
import re
import socket
import sys
import time

import apache_beam
import pyarrow.csv
import pytest
from apache_beam.options import pipeline_options as beam_options
from google.cloud.aiplatform_v1 import PipelineJob
from google.protobuf import json_format
from grpc import StatusCode
from kfp.pipeline_spec import pipeline_spec_pb2 as kfp

from components.artifacts import schema
from components.base import image
from components.cloud import dataflow
from components.cloud.registry import register_version
from components.cloud.vertex import resource_id
from modules.errors import InputError
from modules.task import Task
from modules.task.code import PROJECT_ROOT
from modules.task.loading import BUILT_IN, load_task
from pipeline.vertex import entry
from pipeline.vertex import jobs as vertex_jobs
from runners.cli import run_command
from tests.fakes import bigquery, storage
from tests.fakes import vertex as fake_vertex
from tests.support.runs import write_own_task

IMAGE = f"us-central1-docker.pkg.dev/my-project/ml/tfxpress@sha256:{'0' * 64}"
PLACE = ["--project=my-project", "--region=us-central1"]
FLAGS = [*PLACE, f"--pipeline-root=gs://{storage.BUCKET}/root/", f"--image={IMAGE}"]
ACCOUNT = "trainer@my-project.iam.gserviceaccount.com"
SETTINGS = ["cloud.project=my-project", "cloud.region=us-central1", f"cloud.image={IMAGE}"]
SUBMIT = ["submit", "natality", *FLAGS, "--data=bq://my-project.us.births"]


@pytest.fixture
def vertex(monkeypatch):
    monkeypatch.setattr(vertex_jobs, "POLL_SECONDS", 0)
    with fake_vertex.running(monkeypatch) as fake, bigquery.running(monkeypatch) as fake.bigquery:
        fake.births = pyarrow.csv.read_csv(load_task("natality").source.sample)
        fake.bigquery.put("my-project.us.births", fake.births)
        yield fake


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    def refuse(*_):
        raise AssertionError("compiling opened a connection")

    def compile_task(task, *arguments):
        output = tmp_path / "out" / "job.json"
        assert run_command(["compile", task, *FLAGS, f"--output={output}", *arguments]) == 0
        return json.loads(output.read_text())

    monkeypatch.setattr(socket.socket, "connect", refuse)
    return compile_task


def steps(job):
    return job["pipelineSpec"]["root"]["dag"]["tasks"]


def container(job, step):
    return job["pipelineSpec"]["deploymentSpec"]["executors"][f"{step}_executor"]["container"]


def constant(job, step, name):
    return steps(job)[step]["inputs"]["parameters"][name]["runtimeValue"]["constant"]


def cached_steps(job):
    return {name for name, step in steps(job).items() if step["cachingOptions"]["enableCache"]}


def as_json(job):
    return json.loads(PipelineJob.to_json(job))


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_compiled_job_parses_strictly_and_holds_no_local_path(compiled, name):
    job = compiled(name, "--set=cloud.labels.team=risk")
    json_format.ParseDict(job, kfp.PipelineJob())
    spec = json_format.ParseDict(job["pipelineSpec"], kfp.PipelineSpec())
    json_format.ParseDict(job["pipelineSpec"]["deploymentSpec"], kfp.PipelineDeploymentConfig())
    default = spec.root.input_definitions.parameters["data"].default_value.string_value
    assert default == job["runtimeConfig"]["parameterValues"]["data"]
    assert default.startswith("bq://bigquery-public-data" if name == "natality" else "package://")
    assert job["runtimeConfig"]["gcsOutputDirectory"] == f"gs://fake-bucket/root/{name}/artifacts"
    assert job["labels"]["team"] == "risk"
    assert {container(job, step)["image"] for step in steps(job)} == {IMAGE}
    assert str(PROJECT_ROOT) not in json.dumps(job)
    assert not cached_steps(job)


def test_a_users_module_and_schema_arrive_as_written(compiled, tmp_path, capfd):
    task, text = write_own_task(tmp_path, rows=1), "{{$.pipeline_job_name}} $(HOME) $$ \\$"
    (tmp_path / "mine.py").write_text(f"NOTE = {text!r}\n")
    (tmp_path / "own.schema.pbtxt").write_text(
        f"feature {{ name: {json.dumps(text)} type: BYTES }}"
    )
    job = compiled(task, f"--set=module={tmp_path / 'mine.py'}")
    settings = constant(job, "Transform", "settings")
    reviewed = constant(job, "ExampleValidator", "reviewed_schema")
    assert "$" not in settings + reviewed
    assert text == Task.from_sections(settings).module.load().NOTE
    assert schema.parse(reviewed).feature[0].name == text
    assert "Vertex AI cannot read" in capfd.readouterr().err


def test_settings_too_large_for_a_command_line_are_refused(tmp_path, capfd):
    (tmp_path / "big.py").write_text("# filler\n" * 12_000)
    arguments = [f"--set=module={tmp_path / 'big.py'}", f"--output={tmp_path / 'job.json'}"]
    assert run_command(["compile", "natality", *FLAGS, *arguments]) == 2
    assert "Shorten the task file and module" in capfd.readouterr().err


def test_machine_sizes_and_dataflow_options(compiled):
    job = compiled(
        "natality",
        "--set=cloud.machines.Trainer={cpus=16, memory_gb=64, accelerator='NVIDIA_L4'}",
        "--set=cloud.beam=dataflow",
        "--set=cloud.dataflow.public_ips=false",
        f"--service-account={ACCOUNT}",
        "--max_num_workers=50",
    )
    resources = container(job, "Trainer")["resources"]
    assert (resources["cpuLimit"], resources["resourceMemoryLimit"]) == (16, "64G")
    assert (resources["accelerator"]["type"], resources["accelerator"]["count"]) == (
        "NVIDIA_L4",
        "1",
    )
    with_gpu = [step for step in steps(job) if entry.WANTS_GPU in str(container(job, step))]
    assert with_gpu == ["Trainer"]
    for step in ("BigQueryExampleGen", "StatisticsGen", "Transform", "Evaluator"):
        options = beam_options.PipelineOptions(container(job, step)["args"][6:])
        given = options.get_all_options(drop_default=True, retain_unknown_options=True)
        assert given == {
            "runner": "DataflowRunner",
            "project": "my-project",
            "region": "us-central1",
            "temp_location": "gs://fake-bucket/root/natality/dataflow",
            "sdk_container_image": IMAGE,
            "sdk_location": "container",
            "service_account_email": ACCOUNT,
            "machine_type": "e2-standard-4",
            "max_num_workers": 50,
            "disk_size_gb": 50,
            "labels": ["tfxpress-task=natality"],
            "use_public_ips": False,
        }


def test_only_flags_that_name_dataflow_are_completed():
    task = load_task("natality", SETTINGS)
    assert dataflow.beam_flags(task, ["--runner", "FnApiRunner"]) == ["--runner", "FnApiRunner"]
    given = ["--runner", "dataflow", "--temp_location", "gs://abc/t"]
    flags = dataflow.beam_flags(task, given, starts_here=False)
    assert {"--project=my-project", "--temp_location=gs://abc/t"} <= set(flags)


def test_a_dataflow_job_starts_only_from_the_images_python_and_beam(monkeypatch):
    task, given = load_task("natality", SETTINGS), [dataflow.DATAFLOW, "--temp_location=gs://abc"]
    python = "{}.{}".format(*sys.version_info)
    for versions in (("3.9", apache_beam.__version__), (python, "2.1.0")):
        monkeypatch.setattr(dataflow, "IMAGE_VERSIONS", versions)
        with pytest.raises(InputError, match="image's Python {} and Beam {}".format(*versions)):
            dataflow.beam_flags(task, given)
    assert "--sdk_container_image=own" in dataflow.beam_flags(
        task, [*given, "--sdk_container_image=own"]
    )
    monkeypatch.setattr(dataflow, "IMAGE_VERSIONS", (python, apache_beam.__version__))
    assert f"--sdk_container_image={IMAGE}" in dataflow.beam_flags(task, given)


def test_a_step_runs_only_in_an_image_that_suits_it(compiled, monkeypatch):
    job, started = compiled("natality"), []
    ((_, _, *command),) = {tuple(container(job, step)["command"]) for step in steps(job)}
    assert command[0] == entry.__name__
    monkeypatch.setattr(entry.runpy, "run_module", lambda name, **_: started.append(name))

    def start():
        monkeypatch.setattr(sys, "argv", [*command, "--flag"])
        entry.main()

    start()
    assert sys.argv[1:] == ["--flag"]
    monkeypatch.setenv(entry.WANTS_GPU, "1")
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda _: [])
    with pytest.raises(SystemExit, match="finds no GPU"):
        start()
    monkeypatch.setattr(image, "_SHARED_CODE", image._SHARED_CODE[1:])
    with pytest.raises(SystemExit, match="Build the image from the code that submits"):
        start()
    assert started == ["tfx.orchestration.kubeflow.v2.container.kubeflow_v2_run_executor"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--project=123456789", "cloud.project: '123456789' is not a project id"),
        ("--region=us-central1-a", "is not a region"),
        ("--pipeline-root=/tmp/root", "is not a Cloud Storage folder"),
        ("--image=My Image", "is not a container image"),
        ("--service-account=me@example.com", "is not a service account"),
        ("--set=cloud.labels.Team=risk", "'Team' is not a free label key"),
        ("--set=cloud.machines.trainr.cpus=8", "Did you mean 'Trainer'"),
        ("--set=cloud.machines.Trainer.cpus=128", "less than or equal to 96"),
        ("--set=cloud.machines.Trainer.accelerator=t4", "is not a type of GPU"),
        ("--data=births.csv", "Vertex AI cannot read"),
        ("--data=bq://my-project.us.absent", "Not found: Table"),
        ("--schedule=daily", "write five cron fields"),
        ("--max_num_wrkers=3", "an option of neither"),
    ],
)
def test_bad_settings_start_nothing(vertex, capfd, argument, message):
    assert run_command([*SUBMIT, argument]) == 2
    assert message in capfd.readouterr().err
    assert not vertex.jobs


def test_task_names_become_distinct_valid_ids():
    task = load_task("natality")
    names = ["my-task", "My_Task", "my_task", "x" * 63, "x" * 62 + "y", "a-", "9"]
    ids = {resource_id(task.model_copy(update={"name": name})) for name in names}
    assert len(ids) == len(names)
    assert all(
        len(id_) <= 63 and id_.islower() and "_" not in id_ and id_[-1] != "-" for id_ in ids
    )


def test_only_a_known_version_of_data_and_code_is_cached(vertex):
    def submit(*arguments):
        assert run_command([*SUBMIT, *arguments]) == 0
        job = as_json([*vertex.jobs.values()][-1])
        return cached_steps(job), constant(job, "BigQueryExampleGen", "data_version")

    cached, version = submit()
    assert {"BigQueryExampleGen", "Transform", "Trainer"} <= cached
    assert not cached & {"ExampleValidator", "Evaluator", "Pusher"}
    (month,) = container(as_json(*vertex.jobs.values()), "Transform")["env"]
    assert month["value"] == time.strftime("%Y-%m", time.gmtime())
    assert submit()[1] == version
    vertex.bigquery.put("my-project.us.births", vertex.births)
    assert submit()[1] != version
    assert not submit("--image=tfxpress:latest")[0]
    assert not submit("--no-cache")[0]


def test_a_lost_reply_starts_one_job(vertex, capfd):
    vertex.lose_replies = 1
    assert run_command([*SUBMIT, f"--service-account={ACCOUNT}"]) == 0
    (job,) = vertex.jobs.values()
    assert job.service_account == ACCOUNT
    link = f"us-central1/pipelines/runs/{job.name.rpartition('/')[2]}?project=my-project"
    assert link in capfd.readouterr().out


def detail(step, state, output=None, **metadata):
    outputs = (
        {output: {"artifacts": [{"uri": "gs://there", "metadata": metadata}]}} if output else {}
    )
    return {"task_name": step, "state": state, "outputs": outputs}


@pytest.mark.parametrize(
    ("state", "step", "status", "message"),
    [
        ("SUCCEEDED", detail("Pusher", 3, "pushed_model", registered_model="m@2"), 0, "m@2"),
        ("SUCCEEDED", detail("Evaluator", 3, "blessing", blessed=0), 3, "the gate refused"),
        ("SUCCEEDED", detail("Report", 3, "report"), 0, "The report is in gs://there"),
        ("FAILED", detail("DataGate", 7), 3, "the data check stopped"),
        ("FAILED", detail("Trainer", 7), 1, "ended as failed. Out of memory"),
        ("CANCELLED", detail("Trainer", 6), 1, "ended as cancelled"),
        ("PAUSED", detail("Trainer", 2), 1, "ended as paused"),
    ],
)
def test_waiting_ends_as_the_run_does(vertex, capfd, state, step, status, message):
    vertex.job_states = [f"PIPELINE_STATE_{name}" for name in ("QUEUED", "RUNNING", state)]
    vertex.task_details, vertex.job_error = [step], "Out of memory"
    assert run_command([*SUBMIT, "--wait"]) == status
    assert message in "".join(capfd.readouterr())


def test_a_schedule_replaces_the_last_and_caches_nothing(vertex):
    for cron in ("0 3 * * 1", "TZ=Europe/Paris */30 3 * * MON-FRI"):
        assert run_command([*SUBMIT, f"--schedule={cron}"]) == 0
        (schedule,) = vertex.schedules.values()
        assert schedule.cron == cron
    assert not cached_steps(as_json(schedule.create_pipeline_job_request.pipeline_job))
    assert not vertex.jobs


@pytest.mark.parametrize(
    ("code", "said", "status", "remedy"),
    [
        ("PERMISSION_DENIED", "API has not been used in project 1", 2, "enable aiplatform.google"),
        ("PERMISSION_DENIED", "pipelineJobs.create denied", 2, "Grant roles/aiplatform.user"),
        ("UNAUTHENTICATED", "bad token", 2, "gcloud auth application-default login"),
        ("RESOURCE_EXHAUSTED", "too many runs", 1, "out of quota: too many runs"),
    ],
)
def test_each_refusal_has_its_remedy(vertex, capfd, code, said, status, remedy):
    vertex.refusal = StatusCode[code], said
    assert run_command(SUBMIT) == status
    assert remedy in capfd.readouterr().err


def push(folder, version, weights=""):
    (folder / str(version) / "variables").mkdir(parents=True, exist_ok=True)
    (folder / str(version) / "saved_model.pb").write_text("graph")
    (folder / str(version) / "variables" / "variables.index").write_text(weights)
    return register_version(load_task("natality", SETTINGS), str(folder / str(version)), version)


def test_each_push_is_one_version_of_one_entry(vertex, tmp_path):
    names = [push(tmp_path, version) for version in (1, 1, 2, 5, 5, 2)]
    assert [name.partition("@")[2] for name in names] == ["1", "1", "2", "3", "3", "2"]
    (versions,) = vertex.models.values()
    assert [model.version_aliases for model in versions] == [["v1"], ["v2"], ["default", "v5"]]
    assert versions[2].container_spec.image_uri == IMAGE
    assert push(tmp_path, 1, "a new model in an emptied folder").endswith("@4")


def test_deploying_moves_all_traffic_and_survives_a_failure(vertex, tmp_path, capfd):
    def deploy(*arguments):
        status = run_command(["deploy", "natality", *PLACE, *arguments])
        (endpoint,) = vertex.endpoints.values()
        split = endpoint.traffic_split
        return status, {d.model_version_id: split.get(d.id) for d in endpoint.deployed_models}

    assert run_command(["deploy", "natality", *PLACE]) == 2
    assert "is not in Model Registry" in capfd.readouterr().err
    assert not vertex.endpoints
    push(tmp_path, 1)
    assert deploy() == deploy() == (0, {"1": 100})
    assert "/endpoints/tfxpress-natality:predict" in capfd.readouterr().out
    push(tmp_path, 7)
    vertex.deployment_error = "Model server exited"
    assert deploy() == (2, {"1": 100})
    assert "Model server exited" in capfd.readouterr().err
    vertex.deployment_error = None
    assert deploy() == (0, {"2": 100})
    assert deploy("--version=1") == (0, {"1": 100})


def test_doctor_reports_every_fault(vertex, monkeypatch, tmp_path, capfd):
    assert run_command(["doctor"]) == 0
    assert "Google Cloud was not checked" in capfd.readouterr().out
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    doctor = ["doctor", "natality", *FLAGS, "--set=source.data=bq://my-project.us.births"]
    with storage.running(monkeypatch, tmp_path):
        assert run_command(doctor) == 0
        assert "ok      BigQuery: BigQuery will scan" in capfd.readouterr().out
        vertex.refusal = StatusCode.PERMISSION_DENIED, "denied"
        assert run_command([*doctor, "--pipeline-root=gs://absent"]) == 2
    failed = [line for line in capfd.readouterr().out.splitlines() if line.startswith("FAILED")]
    assert [line[8:].partition(":")[0] for line in failed] == ["Vertex AI", "Cloud Storage"]


def test_the_images_worker_matches_the_beam_and_python_that_it_installs():
    recipe = (PROJECT_ROOT / "Dockerfile").read_text()
    python, beam = re.search(r"FROM apache/beam_python([\d.]+)_sdk:(\S+)", recipe).groups()
    assert (python, beam) == dataflow.IMAGE_VERSIONS
    assert set(re.findall(r"FROM python:([\d.]+)", recipe)) == {python}
    pin = f"apache-beam[gcp]=={beam}; python_version >= '{python}'"
    assert pin in (PROJECT_ROOT / "pyproject.toml").read_text()
