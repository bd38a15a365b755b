"""Pusher: proves that a blessed model answers, then publishes it as the next version."""

import json
from collections.abc import Sequence

import numpy as np
from tfx import components as stock
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import Channel, standard_artifacts
from tfx.utils import path_utils

from components.artifacts import blessings, versions
from components.artifacts.publishing import publish
from components.base import storage
from components.base.step import Call, Step, StepExecutor, step_spec
from components.evaluation.verdict import Verdict
from components.prediction.predictor import candidate
from modules.errors import InputError

# Properties of the PushedModel. The model passed, and the run was told to push nothing.
NOT_TO_PUSH = "not_to_push"
# The added steps that withheld their blessing, as a JSON list.
HELD_BACK_BY = "held_back_by"
_ADDED_BLESSING = "blessing_"


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        artifact, serving_dir = call.outputs["pushed_model"], call.parameters["serving_dir"]
        artifact.set_int_custom_property("pushed", 0)
        verdict = Verdict.of(call.inputs["evaluation"].uri)
        held_back_by = [
            name.split("_", 2)[2]
            for name, blessing in call.inputs.items()
            if name.startswith(_ADDED_BLESSING) and not blessings.allows_push(blessing)
        ]
        if held_back_by:
            artifact.set_string_custom_property(HELD_BACK_BY, json.dumps(sorted({*held_back_by})))
            return
        if not verdict.to_push or not blessings.allows_push(call.inputs["model_blessing"]):
            return
        model_dir = path_utils.serving_model_dir(call.inputs["model"].uri)
        version = _served_as(model_dir, serving_dir)
        if version is None:
            _require_answers(model_dir)
            if not json.loads(call.parameters["push"]):
                artifact.set_int_custom_property(NOT_TO_PUSH, 1)
                return
            records = _records(call, verdict)
            version = publish(model_dir, serving_dir, records, verdict.gated_against or None)
            artifact.set_int_custom_property("pushed", 1)
        destination = versions.version_dir(serving_dir, version)
        artifact.set_string_custom_property("pushed_version", str(version))
        artifact.set_string_custom_property("pushed_destination", destination)
        if json.loads(call.parameters["register_model"]):
            from components.cloud.registry import register_version

            name = register_version(call.task, destination, version)
            artifact.set_string_custom_property("registered_model", name)


class Pusher(Step, stock.Pusher):
    SPEC_CLASS = step_spec(
        stock.Pusher.SPEC_CLASS,
        inputs={
            "model": standard_artifacts.Model,
            "model_blessing": standard_artifacts.ModelBlessing,
            "anomalies": standard_artifacts.ExampleAnomalies,
            "evaluation": standard_artifacts.ModelEvaluation,
            "examples": standard_artifacts.Examples,
        },
        parameters=("serving_dir", "served_key", "run_id", "recipe", "push", "register_model"),
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
    SECTIONS = ("name", "cloud")

    def require(self, added_blessings: Sequence[Channel]) -> None:
        """Each of them can hold back the push."""
        self.add_inputs(
            {
                f"{_ADDED_BLESSING}{number}_{channel.producer_component_id}": channel
                for number, channel in enumerate(added_blessings)
            }
        )


def _served_as(model_dir: str, serving_dir: str) -> int | None:
    """The served version's number, if it is this very model and whole."""
    version = versions.served_version(serving_dir)
    if version is None:
        return None
    folder = versions.version_dir(serving_dir, version)
    if versions.model_id(folder) != versions.model_id(model_dir):
        return None
    return version if versions.is_whole(folder) else None


def _require_answers(model_dir: str) -> None:
    predictor = candidate(model_dir)
    if not np.isfinite(predictor.scores(predictor.example_rows())).all():
        raise InputError(
            "The model predicts NaN for a row with missing values, so it was not pushed. Make"
            " preprocess_fn replace NaN, as in tf.where(tf.math.is_finite(x), x, tft.mean(x))."
        )


def _records(call: Call, verdict: Verdict) -> dict[str, bytes]:
    """What later runs need to know of this version."""
    examples = call.inputs["examples"]
    provenance = versions.Provenance(
        run_id=call.run_id or call.parameters.get("run_id", ""),
        data=examples.get_string_custom_property("data"),
        data_version=examples.get_string_custom_property("data_version"),
        on_sample=bool(examples.get_int_custom_property("on_sample")),
        recipe=call.parameters["recipe"],
        gated_against=call.parameters["served_key"],
        metrics=verdict.metrics,
        has_checksums=True,
    )
    return {
        versions.PROVENANCE_FILE: provenance.model_dump_json(indent=1).encode(),
        **_records_of(call.inputs["anomalies"].uri),
        **_records_of(call.inputs["evaluation"].uri),
    }


def _records_of(uri: str) -> dict[str, bytes]:
    folder = storage.join(uri, versions.RECORDS_FOLDER)
    return {
        storage.join("assets.extra", name): storage.read_bytes(storage.join(folder, name))
        for name in storage.list_names(folder)
    }
