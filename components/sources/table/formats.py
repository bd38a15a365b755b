"""Which files hold tables, and the reader for each."""

import contextlib
from collections.abc import Collection, Iterator, Sequence

from components.sources.files import list_files, local_copy, suffix
from components.sources.table.delimited import DelimitedFile
from components.sources.table.json_lines import JsonLinesFile
from components.sources.table.parquet import ParquetFile
from components.sources.table.table_file import TableFile
from modules.errors import InputError
from modules.task.source import SourceSection

_PARQUET = (".parquet", ".pq")
_JSON_LINES = (".jsonl", ".ndjson")
_UNREAD = (
    *(".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".zst", ".tar"),
    *(".avro", ".orc", ".feather", ".sdf", ".tfrecord"),
)


def table_files(location: str) -> list[str]:
    # Beside other tables, a .json or .txt file is more often a note about them.
    return list_files(location, (".csv", ".tsv", *_PARQUET, *_JSON_LINES), (".json", ".txt"))


@contextlib.contextmanager
def first_table(
    files: Sequence[str], settings: SourceSection, expected: Collection[str]
) -> Iterator[TableFile]:
    """The first file that has rows."""
    for name in files:
        with open_table(name, settings, expected) as file:
            if file.has_rows:
                yield file
                return
    others = ", nor in the files beside it" if files[1:] else ""
    raise InputError(f"{files[0]}: there are no rows to read{others}. Export the data again.")


@contextlib.contextmanager
def open_table(
    name: str, settings: SourceSection, expected: Collection[str]
) -> Iterator[TableFile]:
    """A file with an unknown extension is read as delimited text."""
    extension = suffix(name)
    if extension in _UNREAD:
        raise InputError(
            f"{name}: a {extension} file is not read as a table. "
            "Save it as CSV, JSON Lines (either may be gzipped) or Parquet."
        )
    with local_copy(name) as path:
        if extension in _PARQUET:
            yield ParquetFile(name, path, settings)
        elif extension in (*_JSON_LINES, ".json"):
            yield JsonLinesFile(name, path, settings)
        else:
            yield DelimitedFile(name, path, settings, expected)
