"""`tfxpress run`: the whole DAG, on this machine."""

import argparse
import json
import uuid
from datetime import datetime

from modules.errors import InputError, RefusalError
from modules.task import Task
from modules.task.loading import task_path
from runners.commands import options
from runners.console.terminal import Terminal, fast_imports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser, default="natality")
    parser.add_argument(
        "--data", metavar="PATH", help="a file, folder, glob or bq://project.dataset.table"
    )
    parser.add_argument("--eval-data", metavar="PATH", help="evaluate on this, not on a split")
    parser.add_argument(
        "--replace-served",
        action="store_true",
        default=None,
        help="do not compare with the served model or its data",
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    options.add_work_dir(parser)
    options.add_beam_flags(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> int:
    task = options.task_from(
        arguments,
        {
            "source.data": arguments.data,
            "source.eval_data": arguments.eval_data,
            "gate.replace_served": arguments.replace_served,
        },
    )
    location, eval_location = training_location(task), task.source.eval_data or ""
    work_dir = options.work_dir_from(arguments, task)
    run_id = f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
    terminal.quieten_libraries(work_dir.log(run_id))
    with fast_imports():
        from components.sources import training_version

        data_version = training_version(task, [location, eval_location], terminal.note)
        beam_flags = _local_beam_flags(arguments)

    from runners.console.run_display import StepDisplay, summarise

    terminal.note(
        f"{task.name}: {'the bundled sample' if location == task.source.sample else location}"
    )
    with StepDisplay(terminal) as display:
        with fast_imports():
            from pipeline.local.run import Data, run_locally

        data = Data(location, eval_location, data_version)
        outcome = run_locally(task, data, work_dir, run_id, beam_flags, display.show)
    work_dir.claim(task_path(arguments.task))
    summarise(outcome, arguments, terminal.note if arguments.json else terminal.say)
    if arguments.json:
        terminal.say(json.dumps({"run": run_id, **outcome.as_json()}))
    return 0 if outcome.accepted else RefusalError.exit_status


def _local_beam_flags(arguments: argparse.Namespace) -> list[str]:
    flags = options.checked_beam_flags(arguments)
    if flags:
        from components.cloud.dataflow import names_dataflow

        if names_dataflow(flags):
            raise InputError(
                "Dataflow's workers cannot reach a local work directory. Use"
                " `tfxpress submit --set cloud.beam=dataflow`."
            )
    return flags


def training_location(task: Task) -> str:
    location = task.source.data if task.source.data is not None else task.source.sample
    if not location:
        raise InputError("There is no data to read. Give --data, or set source.data in the task.")
    return location
