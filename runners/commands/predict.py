"""`tfxpress predict`: a prediction, or a reject, for every row."""

import argparse
import json

from runners.commands.model_choice import add_explain, add_model_choice, model_options
from runners.commands.options import add_beam_flags, add_task, checked_beam_flags
from runners.console.terminal import Terminal
from tfxpress.prediction import predict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task(parser)
    parser.add_argument(
        "input", metavar="INPUT", help="a file, folder, pattern or bq://PROJECT.DATASET.TABLE"
    )
    parser.add_argument(
        "--output",
        metavar="FILE",
        required=True,
        help="a .jsonl, .csv or .parquet file, or bq://PROJECT.DATASET.TABLE",
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    add_model_choice(parser)
    add_explain(parser)
    add_beam_flags(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    terminal.quieten_libraries()
    flags, options = checked_beam_flags(arguments), model_options(arguments)
    result = predict(
        arguments.task,
        arguments.input,
        arguments.output,
        explain=arguments.explain,
        beam_flags=flags,
        **options,
    )
    if arguments.json:
        terminal.say(json.dumps(result.as_json()))
    else:
        terminal.say(
            f"{result.read:,} rows read = {result.predicted:,} predictions + {result.rejected:,} "
            f"rejected. Version {result.version} of {result.name} wrote {arguments.output}."
        )
