"""Arguments that the Google Cloud commands share. Each stands for a key of the task file."""

import argparse
from typing import Any

from runners.commands import options

_FLAGS = {
    "project": ("ID", "the Google Cloud project"),
    "region": ("REGION", "such as us-central1"),
    "pipeline_root": ("gs://FOLDER", "where runs and models are kept"),
    "image": ("IMAGE", "built from the Dockerfile; name it by digest, IMAGE@sha256:..."),
    "service_account": ("EMAIL", "that the steps run as"),
}


def add_cloud_flags(parser: argparse.ArgumentParser, *keys: str) -> None:
    for key in keys or _FLAGS:
        metavar, meaning = _FLAGS[key]
        flag = f"--{key.replace('_', '-')}"
        parser.add_argument(flag, metavar=metavar, help=f"{meaning} (cloud.{key})")


def add_pipeline_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    add_cloud_flags(parser)
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--data", metavar="URL", help="gs://... or bq://PROJECT.DATASET.TABLE")
    data.add_argument("--sample", action="store_true", help="use a built-in task's sample")
    parser.add_argument("--eval-data", metavar="URL", help="evaluate on this, and not on a split")
    options.add_beam_flags(parser)


def settings_from(arguments: argparse.Namespace) -> dict[str, Any]:
    given = vars(arguments)
    flags = {f"cloud.{key}": given.get(key) for key in _FLAGS}
    flags |= {f"source.{key}": given.get(key) for key in ("data", "eval_data")}
    return options.settings_from(arguments, flags)
