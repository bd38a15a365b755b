"""Local paths and Cloud Storage URLs alike, for code that must start without TensorFlow."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PARTIAL_PREFIX = ".tfxpress-partial-"


def is_remote(path: str) -> bool:
    return "://" in path


def is_object(path: str) -> bool:
    return path.startswith("gs://")


def gfile() -> Any:
    import tensorflow as tf  # Slow to import, and local files do without it.

    return tf.io.gfile


@contextlib.contextmanager
def own_temporary_folder() -> Iterator[None]:
    """Whatever the libraries leave among the temporary files goes with it."""
    earlier = tempfile.tempdir
    with tempfile.TemporaryDirectory(prefix="tfxpress-", ignore_cleanup_errors=True) as folder:
        tempfile.tempdir = folder
        try:
            yield
        finally:
            tempfile.tempdir = earlier


@contextlib.contextmanager
def whole_file(target: str | Path) -> Iterator[Path]:
    """A path to write to, whose file takes the target's place only once it is complete."""
    parent = None if is_remote(str(target)) else os.path.dirname(os.path.abspath(target))
    if parent:
        os.makedirs(parent, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=parent) as folder:
        partial = Path(folder, os.path.basename(target))
        yield partial
        if parent:
            partial.replace(target)
        else:
            gfile().copy(str(partial), target, overwrite=True)  # An upload shows only when whole.
