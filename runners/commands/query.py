"""`tfxpress query`: SQL over a task's data or a prediction file."""

import argparse
import contextlib
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from modules.errors import InputError
from modules.task.loading import BUILT_IN
from pipeline.local.inputs import training_location
from runners.commands import options
from runners.commands.file_options import add_set, file_settings
from runners.console.terminal import Terminal, fast_imports

if TYPE_CHECKING:
    import pyarrow as pa


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "task", metavar="TASK|FILE", help="a task, or any table such as predictions"
    )
    parser.add_argument(
        "sql",
        metavar="SQL",
        nargs="?",
        help="BigQuery SQL over `data`, or over a task's `examples` (default: the first rows)",
    )
    parser.add_argument("--data", metavar="PATH", help="the task's data (default: as for run)")
    shape = parser.add_mutually_exclusive_group()
    shape.add_argument("--chart", action="store_true", help="draw the last column as bars")
    shape.add_argument(
        "--json", action="store_true", help="print every row, in full, as JSON Lines"
    )
    parser.add_argument(
        "--max-rows", metavar="N", type=int, default=50, help="rows to show (default: 50)"
    )
    add_set(parser, "override a key of the task file")
    options.add_work_dir(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    if arguments.max_rows < 1:
        raise InputError("--max-rows must be 1 or more.")
    if arguments.task in BUILT_IN or arguments.task.lower().endswith(".toml"):
        task = options.task_from(arguments, {"source.data": arguments.data})
        location, settings = training_location(task), task.source
        if location == settings.sample:
            terminal.note(f"{task.name}: the bundled sample. --data names other rows.")
            if (fetched := options.work_dir_from(arguments, task).data).is_dir():
                terminal.note(f"Fetched data is in {fetched}.")
    elif arguments.data:
        raise InputError(f"--data goes with a task, and {arguments.task} is not one. Leave it out.")
    else:
        task, location, settings = None, arguments.task, file_settings(arguments.set)
    terminal.quieten_libraries()
    with fast_imports():
        from pipeline.authoring.exploring import run_query
        from runners.console.tables import json_lines

    first_rows = "SELECT * FROM data" + ("" if arguments.json else f" LIMIT {arguments.max_rows}")
    batches = run_query(arguments.sql or first_rows, location, settings, task, terminal.note)
    with contextlib.closing(batches):
        if arguments.json:
            for lines in filter(None, map(json_lines, batches)):
                terminal.say("\n".join(lines))
        else:
            _show(batches, arguments, terminal)


def _show(
    batches: Iterable["pa.RecordBatch"], arguments: argparse.Namespace, terminal: Terminal
) -> None:
    import pyarrow as pa

    from runners.console.tables import chart_lines, chart_total, table_lines

    kept, rows, total = [], 0, 0.0
    for batch in batches:
        if rows < arguments.max_rows:
            kept.append(batch.slice(0, arguments.max_rows - rows))
        rows += batch.num_rows
        total += chart_total(batch) if arguments.chart else 0
    shown = pa.Table.from_batches(kept)
    width = 200
    if terminal.out.isatty():
        width = os.get_terminal_size(terminal.out.fileno()).columns or width
    lines = chart_lines(shown, total) if arguments.chart else table_lines(shown, width)
    terminal.say("\n".join(lines))
    if rows > shown.num_rows:
        terminal.note(f"The first {shown.num_rows:,} of {rows:,} rows. --max-rows shows more.")
