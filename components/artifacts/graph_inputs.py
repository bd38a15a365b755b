"""From canonical rows to the tensors that a Transform graph, and so a model, takes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from components.artifacts import survey
from modules.task.inputs import Inputs
from modules.task.section import Kind

_MANY_ROWS = 1000


def tensor(
    rows: pa.RecordBatch, name: str, kind: Kind, inputs: Inputs
) -> tf.Tensor | tf.SparseTensor:
    column = rows.column(name)
    if kind == "number":
        dtype = np.float64 if name in inputs.precise else np.float32
        return tf.constant(column.to_numpy(zero_copy_only=False).astype(dtype, copy=False))
    if kind == "vector":
        return tf.constant(survey.vectors(column, name, inputs.lengths[name]))
    if kind == "categories":
        sizes = pc.list_value_length(column).fill_null(0).to_numpy().astype(np.int64)
        return tf.RaggedTensor.from_row_lengths(
            _strings(column.flatten()), sizes, validate=False
        ).to_sparse()
    return _strings(column, repeat=kind != "text")


def _strings(column: pa.Array, repeat: bool = True) -> tf.Tensor:
    if column.null_count:
        column = column.fill_null("")
    if repeat and len(column) >= _MANY_ROWS:
        # Each value passes through a Python object, so each distinct one does so only once.
        coded = column.dictionary_encode()
        return tf.gather(_strings(coded.dictionary, repeat=False), coded.indices.to_numpy())
    return tf.constant(column.view(pa.binary()).to_numpy(zero_copy_only=False), tf.string)
