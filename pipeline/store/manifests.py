"""What each execution of a step wrote. The cache reuses only that, and `clean` removes only that.

The manifests are files, so that they outlive the database. Paths are relative to the work
directory, which must be the current folder.
"""

import contextlib
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from pipeline.store.workdir import ARTIFACTS

_FOLDER = Path(ARTIFACTS, ".manifests")


class Manifest(BaseModel, frozen=True):
    execution: int
    outputs: list[str]
    scratch: list[str] = []
    # The checksum of each path in the outputs. None until the step has finished.
    contents: dict[str, str] | None = None
    # For a step that reads the serving folder: that folder's key when the step finished.
    served_key: str | None = None

    @classmethod
    def read(cls, execution: int | str) -> "Manifest | None":
        try:
            return cls.model_validate_json((_FOLDER / f"{execution}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def write(self) -> None:
        _FOLDER.mkdir(parents=True, exist_ok=True)
        self._path.write_text(self.model_dump_json(), encoding="utf-8")

    def finished(self, served_key: str | None) -> "Manifest":
        return self.model_copy(
            update={"contents": contents(self.outputs), "served_key": served_key}
        )

    def is_whole(self) -> bool:
        """File browsers leave hidden files, which no step reads."""
        return self.contents is not None and _visible(contents(self.outputs)) == _visible(
            self.contents
        )

    def own_paths(self) -> list[str]:
        """Of a step that was killed, all that its folders hold but links."""
        if self.contents is None:
            folders = [path for path in self.outputs + self.scratch if not os.path.islink(path)]
            return [path for path in _walk(folders) if not os.path.islink(path)]
        now = contents(path for path in self.outputs if not os.path.islink(path))
        return [path for path in now if now[path] == self.contents.get(path)] + [
            f"{path}/" for path in self.scratch if os.path.isdir(path)
        ]

    def remove(self) -> None:
        """With what the step wrote. A folder stays if it holds anything else."""
        for path in sorted(self.own_paths(), reverse=True):
            if path.endswith("/"):
                with contextlib.suppress(OSError):
                    os.rmdir(path)
            else:
                os.unlink(path)
        self._path.unlink(missing_ok=True)

    @property
    def _path(self) -> Path:
        return _FOLDER / f"{self.execution}.json"


def read_all() -> list[Manifest]:
    found = (Manifest.read(path.stem) for path in sorted(_FOLDER.glob("*.json")))
    return [manifest for manifest in found if manifest]


def folders_of(uris: Iterable[str]) -> list[str]:
    """artifacts/STEP/OUTPUT/EXECUTION, for each artifact that a step made here."""
    paths = [uri.split("/") for uri in uris]
    return sorted({"/".join(path[:4]) for path in paths if path[0] == ARTIFACTS and path[3:]})


def of_outputs(uris: Sequence[str]) -> list[Manifest | None]:
    return [Manifest.read(number) for number in {Path(f).name for f in folders_of(uris)}]


def highest_number() -> int:
    """Of any name that an execution's folder could clash with, whoever made it."""
    paths = [*Path(ARTIFACTS).glob("*/*/*"), *Path(ARTIFACTS).glob("*/.system/executor_*/*")]
    names = [path.stem for path in (*paths, *_FOLDER.glob("*.json"))]
    return max((int(name) for name in names if name.isdecimal() and len(name) < 10), default=0)


def contents(folders: Iterable[str]) -> dict[str, str]:
    return {path: _checksum(path) for path in _walk(folders)}


def _walk(folders: Iterable[str]) -> Iterator[str]:
    """A folder's path ends in a slash. Links are not followed."""
    for folder in folders:
        for parent, subfolders, files in os.walk(folder):
            yield f"{parent}/"
            links = [name for name in subfolders if os.path.islink(f"{parent}/{name}")]
            yield from (f"{parent}/{name}" for name in files + links)


def _checksum(path: str) -> str:
    if os.path.islink(path) or not os.path.isfile(path):
        return ""
    checksum = 0
    with open(path, "rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
        return f"{file.tell()}:{checksum:x}"


def _visible(checksums: dict[str, str]) -> dict[str, str]:
    return {path: checksum for path, checksum in checksums.items() if "/." not in path}
