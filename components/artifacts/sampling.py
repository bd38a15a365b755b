"""A seeded, uniform sample of each split. StatisticsGen draws it as it passes every shard."""

import math
import zlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from components.base import storage

_MAX_ROWS, _MAX_CELLS, _MAX_BYTES = 20_000, 1_000_000, 32 * 2**20


def sample_size(columns: int) -> int:
    return min(_MAX_ROWS, _MAX_CELLS // columns)


def wanted_rows(rows: pa.RecordBatch) -> float:
    """The size of a sample of rows like these."""
    return max(
        1, min(sample_size(rows.num_columns), _MAX_BYTES * rows.num_rows / (rows.nbytes + 1))
    )


def share(wanted: float, shard: str, shard_rows: int, split_rows: int) -> int:
    """Rounded at random, so that many small shards do not add up to more or less."""
    chance = zlib.crc32(shard.rpartition("/")[2].encode()) / 2**32
    return math.floor(wanted * shard_rows / split_rows + chance)


def drawn(rows: pa.RecordBatch, count: int) -> pa.RecordBatch:
    generator = np.random.default_rng(0)
    return rows.take(generator.choice(rows.num_rows, min(count, rows.num_rows), replace=False))


def write(shares: Iterable[tuple[str, pa.RecordBatch]], statistics_uri: str, split: str) -> None:
    ordered = [rows for _, rows in sorted(shares, key=lambda share: share[0])]
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_batches(ordered), buffer, write_statistics=False)
    storage.write_bytes(_path(statistics_uri, split), buffer.getvalue().to_pybytes())


def read(statistics_uri: str, split: str) -> pa.RecordBatch:
    content = pa.BufferReader(storage.read_bytes(_path(statistics_uri, split)))
    return joined(pq.ParquetFile(content).read().to_batches())


def joined(batches: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.Table.from_batches(list(batches)).combine_chunks().to_batches()[0]


def _path(statistics_uri: str, split: str) -> str:
    # Outside the split's folder, where stock TFX expects statistics alone.
    return storage.join(statistics_uri, "samples", f"{split}.parquet")
