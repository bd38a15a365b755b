"""What reading a table as a drafted task shows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from components.sources import open_source
from modules.task import Task
from pipeline.authoring.rejects import RejectCount

_MOST_ROWS, _FEWEST_ROWS = 50_000, 5000
_SAMPLE_CELLS, _SAMPLE_BYTES = 2_000_000, 128 * 2**20
# Neighbouring rows are sampled together, since they are often those of one customer.
_RUN_ROWS = 16


@dataclass(frozen=True)
class Trial:
    rows_read: int
    unlabelled: int
    rejects: RejectCount
    # Labelled rows from all over the table, in random order.
    sample: pa.RecordBatch


def try_reading(task: Task, location: str, most_rows: int | None) -> Trial:
    task = task.model_copy(update={"source": task.source.model_copy(update={"limit": most_rows})})
    generator, rejects = np.random.default_rng(0), RejectCount()
    size = int(np.clip(_SAMPLE_CELLS // len(task.training_columns), _FEWEST_ROWS, _MOST_ROWS))
    rows = unlabelled = held_bytes = 0
    held: list[pa.RecordBatch] = []
    lots, limit = np.empty(0), 1.0
    for chunk in open_source(task, location, "training").chunks():
        label = chunk.rows.column(task.label.column)
        rows, unlabelled = rows + len(label), unlabelled + label.null_count
        rejects.add(chunk.rejects)
        drawn = generator.random(len(label) // _RUN_ROWS + 1).repeat(_RUN_ROWS)[: len(label)]
        kept = (drawn <= limit) & label.is_valid().to_numpy(zero_copy_only=False)
        held.append(chunk.rows.filter(pa.array(kept)))
        lots = np.append(lots, drawn[kept])
        held_bytes += held[-1].nbytes
        if len(lots) > 2 * size or held_bytes > 2 * _SAMPLE_BYTES:
            size = min(size, max(1, len(lots) * _SAMPLE_BYTES // held_bytes))
            lowest = np.argsort(lots, kind="stable")[:size]
            held, lots, limit = [_take(held, lowest)], lots[lowest], lots[lowest[-1]]
            held_bytes = held[0].nbytes
    chosen = generator.permutation(np.argsort(lots, kind="stable")[:size])
    return Trial(rows + rejects.count, unlabelled, rejects, _take(held, chosen))


def _take(batches: list[pa.RecordBatch], rows: np.ndarray) -> pa.RecordBatch:
    columns = zip(*(batch.columns for batch in batches), strict=True)
    joined = [pa.concat_arrays(pieces) for pieces in columns]
    return pa.RecordBatch.from_arrays(joined, schema=batches[0].schema).take(pa.array(rows))
