"""What every download is given."""

from collections.abc import Callable
from typing import NamedTuple

from modules.task import Task

Note = Callable[[str], None]


class Order(NamedTuple):
    task: Task
    folder: str
    files: int
    # A mirror of the publisher.
    url: str | None
    note: Note

    @property
    def rows(self) -> int | None:
        return self.task.source.limit
