"""The one place where a Beam pipeline is made."""

import pickle
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import StandardOptions

from components.base import storage
from components.base.private import beam_internals


def beam_pipeline(flags: Sequence[str]) -> beam.Pipeline:
    beam_internals.trim_overheads()
    options = beam_internals.Options(list(flags))
    standard = options.view_as(StandardOptions)
    # DirectRunner is the same engine, after an attempt to download Prism.
    if (standard.runner or "direct").lower() in ("direct", "directrunner"):
        standard.runner = "FnApiRunner"
    return beam.Pipeline(options=options)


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
