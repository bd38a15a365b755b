"""A seeded sample of a split, whose cost does not grow with the data."""

import math

import numpy as np
import pyarrow as pa

from components.artifacts import examples
from components.base import storage

_MAX_BYTES_READ = 32 * 2**20


def sample_rows(examples_uri: str, split: str, wanted: int) -> pa.RecordBatch:
    """At most `wanted` rows: from every shard or, of large data, from evenly spaced shards."""
    parts = examples.SPLITS[split]
    counts, shards = examples.RowCounts.of(examples_uri), examples.shards(examples_uri, *parts)
    affordable = max(2, _MAX_BYTES_READ // storage.size(shards[0]))
    chosen = shards[:: math.ceil(len(shards) / affordable)]
    share = wanted / sum(getattr(counts, part) for part in parts) * len(shards) / len(chosen)
    generator = np.random.default_rng(0)

    def draw(rows: pa.RecordBatch, count: int) -> pa.RecordBatch:
        return rows.take(generator.choice(rows.num_rows, min(count, rows.num_rows), replace=False))

    pieces = [
        draw(rows, math.ceil(share * rows.num_rows)) for rows in map(examples.read_rows, chosen)
    ]
    return draw(pa.Table.from_batches(pieces).combine_chunks().to_batches()[0], wanted)
