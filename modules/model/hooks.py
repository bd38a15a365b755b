"""Picks a task's own `preprocess_fn` and `build_model`, or the ones that it declares."""

import contextlib
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from modules import preprocessing
from modules.blueprint import Blueprint
from modules.errors import InputError, suggestion
from modules.model import network
from modules.task import Task
from modules.task.code import CODE_FOLDER_PREFIX
from modules.tensors import Tensors

_HOOKS = ("preprocess_fn", "build_model")


# AutoGraph would rewrite all of tf.Transform on each of several traces, for seconds.
@tf.autograph.experimental.do_not_convert
def preprocess(task: Task, inputs: Tensors) -> Tensors:
    """The transformed features, and the label as it is. The features never see the label."""
    features = {name: inputs[name] for name in task.features.kinds}
    with blaming_module():
        own = hook(task, "preprocess_fn")
        outputs = (
            own(features)
            if own
            else preprocessing.preprocess(task.features, features, task.transform)
        )
    if not isinstance(outputs, dict) or not outputs or task.label.column in outputs:
        raise InputError(
            "preprocess_fn must return a dict of tensors, none of them named like the label."
        )
    return {**outputs, task.label.column: tf.identity(inputs[task.label.column])}


def has_own_preprocessing(task: Task) -> bool:
    return bool(hook(task, "preprocess_fn"))


def stored_label(task: Task) -> str:
    """The label's name among the transformed features."""
    name = task.label.column
    return f"{name}_label" if name in preprocessing.OUTPUTS else name


def build_model(task: Task, blueprint: Blueprint) -> keras.Model:
    with blaming_module():
        model = (hook(task, "build_model") or network.build_model)(blueprint)
    shape = getattr(model, "output_shape", None) if isinstance(model, keras.Model) else ()
    # Stock models of two classes often have a unit for each.
    widths = {
        blueprint.outputs,
        *([max(2, blueprint.outputs)] if task.label.type == "class" else []),
    }
    if shape not in (None, *((None, width) for width in widths)):
        raise InputError(
            f"build_model must return a keras.Model whose output is [n, {blueprint.outputs}]."
        )
    return model


@contextlib.contextmanager
def blaming_module() -> Iterator[None]:
    """An exception in the task's module is shown with its file and line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if CODE_FOLDER_PREFIX in frame.filename]
        if not own:
            raise
        file = own[-1].filename.partition(CODE_FOLDER_PREFIX)[2].partition("/")[2]
        cause = (str(error).strip().splitlines() or [""])[0][:300]
        raise InputError(
            f"{file}, line {own[-1].lineno}, in {own[-1].name}: {type(error).__name__}: {cause}\n"
            f"    {own[-1].line}\nCorrect the task's module and run again."
        ) from error


def hook(task: Task, name: str) -> Callable[..., Any] | None:
    if task.module is None:
        return None
    module = task.module.load()
    if not any(hasattr(module, hook) for hook in _HOOKS):
        defined = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(
            f"{task.module.entry} defines neither preprocess_fn nor build_model. Rename the"
            f" function that you mean. {suggestion(name, defined) if defined else ''}"
        )
    return getattr(module, name, None)
