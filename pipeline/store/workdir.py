"""Where one task keeps its runs and models."""

import contextlib
import fcntl
import json
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from components.base.locations import whole_file
from modules.errors import InputError, TfxpressError

DEFAULT_WORK_DIR = Path("tfxpress-work")
ARTIFACTS = "artifacts"
SERVING = "serving"
TABLES = "tables"
METADATA = "metadata.sqlite"
FORMAT = "1"
_OWNER = "task-file.json"
RUN_ID = r"\d{8}-\d{6}-[0-9a-f]{4}"


def new_run_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"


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

    @property
    def tables(self) -> Path:
        """Where rows that were given in memory are saved."""
        return self.root / TABLES

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{name}.log"

    def claim(self, task_file: Path) -> None:
        """Notes the task file by two paths, so that it is still known after a move or a copy."""
        paths = [str(task_file), os.path.relpath(task_file, self.root)]
        claimed = self._claimed()
        # A file of that name that holds no claim is someone else's.
        if paths != claimed and (claimed or not os.path.lexists(self.root / _OWNER)):
            with whole_file(self.root / _OWNER) as partial:
                partial.write_text(json.dumps(paths))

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
            match json.loads((self.root / _OWNER).read_text()):
                case [str() as absolute, str() as relative]:
                    return [absolute, relative]
        return []

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Locks the folder and makes it the current one, so that stored paths are relative."""
        self.root.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                lock = stack.enter_context(open(self.root / "lock", "ab"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # A worker that was forked meanwhile shares the lock, and may outlive us.
                stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)
            except BlockingIOError:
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
