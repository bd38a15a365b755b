"""tf.Transform's private names."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf
from tensorflow_transform import graph_tools, tf_utils


@functools.cache
def trim_overheads() -> None:
    graph_tools._retrieve_source_keys = _source_keys


def _source_keys(
    sourced_tensors: Iterable[tf.Tensor], structured_inputs: Mapping[str, Any]
) -> set[str]:
    """The inputs that the tensors depend on. The original compares each with all the others."""
    sinks = [tensor.op for tensor in sourced_tensors]
    sources = graph_tools.retrieve_sources(sinks, ignore_control_dependencies=True)
    reached = set(map(tf_utils.hashable_tensor_or_op, sources))
    return {
        name
        for name, value in structured_inputs.items()
        for part in graph_tools._decompose_tensor_or_op(value)
        if tf_utils.hashable_tensor_or_op(part) in reached
    }
