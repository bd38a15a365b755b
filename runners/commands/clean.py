"""`tfxpress clean`: free the space of what no run or server needs."""

import argparse
import itertools

from rich.filesize import decimal

from runners.commands import options
from runners.console.terminal import Terminal
from tfxpress.keeping import clean


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    parser.add_argument(
        "--keep",
        metavar="N",
        type=int,
        default=1,
        help="keep the artifacts and logs of the latest N runs (default: 1)",
    )
    parser.add_argument("--dry-run", action="store_true", help="list what would be removed")
    options.add_work_dir(parser)
    parser.epilog = "Versions, reports, history and fetched data are never removed."


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    terminal.quieten_libraries()
    removed = clean(
        arguments.task,
        keep=arguments.keep,
        dry_run=arguments.dry_run,
        work_dir=arguments.work_dir,
        settings=options.settings_from(arguments),
    )
    for kind, group in itertools.groupby(removed, lambda item: item.kind):
        items = list(group)
        terminal.say(f"{kind.capitalize():<20}{decimal(sum(i.size_bytes for i in items)):>10}")
        for item in items if arguments.dry_run else ():
            terminal.say(f"  {item.path}")
    total = sum(item.size_bytes for item in removed)
    terminal.say(f"{'Would free' if arguments.dry_run else 'Freed'} {decimal(total)}.")
