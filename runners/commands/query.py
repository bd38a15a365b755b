"""`tfxpress query`: SQL over a task's data or a prediction file."""

import argparse
from collections.abc import Iterable
from typing import TYPE_CHECKING

from modules.errors import InputError
from runners.commands import options
from runners.console.terminal import Terminal
from tfxpress.process import fast_imports
from tfxpress.querying import EVERY_ROW, is_task, query_batches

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
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="override a key of the task file, or say how to read a file: source.KEY=VALUE",
    )
    options.add_work_dir(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    if arguments.max_rows < 1:
        raise InputError("--max-rows must be 1 or more.")
    if is_task(arguments.task) and not arguments.data:
        _note_fetched(arguments, terminal)
    terminal.quieten_libraries()
    with fast_imports():
        from runners.console.tables import json_lines

    sql = arguments.sql or EVERY_ROW + ("" if arguments.json else f" LIMIT {arguments.max_rows}")
    settings = options.settings_from(arguments)
    with query_batches(arguments.task, sql, data=arguments.data, settings=settings) as batches:
        if arguments.json:
            for lines in filter(None, map(json_lines, batches)):
                terminal.say("\n".join(lines))
        else:
            _show(batches, arguments, terminal)


def _note_fetched(arguments: argparse.Namespace, terminal: Terminal) -> None:
    task = options.task_from(arguments)
    if (
        task.source.data is None
        and (folder := options.work_dir_from(arguments, task).data).is_dir()
    ):
        terminal.note(f"Fetched data is in {folder}.")


def _show(
    batches: Iterable["pa.RecordBatch"], arguments: argparse.Namespace, terminal: Terminal
) -> None:
    import pyarrow as pa

    from runners.console.tables import chart_total, print_chart, print_table

    kept, rows, total = [], 0, 0.0
    for batch in batches:
        if rows < arguments.max_rows:
            kept.append(batch.slice(0, arguments.max_rows - rows))
        rows += batch.num_rows
        total += chart_total(batch) if arguments.chart else 0
    shown = pa.Table.from_batches(kept)
    console = terminal.console(terminal.out)
    with console.capture() as drawn:
        print_chart(console, shown, total) if arguments.chart else print_table(console, shown)
    print("\n".join(map(str.rstrip, drawn.get().splitlines())), file=terminal.out, flush=True)
    if rows > shown.num_rows:
        terminal.note(f"The first {shown.num_rows:,} of {rows:,} rows. --max-rows shows more.")
