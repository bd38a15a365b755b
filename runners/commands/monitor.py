"""`tfxpress monitor`: whether the served model is still right."""

import argparse
import json

from modules.errors import RefusalError
from runners.commands import options
from runners.commands.model_choice import add_model_choice, model_options
from runners.console.terminal import Terminal
from tfxpress.monitoring import monitor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    parser.add_argument("data", metavar="LOCATION", help="a prediction log's folder, or any table")
    parser.add_argument(
        "--labels", metavar="FILE", help="the key and the label of some rows, or LOCATION itself"
    )
    options.add_result_options(parser)
    add_model_choice(parser)
    parser.epilog = "The exit status is 3 if the inputs have drifted or the error has grown."


def main(arguments: argparse.Namespace, terminal: Terminal) -> int:
    chosen = {"report": options.report_path(arguments, "monitoring"), **model_options(arguments)}
    terminal.quieten_libraries()
    result = monitor(arguments.task, arguments.data, labels=arguments.labels, **chosen)
    if arguments.json:
        terminal.say(json.dumps(result.as_json()))
    else:
        from runners.console.score_display import monitor_lines

        terminal.say("\n".join(monitor_lines(result)))
    return 0 if result.passed else RefusalError.exit_status
