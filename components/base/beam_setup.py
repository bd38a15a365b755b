"""The one place where a Beam pipeline is made."""

import os
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions

from components.base import image, storage
from components.base.private import beam_internals
from components.base.threads import in_threads


def beam_pipeline(flags: Sequence[str]) -> beam.Pipeline:
    beam_internals.trim_overheads()
    options = beam_internals.Options(list(flags))
    standard = options.view_as(StandardOptions)
    # DirectRunner is the same engine, after an attempt to download Prism.
    if (standard.runner or "direct").lower() in ("direct", "directrunner"):
        standard.runner = "FnApiRunner"
    pipeline = beam.Pipeline(options=options)
    if not workers_here(options) and not standard.streaming:
        wanted = pipeline | "CodeVersion" >> beam.Create([image.code_version()])
        _ = wanted | "CheckImage" >> beam.Map(image.image_check())
    return pipeline


def workers_here(options: PipelineOptions) -> int | None:
    """None if the workers are a service's, such as Dataflow's."""
    runner = options.view_as(StandardOptions).runner or "direct"
    if not runner.lower().removesuffix("runner").endswith(("direct", "fnapi")):
        return None
    return options.view_as(DirectOptions).direct_num_workers or os.cpu_count() or 1


class EachShard(beam.PTransform):
    """Gives `work(shard, *arguments)` for each. The local runner has one thread; this has more.

    If `work` is a class, each worker makes one from the arguments, and calls that with its shards.
    """

    def __init__(self, shards: Sequence[Any], work: Callable[..., Any], *arguments: Any) -> None:
        super().__init__()
        self._shards, self._work = shards, _InThreads(work, arguments)

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        alone = workers_here(root.pipeline.options) == 1
        groups = [self._shards] if alone else [[shard] for shard in self._shards]
        return root | beam.Create(groups) | beam.ParDo(self._work)


class _InThreads(beam.DoFn):
    def __init__(self, work: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self._given = work, arguments

    def setup(self) -> None:
        work, more = self._given
        self._work = work(*more) if isinstance(work, type) else lambda shard: work(shard, *more)

    def process(self, shards: Sequence[Any]) -> Iterator[Any]:
        return in_threads(self._work, shards)


def computed(
    build: Callable[[beam.Pipeline], beam.PCollection], flags: Sequence[str], temp_dir: str
) -> Any:
    """Runs a pipeline that ends in one small value, and brings that back from the workers."""
    path = storage.join(temp_dir, f"{uuid.uuid4().hex}.pickle")
    with beam_pipeline(flags) as pipeline:
        _ = build(pipeline) | "KeepResult" >> beam.Map(_keep, path)
    return pickle.loads(storage.read_bytes(path))


def _keep(value: object, path: str) -> None:
    storage.write_bytes(path, pickle.dumps(value))
