"""`tfxpress submit`: compiles the pipeline, and starts or schedules it on Vertex AI."""

import argparse

from runners.commands import cloud_options, options
from runners.console.terminal import Terminal
from tfxpress import vertex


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
    terminal.quieten_libraries()
    submission = vertex.submit(
        arguments.task,
        sample=arguments.sample,
        schedule=arguments.schedule,
        cache=not arguments.no_cache,
        settings=cloud_options.settings_from(arguments),
        beam_flags=options.checked_beam_flags(arguments),
    )
    terminal.say(f"{'Scheduled' if arguments.schedule else 'Started'} {submission.name}")
    terminal.say(submission.console_link)
    if arguments.wait:
        terminal.note("Waiting. The run goes on if you interrupt.")
        terminal.say(submission.wait())
