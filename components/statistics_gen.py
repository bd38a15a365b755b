"""StatisticsGen: TFDV over whole batches."""

import json
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
import tensorflow_data_validation as tfdv
from tfx import components as stock
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec

from components.artifacts import examples, sampling, statistics
from components.base import storage
from components.base.beam_setup import beam_pipeline
from components.base.step import Call, Step, StepExecutor, step_spec

_SAMPLE = "sample"


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        examples_uri, artifact = call.inputs["examples"].uri, call.outputs["statistics"]
        # Checked here because TFX deletes a failed step's output, and the rejects must stay.
        examples.require_usable(examples_uri, call.task)
        # Exact up to a thousand distinct values. Without the sketch each one is a Beam element.
        options = tfdv.StatsOptions(use_sketch_based_topk_uniques=True)
        counts = examples.RowCounts.of(examples_uri)
        with beam_pipeline(call.beam_flags) as pipeline:
            for split, parts in examples.SPLITS.items():
                shards = pipeline | f"Shards[{split}]" >> beam.Create(
                    examples.shards(examples_uri, *parts)
                )
                rows = sum(getattr(counts, part) for part in parts)
                read = shards | f"Read[{split}]" >> beam.FlatMap(
                    _read, call.task.key.column, rows
                ).with_outputs(_SAMPLE, main="lists")
                _ = (
                    read.lists
                    | f"Describe[{split}]" >> tfdv.GenerateStatistics(options)
                    | f"Write[{split}]" >> beam.Map(_write, statistics.path(artifact.uri, split))
                )
                _ = (
                    read[_SAMPLE]
                    | f"Gather[{split}]" >> beam.combiners.ToList()
                    | f"WriteSample[{split}]" >> beam.Map(sampling.write, artifact.uri, split)
                )
        artifact.split_names = json.dumps(list(examples.SPLITS))


class StatisticsGen(Step, stock.StatisticsGen):
    SPEC_CLASS = step_spec(stock.StatisticsGen.SPEC_CLASS)
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    SECTIONS = ("source", "key", "label")


def _read(shard: str, key: str, split_rows: int) -> Iterator[Any]:
    lists = examples.read_lists(shard)
    names = [name for name in lists.schema.names if name != key]
    yield pa.RecordBatch.from_arrays([lists.column(name) for name in names], names)
    name, share = sampling.share_of(lists, shard, split_rows)
    yield beam.pvalue.TaggedOutput(_SAMPLE, (name, examples.as_rows(share)))


def _write(described: statistics.StatisticsList, path: str) -> None:
    storage.write_bytes(path, described.SerializeToString())
