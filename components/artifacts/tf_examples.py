"""Shards as gzipped TFRecords of tf.Examples, which is what stock components read."""

import posixpath
from collections.abc import Collection, Iterable

import pyarrow as pa
import tensorflow as tf
from tensorflow_metadata.proto.v0.schema_pb2 import Schema
from tfx_bsl.coders import example_coder

from components.artifacts import examples, feature_shards

_PIECE_ROWS, _PIECE_BYTES = 16_384, 8 * 2**20


def write(
    shard: str, uri: str, batches: Iterable[pa.RecordBatch], schema: Schema | None = None
) -> None:
    """Columns of `storable` lists, under the shard's own split and name.

    `schema` says under which keys the parts of a ragged feature go.
    """
    path = feature_shards.named_after(shard, uri, ".gz")
    tf.io.gfile.makedirs(posixpath.dirname(path))
    encoder = example_coder.RecordBatchToExamplesEncoder(schema)
    with tf.io.TFRecordWriter(path, tf.io.TFRecordOptions("GZIP", compression_level=1)) as writer:
        for lists in batches:
            for piece in examples.pieces(lists, _PIECE_ROWS, _PIECE_BYTES):
                for record in encoder.encode(piece):
                    writer.write(record)


def storable(lists: pa.RecordBatch, precise: Collection[str] = ()) -> pa.RecordBatch:
    columns = {name: _storable(lists.column(name), name in precise) for name in lists.schema.names}
    return pa.RecordBatch.from_pydict(columns)


def _storable(column: pa.Array, is_precise: bool) -> pa.Array:
    """A tf.Example has no wider float, so the model takes numbers that need one as text."""
    if not pa.types.is_floating(column.type.value_type):
        return column
    if is_precise:
        return column.cast(pa.large_list(pa.string())).cast(pa.large_list(pa.large_binary()))
    return column.cast(pa.large_list(pa.float32()))
