"""Where one task keeps its runs and models."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from modules.errors import InputError, TfxpressError

DEFAULT_WORK_DIR = Path("tfxpress-work")
ARTIFACTS = "artifacts"
SERVING = "serving"
METADATA = "metadata.sqlite"
FORMAT = "1"
_OWNER = "task-file.json"


@dataclass(frozen=True)
class WorkDir:
    root: Path

    @property
    def serving(self) -> Path:
        return self.root / SERVING

    @property
    def data(self) -> Path:
        """Where `fetch` saves the task's real data."""
        return self.root / "data"

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{name}.log"

    def claim(self, task_file: Path) -> None:
        """Notes the task file by two paths, so that it is still known after a move or a copy."""
        paths = [str(task_file), os.path.relpath(task_file, self.root)]
        if paths != self._claimed():
            (self.root / _OWNER).write_text(json.dumps(paths))

    def require_owner(self, task_file: Path) -> None:
        """Two files named task.toml would otherwise share their models without a word."""
        owners = [path for text in self._claimed() if (path := self.root / text).is_file()]
        if owners and not any(owner.samefile(task_file) for owner in owners):
            raise InputError(
                f"{self.root} holds the models of another task, {os.path.normpath(owners[0])}."
                f" Give {task_file} a `name` of its own, or choose another --work-dir."
            )

    def _claimed(self) -> list[str]:
        with contextlib.suppress(OSError, ValueError):
            return list(json.loads((self.root / _OWNER).read_text()))
        return []

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Locks the folder and makes it the current one, so that stored paths are relative."""
        from filelock import FileLock, Timeout

        self.root.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.root / "lock", timeout=0))
            except Timeout:
                raise TfxpressError(
                    f"Another run is using {self.root}. Wait for it, or choose another --work-dir."
                ) from None
            self._require_format()
            stack.callback(os.chdir, os.getcwd())
            os.chdir(self.root)
            yield

    def _require_format(self) -> None:
        marker = self.root / "format"
        found = marker.read_text().strip() if marker.exists() else ""
        if not found:
            marker.write_text(f"{FORMAT}\n")
        elif found != FORMAT:
            raise InputError(
                f"{self.root} has format {found}, and this tfxpress reads format {FORMAT}."
                " Upgrade tfxpress, or choose another --work-dir."
            )
