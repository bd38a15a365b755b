"""`tfxpress run`: the whole DAG, on this machine."""

import argparse
import contextlib
import functools
import json

from modules.errors import RefusalError
from runners.commands import options
from runners.console.terminal import Terminal
from tfxpress.calling import operation
from tfxpress.running import run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser, default="natality")
    parser.add_argument(
        "--data", metavar="PATH", help="a file, folder, glob or bq://project.dataset.table"
    )
    parser.add_argument("--eval-data", metavar="PATH", help="evaluate on this, not on a split")
    parser.add_argument(
        "--replace-served",
        action="store_true",
        help="do not compare with the served model or its data",
    )
    parser.add_argument(
        "--no-push", action="store_true", help="train and judge, but leave the push to a later run"
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    options.add_work_dir(parser)
    options.add_beam_flags(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> int:
    from runners.console.run_display import StepDisplay, summarise

    locations = {"source.data": arguments.data, "source.eval_data": arguments.eval_data}
    with contextlib.ExitStack() as stack:
        # Made at the first step, so that its spinner is not drawn over the notes before that.
        display = functools.cache(lambda: stack.enter_context(StepDisplay(terminal)))
        result = run(
            arguments.task,
            work_dir=arguments.work_dir,
            settings=options.settings_from(arguments, locations),
            push=not arguments.no_push,
            replace_served=arguments.replace_served,
            beam_flags=_beam_flags(arguments),
            on_step=lambda step: display().show(step),
            verbose=arguments.verbose,
        )
    summarise(result.outcome, arguments, terminal.note if arguments.json else terminal.say)
    if arguments.json:
        terminal.say(json.dumps(result.as_json()))
    return 0 if result.accepted else RefusalError.exit_status


def _beam_flags(arguments: argparse.Namespace) -> list[str]:
    if not arguments.beam_flags:
        return []
    with operation():  # Checking them imports Beam.
        return options.checked_beam_flags(arguments)
