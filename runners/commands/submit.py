"""`tfxpress submit`: compiles the pipeline, and starts or schedules it on Vertex AI."""

import argparse
import re

from modules.errors import InputError
from pipeline.vertex.data import cloud_data
from runners.commands import cloud_options, options
from runners.console.terminal import Terminal, fast_imports

_CRON = re.compile(r"((CRON_)?TZ=[\w/+-]+ +)?[\w*/,?-]+( +[\w*/,?-]+){4}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cloud_options.add_pipeline_arguments(parser)
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--wait", action="store_true", help="follow the run, and exit as it ends")
    when.add_argument("--schedule", metavar="CRON", help="run regularly, such as '0 3 * * 1' (UTC)")
    parser.add_argument(
        "--no-cache",
        action="store_true",
        help="run every step, and do not look at the data from this machine",
    )


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    task = cloud_options.cloud_task(arguments, *cloud_options.PIPELINE_KEYS)
    data = cloud_data(task, arguments.sample)
    if data.unreachable:
        raise InputError(
            f"Vertex AI cannot read {data.unreachable[0]}. Copy it with `gcloud storage cp`, "
            "and give its gs:// location as --data or --eval-data."
        )
    cron = arguments.schedule
    if cron is not None and not _CRON.fullmatch(cron):
        raise InputError(
            f"--schedule '{cron}': write five cron fields, such as '0 3 * * 1', "
            "after a time zone if you like: 'TZ=Europe/Paris 0 3 * * 1'."
        )
    terminal.quieten_libraries()
    with fast_imports():
        from components.sources import training_version
        from pipeline.vertex import jobs as vertex_jobs
        from pipeline.vertex.spec import compile_job

    flags = options.checked_beam_flags(arguments)
    version = None if arguments.no_cache else training_version(task, data.locations, terminal.note)
    # A schedule outlives today's version of the data.
    job = compile_job(task, data, flags, None if cron else version)
    cloud_options.note_missing_schema(task, terminal)
    if not task.cloud.pins_image:
        terminal.note("The image is named by a tag, which can move, so no step will be cached.")

    if cron:
        name = vertex_jobs.schedule(task, job, cron, terminal.note)
    else:
        name = vertex_jobs.start(task, job)
    terminal.say(f"{'Scheduled' if cron else 'Started'} {name}")
    terminal.say(vertex_jobs.console_link(task, name))
    if arguments.wait:
        terminal.note("Waiting. The run goes on if you interrupt.")
        terminal.say(vertex_jobs.wait(task, name, terminal.note))
