"""The streams of a read session, read several at once and before the session expires."""

import collections
import itertools
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
from google.api_core import exceptions, retry

from components.cloud.clients import bigquery_read_client
from components.cloud.errors import BIGQUERY_STORAGE, explained

# Each holds one batch in memory.
STREAMS_AT_ONCE = 4
_RECONNECT = retry.Retry(retry.if_exception_type(exceptions.ServiceUnavailable), timeout=600)


class Batch(NamedTuple):
    stream: int
    place: int  # Among its stream's batches.
    rows: pa.RecordBatch


@dataclass(frozen=True)
class Stream:
    """One share of a table."""

    name: str
    number: int
    schema: pa.Schema
    # Fixed in advance, so that a retried read cuts the same batches whatever its pages are.
    batch_rows: int
    # The time at which its session is half over.
    half_time: float

    def batches(self) -> Iterator[Batch]:
        pending: list[pa.RecordBatch] = []
        held, places = 0, itertools.count()
        with explained(BIGQUERY_STORAGE), bigquery_read_client() as client:
            # After a broken connection the library resumes from the offset that it has reached.
            for page in client.read_rows(self.name, retry=_RECONNECT):
                if not page.row_count:  # It reports only progress or throttling.
                    continue
                content = pa.py_buffer(page.arrow_record_batch.serialized_record_batch)
                batch = pa.ipc.read_record_batch(content, self.schema)
                while batch.num_rows:
                    pending.append(batch.slice(0, self.batch_rows - held))
                    batch, held = batch.slice(len(pending[-1])), held + len(pending[-1])
                    if held == self.batch_rows:
                        whole, pending, held = _joined(pending), [], 0
                        yield Batch(self.number, next(places), whole)
        if pending:
            yield Batch(self.number, next(places), _joined(pending))


def read_streams(streams: Sequence[Stream]) -> Iterator[Batch]:
    """A new session would share the rows out anew, so a slow reader's rest is saved in time."""
    batches = _in_turns(streams)
    for batch in batches:
        is_late = time.time() >= streams[0].half_time
        yield from _through_disk(batch, batches) if is_late else [batch]


def _in_turns(streams: Sequence[Stream]) -> Iterator[Batch]:
    """The order does not depend on which stream is faster."""
    waiting = (stream.batches() for stream in streams)
    with ThreadPoolExecutor(STREAMS_AT_ONCE) as pool:
        first = itertools.islice(waiting, STREAMS_AT_ONCE)
        turns = collections.deque((one, pool.submit(next, one, None)) for one in first)
        while turns:
            current, coming = turns.popleft()
            batch = coming.result()
            if following := current if batch else next(waiting, None):
                turns.append((following, pool.submit(next, following, None)))
            if batch:
                yield batch


def _through_disk(first: Batch, others: Iterable[Batch]) -> Iterator[Batch]:
    places, options = [], pa.ipc.IpcWriteOptions(compression="zstd")
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, first.rows.schema, options=options) as writer:
            for batch in itertools.chain([first], others):
                places.append((batch.stream, batch.place))
                writer.write_batch(batch.rows)
        file.seek(0)
        for place, rows in zip(places, pa.ipc.open_stream(file), strict=True):
            yield Batch(*place, rows)


def _joined(pages: list[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.Table.from_batches(pages).combine_chunks().to_batches()[0]
