"""Report: the page of a run that reached the gate."""

import json

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import standard_artifacts
from tfx.types.experimental import simple_artifacts
from tfx.utils import path_utils

from components.artifacts import trials
from components.base import storage
from components.base.step import Call, Step, StepExecutor, step_spec
from components.evaluation.verdict import Verdict
from components.prediction.predictor import candidate
from components.pusher import HELD_BACK_BY
from components.reporting import importance, page, plan
from components.reporting.data_facts import DataFacts
from components.reporting.model_facts import ModelFacts
from components.trainer import HISTORY_FILE
from modules.task.inputs import SURVEY_FILE, Survey


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        uris = {name: artifact.uri for name, artifact in call.inputs.items()}
        predictor = candidate(path_utils.serving_model_dir(uris["model"]))
        pushed = call.inputs["pushed_model"]
        version = pushed.get_string_custom_property("pushed_version")
        survey = storage.join(uris["transform_graph"], SURVEY_FILE)
        model = ModelFacts(
            predictor=predictor,
            verdict=Verdict.of(uris["evaluation"]),
            history=storage.read_json(storage.join(uris["model_run"], HISTORY_FILE)),
            importance=importance.measure(predictor, uris["statistics"]),
            version=int(version) if version else None,
            held_back_by=json.loads(pushed.get_string_custom_property(HELD_BACK_BY) or "[]"),
            trials=trials.read(uris["tuner_results"]) if "tuner_results" in uris else [],
            left_out=Survey.model_validate_json(storage.read_bytes(survey)).from_label,
            registered_model=pushed.get_string_custom_property("registered_model"),
            min_slice_rows=call.task.gate.min_slice_rows,
            recipe=call.parameters["recipe"],
        )
        steps = plan.from_parameter(call.parameters["plan"])
        page.write(call.outputs["report"].uri, steps, DataFacts.of(uris["data_report"]), model)


class Report(Step):
    SPEC_CLASS = step_spec(
        inputs={
            "statistics": standard_artifacts.ExampleStatistics,
            "data_report": simple_artifacts.File,
            "transform_graph": standard_artifacts.TransformGraph,
            "model": standard_artifacts.Model,
            "model_run": standard_artifacts.ModelRun,
            "evaluation": standard_artifacts.ModelEvaluation,
            "pushed_model": standard_artifacts.PushedModel,
        },
        optional_inputs={"tuner_results": standard_artifacts.TunerResults},
        outputs={"report": simple_artifacts.File},
        parameters=("plan", "recipe", "assets"),
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
    SECTIONS = ("gate",)
