"""`tfxpress clean`: free the space of what no run or server needs."""

import argparse

from modules.errors import InputError
from runners.commands import options
from runners.console.terminal import Terminal, fast_imports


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
    if arguments.keep < 1:
        raise InputError("--keep must be at least 1: the latest run is the next one's cache.")
    work_dir = options.work_dir_from(arguments, options.task_from(arguments))
    if not (work_dir.root / "format").exists():
        raise InputError(f"{work_dir.root} holds no runs. Check TASK and --work-dir.")
    terminal.enter_context(work_dir.entered())
    terminal.quieten_libraries()
    with fast_imports():
        from rich.filesize import decimal

        from pipeline.store import cleanup

    total = 0
    for kind, paths in cleanup.unneeded(work_dir, arguments.keep).items():
        size = sum(map(cleanup.size, paths))
        total += size
        if size:
            terminal.say(f"{kind.capitalize():<20}{decimal(size):>10}")
        for path in paths:
            if not arguments.dry_run:
                cleanup.remove(path)
            elif cleanup.size(path):
                terminal.say(f"  {path.relative_to(work_dir.root)}")
    terminal.say(f"{'Would free' if arguments.dry_run else 'Freed'} {decimal(total)}.")
