"""Answered rows that wait to be counted or logged, which is far cheaper for many at a time."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from components.prediction.version import ModelVersion

# Told of canonical rows and their results, row for row.
Observer = Callable[[ModelVersion, pa.RecordBatch, pa.RecordBatch], None]
# What a batch's objects take, for each column, beside its values.
_COLUMN_BYTES = 500


class Gathered(NamedTuple):
    model: ModelVersion
    rows: pa.Table
    results: pa.Table
    # When each row was answered, in seconds since 1970.
    times: np.ndarray


class Backlog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._batches: list[tuple[ModelVersion, pa.RecordBatch, pa.RecordBatch, float]] = []
        self.bytes = 0

    def add(self, model: ModelVersion, rows: pa.RecordBatch, results: pa.RecordBatch) -> None:
        size = sum(
            batch.get_total_buffer_size() + _COLUMN_BYTES * batch.num_columns
            for batch in (rows, results)
        )
        with self._lock:
            self._batches.append((model, rows, results, time.time()))
            self.bytes += size

    def take(self) -> Iterator[Gathered]:
        with self._lock:
            batches, self._batches, self.bytes = self._batches, [], 0
        batches.sort(key=lambda batch: (batch[0].version, id(batch[0])))
        for model, same in itertools.groupby(batches, key=lambda batch: batch[0]):
            _, rows, results, times = zip(*same, strict=True)
            given, found = (
                pa.Table.from_batches(parts).combine_chunks() for parts in (rows, results)
            )
            yield Gathered(model, given, found, np.repeat(times, list(map(len, rows))))
