"""Calls a task's own preprocessing, with inputs of the types that it can use exactly."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from modules.errors import InputError
from modules.preprocessing import raw, tracing
from modules.preprocessing.stock import stock_tensor
from modules.task import Task
from modules.task.inputs import Survey
from modules.tensors import Tensors

# What transformed examples can hold in place of other types.
_STORED = {tf.float64: tf.float32, tf.float16: tf.float32, tf.int32: tf.int64, tf.bool: tf.int64}


@dataclasses.dataclass(frozen=True)
class Feed:
    """How the function is called."""

    survey: Survey = dataclasses.field(default_factory=Survey)
    # A stock `preprocessing_fn` also gets the label, and shapes of its own.
    stock: bool = False
    # The name of each column's type, where that is not the graph's own.
    dtypes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # The outputs that depend on the label.
    dropped: tuple[str, ...] = ()


def call(function: Callable[..., Any], task: Task, inputs: Tensors, feed: Feed) -> Tensors:
    given = {}
    for name, kind in (task.learning_columns if feed.stock else task.features.kinds).items():
        dtype = tf.as_dtype(feed.dtypes.get(name, inputs[name].dtype))
        if feed.stock:
            sparse, typical = name in feed.survey.incomplete, feed.survey.typical.get(name)
            given[name] = stock_tensor(inputs[name], kind, dtype, sparse, typical)
        else:
            given[name] = tf.cast(inputs[name], dtype) if name in feed.dtypes else inputs[name]
    configured = "custom_config" in inspect.signature(function).parameters
    outputs = function(given, custom_config={}) if configured else function(given)
    if not (isinstance(outputs, Mapping) and all(map(tf.is_tensor, outputs.values())) and outputs):
        raise InputError(f"{function.__name__} must return a dict of tensors, by name.")
    return {
        name: tf.cast(values, _STORED[values.dtype]) if values.dtype in _STORED else values
        for name, values in outputs.items()
        if name not in feed.dropped
    }


def choose_feed(
    traced: Callable[[Tensors, Feed], Tensors], task: Task, survey: Survey, stock: bool
) -> Feed:
    """The first that the function accepts without losing precision. `traced` calls it."""
    if not stock and not survey.inputs.precise:
        return Feed(survey)
    failures = []
    for dtypes in _choices(task, survey, stock):
        feed = Feed(survey, stock, dtypes)
        try:
            dropped = _inspect(traced, task, feed)
        except InputError as error:
            failures.append(error)
            continue
        return dataclasses.replace(feed, dropped=dropped)
    raise InputError(f"{failures[0]}\n{_types_given(task, survey, stock)}") from failures[0]


def _choices(task: Task, survey: Survey, stock: bool) -> Iterator[dict[str, str]]:
    """The documented types, then all numbers alike, since TensorFlow mixes no two types."""
    numbers = [name for name, kind in task.learning_columns.items() if kind == "number"]
    floats = {name: "float64" if name in survey.inputs.precise else "float32" for name in numbers}
    others = dict.fromkeys(survey.numeric, "float32") | dict.fromkeys(survey.whole, "int64")
    if stock:
        yield others | floats | dict.fromkeys(survey.whole, "int64")
    # The readers do not keep whether 3 was written as 3.0.
    yield others | floats
    if survey.inputs.precise:
        yield others | dict.fromkeys(numbers, "float64")
        yield others | dict.fromkeys(numbers, "float32")


def _inspect(traced: Callable[[Tensors, Feed], Tensors], task: Task, feed: Feed) -> tuple[str, ...]:
    """Traces the function, and returns the outputs that depend on the label."""
    survey, dropped = feed.survey, []

    @tf.autograph.experimental.do_not_convert
    def inspected(inputs: Tensors) -> Tensors:
        outputs = traced(inputs, feed)
        precise = {name: inputs[name] for name in survey.inputs.precise}
        if name := precise and tracing.rounded_too_soon(precise, survey.blurred):
            raise InputError(
                f"The task's module rounds '{name}' to float32, which loses digits that matter."
                " Subtract another column or a constant from it first, or give it to"
                " modules.preprocessing.scale_numbers or tft.scale_to_z_score as float64."
            )
        dropped.extend(tracing.dependent_outputs(outputs, inputs[task.label.column]))
        if len(dropped) == len(outputs):
            raise InputError(
                "Every output of preprocessing_fn depends on the label. Add a feature."
            )
        return outputs

    tft.get_transform_input_columns(
        inspected, raw.graph_specs(task.learning_columns, survey.inputs)
    )
    return tuple(dropped)


def _types_given(task: Task, survey: Survey, stock: bool) -> str:
    if not stock:
        return (
            f"float32 cannot hold {', '.join(survey.inputs.precise)}, which preprocess_fn gets as"
            " float64. Subtract first, then use tf.cast(difference, tf.float32)."
        )
    dtypes = next(_choices(task, survey, stock))
    given = [
        f"{name} ({'sparse ' * (name in survey.incomplete)}{dtypes.get(name, kind)})"
        for name, kind in task.learning_columns.items()
    ]
    return (
        f"preprocessing_fn gets {', '.join(given[:30])}. For another column or type, edit"
        " [features.columns]: a category is int64 or float32 if it is all numbers, else a string."
    )
