"""From a location (a file, a folder or a glob; local or on Cloud Storage) to its files."""

import collections
import contextlib
import fnmatch
import functools
import glob
import hashlib
import os
import re
import tempfile
import urllib.parse
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from components.base.locations import gfile, is_object, is_remote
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
_WILDCARD = re.compile(r"[*?\[]")
# The names of a folder's files, and of its sub-folders.
_Children = Callable[[str], tuple[Collection[str], Collection[str]]]


class Listing(NamedTuple):
    # Sorted and never empty.
    files: list[str]
    # What else is there. A folder ends with a slash.
    skipped: list[str]


@functools.lru_cache(maxsize=2**16)  # A run lists its files many times.
def suffix(path: str) -> str:
    """The extension that names the format: `.csv` for `A.CSV.gz` or `a.csv-00000-of-00002`."""
    return os.path.splitext(_AFTER_SUFFIX.sub("", os.path.basename(path).lower(), count=1))[1]


def compression(path: str) -> str | None:
    """The extension that names it."""
    found = _AFTER_SUFFIX.search(os.path.basename(path).lower())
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
    suffixes = [end for rank in ranks for end in rank]
    search = _search_objects if is_object(location) else _search
    if (searched := search(location, suffixes)) is None:
        return Listing([location], [])
    base, found = searched
    is_folder = base == location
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
            with open_stored(path) as file:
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
    if not any(map(is_object, paths)):
        return {}
    from components.cloud.objects import stamps  # Google's client is slow to load.

    return stamps(paths)


def open_stored(path: str) -> IO[bytes]:
    if is_object(path):
        from components.cloud.objects import StoredObject

        return StoredObject(path).open()
    return gfile().GFile(path, "rb") if is_remote(path) else open(path, "rb")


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


def _search(location: str, suffixes: Sequence[str]) -> tuple[str, list[str]] | None:
    """The folder that it names or starts in, and what is found there. None if it names a file."""
    remote = gfile() if is_remote(location) else None
    if remote.isdir(location) if remote else os.path.isdir(location):
        return location, _walk(location.rstrip("/") or "/", suffixes, _children)
    is_file = remote.exists(location) if remote else os.path.isfile(location)
    return None if is_file else _matches(location)


def _search_objects(location: str, suffixes: Sequence[str]) -> tuple[str, list[str]] | None:
    """By one listing, however many folders there are."""
    from components.cloud import objects

    if objects.exists(location):
        return None
    folder, prefix = location.rstrip("/"), _WILDCARD.split(location)[0]
    if urls := objects.with_prefix(f"{folder}/"):
        tree: dict[str, tuple[set[str], set[str]]] = collections.defaultdict(lambda: (set(), set()))
        for url in urls:
            parent, _, name = url.rpartition("/")
            tree[parent][0].update([name] if name else [])
            while parent != folder:
                parent, _, name = parent.rpartition("/")
                tree[parent][1].add(name)
        return location, _walk(folder, suffixes, tree.__getitem__)
    urls = objects.with_prefix(prefix) if prefix != location and prefix.count("/") > 2 else []
    found = [url for url in urls if _fits(url.split("/"), location.split("/"))]
    return prefix.rpartition("/")[0], found


def _fits(names: Sequence[str], patterns: Sequence[str]) -> bool:
    if not names or not patterns:
        return not names and not patterns
    if patterns[0] == "**":
        return not patterns[1:] or _fits(names, patterns[1:]) or _fits(names[1:], patterns)
    return fnmatch.fnmatchcase(names[0], patterns[0]) and _fits(names[1:], patterns[1:])


def _walk(folder: str, suffixes: Sequence[str], children: _Children, depth: int = 0) -> list[str]:
    """Its files, those of the sub-folders that are entered, and the other sub-folders."""
    files, folders = children(folder)
    tables = [name for name in files if suffix(name) in suffixes and not is_stray(name)]
    enters_all = not tables and not any("=" in name for name in folders)
    found = [f"{folder}/{name}" for name in files]
    for name in folders:
        if ("=" in name or enters_all) and not _HIDDEN.match(name) and depth < _MAX_DEPTH:
            found += _walk(f"{folder}/{name}", suffixes, children, depth + 1)
        else:
            found.append(f"{folder}/{name}/")
    return found


def _children(folder: str) -> tuple[list[str], list[str]]:
    if not is_remote(folder):
        with os.scandir(folder) as scan:
            entries = list(scan)
        files = [entry.name for entry in entries if entry.is_file()]
        return files, [entry.name for entry in entries if entry.is_dir()]
    names = [name for name in gfile().listdir(folder) if name]
    folders = {name for name in names if gfile().isdir(f"{folder}/{name}")}
    return [name for name in names if name not in folders], [name.rstrip("/") for name in folders]


def _matches(location: str) -> tuple[str, list[str]]:
    """The folder in which a glob starts, and its files."""
    if is_remote(location):
        start = _WILDCARD.split(location)[0].rpartition("/")[0]
        return start, [path for path in gfile().glob(location) if not gfile().isdir(path)]
    path = Path(location)
    if path.exists():
        raise InputError(f"{location}: a pipe cannot be read twice. Save it to a file first.")
    # Brackets in the name of a folder that exists are not a pattern.
    base = next((parent for parent in path.parents if parent.is_dir()), Path())
    pattern = os.path.join(glob.escape(str(base)), path.relative_to(base))
    return str(base), list(filter(os.path.isfile, glob.glob(pattern, recursive=True)))
