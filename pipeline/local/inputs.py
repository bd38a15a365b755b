"""The data of a local run, and whether it stayed as it was when it was fingerprinted."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from components.base.locations import gfile, is_remote
from components.sources import training_sources, training_version
from components.sources.files import object_stamps
from modules.errors import InputError
from modules.task import Task


@dataclass(frozen=True)
class Data:
    task: Task
    location: str
    eval_location: str
    version: str
    stamps: dict[str, object]

    @classmethod
    def of(cls, task: Task, note: Callable[[str], None]) -> "Data":
        locations = (training_location(task), task.source.eval_data or "")
        stamps = _stamps(task, locations)
        return cls(task, *locations, training_version(task, locations, note), stamps)

    def require_unchanged(self) -> None:
        now = _stamps(self.task, (self.location, self.eval_location))
        for path in sorted({*now, *self.stamps}):
            if now.get(path) != self.stamps.get(path):
                raise InputError(
                    f"{path} changed while the run was reading it, so nothing was kept of it. Run"
                    " again when it is complete, or train on a copy."
                )


def training_location(task: Task) -> str:
    location = task.source.data if task.source.data is not None else task.source.sample
    if not location:
        raise InputError("There is no data to read. Give --data, or set source.data in the task.")
    return location


def _stamps(task: Task, locations: tuple[str, str]) -> dict[str, object]:
    """A BigQuery table needs none: its version is a time, which never comes back."""
    sources = training_sources(task, *locations)
    paths = [path for source in sources for path in source.files()]
    stored = object_stamps(paths)
    return {path: stored.get(path) or _stamp(path) for path in paths}


def _stamp(path: str) -> object:
    """The time of the last change is the one stamp that restoring a file cannot put back."""
    if is_remote(path):
        return gfile().stat(path).mtime_nsec
    return [(s.st_ino, s.st_size, s.st_ctime_ns) for s in (os.lstat(path), os.stat(path))]
