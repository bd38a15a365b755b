"""How to read a file that has no task yet."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

from modules.errors import InputError
from modules.task.loading import load_task
from modules.task.source import SourceSection

_KEYS = ("encoding", "separator", "decimal", "date_order", "nulls", "column_order", "types")
_BARE_TASK = 'label = { column = "y", type = "number" }\nfeatures.columns.x = "number"\n'


def add_set(parser: argparse.ArgumentParser, help_text: str) -> None:
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help=help_text)


def file_settings(overrides: Sequence[str]) -> SourceSection:
    """Read by the task's loader, so that `--set` means the same and fails the same everywhere."""
    for text in overrides:
        if not text.strip().startswith(tuple(f"source.{key}" for key in _KEYS)):
            keys = ", ".join(f"source.{key}" for key in _KEYS)
            raise InputError(f"--set {text}: only these keys apply to a file: {keys}.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file.toml")
        path.write_text(_BARE_TASK, encoding="utf-8")
        return load_task(str(path), overrides).source
