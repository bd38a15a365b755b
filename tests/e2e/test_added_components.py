"""Stock and custom TFX components, added by a task's module as a user would wire them."""

import dataclasses
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_data_validation as tfdv
from tensorflow_serving.apis import prediction_log_pb2

import tfxpress
from components.artifacts import statistics
from modules.task import pruning
from modules.task.code import UserCode
from tests.e2e.test_stock_tools import by_slice
from tests.pipeline.test_vertex import IMAGE
from tfxpress import running, vertex

pytestmark = pytest.mark.end_to_end

TASK = """
module = "mine.py"
[source]
data = "rows.csv"
[label]
column = "y"
type = "class"
positive = "high"
[features.columns]
x = "number"
[train]
max_steps = 100
"""
MODULE = """
import tensorflow_model_analysis as tfma
from tfx import components as stock
from checks import Count, requests_work

def add_components(steps):
    examples = steps["BigQueryExampleGen"].outputs["examples"]
    model = steps["Trainer"].outputs["model"]
    config = tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(label_key="y")],
        metrics_specs=[{"metrics": [{"class_name": "BinaryAccuracy"}]}],
        slicing_specs=[tfma.SlicingSpec()],
    )
    count = Count(examples=examples)
    return [
        stock.StatisticsGen(examples=examples),
        stock.Evaluator(examples=examples, model=model, eval_config=config),
        stock.BulkInferrer(examples=examples, model=model, data_spec={"example_splits": ["eval"]}),
        stock.StatisticsGen(steps["Transform"].outputs["transformed_examples"]).with_id("Features"),
        count,
        requests_work(examples=examples, model=model, rows=count.outputs["rows"]),
    ]
"""
CHECKS = """
import tensorflow as tf
from tfx import types
from tfx.components.infra_validator import request_builder
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact
from tfx.dsl.component.experimental.decorators import component
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.proto import infra_validator_pb2
from tfx.types.component_spec import ChannelParameter
from tfx.types.standard_artifacts import Examples, Integer, Model, ModelBlessing

LEAST_ROWS = 1000

class Executor(base_executor.BaseExecutor):
    def Do(self, inputs, outputs, parameters):
        files = tf.io.gfile.glob(inputs["examples"][0].uri + "/Split-*/*")
        outputs["rows"][0].value = sum(1 for _ in tf.data.TFRecordDataset(files, "GZIP"))

class Count(base_component.BaseComponent):
    class SPEC_CLASS(types.ComponentSpec):
        PARAMETERS = {}
        INPUTS = {"examples": ChannelParameter(Examples)}
        OUTPUTS = {"rows": ChannelParameter(Integer)}

    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, examples):
        super().__init__(self.SPEC_CLASS(examples=examples, rows=types.Channel(type=Integer)))

@component
def requests_work(
    examples: InputArtifact[Examples],
    model: InputArtifact[Model],
    rows: int,
    blessing: OutputArtifact[ModelBlessing],
):
    spec = infra_validator_pb2.RequestSpec(
        tensorflow_serving={"signature_names": ["serving_examples"]}, num_examples=2
    )
    requests = request_builder.build_requests("m", model, examples, spec)
    assert len(requests) == 2
    blessing.set_int_custom_property("blessed", int(rows >= LEAST_ROWS))
"""
ADDED = {"StatisticsGen2", "Evaluator2", "BulkInferrer", "Features", "Count", "requests_work"}
CONVERTERS = {"TfExampleGen", "TfExampleGen2", "TfExampleGen3"}


def write_task(folder):
    noise = np.random.default_rng(0).normal(0, 40, 600)
    rows = (f"{x},{'high' if x + noise[x] > 300 else 'low'}\n" for x in range(600))
    files = {"t.toml": TASK, "mine.py": MODULE, "checks.py": CHECKS}
    for name, text in {**files, "rows.csv": "x,y\n" + "".join(rows)}.items():
        (folder / name).write_text(text)
    return folder / "t.toml"


def executed(result):
    return {step.name for step in result.steps if not step.cached}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Held back by the custom check; pushed once that is edited; then the same again."""
    folder = tmp_path_factory.mktemp("added")
    task, path, modules = write_task(folder), list(sys.path), set(sys.modules)
    first = running.run(task, work_dir=folder)
    (folder / "checks.py").write_text(CHECKS.replace("= 1000", "= 600"))
    later = [running.run(task, work_dir=folder) for _ in range(2)]
    assert sys.path == path and not {"checks", "task_module"} & (set(sys.modules) - modules)
    return folder / "t", first, *later


def test_a_blessing_holds_back_the_push_and_an_edit_reruns_only_its_steps(runs):
    _, held, pushed, again = runs
    assert (held.status, held.held_back_by, held.served_version) == (
        "refused",
        ["requests_work"],
        None,
    )
    assert executed(held) >= ADDED | CONVERTERS
    assert (pushed.pushed, pushed.version) == (True, 1)
    assert executed(pushed) == {"Count", "requests_work", "Pusher", "Report"}
    assert (again.status, executed(again)) == ("unchanged", set())
    assert all(name in Path(pushed.report).read_text() for name in ADDED)


def test_stock_components_find_our_numbers(runs):
    root, result, *_ = runs
    (evaluation,) = root.glob("artifacts/Evaluator2/evaluation/*")
    assert by_slice(evaluation)[()]["binary_accuracy"] == pytest.approx(result.metrics["accuracy"])

    (folder,) = root.glob("artifacts/StatisticsGen2/statistics/*")
    described = tfdv.load_stats_binary(statistics.path(str(folder), "train"))
    assert set(statistics.value_counts(statistics.by_column(described)["y"])) == {"high", "low"}
    assert described.datasets[0].num_examples == result.rows["train"]

    (folder,) = root.glob("artifacts/Features/statistics/*")
    described = tfdv.load_stats_binary(statistics.path(str(folder), "eval"))
    assert statistics.present(statistics.by_column(described)["numbers"]) == result.rows["eval"]

    files = [str(path) for path in root.glob("artifacts/BulkInferrer/inference_result/*/*")]
    records = tf.data.TFRecordDataset(files, "GZIP").as_numpy_iterator()
    logs = [prediction_log_pb2.PredictionLog.FromString(record) for record in records]
    assert len(logs) == result.rows["eval"]
    assert "probability" in logs[0].predict_log.response.outputs


def test_a_result_has_the_fields_of_the_json_and_shows_its_report(runs):
    result = runs[2]
    fields = {field.name for field in dataclasses.fields(result)} - {"outcome"}
    assert fields == set(json.loads(json.dumps(result.as_json())))
    assert result._repr_html_().startswith("<iframe") and "&lt;html" in result._repr_html_()


def test_added_steps_compile_for_vertex_with_an_executor_that_the_image_has(tmp_path):
    cloud = {"project": "my-project", "region": "us-central1", "pipeline_root": "gs://b-1/r"}
    job = vertex.compile(write_task(tmp_path), settings={"cloud": cloud | {"image": IMAGE}}).job
    steps, spec = job["pipelineSpec"]["root"]["dag"]["tasks"], job["pipelineSpec"]["deploymentSpec"]
    assert "requests_work" in steps["Pusher"]["dependentTasks"]
    for name in ADDED:
        arguments = spec["executors"][f"{name}_executor"]["container"]["args"]
        assert arguments[1] == "components.added.executor.Executor"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "return [steps['Trainor']]",
            "mine.py, line 3, in add_components: .* no step Trainor, only",
        ),
        ("pass", "must return a list of TFX components, and not None"),
        (
            "made = stock.StatisticsGen(steps['BigQueryExampleGen'].outputs['examples'])\n"
            "    return [stock.SchemaGen(made.with_id('Lost').outputs['statistics'])]",
            "SchemaGen2 needs Lost",
        ),
    ],
)
def test_a_mistake_is_named_before_any_step_runs(tmp_path, body, message):
    task = write_task(tmp_path)
    module = f"from tfx import components as stock\ndef add_components(steps):\n    {body}"
    (tmp_path / "mine.py").write_text(module)
    with pytest.raises(tfxpress.InputError, match=message):
        running.run(task, work_dir=tmp_path)
    assert not (tmp_path / "t/artifacts").exists()


def test_the_model_keeps_all_of_its_module_that_it_could_use():
    entry = (
        "import shared, side_effect\nimport checks\nSCALE = 2\nLIMIT = open('limit.txt')\n"
        "def preprocess_fn(x): return shared.f(x, SCALE)\n"
        "@checks.wrap\ndef check(): return LIMIT, SCALE, shared\n"
        "def add_components(steps): return [check()]\n"
    )
    files = {"m.py": entry, "shared.py": "", "side_effect.py": "", "checks.py": ""}
    code = UserCode(entry="m.py", files=files, data={"limit.txt": ""})
    pruned = pruning.without(code, "add_components", ["preprocess_fn"])
    assert (set(pruned.files), pruned.data) == ({"m.py", "shared.py", "side_effect.py"}, {})
    assert pruned.files["m.py"] == (
        "import shared, side_effect\n\nSCALE = 2\n\n"
        "def preprocess_fn(x): return shared.f(x, SCALE)\n"
    )
