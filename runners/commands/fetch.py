"""`tfxpress fetch`: a task's real data, from its publisher."""

import argparse
import os
import shlex

from modules.errors import InputError
from runners.commands import options
from runners.console.terminal import Terminal, fast_imports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    parser.add_argument(
        "--output",
        metavar="FOLDER",
        help="a local or gs:// folder (default: data/ in the task's work directory)",
    )
    parser.add_argument(
        "--files",
        metavar="N",
        type=int,
        default=5,
        help="for molecules: files of about 25,000 each (default: 5)",
    )
    parser.add_argument("--rows", metavar="N", type=int, help="for a table: at most this many rows")
    parser.add_argument("--from", metavar="URL", dest="url", help="a mirror of the publisher")
    options.add_work_dir(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    task = options.task_from(arguments, {"source.limit": arguments.rows})
    is_sdf = task.source.format == "sdf"
    if not (task.source.bigquery_table or is_sdf or task.name == "inspections"):
        raise InputError(
            f"{arguments.task} has no publisher to fetch from. "
            "Give `tfxpress run` your file with --data, or set source.bigquery_table."
        )
    if arguments.files < 1 or (is_sdf and arguments.rows):
        raise InputError("Molecules come in whole files. Give --files, of 1 or more.")
    if arguments.url and task.source.bigquery_table:
        raise InputError("--from does not apply to BigQuery. Set source.bigquery_table.")
    if arguments.url and not arguments.url.startswith(("http://", "https://")):
        raise InputError(f"--from {arguments.url}: give an address that starts with https://.")
    folder = arguments.output or os.path.relpath(options.work_dir_from(arguments, task).data)
    folder = folder.rstrip("/")
    terminal.quieten_libraries()
    with fast_imports():
        from pipeline.authoring import downloads

    if task.source.bigquery_table:
        with fast_imports():
            from components.sources.bigquery.output import save_extract

        data = f"{folder}/{task.name}.parquet"
        terminal.note(f"{save_extract(task, data, terminal.note):,} rows")
    elif is_sdf:
        url = arguments.url or downloads.PUBCHEM
        data = downloads.fetch_molecules(url, folder, arguments.files, terminal.note)
    else:
        url = arguments.url or downloads.CHICAGO
        data = downloads.fetch_inspections(url, folder, task.source.limit, terminal.note)
    command = ["tfxpress", "run", arguments.task, "--data", data]
    if arguments.work_dir != options.DEFAULT_WORK_DIR:
        command += ["--work-dir", str(arguments.work_dir)]
    terminal.say(f"Saved in {data}. Next:\n  {shlex.join(command)}")
