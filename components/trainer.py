"""Trainer: streams the transformed examples into Keras, and exports the model."""

import dataclasses
import functools
import time
import uuid
from collections.abc import Sequence

import keras
import tensorflow as tf
import tensorflow_transform as tft
from tfx import components as stock
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import standard_artifacts
from tfx.utils import path_utils

from components.artifacts import examples, statistics
from components.base import storage
from components.base.step import Call, Step, StepExecutor, step_spec
from modules.blueprint import Blueprint
from modules.model import hooks, training
from modules.model.card import CARD_FILE, CARD_SECTIONS, ModelCard, tensor_names
from modules.model.export import export
from modules.model.training_data import TrainingData, sample_of
from modules.task.section import Kind
from modules.tensors import Tensors

HISTORY_FILE = "history.json"
_MADE_UP = {"date": "2020-01-31", "timestamp": "2020-01-31 12:00:00", "text": "some words"}
_LEAST_ROWS_SHOWN = 10
_OPEN_SHARDS = 256
_SHUFFLE_ROWS = 8192
_VALIDATION_BATCH_ROWS, _VALIDATION_BATCHES = 4096, 16


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        task, raw_uri = call.task, call.inputs["raw_examples"].uri
        keras.backend.clear_session(free_memory=False)
        keras.utils.set_random_seed(task.train.seed)
        transform = tft.TFTransformOutput(storage.literal(call.inputs["transform_graph"].uri))
        described = statistics.read(statistics.path(call.inputs["statistics"].uri, "train"))
        seen = statistics.by_column(described)
        target = statistics.target(task.label, seen[task.label.column])
        data = _training_data(call, transform, examples.RowCounts.of(raw_uri).fit)
        sample = functools.partial(sample_of, data, target)
        blueprint = Blueprint.from_metadata(
            transform, task.label.column, target.outputs, task.model, data.rows, sample
        )
        model = hooks.build_model(task, blueprint)
        with hooks.blaming_module():
            history = training.train(model, target, data, task.train)

        card = ModelCard(
            model_id=uuid.uuid4().hex,
            settings=task.only(*CARD_SECTIONS),
            target=target,
            tensor_names=tensor_names([*task.features.kinds, task.key.column, task.label.output]),
            example={
                name: _typical(kind, seen[name]) for name, kind in task.features.kinds.items()
            },
        )
        folder = path_utils.serving_model_dir(call.outputs["model"].uri)
        export(model, transform, card, folder)
        storage.write_bytes(storage.join(folder, CARD_FILE), card.model_dump_json().encode())
        _write_history(history, call.outputs["model_run"].uri)


class Trainer(Step, stock.Trainer):
    SPEC_CLASS = step_spec(
        stock.Trainer.SPEC_CLASS,
        inputs={
            "raw_examples": standard_artifacts.Examples,
            "statistics": standard_artifacts.ExampleStatistics,
        },
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
    SECTIONS = (*CARD_SECTIONS, "module", "model", "train")


def _training_data(call: Call, transform: tft.TFTransformOutput, rows: int) -> TrainingData:
    uri, task = call.inputs["examples"].uri, call.task
    spec = transform.transformed_feature_spec()

    @tf.autograph.experimental.do_not_convert
    def parse(records: tf.Tensor) -> tuple[Tensors, tf.Tensor]:
        features = tf.io.parse_example(records, spec)
        return features, features.pop(task.label.column)

    def batches(parts: Sequence[examples.Part], size: int) -> tf.data.Dataset:
        records = _records(examples.shards(uri, *parts), task.train.seed)
        # The shuffle buffer would hold all of so few rows anyway.
        records = records.cache() if rows <= _SHUFFLE_ROWS else records
        shuffled = records.shuffle(_SHUFFLE_ROWS, task.train.seed).repeat()
        return shuffled.batch(size, drop_remainder=True).map(parse).prefetch(4)

    # With a handful of rows, none may have fallen into the validation part.
    held_out = examples.shards(uri, "validation") or examples.shards(uri, "fit")
    validation = _records(held_out, task.train.seed, same_order=True).batch(_VALIDATION_BATCH_ROWS)
    return TrainingData(
        functools.partial(batches, ["fit"]),
        functools.partial(batches, examples.SPLITS["train"]),
        validation.take(_VALIDATION_BATCHES).map(parse),
        rows,
    )


def _records(shards: Sequence[str], seed: int, same_order: bool = False) -> tf.data.Dataset:
    """A row from each shard in turn, since a sorted file gives shards that differ."""
    read = functools.partial(tf.data.TFRecordDataset, compression_type="GZIP")
    return (
        tf.data.Dataset.from_tensor_slices(list(shards))
        .shuffle(len(shards), seed, reshuffle_each_iteration=not same_order)
        .interleave(tf.autograph.experimental.do_not_convert(read), min(len(shards), _OPEN_SHARDS))
    )


def _typical(kind: Kind, seen: statistics.FeatureStatistics) -> float | str | None:
    """Anyone who can call the server sees the example, so it gives away no one's own value."""
    if kind == "number":
        return float(f"{seen.num_stats.median:.3g}") if statistics.present(seen) else None
    commonest, count = next(iter(statistics.value_counts(seen).items()), ("", 0))
    return _MADE_UP.get(kind) or (commonest if count >= _LEAST_ROWS_SHOWN else None)


def _write_history(history: training.History, uri: str) -> None:
    storage.write_json(storage.join(uri, HISTORY_FILE), dataclasses.asdict(history))
    for name, losses in (("train", history.loss), ("validation", history.validation_loss)):
        # For TensorBoard. TensorFlow 2.21 has `tf.summary.scalar` only if that is installed.
        with tf.io.TFRecordWriter(_event_file(uri, name)) as writer:
            writer.write(tf.compat.v1.Event(file_version="brain.Event:2").SerializeToString())
            for step, loss in zip(history.steps, losses, strict=True):
                event = tf.compat.v1.Event(step=step, wall_time=time.time())
                event.summary.value.add(tag="loss", simple_value=loss)
                writer.write(event.SerializeToString())


def _event_file(uri: str, name: str) -> str:
    tf.io.gfile.makedirs(storage.join(uri, name))
    return storage.join(uri, name, "events.out.tfevents.0")
