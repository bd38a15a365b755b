"""ExampleGen: rows from any source, split, and written as the Examples artifact."""

import json

import apache_beam as beam
import pyarrow as pa
from tfx.components.example_gen.component import QueryBasedExampleGen
from tfx.components.util import examples_utils
from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.proto import example_gen_pb2
from tfx.types.standard_component_specs import QueryBasedExampleGenSpec

from components.artifacts import examples, splitting
from components.artifacts.examples import RowCounts
from components.base import storage
from components.base.beam_setup import beam_pipeline
from components.base.step import Call, Step, StepExecutor, step_spec
from components.sources import open_source
from components.sources.base import Chunk, reject_lines
from modules.task import Task
from modules.task.checks import Evaluation


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        task, artifact = call.task, call.outputs["examples"]
        data, eval_data = call.parameters["data"], call.parameters.get("eval_data")
        locations: dict[str | None, str] = (
            {"train": data, "eval": eval_data} if eval_data else {None: data}
        )
        reads = {
            only: open_source(task, location, "training").read
            for only, location in locations.items()
        }
        with beam_pipeline(call.beam_flags) as pipeline:
            cutoff = None
            if task.split.method == "time" and not eval_data:
                cutoff = splitting.declared_cutoff(task)
                if cutoff is None:
                    cutoff = _sampled_cutoff(pipeline | "ReadTimes" >> reads[None](), task)
            counts = [
                pipeline
                | f"Read[{only}]" >> read()
                | f"Write[{only}]" >> beam.Map(_write_chunk, task, artifact.uri, only, cutoff)
                for only, read in reads.items()
            ]
            _ = (
                counts
                | beam.Flatten()
                | beam.CombineGlobally(RowCounts.total)
                | beam.Map(_write_counts, artifact.uri)
            )
        artifact.split_names = json.dumps(list(examples.SPLITS))
        artifact.set_string_custom_property("data", data)
        artifact.set_string_custom_property("data_version", call.parameters.get("data_version", ""))
        artifact.set_int_custom_property("on_sample", int(data == task.source.sample))
        examples_utils.set_payload_format(artifact, example_gen_pb2.FORMAT_PARQUET)


class BigQueryExampleGen(Step, QueryBasedExampleGen):
    """Runs the task's BigQuery SQL, in BigQuery or in the embedded engine over files."""

    SPEC_CLASS = step_spec(
        QueryBasedExampleGenSpec, parameters=("data", "eval_data", "data_version")
    )
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    DRIVER_CLASS = BaseDriver
    SECTIONS = ("source", "key", "label", "features", "split", "evaluation", "cloud")

    def __init__(self, task: Task, **parameters: object) -> None:
        # Settings that do not change the rows stay out of the cache key.
        sliced = {name for names in task.evaluation.slices for name in names}
        evaluation = Evaluation(slices=[sorted(sliced - set(task.features.kinds))])
        reading = task.without_crosses().model_copy(update={"evaluation": evaluation})
        super().__init__(reading, **parameters)


class FileExampleGen(BigQueryExampleGen):
    """Reads files that have no SQL engine, such as SDF."""


def _labelled(task: Task, chunk: Chunk) -> pa.RecordBatch:
    label = chunk.rows.column(task.label.column)
    return chunk.rows.filter(label.is_valid()) if label.null_count else chunk.rows


def _sampled_cutoff(chunks: beam.PCollection, task: Task) -> beam.pvalue.AsSingleton:
    return beam.pvalue.AsSingleton(
        chunks
        | "SampleTimes"
        >> beam.Map(lambda chunk: splitting.time_sample(task, _labelled(task, chunk)))
        | beam.CombineGlobally(splitting.merge_time_samples)
        | beam.Map(splitting.sampled_cutoff, task.split.eval_share)
    )


def _write_chunk(
    chunk: Chunk, task: Task, uri: str, only: str | None, cutoff: float | None
) -> RowCounts:
    """File names follow from the chunk, so a retried bundle overwrites and never repeats."""
    rows = _labelled(task, chunk)
    names = sorted(task.training_columns)
    kept = pa.RecordBatch.from_arrays([rows.column(name) for name in names], names)
    sizes = {}
    for part, mask in splitting.assign(task, rows, only, cutoff).items():
        sizes[part] = int(mask.sum())
        if sizes[part]:
            path = examples.shard_path(uri, part, f"{chunk.id}.parquet")
            examples.write_shard(path, kept.filter(pa.array(mask)))
    if chunk.rejects:
        path = storage.join(uri, examples.REJECTS_FOLDER, f"{only or 'data'}-{chunk.id}.jsonl")
        storage.write_bytes(path, reject_lines(chunk.rejects))
    counts = RowCounts(
        **sizes,
        filtered_by_query=chunk.filtered,
        unlabelled=chunk.rows.num_rows - rows.num_rows,
        rejected=len(chunk.rejects),
        first_rejects=list(chunk.rejects[:10]),
    )
    return RowCounts.total([counts])


def _write_counts(counts: RowCounts, uri: str) -> None:
    storage.write_bytes(storage.join(uri, examples.ROWS_FILE), counts.model_dump_json().encode())
