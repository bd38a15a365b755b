"""The one place where a Beam pipeline is made."""

from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import StandardOptions

from components.base.private import beam_internals


def beam_pipeline(flags: Sequence[str]) -> beam.Pipeline:
    beam_internals.trim_overheads()
    options = beam_internals.Options(list(flags))
    standard = options.view_as(StandardOptions)
    # DirectRunner is the same engine, after an attempt to download Prism.
    if (standard.runner or "direct").lower() in ("direct", "directrunner"):
        standard.runner = "FnApiRunner"
    return beam.Pipeline(options=options)
