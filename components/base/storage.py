"""Small files, local or on Cloud Storage, through the file layer that TFX itself uses."""

import json
import os
import posixpath
import tempfile
from collections.abc import Iterator
from typing import Any

from tensorflow.io import gfile

from components.base.locations import is_remote

join = posixpath.join
_READ_BYTES = 16 * 2**20


def read_bytes(path: str) -> bytes:
    with gfile.GFile(path, "rb") as file:
        # A read of everything would first ask for the size.
        return b"".join(iter(lambda: file.read(_READ_BYTES), b""))


def write_bytes(path: str, content: bytes) -> None:
    if not is_remote(path):  # An object store has no folders.
        gfile.makedirs(posixpath.dirname(path))
    with gfile.GFile(path, "wb") as file:
        file.write(content)


def read_json(path: str) -> Any:
    return json.loads(read_bytes(path))


def write_json(path: str, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=1).encode())


def list_names(folder: str) -> list[str]:
    """Sorted; empty for a folder that does not exist, as on an object store."""
    return sorted(name.rstrip("/") for name in gfile.listdir(folder)) if gfile.isdir(folder) else []


def walk_files(folder: str) -> Iterator[str]:
    """Every file below a folder, relative to it."""
    for parent, _, names in gfile.walk(folder):
        for name in names:
            yield join(parent, name)[len(folder) :].lstrip("/")


def shown(path: str) -> str:
    """A path for a message. A local run's own are relative to its work directory."""
    return path if is_remote(path) else os.path.abspath(path)


def size(path: str) -> int:
    return int(gfile.stat(path).length)


def literal(folder: str) -> str:
    """An absolute path that TensorFlow, which reads checkpoints by pattern, takes as it is."""
    path = shown(folder)
    if is_remote(path) or not set(path) & set("*?[\\"):
        return path
    link = join(tempfile.mkdtemp(), "link")
    os.symlink(path, link)
    return link
