"""From a location (a file, a folder or a glob; local or on Cloud Storage) to its files."""

import contextlib
import glob
import hashlib
import os
import re
import tempfile
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from components.base.locations import gfile, is_remote
from modules.errors import InputError
from modules.task.section import SHORT_MONTH_NAMES

# Editors' lock files, and what Spark and archivers keep for themselves, such as `_temporary/`.
_HIDDEN = re.compile(r"[._~][^=]*$")
_NOTES = re.compile(r"readme(\.|$)|licen[cs]e(\.txt|\.json|$)", re.I)
_SHARD = r"(-\d+-of-\d+)?"
_AFTER_SUFFIX = re.compile(rf"{_SHARD}(?P<packing>\.(gz|gzip|bz2|xz|zst|zstd))?{_SHARD}$", re.I)
# Ends a link that leads back up.
_MAX_DEPTH = 10
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
MONTH = re.compile(
    rf"(?<![a-z])({'|'.join(SHORT_MONTH_NAMES)})(r?uary|ch|il|e|y|ust|t|(t?em|o)ber)?(?![a-z])"
)
_YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")


class Listing(NamedTuple):
    # Sorted and never empty.
    files: list[str]
    # What else is there. A folder ends with a slash.
    skipped: list[str]


def suffix(path: str) -> str:
    """The extension that names the format: `.csv` for `A.CSV.gz` or `a.csv-00000-of-00002`."""
    return os.path.splitext(_AFTER_SUFFIX.sub("", path.lower(), count=1))[1]


def compression(path: str) -> str | None:
    """The extension that names it."""
    found = _AFTER_SUFFIX.search(path.lower())
    return found["packing"] if found else None


def is_gzip(path: str) -> bool:
    return compression(path) in (".gz", ".gzip")


def partitions(path: str) -> dict[str, str | None]:
    """The values that Hive's `name=value` folders around a file give to all its rows."""
    values: dict[str, str | None] = {}
    for folder in reversed(path.split("/")[:-1]):
        name, equals, value = map(urllib.parse.unquote, folder.partition("="))
        if not (name and equals):
            break
        values.setdefault(name, None if value == _NO_PARTITION else value)
    return dict(reversed(values.items()))


def latest(paths: Sequence[str], count: int | None) -> list[str]:
    """The files of the last partitions by name, or else the last files. 9 comes before 10."""
    if count is None:
        return list(paths)
    names = [path.rpartition("/")[0] if partitions(path) else path for path in paths]
    shared = len(os.path.commonpath(names))
    names = [name[shared:].lower() for name in names]
    # A year or a month's name counts first, wherever it stands, if all of them have one.
    years, months = ([pattern.search(name) for name in names] for pattern in (_YEAR, MONTH))
    have_years, have_months = all(years), all(months)
    orders = [
        (
            year[0] if year and have_years else "",
            SHORT_MONTH_NAMES.index(month[0][:3]) if month and have_months else 0,
            *(int(p) if at % 2 else p for at, p in enumerate(re.split(r"([0-9]+)", name))),
        )
        for name, year, month in zip(names, years, months, strict=True)
    ]
    first = sorted(set(orders))[-count:][0]
    return [path for path, order in zip(paths, orders, strict=True) if order >= first]


def list_files(location: str, suffixes: Sequence[str], fallback: Sequence[str] = ()) -> list[str]:
    return find_files(location, [suffixes, fallback]).files


def find_files(location: str, ranks: Sequence[Sequence[str]]) -> Listing:
    """A folder gives its files with the first rank of suffixes that any has, compressed or not.

    So does a glob, unless it matches none of any rank. A named file is always taken. Sub-folders
    are entered if they are partitions, or if the folder has no such file of its own.
    """
    if location.startswith(("http://", "https://")):
        raise InputError(f"{location}: web addresses are not read. Download the file first.")
    remote = gfile() if is_remote(location) else None
    is_folder = remote.isdir(location) if remote else os.path.isdir(location)
    if is_folder:
        base, found = (
            location,
            _walk(location.rstrip("/") or "/", [end for rank in ranks for end in rank]),
        )
    elif remote.exists(location) if remote else os.path.isfile(location):
        return Listing([location], [])
    else:
        base, found = _matches(location)
    found.sort()
    names = {path: path[len(base) :].lstrip("/") for path in found}
    files = [path for path in found if not path.endswith("/") and not is_stray(names[path])]
    known = best_ranked(files, ranks)
    if is_folder and not known:
        raise InputError(
            f"{location}: the folder holds no {', '.join(ranks[0])} file. "
            "Name a file, or a glob such as 'folder/*/part-*'."
        )
    if not files:
        raise InputError(f"{location}: there is no such file or folder. Check the path.")
    chosen = set(known or files)
    return Listing(known or files, [names[path] for path in found if path not in chosen])


def is_stray(relative_path: str) -> bool:
    *folders, name = relative_path.split("/")
    return bool(name[:1] in "._~" or _NOTES.match(name) or any(map(_HIDDEN.match, folders)))


def best_ranked(paths: Sequence[str], ranks: Sequence[Sequence[str]]) -> list[str]:
    by_rank = ([path for path in paths if suffix(path) in rank] for rank in ranks)
    return next(filter(None, by_rank), [])


def fingerprint(paths: Sequence[str]) -> str:
    """Of names, partitions and content. Sizes and time stamps can stay the same through an edit."""
    digest, stored = hashlib.sha256(), object_stamps(paths)
    for path in paths:
        content = hashlib.sha256()
        if path in stored:
            content.update(stored[path].content.encode())
        else:
            with gfile().GFile(path, "rb") if is_remote(path) else open(path, "rb") as file:
                while block := file.read(2**22):
                    content.update(block)
        name = "/".join(path.split("/")[-1 - len(partitions(path)) :])
        digest.update(os.fsencode(name) + content.digest())
    return digest.hexdigest()


def sizes(paths: Sequence[str]) -> list[int]:
    stored = object_stamps(paths)
    return [stored[path].size if path in stored else _size(path) for path in paths]


def _size(path: str) -> int:
    return int(gfile().stat(path).length) if is_remote(path) else os.path.getsize(path)


def object_stamps(paths: Sequence[str]) -> dict[str, Any]:
    """Of those that are on Cloud Storage, without a request for each."""
    if not any(path.startswith("gs://") for path in paths):
        return {}
    from components.cloud.objects import stamps  # Google's client is slow to load.

    return stamps(paths)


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


def _walk(folder: str, suffixes: Sequence[str], depth: int = 0) -> list[str]:
    """Its files, those of the sub-folders that are entered, and the other sub-folders."""
    files, folders = _children(folder)
    tables = [name for name in files if suffix(name) in suffixes and not is_stray(name)]
    enters_all = not tables and not any("=" in name for name in folders)
    found = [f"{folder}/{name}" for name in files]
    for name in folders:
        if ("=" in name or enters_all) and not _HIDDEN.match(name) and depth < _MAX_DEPTH:
            found += _walk(f"{folder}/{name}", suffixes, depth + 1)
        else:
            found.append(f"{folder}/{name}/")
    return found


def _children(folder: str) -> tuple[list[str], list[str]]:
    """The names of its files, and of its sub-folders."""
    if not is_remote(folder):
        with os.scandir(folder) as scan:
            entries = list(scan)
        files = [entry.name for entry in entries if entry.is_file()]
        return files, [entry.name for entry in entries if entry.is_dir()]
    names = [name for name in gfile().listdir(folder) if name]
    folders = {name for name in names if _is_remote_folder(f"{folder}/{name}")}
    return [name for name in names if name not in folders], [name.rstrip("/") for name in folders]


def _is_remote_folder(path: str) -> bool:
    """Cloud Storage ends a folder's name with a slash, which spares a request for each file."""
    return path.endswith("/") or (not path.startswith("gs://") and gfile().isdir(path))


def _matches(location: str) -> tuple[str, list[str]]:
    """The folder in which a glob starts, and its files."""
    if is_remote(location):
        start = re.split(r"[*?\[]", location)[0].rpartition("/")[0]
        found = gfile().glob(location)
        bare = object_stamps([path for path in found if not suffix(path)])
        return start, [p for p in found if suffix(p) or p in bare or not gfile().isdir(p)]
    path = Path(location)
    if path.exists():
        raise InputError(f"{location}: a pipe cannot be read twice. Save it to a file first.")
    # Brackets in the name of a folder that exists are not a pattern.
    base = next((parent for parent in path.parents if parent.is_dir()), Path())
    pattern = os.path.join(glob.escape(str(base)), path.relative_to(base))
    return str(base), list(filter(os.path.isfile, glob.glob(pattern, recursive=True)))
