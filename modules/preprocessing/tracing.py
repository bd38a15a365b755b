"""Follows values through the graph that a user's function has just built."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import tensorflow as tf
from tensorflow_transform import analyzer_nodes

from modules.tensors import Tensors

# What comes out of these has as many digits that matter as what goes in.
_KEEPING_DIGITS = {
    *("Identity", "Reshape", "ExpandDims", "Squeeze", "Transpose", "Pack", "Unpack", "ConcatV2"),
    *("StridedSlice", "GatherV2", "GatherNd", "Select", "SelectV2", "SparseToDense"),
    *("Cast", "Round", "Maximum", "Minimum", "Neg", "Abs", "Mul", "RealDiv", "DivNoNan", "Log"),
}
_NARROW = (tf.float32, tf.float16, tf.bfloat16)


def dependent_outputs(outputs: Tensors, source: tf.Tensor) -> list[str]:
    """Those that depend on `source`: row by row, or through an analyzer or its vocabulary."""
    graph, analysed, reached = source.graph, _analyzers(source.graph), {source.op}
    # Operations come in the order that they were made, each after its inputs.
    for operation in graph.get_operations():
        inputs = [*operation.inputs, *analysed.get(operation, [])]
        if not reached.isdisjoint([*(tensor.op for tensor in inputs), *operation.control_inputs]):
            reached.add(operation)
            if operation.type.startswith(("InitializeTable", "LookupTableImport")):
                reached.add(operation.inputs[0].op)
    return [
        name
        for name, output in outputs.items()
        if any(part.op in reached for part in tf.nest.flatten(output, expand_composites=True))
    ]


def rounded_too_soon(precise: Mapping[str, tf.Tensor], blurred: Collection[str]) -> str | None:
    """A column that becomes float32 while the digits that this loses are still needed."""
    held = {tensor.op: {name} for name, tensor in precise.items()}
    graph = next(iter(precise.values())).graph
    analysed = _analyzers(graph)
    for operation in graph.get_operations():
        inputs = [tensor for tensor in operation.inputs if tensor.op in held]
        names = {name for tensor in inputs for name in held[tensor.op]}
        rounded = [tensor for tensor in inputs if tensor.dtype in _NARROW]
        subtracts = operation.type == "Sub" and len(rounded) == 2
        if subtracts or (rounded and operation.type == "FloorMod"):
            return min(names)
        # Quantiles come out as float32, whatever goes in.
        summed_up = [held.get(tensor.op, set()) for tensor in analysed.get(operation, [])]
        if summed_up and operation.outputs[0].dtype in _NARROW:
            names = names.union(*summed_up)
        if names and (operation.type in _KEEPING_DIGITS or summed_up):
            held[operation] = names
            if operation.outputs[0].dtype in _NARROW and not names.isdisjoint(blurred):
                return min(names.intersection(blurred))
    return None


def _analyzers(graph: tf.Graph) -> dict[tf.Operation, list[tf.Tensor]]:
    """The stand-in for each analyzer's result, and what that analyzer reads."""
    sinks = graph.get_collection(analyzer_nodes.TENSOR_REPLACEMENTS)
    return {sink.tensor.op: list(_analysed_tensors(sink.future)) for sink in sinks}


def _analysed_tensors(value: Any) -> Iterator[tf.Tensor]:
    operation = value.parent_operation
    yield from getattr(operation.operation_def, "tensors", ())
    for earlier in operation.inputs:
        yield from _analysed_tensors(earlier)
