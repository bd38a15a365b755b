"""Training problems made from arrays, with no pipeline."""

import functools

import keras
import numpy as np
import tensorflow as tf

from modules.blueprint import Blueprint
from modules.model import fields, fitting, objective
from modules.model.rows import Rows
from modules.model.target import Target
from modules.model.training_data import TrainingData, sample_of
from modules.preprocessing import text
from modules.task import Task
from modules.task.learning import ModelSection

SIZES = {"terms": text.TERM_BUCKETS, "words": text.WORD_BUCKETS, "categories": 400, "sets": 20}
SIZES |= {"own_index": 3}


def rows_of(features, labels, classes=(), weights=1, places=0):
    columns = {
        name: tf.RaggedTensor.from_sparse(values)
        if isinstance(values, tf.SparseTensor)
        else tf.constant(values, tf.float32 if values.dtype.kind == "f" else tf.int64)
        for name, values in features.items()
    }
    labels = np.searchsorted(classes, labels) if len(classes) else np.asarray(labels, float)
    return Rows.of(columns, labels, weights, places)


def data_of(rows, places=None):
    """A tenth of the rows validate: the first, or under a time split the last."""
    cut = rows.size * 9 // 10 if places == "times" else max(1, rows.size // 10)
    parts = rows.part(0, cut), rows.part(cut, rows.size)
    return TrainingData.in_memory(*(parts if places == "times" else parts[::-1]), places)


def blueprint_of(data, target):
    inputs = {
        name: keras.Input((None,), sparse=True)
        if isinstance(values, tf.SparseTensor)
        else keras.Input(values.shape[1:], dtype=values.dtype.name)
        for name, values in data.validation.features.items()
    }
    sample = functools.partial(sample_of, data, target)
    return Blueprint(inputs, SIZES, target.outputs, ModelSection(), data.rows, sample)


def problem_of(features, labels, rows, label=None, weights=1, places=0, kind=None, **sections):
    """Learns from the first `rows`. Also gives the others."""
    classes = sorted(set(labels)) if labels.dtype.kind == "U" else []
    label = {"column": "y", "type": "class" if classes else "number", **(label or {})}
    task = Task(name="t", label=label, features={"columns": {"x": "number"}}, **sections)
    everything = rows_of(features, labels, classes, weights, places)
    data = data_of(everything.part(0, rows), kind)
    target = Target(classes=classes, shares=[np.mean(labels[:rows] == name) for name in classes])
    target = objective.refined(target, task.label, data.fit.first, 0 if classes else labels.min())
    problem = fitting.Problem(task, target, data, blueprint_of(data, target))
    return problem, everything.part(rows, everything.size)


def predicted(*arguments, **settings):
    """The fields of the predictions for the rows that were not learned from, and the fit."""
    problem, others = problem_of(*arguments, **settings)
    fitted = fitting.fit(problem, {})
    outputs = fitted.model(others.features, training=False)
    found = fields.prediction_fields(outputs, fitted.target, "y")
    return {name: values.numpy() for name, values in found.items()}, fitted
