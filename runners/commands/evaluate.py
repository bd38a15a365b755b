"""`tfxpress evaluate`: a version's score on labelled rows."""

import argparse
import json

from runners.commands import options
from runners.commands.model_choice import add_model_choice, model_options
from runners.console.terminal import Terminal
from tfxpress.evaluation import evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    parser.add_argument("data", metavar="DATA", help="labelled rows, as `run --data` takes them")
    options.add_result_options(parser)
    add_model_choice(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    report = options.report_path(arguments, "evaluations")
    terminal.quieten_libraries()
    result = evaluate(arguments.task, arguments.data, report=report, **model_options(arguments))
    if arguments.json:
        terminal.say(json.dumps(result.as_json()))
    else:
        from runners.console.score_display import evaluation_lines

        terminal.say("\n".join(evaluation_lines(result)))
