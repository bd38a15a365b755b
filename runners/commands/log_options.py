"""The arguments of the prediction log, which `serve` and `stream` share."""

import argparse
from pathlib import Path

from components.prediction.log_settings import LogSettings
from modules.errors import InputError
from modules.task.loading import anchor


def add_log(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--log", metavar="DIR", help="keep inputs and answers here as Parquet; local or gs://"
    )
    parser.add_argument(
        "--log-sample", metavar="SHARE", type=float, help="keep this share of them (default: 1)"
    )
    parser.add_argument(
        "--log-days",
        metavar="N",
        type=float,
        help=f"delete the log's files after N days (default: {LogSettings.days})",
    )


def log_settings(arguments: argparse.Namespace) -> LogSettings | None:
    given = {"sample": arguments.log_sample, "days": arguments.log_days}
    given = {name: value for name, value in given.items() if value is not None}
    if given and not arguments.log:
        raise InputError(f"--log-{next(iter(given))} needs --log DIR.")
    return LogSettings(anchor(arguments.log, Path.cwd()), **given) if arguments.log else None
