"""The transformed Examples artifact: an Arrow file for each raw shard, in shuffled order.

Split-train/fit-ID.arrow, Split-train/validation-ID.arrow

The columns are named as a tf.Example's features would be. A dense one is a list of fixed size, so
its buffer is the tensor. If `Split-*` must hold TFRecords, these files lie in `columns/`.
"""

import math
import posixpath
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
from tfx.types import Artifact
from tfx_bsl.tfxio import tensor_adapter

from components.base import storage
from components.base.private import tfx_internals
from modules.model.rows import Scattered
from modules.tensors import Tensors

SUFFIX = ".arrow"
# The artifact's property that names their folder, if that is not its own.
FOLDER_PROPERTY = "columns_folder"
# Lists of ids, such as a text's terms, are most of a shard and of the Trainer's memory.
_IDS = pa.large_list(pa.int32())


def uri_of(artifact: Artifact) -> str:
    folder = artifact.get_string_custom_property(FOLDER_PROPERTY)
    return storage.join(artifact.uri, folder) if folder else str(artifact.uri)


def named_after(shard: str, uri: str, suffix: str = SUFFIX) -> str:
    """The same split and name, in another artifact."""
    split, name = posixpath.splitext(shard)[0].split("/")[-2:]
    return storage.join(uri, split, name + suffix)


def write(path: str, batches: Iterable[pa.RecordBatch]) -> None:
    table, buffer = pa.Table.from_batches(batches), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_file(buffer, table.schema, options=options) as writer:
        writer.write_table(table)
    storage.write_bytes(path, buffer.getvalue().to_pybytes())


def read(path: str, start: int = 0, stop: float = math.inf) -> pa.RecordBatch:
    """Batches past `stop` are not unpacked."""
    file, rows = pa.ipc.open_file(storage.read_bytes(path)), 0
    batches: list[pa.RecordBatch] = []
    while rows < stop and len(batches) < file.num_record_batches:
        batches.append(file.get_batch(len(batches)))
        rows += batches[-1].num_rows
    table = pa.Table.from_batches(batches).slice(start, int(min(rows, stop)) - start)
    return table.combine_chunks().to_batches()[0]


def as_lists(batch: pa.RecordBatch) -> pa.RecordBatch:
    """As tfx_bsl's coders take them."""

    def listed(column: pa.Array) -> pa.Array:
        if column.type == _IDS:
            return column.cast(pa.large_list(pa.int64()))
        if not pa.types.is_fixed_size_list(column.type):
            return column
        offsets = np.arange(len(column) + 1) * column.type.list_size
        return pa.LargeListArray.from_arrays(offsets, column.flatten())

    return pa.RecordBatch.from_arrays([*map(listed, batch)], batch.schema.names)


class Layout:
    """Between the tensors of a Transform graph and the columns of a shard."""

    def __init__(self, transform: tft.TFTransformOutput) -> None:
        self.specs = transform.transformed_feature_spec()
        schema = transform.transformed_metadata.schema
        self._converter = tfx_internals.tensor_to_arrow_converter(schema)
        self._ids = {
            feature.name
            for feature in schema.feature
            if feature.int_domain.is_categorical and 0 < feature.int_domain.max < 2**31
        }

    def encoded(self, tensors: Tensors) -> pa.RecordBatch:
        lists = self._converter.convert(tensors)
        columns = dict(zip(lists.schema.names, lists.columns, strict=True))
        for name, spec in self.specs.items():
            if isinstance(spec, tf.io.FixedLenFeature):
                size = math.prod(spec.shape)
                columns[name] = pa.FixedSizeListArray.from_arrays(columns[name].flatten(), size)
            elif isinstance(spec, tf.io.VarLenFeature) and name in self._ids:
                columns[name] = columns[name].cast(_IDS)
        return pa.RecordBatch.from_pydict(columns)

    def decoded(self, batch: pa.RecordBatch, name: str) -> Any:
        """One feature, as `Rows` holds it."""
        spec = self.specs[name]
        if isinstance(spec, tf.io.FixedLenFeature | tf.io.VarLenFeature):
            column = batch.column(name)
            values = column.flatten().to_numpy(zero_copy_only=False)
            if isinstance(spec, tf.io.FixedLenFeature):
                return tf.constant(values.reshape(len(batch), *spec.shape), spec.dtype)
            # Ragged values take a third of the memory of sparse ones.
            splits = column.offsets.to_numpy()
            values = tf.constant(values, tf.int32 if name in self._ids else spec.dtype)
            return tf.RaggedTensor.from_row_splits(values, splits - splits[0], validate=False)
        # Copied, since the adapter takes no slice.
        lists = as_lists(batch.take(np.arange(len(batch))))
        only = {name: self._converter.tensor_representations()[name]}
        config = tensor_adapter.TensorAdapterConfig(lists.schema, only)
        found = tensor_adapter.TensorAdapter(config).ToBatchTensors(lists)[name]
        if isinstance(found, tf.RaggedTensor):
            return found.with_row_splits_dtype(tf.int64)
        return Scattered.of(found)
