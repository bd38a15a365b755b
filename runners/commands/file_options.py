"""How to read a file that has no task yet."""

import argparse
from collections.abc import Sequence

from modules.task.loading import parse_settings
from modules.task.source import SourceSection
from tfxpress.authoring import reading_settings


def add_set(parser: argparse.ArgumentParser, help_text: str) -> None:
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help=help_text)


def file_settings(overrides: Sequence[str]) -> SourceSection:
    return reading_settings(parse_settings(overrides))
