"""`tfxpress subscribe`: prints messages, each before it is acknowledged."""

import argparse

from modules.errors import InputError
from runners.console.terminal import Terminal
from runners.streaming.ends import Ends
from runners.streaming.names import STANDARD, add_until_idle, check_source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input",
        metavar="NAME",
        help="projects/P/topics/T or projects/P/subscriptions/S; - is standard input",
    )
    parser.add_argument("--count", metavar="N", type=int, help="stop after N messages from Pub/Sub")
    add_until_idle(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    check_source("subscribe", arguments.input)
    if arguments.count is not None and arguments.count < 1:
        raise InputError(f"--count {arguments.count}: give a number of messages above 0.")
    terminal.quieten_libraries()
    ends = Ends(terminal)
    ends.read(
        ends.source(arguments.input),
        ends.sink(STANDARD, terminal.say),
        until_idle=arguments.until_idle,
        count=arguments.count,
    )
