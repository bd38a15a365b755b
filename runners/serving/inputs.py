"""The metrics of what the model is sent: missing, unseen and out-of-range values."""

import threading
from collections.abc import Iterator

import pyarrow as pa
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from components.artifacts import input_check
from components.prediction.backlog import Backlog
from components.prediction.version import ModelVersion

_BACKLOG_BYTES = 8 * 2**20


class InputMetrics(Collector):
    """Rows are counted when metrics are asked for, or when enough have gathered."""

    def __init__(self) -> None:
        self._backlog, self._counting = Backlog(), threading.Lock()
        self._tally: input_check.Tally = {}

    def add(self, model: ModelVersion, rows: pa.RecordBatch, results: pa.RecordBatch) -> None:
        self._backlog.add(model, rows, results)
        if self._backlog.bytes > _BACKLOG_BYTES:
            self._count()

    def collect(self) -> Iterator[CounterMetricFamily]:
        missing, unseen, outside = (
            CounterMetricFamily(f"tfxpress_{name}_values", meaning, labels=["feature"])
            for name, meaning in (
                ("missing", "Answered instances without the feature."),
                ("unseen", "Categories that training saw seldom or never."),
                ("out_of_range", "Values far outside training's range, or outside the schema's."),
            )
        )
        for name, counts in self._count().items():
            missing.add_metric([name], counts.missing)
            unseen.add_metric([name], counts.unseen)
            outside.add_metric(
                [name], max(counts.invalid - counts.unseen, counts.low + counts.high)
            )
        yield from (missing, unseen, outside)

    def _count(self) -> input_check.Tally:
        with self._counting:
            for model, rows, _, _ in self._backlog.take():
                tallies = map(model.input_check.tally, rows.to_batches())
                self._tally = input_check.merge([self._tally, *tallies])
            return self._tally
