"""From a location (a file, a folder or a glob; local or on Cloud Storage) to its files."""

import contextlib
import glob
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from components.base.locations import gfile, is_remote
from modules.errors import InputError

# Editors' lock files, Spark's _SUCCESS, and notes that lie beside the data.
_STRAY = re.compile(r"[._~]|(readme|licen[cs]e)(\.|$)", re.I)
_AFTER_SUFFIX = re.compile(r"(-\d+-of-\d+)?(\.gz)?(-\d+-of-\d+)?$")


def suffix(path: str) -> str:
    """The extension that names the format: `.csv` for `A.CSV.gz` or `a.csv-00000-of-00002`."""
    return os.path.splitext(_AFTER_SUFFIX.sub("", path.lower(), count=1))[1]


def is_gzip(path: str) -> bool:
    return path.lower().endswith(".gz")


def list_files(location: str, suffixes: Sequence[str], fallback: Sequence[str] = ()) -> list[str]:
    """Sorted and never empty.

    A folder gives its files with one of `suffixes`, gzipped or not, or failing that with one of
    `fallback`. So does a glob, unless it matches none of either. A named file is always taken.
    """
    found, is_folder = _remote_matches(location) if is_remote(location) else _matches(location)
    if found == [location]:
        return found
    found = sorted(path for path in found if not _STRAY.match(os.path.basename(path)))
    for wanted in (suffixes, fallback):
        if known := [path for path in found if suffix(path) in wanted]:
            return known
    if is_folder:
        raise InputError(
            f"{location}: the folder holds no {', '.join(suffixes)} file. "
            "Name a file, or a glob such as 'folder/*/part-*'."
        )
    if not found:
        raise InputError(f"{location}: there is no such file or folder. Check the path.")
    return found


def fingerprint(paths: Sequence[str]) -> str:
    """Of names and content. Sizes and time stamps can stay the same through an edit."""
    digest = hashlib.sha256()
    for path in paths:
        content = hashlib.sha256()
        with gfile().GFile(path, "rb") if is_remote(path) else open(path, "rb") as file:
            while block := file.read(2**22):
                content.update(block)
        digest.update(os.fsencode(os.path.basename(path)) + content.digest())
    return digest.hexdigest()


@contextlib.contextmanager
def local_copy(path: str) -> Iterator[str]:
    """The file itself, or a temporary download of it under the same name."""
    if not is_remote(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="tfxpress-download-") as folder:
        copy = os.path.join(folder, os.path.basename(path))
        gfile().copy(path, copy)
        yield copy


def _matches(location: str) -> tuple[list[str], bool]:
    path = Path(location)
    if path.is_file():
        return [location], False
    if path.is_dir():
        return [str(child) for child in path.iterdir() if child.is_file()], True
    if path.exists():
        raise InputError(f"{location}: a pipe cannot be read twice. Save it to a file first.")
    # Brackets in the name of a folder that exists are not a pattern.
    base = next((parent for parent in path.parents if parent.is_dir()), Path())
    pattern = os.path.join(glob.escape(str(base)), path.relative_to(base))
    return [match for match in glob.glob(pattern, recursive=True) if os.path.isfile(match)], False


def _remote_matches(location: str) -> tuple[list[str], bool]:
    if location.startswith(("http://", "https://")):
        raise InputError(f"{location}: web addresses are not read. Download the file first.")
    remote = gfile()
    is_folder = remote.isdir(location)
    if is_folder:
        found = [f"{location.rstrip('/')}/{name}" for name in remote.listdir(location)]
    else:
        found = [location] if remote.exists(location) else remote.glob(location)
    return [path for path in found if not remote.isdir(path)], is_folder
