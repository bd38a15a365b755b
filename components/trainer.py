"""Trainer: fits a model to the transformed examples, and exports it."""

import dataclasses
import json
import time

import tensorflow as tf
import tensorflow_transform as tft
from tfx import components as stock
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import standard_artifacts
from tfx.utils import path_utils

from components.artifacts import transformed
from components.base import storage
from components.base.step import Call, Step, StepExecutor, step_spec
from modules.model import fitting, training
from modules.model.card import CARD_SECTIONS
from modules.model.export import export
from modules.model.warm_start import WARM_START_FILE, WarmStart
from modules.task import Task

HISTORY_FILE = "history.json"
HYPERPARAMETERS_FILE = "best_hyperparameters.txt"


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        task, hyperparameters = call.task, _hyperparameters(call)
        most_rows = training.most_rows(fitting.tuned(task, hyperparameters).train)
        problem = transformed.problem_of(call, most_rows)
        model, target, history, handed_on = fitting.fit(problem, hyperparameters, _base(call))

        transform = tft.TFTransformOutput(storage.literal(call.inputs["transform_graph"].uri))
        folder = path_utils.serving_model_dir(call.outputs["model"].uri)
        export(model, transform, _as_read(call), target, folder)
        if handed_on:
            storage.write_bytes(storage.join(folder, WARM_START_FILE), handed_on.to_bytes())
        _write_history(history, call.outputs["model_run"].uri)


class Trainer(Step, stock.Trainer):
    SPEC_CLASS = step_spec(
        stock.Trainer.SPEC_CLASS,
        inputs={
            "transform_graph": standard_artifacts.TransformGraph,
            "raw_examples": standard_artifacts.Examples,
            "statistics": standard_artifacts.ExampleStatistics,
        },
        optional_inputs={
            "hyperparameters": standard_artifacts.HyperParameters,
            "base_model": standard_artifacts.Model,
        },
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
    SECTIONS = tuple(dict.fromkeys(CARD_SECTIONS + transformed.SECTIONS))


def _hyperparameters(call: Call) -> fitting.Hyperparameters:
    """As the stock Tuner writes them."""
    if "hyperparameters" not in call.inputs:
        return {}
    path = storage.join(call.inputs["hyperparameters"].uri, HYPERPARAMETERS_FILE)
    return storage.read_json(path)["values"]


def _base(call: Call) -> WarmStart | None:
    """None if nothing is served, or if the base model hands on no weights."""
    if "base_model" not in call.inputs:
        return None
    folder = path_utils.serving_model_dir(call.inputs["base_model"].uri)
    path = storage.join(folder, WARM_START_FILE)
    return WarmStart.from_bytes(storage.read_bytes(path)) if tf.io.gfile.exists(path) else None


def _as_read(call: Call) -> Task:
    """With the kinds that the query's columns were read as, which prediction must follow."""
    kinds = call.inputs["raw_examples"].get_string_custom_property("query_kinds")
    types = {**json.loads(kinds or "{}"), **call.task.source.types}
    source = call.task.source.model_copy(update={"types": types})
    return call.task.model_copy(update={"source": source})


def _write_history(history: training.History, uri: str) -> None:
    storage.write_json(storage.join(uri, HISTORY_FILE), dataclasses.asdict(history))
    curves = {
        "train": {"loss": history.loss},
        "validation": {"loss": history.validation_loss, **history.metrics},
    }
    for name, by_tag in curves.items():
        # For TensorBoard. TensorFlow 2.21 has `tf.summary.scalar` only if that is installed.
        with tf.io.TFRecordWriter(_event_file(uri, name)) as writer:
            writer.write(tf.compat.v1.Event(file_version="brain.Event:2").SerializeToString())
            for index, step in enumerate(history.steps):
                event = tf.compat.v1.Event(step=step, wall_time=time.time())
                for tag, values in by_tag.items():
                    event.summary.value.add(tag=tag, simple_value=values[index])
                writer.write(event.SerializeToString())


def _event_file(uri: str, name: str) -> str:
    tf.io.gfile.makedirs(storage.join(uri, name))
    return storage.join(uri, name, "events.out.tfevents.0")
