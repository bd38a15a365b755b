"""The server's Prometheus metrics."""

import functools
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from components.prediction.log import PredictionLog
from runners.serving.inputs import InputMetrics

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Metrics:
    def __init__(self, log: PredictionLog | None) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "tfxpress", "registry": self.registry}
        requests = Counter("requests", "Predict requests, by status.", ["code"], **ours)
        predictions = Counter("predictions", "Instances answered.", ["version"], **ours)
        # Looking a label up costs several times as much as counting.
        self.requests = functools.cache(requests.labels)
        self.predictions = functools.cache(predictions.labels)
        self.seconds = Histogram("request_seconds", "Time to answer.", buckets=_SECONDS, **ours)
        self.batch = Histogram(
            "batch_requests", "Requests in a batch.", buckets=[2**n for n in range(11)], **ours
        )
        self.pending = Gauge("pending_requests", "Requests being read or answered.", **ours)
        self.version = Gauge("model_version", "The version being served.", **ours)
        self.broken = Gauge("broken_versions", "Versions that failed to load.", **ours)
        self.inputs = InputMetrics()
        self.registry.register(self.inputs)
        if log:
            self.registry.register(_LogMetrics(log))


class _LogMetrics(Collector):
    def __init__(self, log: PredictionLog) -> None:
        self._log = log

    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily("tfxpress_log_rows", "Rows logged.", self._log.written)
        yield CounterMetricFamily(
            "tfxpress_log_dropped_rows", "Rows that could not be logged.", self._log.dropped
        )
