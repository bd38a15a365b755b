"""The rows that a command could not read."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.sources.base import Reject


@dataclass
class RejectCount:
    count: int = 0
    example: str = ""

    def add(self, rejects: Sequence[Reject]) -> None:
        if rejects and not self.count:
            self.example = f"{rejects[0].file}, {rejects[0].position}: {rejects[0].reason}"
        self.count += len(rejects)

    def __str__(self) -> str:
        return f"Rows that cannot be read: {self.count:,}. The first: {self.example}."
