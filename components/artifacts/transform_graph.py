"""Transform's graph, applied to whole shards."""

import math

import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft

from components.artifacts import examples, feature_shards, graph_inputs, tf_examples
from components.base import storage
from components.base.threads import in_threads
from modules.task import Task
from modules.task.inputs import SURVEY_FILE, Survey

# A call of the graph costs milliseconds whatever its size, and tens of bytes for each value.
_PIECE_VALUES = 2**19
# Of text and lists. Their terms take a hundred times as much on the way through the graph.
_PIECE_BYTES = 2**18


class TransformGraph:
    """From canonical rows to the columns of a transformed shard."""

    def __init__(self, uri: str, task: Task) -> None:
        output = tft.TFTransformOutput(storage.literal(uri))
        self._loaded = tf.saved_model.load(output.transform_savedmodel_dir)
        self._layout, self._kinds = feature_shards.Layout(output), task.learning_columns
        found = Survey.model_validate_json(storage.read_bytes(storage.join(uri, SURVEY_FILE)))
        self._inputs, self._schema = found.inputs, output.transformed_metadata.schema

    def of_shard(self, shard: str) -> list[pa.RecordBatch]:
        """Shuffled, so that the first rows of every shard are a fair sample."""
        rows = examples.read_rows(shard, [*self._kinds])
        return self.of_rows(rows.take(examples.shuffled_order(shard, len(rows))))

    def of_rows(self, rows: pa.RecordBatch) -> list[pa.RecordBatch]:
        width = len(self._kinds) + sum(self._inputs.lengths.values())
        pieces = examples.pieces(rows, math.ceil(_PIECE_VALUES / width), _PIECE_BYTES)
        return list(in_threads(self._of_piece, pieces))

    def write_tf_examples(self, shard: str, uri: str, batches: list[pa.RecordBatch]) -> None:
        tf_examples.write(shard, uri, map(feature_shards.as_lists, batches), self._schema)

    def _of_piece(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        raw = {
            name: graph_inputs.tensor(rows, name, kind, self._inputs)
            for name, kind in self._kinds.items()
        }
        return self._layout.encoded(self._loaded.transform_fn(raw))
