"""The `tfxpress` command.

Each command is a module of `runners.commands` with `add_arguments(parser)` and
`main(arguments, terminal)`. Only the chosen one is imported, and it imports TensorFlow and Beam
inside `main`, after the settings are checked, so help and mistakes are answered at once.
"""

import argparse
import contextlib
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from runners import start_up
from runners.console.terminal import Terminal
from tfxpress.failures import explain

COMMANDS = {
    "run": "Train, check and push a model",
    "init": "Write a task file for your own table",
    "predict": "Predict for every row of a file or table",
    "evaluate": "Score a version on labelled rows",
    "monitor": "Check a prediction log or a table for drift and decay",
    "serve": "Answer predictions over HTTP",
    "stream": "Predict from one Pub/Sub topic to another",
    "publish": "Send records to a Pub/Sub topic",
    "subscribe": "Print the messages of a Pub/Sub subscription",
    "fetch": "Download a built-in task's real data",
    "query": "Run SQL over a task's data or a prediction file",
    "schema": "Show or accept changes to the reviewed schema",
    "runs": "List and compare runs, or trace a served version",
    "report": "Open a run's HTML report",
    "rollback": "Serve an earlier version again",
    "clean": "Free the space of old artifacts",
    "compile": "Compile the pipeline for Vertex AI, offline",
    "submit": "Start or schedule the pipeline on Vertex AI",
    "deploy": "Put a registered model on a Vertex AI endpoint",
    "doctor": "Check the install and the cloud settings",
}
# These may stop once no one reads their output. The others finish, with their own exit status.
_STREAMING = ("query", "stream", "publish", "subscribe")


def run_command(argv: Sequence[str]) -> int:
    """Runs one command line in this process and returns its exit status."""
    arguments = _parse(argv)
    with Terminal(arguments.verbose, streams_output=argv[0] in _STREAMING) as terminal:
        try:
            return int(arguments.main(arguments, terminal) or 0)
        except BrokenPipeError:
            return 0  # The reader of our output, such as `head`, has all that it wants.
        except (Exception, KeyboardInterrupt) as error:
            failure = explain(error, terminal.log_path)
            terminal.error(str(failure))
            return failure.exit_status


def main(argv: Sequence[str] | None = None) -> NoReturn:
    start_up.prepare()
    status = run_command(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(BrokenPipeError):
            stream.flush()
    # TensorFlow takes seconds to tear down, and prints errors while it does.
    os._exit(status)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    name, *words = argv or ["--help"]
    if name not in COMMANDS:
        overview = argparse.ArgumentParser(
            prog="tfxpress", description="From a table to a validated, gated, served Keras model."
        )
        commands = overview.add_subparsers(metavar="COMMAND", required=True)
        for command, summary in COMMANDS.items():
            commands.add_parser(command, help=summary)
        overview.parse_args([name])  # Prints the help or the error, and exits.

    parser = argparse.ArgumentParser(
        prog=f"tfxpress {name}", description=f"{COMMANDS[name]}.", allow_abbrev=False
    )
    module = importlib.import_module(f"runners.commands.{name}")
    module.add_arguments(parser)
    parser.add_argument("--verbose", action="store_true", help="show the libraries' logs")
    parser.set_defaults(main=module.main)
    if parser.get_default("beam_flags") is None:
        return parser.parse_intermixed_args(words)
    _, unknown = parser.parse_known_args(words)
    arguments, unknown = parser.parse_known_args(_with_values_attached(words, unknown))
    arguments.beam_flags = unknown
    return arguments


def _with_values_attached(argv: Sequence[str], unknown: Sequence[str]) -> list[str]:
    """In `--runner X`, argparse would take X for the task."""
    words: list[str] = []
    for word in argv:
        last = words[-1] if words else ""
        if last in unknown and last.startswith("--") and "=" not in last and word[:1] != "-":
            words[-1] = f"{last}={word}"
        else:
            words.append(word)
    return words
