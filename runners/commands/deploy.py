"""`tfxpress deploy`: puts a version from Model Registry on the task's endpoint."""

import argparse

from runners.commands import cloud_options, options
from runners.console.terminal import Terminal
from tfxpress import vertex


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    cloud_options.add_cloud_flags(parser, "project", "region")
    parser.add_argument(
        "--version",
        metavar="N",
        type=int,
        help="as numbered in the serving folder (default: the latest that passed the gate)",
    )


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    terminal.quieten_libraries()
    settings = cloud_options.settings_from(arguments)
    deployment = vertex.deploy(arguments.task, arguments.version, settings=settings)
    terminal.say(f"{deployment.model} answers at")
    terminal.say(deployment.predict_url)
    terminal.note("The endpoint is billed by the hour until its model is undeployed.")
