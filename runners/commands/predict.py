"""`tfxpress predict`: a prediction, or a reject, for every row."""

import argparse
import json
from pathlib import Path

from modules.task.loading import anchor
from runners.commands.model_choice import add_model_choice, chosen_model, pipeline_for
from runners.commands.options import add_beam_flags, add_task, task_from
from runners.console.terminal import Terminal, fast_imports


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
    add_beam_flags(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    task = task_from(arguments)
    location, output = (anchor(path, Path.cwd()) for path in (arguments.input, arguments.output))
    terminal.quieten_libraries()
    with fast_imports():
        from components.artifacts.versions import read_card
        from components.prediction import batch
        from components.prediction.model import as_trained
        from components.sources import open_source

    model = chosen_model(arguments, task)
    task = as_trained(task, read_card(model.folder).task)
    source = open_source(task, location, "prediction")
    rejects_path = _rejects_path(output)
    batch.check_output(source, output, rejects_path)
    pipeline = pipeline_for(arguments, task, [location, output, model.folder])
    if output.startswith(batch.BIGQUERY):
        from components.sources.bigquery.output import check_destination

        check_destination(task, output)
    source.announce(terminal.note)

    summary = batch.predict(pipeline, source, model, output, rejects_path)
    read = summary.predictions + summary.rejected
    if reject := summary.first_reject:
        terminal.note(
            f"Rejected rows are in {rejects_path}. "
            f"The first: {reject.file}, {reject.position}: {reject.reason}"
        )
    if arguments.json:
        rows = {"read": read, "predicted": summary.predictions, "rejected": summary.rejected}
        files = {"output": output, "rejects": rejects_path if reject else None}
        terminal.say(json.dumps({"version": model.version, "rows": rows, **files}))
    else:
        terminal.say(
            f"{read:,} rows read = {summary.predictions:,} predictions + {summary.rejected:,} "
            f"rejected. Version {model.version} of {task.name} wrote {arguments.output}."
        )


def _rejects_path(output: str) -> str:
    if output.startswith("bq://"):
        output = anchor(output.removeprefix("bq://").replace("/", "."), Path.cwd())
    return f"{output}.rejects.jsonl"
