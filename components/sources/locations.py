"""The locations that are not files, and the files that a source must leave to another."""

import os
from collections.abc import Iterable, Sequence

from components.base.locations import is_remote
from modules.task.code import PROJECT_ROOT

BIGQUERY_SCHEME = "bq://"
# A bundled file, wherever tfxpress is installed: a container's path is not the laptop's.
PACKAGE_SCHEME = "package://"


def is_bigquery(location: str) -> bool:
    return location.startswith(BIGQUERY_SCHEME)


def resolved(location: str) -> str:
    if location.startswith(PACKAGE_SCHEME):
        return str(PROJECT_ROOT / location.removeprefix(PACKAGE_SCHEME))
    return location


def files_without(files: Sequence[str], others: Iterable[str]) -> list[str]:
    """A link, symbolic or hard, is the file that it leads to."""
    unwanted = set(map(_identity, others))
    return [file for file in files if not unwanted or _identity(file) not in unwanted]


def _identity(path: str) -> object:
    if is_remote(path):
        return str(path)
    status = os.stat(path)
    return status.st_dev, status.st_ino
