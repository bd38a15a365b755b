"""The statistics of the data behind a version, against which later runs measure drift."""

import contextlib

from google.protobuf.message import DecodeError
from tensorflow.errors import NotFoundError

from components.artifacts import statistics, versions
from components.base import storage
from modules.errors import InputError


def served_statistics(version_dir: str) -> statistics.StatisticsList:
    path = storage.join(version_dir, versions.STATISTICS_FILE)
    with contextlib.suppress(DecodeError, NotFoundError):
        described = statistics.read(path)
        if described.datasets:  # An emptied file parses.
            return described
    raise InputError(
        f"{storage.shown(path)} is missing or damaged. Use `tfxpress rollback`, or run with"
        " --replace-served."
    )
