"""Results for one file or shard, kept between local runs, so that only new data is worked on.

TFX's cache is by step: one more file changes the step's input, and all of it would run again.
"""

import contextlib
import hashlib
import os
import pickle
import posixpath
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from components.base.locations import is_remote, whole_file

Value = TypeVar("Value")
_FOLDER, _ENTRY = ".parts", re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}")
_BLOCK_BYTES = 2**22


@dataclass(frozen=True)
class Memo:
    # None keeps nothing.
    folder: str | None = None
    # The code and settings behind every result.
    recipe: str = ""

    @classmethod
    @contextlib.contextmanager
    def beside(cls, artifact_uri: str, recipe: str, wanted: bool) -> Iterator["Memo"]:
        """Afterwards it holds what this execution used, and nothing older."""
        if is_remote(artifact_uri) or not wanted:
            yield cls()
            return
        folder, started = Path(posixpath.dirname(artifact_uri)).with_name(_FOLDER), time.time()
        yield cls(str(folder), recipe)
        for entry in folder.glob("*/*"):
            is_ours = _ENTRY.fullmatch(f"{entry.parent.name}-{entry.name}")
            if is_ours and entry.stat().st_mtime < started - 1:  # A file's clock lags a little.
                entry.unlink()
                with contextlib.suppress(OSError):
                    entry.parent.rmdir()

    def one(self, key: object, compute: Callable[[], Value]) -> Value:
        (value,) = self.each(key, lambda: [compute()])
        return value

    def each(self, key: object, produce: Callable[[], Iterable[Value]]) -> Iterator[Value]:
        """The values stream through, so there may be more than memory holds."""
        if self.folder is None:
            yield from produce()
            return
        # An entry is named by its own checksum, in a folder named by its key.
        place = Path(
            self.folder, hashlib.sha256(repr((self.recipe, key)).encode()).hexdigest()[:16]
        )
        if whole := [path for path in place.glob("?" * 16) if file_checksum(path) == path.name]:
            os.utime(whole[0])
            with whole[0].open("rb") as file:
                while file.peek(1):
                    yield pickle.load(file)
            return
        new = place / uuid.uuid4().hex  # Two threads may have equal shards.
        with whole_file(new) as partial, partial.open("wb") as file:
            for value in produce():
                pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
                yield value
        new.replace(place / file_checksum(new))


def file_checksum(path: str | Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()[:16]


def file_key(path: str) -> object:
    """With the time of its last change, so that what was read during a change is never reused."""
    return os.stat(path).st_ctime_ns, file_checksum(path)
