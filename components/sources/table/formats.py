"""Which files hold tables, and the reader for each."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from components.sources.files import MONTH, Listing, find_files, suffix
from components.sources.table.columnar import ArrowFile, ParquetFile
from components.sources.table.content import Content
from components.sources.table.delimited import DelimitedFile
from components.sources.table.excel import ExcelFile
from components.sources.table.json_files import JsonFile
from components.sources.table.table_file import TableFile, explaining_damage
from components.sources.values.records import plain_name
from modules.errors import InputError
from modules.task.source import SourceSection

_PARQUET = (".parquet", ".pq")
_ARROW = (".arrow", ".arrows", ".feather", ".ipc")
_JSON_LINES = (".jsonl", ".ndjson")
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# Beside tables of an earlier rank, these are more often notes about them, or their download.
_RANKS = (
    (".csv", ".tsv", *_PARQUET, *_JSON_LINES, *_ARROW),
    (*_EXCEL, ".data", ".dat", ".tab", ".psv"),
    (".json", ".txt"),
    (".zip",),
)
_UNREAD = {
    **dict.fromkeys((".sdf", ".sd", ".mol"), 'Set source.format = "sdf".'),
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar", ".zip"), "Unpack it first."),
    **dict.fromkeys(
        (
            *(".avro", ".orc", ".tfrecord", ".pkl", ".pickle", ".h5", ".hdf5", ".npy", ".npz"),
            *(".rds", ".rda", ".rdata", ".dta", ".sav", ".sas7bdat", ".db", ".sqlite", ".xml"),
        ),
        "Save it as CSV, Parquet or JSON Lines.",
    ),
}
# What differs between the names of the parts of one table.
_SERIAL = re.compile(rf"[\da-f-]{{16,}}|\d+|{MONTH.pattern}")
_MOST_NAMED = 20


def table_files(location: str) -> list[str]:
    return _listing(location).files


def announce_files(location: str, note: Callable[[str], None]) -> None:
    """Names what a folder or a glob holds beside the files that are read."""
    if skipped := _listing(location).skipped:
        # Spark leaves a checksum beside each part.
        skipped.sort(key=lambda name: os.path.basename(name).startswith("."))
        tables = [name for name in skipped if any(suffix(name) in rank for rank in _RANKS)]
        named = list(dict.fromkeys([*tables, *skipped[:_MOST_NAMED]]))
        more = f" and {len(skipped) - len(named):,} more" if len(skipped) > len(named) else ""
        note(f"Not read from {location}: {', '.join(named)}{more}.")


def is_streamed(name: str) -> bool:
    """Whether opening it reads no more than its head or its footer."""
    return suffix(name) not in (*_ARROW, *_EXCEL, ".zip")


@contextlib.contextmanager
def first_table(
    files: Sequence[str], settings: SourceSection, expected: Collection[str]
) -> Iterator[TableFile]:
    """The first file that has rows. Refuses files that are different tables."""
    for index, name in enumerate(files):
        with open_table(name, settings, expected) as file:
            if file.has_rows:
                _check_one_table(file, files[index + 1 :], expected)
                yield file
                return
    others = ", nor in the files beside it" if files[1:] else ""
    raise InputError(f"{files[0]}: there are no rows to read{others}. Export the data again.")


@contextlib.contextmanager
def open_table(
    name: str, settings: SourceSection, expected: Collection[str]
) -> Iterator[TableFile]:
    """A file with an unknown extension is read as delimited text.

    `expected` are the task's own columns. A struct is read as its fields, and also as itself if
    one of them names it.
    """
    with contextlib.ExitStack() as stack:
        with explaining_damage(name):
            content = Content(name, stack)
            if content.suffix == ".zip":
                content.enter_archive(_RANKS)
        extension = content.suffix
        if remedy := _UNREAD.get(extension):
            raise InputError(f"{name}: a {extension} file is not read as a table. {remedy}")
        if extension in _PARQUET:
            yield ParquetFile(content, settings, expected)
        elif extension in _ARROW:
            yield ArrowFile(content, settings, expected)
        elif extension in (*_JSON_LINES, ".json"):
            yield JsonFile(content, settings, expected)
        elif extension in _EXCEL:
            yield ExcelFile(content, settings, expected)
        else:
            yield DelimitedFile(content, settings, expected)


def _listing(location: str) -> Listing:
    listing = find_files(location, _RANKS)
    if "_delta_log/" in listing.skipped:
        raise InputError(
            f"{location}: this is a Delta table, whose files may hold deleted and earlier rows. "
            f"Export it, or read all its files with the glob '{location}/**/*.parquet'."
        )
    stems: dict[str, str] = {}
    for name in listing.files:
        before, _, after = name.lower().rpartition(suffix(name) or "\0")
        stem = before + re.sub(r"\.\w+", "", after) if before else name
        if stems.setdefault(stem, name) != name:
            raise InputError(
                f"{stems[stem]} and {name} look like one table saved twice, whose rows would count "
                "twice. Name one of them, or rename one if they differ."
            )
    return listing


def _check_one_table(first: TableFile, others: Sequence[str], expected: Collection[str]) -> None:
    """Files that are numbered or dated alike are parts of a table, which may gain a column."""
    series = {_series(first.name)}
    for name in others:
        if _series(name) in series:
            continue
        with open_table(name, first.settings, expected) as file:
            if not file.has_rows:
                continue
            series.add(_series(name))
            ours, theirs = _columns(first), _columns(file)
        if odd := sorted(ours.keys() ^ theirs.keys()):
            owner = first.name if odd[0] in ours else name
            raise InputError(
                f"{first.name} and {name} are different tables: only {os.path.basename(owner)} "
                f"has the column '{(ours | theirs)[odd[0]]}'. Name one of them, or join them with "
                "source.tables. If they are parts of one table, number them: part-1, part-2."
            )


def _series(path: str) -> str:
    return re.sub(r"[\W_]+", "", _SERIAL.sub("", os.path.basename(path).lower().partition(".")[0]))


def _columns(file: TableFile) -> dict[str, str]:
    """By plain name, after aliases."""
    aliases = file.settings.aliases
    meant = {plain_name(alias): plain_name(name) for name in aliases for alias in aliases[name]}
    return {meant.get(plain_name(name), plain_name(name)): name for name in file.schema.names}
