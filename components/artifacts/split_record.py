"""How a run's rows were split. The Examples artifact holds it, and so does each version."""

import hashlib
import posixpath

from pydantic import BaseModel

from components.base import storage
from modules.task.columns import Split

SPLIT_FILE = "split.json"


class SplitRecord(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    split: Split
    separate_eval_data: bool = False
    # For a time split, in seconds since 1970 or in the column's own numbers.
    cutoff: float | None = None
    eval_rows: int = 0
    # The `file_mark` of each file that the data was read from.
    files: list[str] = []

    @classmethod
    def read(cls, folder: str) -> "SplitRecord | None":
        """None for a version of release 0.1.0, which did not record it."""
        if SPLIT_FILE not in storage.list_names(folder):
            return None
        return cls.model_validate_json(storage.read_bytes(storage.join(folder, SPLIT_FILE)))

    def write(self, folder: str) -> None:
        storage.write_bytes(storage.join(folder, SPLIT_FILE), self.model_dump_json().encode())


def file_mark(path: str) -> str:
    """The same wherever the data's folder is. A partition is named by the folders above it."""
    *folders, name = path.split("/")
    named = posixpath.join(*(folder for folder in folders if "=" in folder), name)
    return hashlib.sha256(named.encode(errors="replace")).hexdigest()[:12]
