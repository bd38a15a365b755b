"""StatisticsGen: TFDV over whole shards, and a sample of the rows."""

import functools
import json
import math
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import pyarrow as pa
from tfx import components as stock
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec

from components.artifacts import examples, sampling, statistics
from components.artifacts.split_record import SplitRecord
from components.base import storage
from components.base.beam_setup import EachShard, beam_pipeline
from components.base.memo import Memo, file_checksum
from components.base.private import tfdv_internals
from components.base.step import Call, Step, StepExecutor, step_spec

# TFDV's partial statistics of some shards, and each one's name and share of the sample.
_Described = tuple[tfdv_internals.Partial, list[tuple[str, pa.RecordBatch]]]


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        examples_uri, artifact = call.inputs["examples"].uri, call.outputs["statistics"]
        # Checked here because TFX deletes a failed step's output, and the rejects must stay.
        examples.require_usable(examples_uri, call.task)
        counts, key = examples.RowCounts.of(examples_uri), call.task.key.column
        record = SplitRecord.read(examples_uri)
        many_files = record is not None and len(record.files) > 1
        with (
            Memo.beside(artifact.uri, call.parameters["code"] + key, many_files) as memo,
            beam_pipeline(call.beam_flags) as pipeline,
        ):
            for split, parts in examples.SPLITS.items():
                rows = sum(getattr(counts, part) for part in parts)
                shards = examples.shards(examples_uri, *parts)
                describe = EachShard(shards, _describe, key, rows, memo, merge=_merged)
                write = beam.Map(_write, artifact.uri, split)
                _ = pipeline | f"Describe[{split}]" >> describe | f"Write[{split}]" >> write
        artifact.split_names = json.dumps(list(examples.SPLITS))


class StatisticsGen(Step, stock.StatisticsGen):
    SPEC_CLASS = step_spec(stock.StatisticsGen.SPEC_CLASS)
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    SECTIONS = ("source", "key", "label")


def _describe(shard: str, key: str, split_rows: int, memo: Memo) -> Any:
    content = file_checksum(shard) if memo.folder else ""

    @functools.cache
    def lists() -> pa.RecordBatch:
        whole = examples.read_lists(shard)
        columns = {name: whole.column(name) for name in whole.schema.names if name != key}
        return pa.RecordBatch.from_pydict(columns, metadata=whole.schema.metadata)

    # Drawn for fewer rows than there are, so that it is still enough when files come and go.
    fewer = 2 ** math.floor(math.log2(split_rows))

    def sample() -> tuple[pa.RecordBatch, float, int]:
        wanted, rows = sampling.wanted_rows(lists()), lists().num_rows
        return (
            examples.as_rows(sampling.drawn(lists(), int(wanted * rows / fewer) + 1)),
            wanted,
            rows,
        )

    partial = memo.one(content, lambda: tfdv_internals.partial_statistics(lists()))
    drawn, wanted, rows = memo.one((content, fewer), sample)
    return partial, [(shard, drawn.slice(0, sampling.share(wanted, shard, rows, split_rows)))]


def _merged(parts: Iterable[_Described]) -> Any:
    parts = list(parts)
    shares = [share for _, some in parts for share in some]
    return tfdv_internals.merged(partial for partial, _ in parts), shares


def _write(described: Any, uri: str, split: str) -> None:
    partial, shares = described
    content = tfdv_internals.finished(partial).SerializeToString()
    storage.write_bytes(statistics.path(uri, split), content)
    sampling.write(shares, uri, split)
