"""`tfxpress compile`: the pipeline as a Vertex AI job file."""

import argparse
import json
from pathlib import Path

from modules.errors import InputError
from pipeline.vertex.data import cloud_data
from runners.commands import cloud_options, options
from runners.console.terminal import Terminal, fast_imports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cloud_options.add_pipeline_arguments(parser)
    parser.add_argument("--output", metavar="FILE.json", type=Path, required=True)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    if arguments.output.suffix != ".json":
        raise InputError(f"--output {arguments.output}: the job is JSON. End the name with .json.")
    task = cloud_options.cloud_task(arguments, *cloud_options.PIPELINE_KEYS)
    data = cloud_data(task, arguments.sample)
    terminal.quieten_libraries()
    with fast_imports():
        from pipeline.vertex.spec import compile_job

    job = compile_job(task, data, options.checked_beam_flags(arguments))
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    arguments.output.write_text(json.dumps(job, indent=1, sort_keys=True), encoding="utf-8")
    for path in data.unreachable:
        terminal.note(
            f"Vertex AI cannot read {path}. When you start the job, set its parameter to a "
            "gs:// or bq:// location."
        )
    cloud_options.note_missing_schema(task, terminal)
    terminal.say(f"Wrote {arguments.output}, which reads {' and '.join(data.locations)}.")
