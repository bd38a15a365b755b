"""The one place where a Beam pipeline is made."""

import itertools
import os
import pickle
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions

from components.base import image, storage
from components.base.private import beam_internals
from components.base.threads import in_threads

_MERGED_AT_ONCE = 10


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
    With `merge`, which joins any number of results into one, it gives that one.
    """

    def __init__(
        self,
        shards: Sequence[Any],
        work: Callable[..., Any],
        *arguments: Any,
        merge: Callable[[Iterable[Any]], Any] | None = None,
    ) -> None:
        super().__init__()
        self._shards, self._work, self._merge = shards, _InThreads(work, arguments, merge), merge

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        if workers_here(root.pipeline.options) == 1:
            # Nothing then passes between stages, for which Beam would pickle it.
            return root | beam.Create([self._shards]) | beam.ParDo(self._work)
        results = root | beam.Create([[shard] for shard in self._shards]) | beam.ParDo(self._work)
        return results | beam.CombineGlobally(self._merge) if self._merge else results


class _InThreads(beam.DoFn):
    def __init__(
        self,
        work: Callable[..., Any],
        arguments: Sequence[Any],
        merge: Callable[[Iterable[Any]], Any] | None,
    ) -> None:
        self._given, self._merge = (work, arguments), merge

    def setup(self) -> None:
        work, more = self._given
        self._work = work(*more) if isinstance(work, type) else lambda shard: work(shard, *more)

    def process(self, shards: Sequence[Any]) -> Iterable[Any]:
        results = in_threads(self._work, shards)
        if self._merge is None:
            return results
        total = list(itertools.islice(results, 1))
        while more := list(itertools.islice(results, _MERGED_AT_ONCE)):
            total = [self._merge(total + more)]
        return total or [self._merge([])]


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
