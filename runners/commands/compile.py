"""`tfxpress compile`: the pipeline as a Vertex AI job file."""

import argparse
from pathlib import Path

from runners.commands import cloud_options, options
from runners.console.terminal import Terminal
from tfxpress import vertex


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cloud_options.add_pipeline_arguments(parser)
    parser.add_argument("--output", metavar="FILE.json", type=Path, required=True)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    terminal.quieten_libraries()
    job = vertex.compile(
        arguments.task,
        arguments.output,
        sample=arguments.sample,
        settings=cloud_options.settings_from(arguments),
        beam_flags=options.checked_beam_flags(arguments),
    )
    terminal.say(f"Wrote {arguments.output}, which reads {' and '.join(job.locations)}.")
