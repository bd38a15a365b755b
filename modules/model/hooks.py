"""Picks a task's own preprocessing and `build_model`, or the ones that it declares."""

import contextlib
import functools
import inspect
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from modules import preprocessing
from modules.blueprint import Blueprint
from modules.errors import InputError, suggestion
from modules.model import network
from modules.preprocessing import own
from modules.task import Task
from modules.task.code import CODE_FOLDER_PREFIX
from modules.task.inputs import Survey
from modules.tensors import Tensors

# Those that shape the model.
HOOKS = ("preprocess_fn", "preprocessing_fn", "build_model")
_OTHER_HOOKS = ("add_components", "search_space")
_TRAINING = (
    "tfxpress runs the training loop and the export itself. Move the Keras model into"
    " `def build_model(blueprint)`, built on blueprint.inputs, and delete it"
)
_REFUSED = {
    "run_fn": _TRAINING,
    "trainer_fn": _TRAINING,
    "tuner_fn": "Set tune.trials, put its ranges in `search_space`, and delete it",
    "stats_options_updater_fn": "Transform computes no statistics here. Delete it",
}


def choose_feed(task: Task, survey: Survey) -> own.Feed:
    """How `preprocess` is to call the task's own function, if it has one."""
    if not has_own_preprocessing(task):
        return own.Feed(survey)
    return own.choose_feed(functools.partial(_own_features, task), task, survey, is_stock(task))


# AutoGraph would rewrite all of tf.Transform on each of several traces, for seconds.
@tf.autograph.experimental.do_not_convert
def preprocess(task: Task, inputs: Tensors, feed: own.Feed | None = None) -> Tensors:
    """The transformed features, none of which depends on the label, and the label as it is."""
    if has_own_preprocessing(task):
        outputs = _own_features(task, inputs, feed or own.Feed())
    else:
        features = {name: inputs[name] for name in task.features.kinds}
        outputs = preprocessing.preprocess(task.features, features, task.transform)
    if (label := stored_label(task)) in outputs:
        raise InputError(f"The module's feature '{label}' has the label's name. Rename it.")
    return {**outputs, label: tf.identity(inputs[task.label.column])}


def has_own_preprocessing(task: Task) -> bool:
    return bool(hook(task, "preprocess_fn")) or is_stock(task)


def is_stock(task: Task) -> bool:
    return bool(hook(task, "preprocessing_fn"))


def stored_label(task: Task) -> str:
    """The label's name among the transformed features."""
    name = task.label.column
    return f"{name}_label" if name in preprocessing.OUTPUTS else name


def build_model(task: Task, blueprint: Blueprint) -> keras.Model:
    with blaming_module():
        model = (hook(task, "build_model") or network.build_model)(blueprint)
    shape = getattr(model, "output_shape", None) if isinstance(model, keras.Model) else ()
    # Stock models of two classes often have a unit for each.
    widest = max(2, blueprint.outputs) if task.label.type == "class" else blueprint.outputs
    if shape not in (None, (None, blueprint.outputs), (None, widest)):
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
        theirs = [frame for frame in frames if CODE_FOLDER_PREFIX in frame.filename]
        if not theirs:
            raise
        last = theirs[-1]
        file = last.filename.partition(CODE_FOLDER_PREFIX)[2].partition("/")[2]
        cause = (str(error).strip().splitlines() or [""])[0][:300]
        raise InputError(
            f"{file}, line {last.lineno}, in {last.name}: {type(error).__name__}: {cause}\n"
            f"    {last.line}\nCorrect the task's module and run again."
        ) from error


def hook(task: Task, name: str) -> Callable[..., Any] | None:
    """A function of the task's module. Raises if the module has one that would go unused."""
    if task.module is None:
        return None
    with blaming_module():
        defined, file = vars(task.module.load()), task.module.entry
    if refused := next((stock for stock in _REFUSED if stock in defined), None):
        raise InputError(
            f"{file} defines {refused}, which would not be called. {_REFUSED[refused]}: see"
            " docs/coming-from-tfx.md."
        )
    if "preprocess_fn" in defined and "preprocessing_fn" in defined:
        raise InputError(f"{file} defines both preprocess_fn and preprocessing_fn. Keep one.")
    if not any(known in defined for known in (*HOOKS, *_OTHER_HOOKS)):
        functions = [key for key, value in defined.items() if callable(value)]
        raise InputError(
            f"{file} defines neither preprocess_fn nor build_model. Rename the"
            f" function that you mean. {suggestion(name, functions) if functions else ''}"
        )
    if name in HOOKS and name in defined and not _takes_one_argument(defined[name]):
        argument = "blueprint" if name == "build_model" else "inputs"
        raise InputError(f"{file}: write `def {name}({argument})`, with that one argument.")
    return defined.get(name)


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        signature = inspect.signature(function)
        signature.bind(None, **{name: {} for name in {"custom_config"} & set(signature.parameters)})
    except TypeError:
        return False
    return True


def _own_features(task: Task, inputs: Tensors, feed: own.Feed) -> Tensors:
    function = hook(task, "preprocessing_fn" if feed.stock else "preprocess_fn")
    assert function
    with blaming_module():
        return own.call(function, task, inputs, feed)
