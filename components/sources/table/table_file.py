"""What the readers of each table format have in common."""

import abc
import codecs
import contextlib
import functools
import io
import itertools
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from components.sources.files import partitions
from components.sources.table.content import Content
from components.sources.values.records import Records, gathered, plain_name
from components.sources.values.units import refusing_fractions
from modules.errors import InputError
from modules.task.source import SourceSection

MAX_FILE_COLUMNS = 10_000
MAX_ROW_BYTES = 2 * 2**20
_DAMAGE = (OSError, EOFError, pa.ArrowInvalid, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
# The stored bytes that one worker reads of a large file.
SPAN_BYTES = 64 * 2**20
# In these, a byte that looks like a line end or a quote is one.
_BYTEWISE_ENCODINGS = ("utf-8", "ascii", "iso8859", "cp125")


class Span(NamedTuple):
    """A stretch of one version of a file: row groups, or the rows that end between two bytes."""

    place: int
    start: int
    stop: int
    version: int
    first_row: int = 1
    first_line: int = 1


class IndivisibleError(Exception):
    """A span cannot be read without the rest of its file."""


class TableFile(abc.ABC):
    has_rows: bool
    separator: str | None = None
    # Whether the format stores types, so that a string of digits was meant as a string.
    is_typed = False
    # Whether every line end that is not in quotes ends a row.
    has_row_lines = False

    def __init__(self, content: Content, settings: SourceSection) -> None:
        self.name = content.name
        self.content = content
        self.settings = settings
        # After `narrow`: the span, its number of lines, and whether the file goes on after it.
        self.span, self.lines, self.is_cut = Span(0, 0, content.size, content.version), 0, False
        # The file's own names for the columns that were last read.
        self.names_read: tuple[tuple[str, str], ...] = ()

    def spans(self) -> list[Span]:
        """None, or several. It reads no rows."""
        encoding, size = codecs.lookup(self.settings.encoding).name, self.content.size
        if (
            self.has_row_lines
            and self.content.is_plain
            and encoding.startswith(_BYTEWISE_ENCODINGS)
        ):
            return self._spans_from(range(0, size - SPAN_BYTES + 1, SPAN_BYTES), size)
        return []

    def _spans_from(self, starts: Sequence[int], end: int) -> list[Span]:
        edges = enumerate(itertools.pairwise([*starts, end] if starts[1:] else []))
        return [Span(place, *pair, self.content.version) for place, pair in edges]

    def narrow(self, span: Span) -> None:
        """From now on it holds only these rows."""
        if span.version != self.content.version:
            raise InputError(
                f"{self.name} changed while it was being read. Run again when it is complete."
            )
        if self.has_row_lines:
            data = self.content.read(self._row_start(span.start), self._row_start(span.stop))
            self.is_cut, self.content = span.stop < self.content.size, self.content.holding(data)
            self.lines = data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
        self.span = span

    def _row_start(self, offset: int) -> int:
        """The last before the offset, as far as the bytes near it show."""
        if offset in (0, self.content.size):
            return offset
        start = offset - min(SPAN_BYTES, MAX_ROW_BYTES)
        if length := self._whole_rows(self.content.read(start, offset)):
            return start + length
        raise IndivisibleError

    def _whole_rows(self, data: bytes) -> int:
        return data.rfind(b"\n") + 1

    @functools.cached_property
    def schema(self) -> pa.Schema:
        """Every column, by the name that the file gives it, and then the file's partitions."""
        with self.explaining_faults():
            own = self._fields()
        self.check_width(len(own))
        names = {plain_name(field.name) for field in own} if partitions(self.name) else ()
        added = [name for name in partitions(self.name) if plain_name(name) not in names]
        self._own_columns = len(own)
        return pa.schema([*own, *((name, pa.string()) for name in added)])

    def read(self, places: Mapping[str, int]) -> Iterator[Records]:
        """The columns at these places of the schema, under these names."""
        names, values = self.schema.names, partitions(self.name)
        self.names_read = tuple((name, names[place]) for name, place in places.items())
        own = {name: place for name, place in places.items() if place < self._own_columns}
        with self.explaining_faults():
            for records in refusing_fractions(gathered(self._pieces(own)), self.settings):
                columns = {
                    name: records.columns[name]
                    if name in own
                    else pa.repeat(pa.scalar(values[names[place]], pa.string()), len(records))
                    for name, place in places.items()
                }
                yield replace(records, columns=columns)

    def no_rows(self, places: Mapping[str, int]) -> Records:
        batch = pa.RecordBatch.from_pylist([], self.schema)
        columns = {name: batch.column(place) for name, place in places.items()}
        return replace(Records.of_batch(self.name, batch, 1), columns=columns)

    @abc.abstractmethod
    def _fields(self) -> list[pa.Field]:
        """The file's own columns."""

    @abc.abstractmethod
    def _pieces(self, places: Mapping[str, int]) -> Iterator[Records]:
        """Rows in order, in pieces of any bounded size."""

    def text_blocks(self) -> Iterator[str]:
        """Whole lines, each ending in a line feed."""
        line, size = 1, 0
        with io.TextIOWrapper(self.content.open(), self.settings.encoding) as text:
            while block := text.read(MAX_ROW_BYTES):
                rest = text.readline(MAX_ROW_BYTES + 1)
                line, size = line + block.count("\n"), size + len(block) + len(rest)
                if len(rest) > MAX_ROW_BYTES:
                    raise self.long_row(line)
                self.content.check_growth(size)
                yield (block + rest).removeprefix("\ufeff").removesuffix("\n") + "\n"
                line += 1

    def check_width(self, columns: int) -> None:
        if columns > MAX_FILE_COLUMNS:
            raise InputError(
                f"{self.name}: {columns:,} columns are over the limit of {MAX_FILE_COLUMNS:,}. "
                "Export only those that the task needs."
            )

    def long_row(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, line {line} or soon after: a row is over the limit of "
            f"{MAX_ROW_BYTES:,} bytes. Close the quote that it leaves open, or shorten it."
        )

    def wrong_encoding(self, place: str = "") -> InputError:
        return InputError(
            f"{self.name}{place}: this is not {self.settings.encoding} text. Name its encoding: "
            "--set source.encoding=cp1252 (Excel on Windows) or --set source.encoding=utf-16."
        )

    def _undecodable_place(self) -> str:
        with (
            contextlib.suppress(UnicodeError, *_DAMAGE),
            io.TextIOWrapper(self.content.open(), self.settings.encoding, "replace") as text,
        ):
            for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_BYTES), ""), 1):
                if "\ufffd" in line:
                    return f", line {number}"
        return ""

    @contextlib.contextmanager
    def explaining_faults(self) -> Iterator[None]:
        try:
            with explaining_damage(self.name):
                yield
        except UnicodeError:
            raise self.wrong_encoding(self._undecodable_place()) from None


@contextlib.contextmanager
def explaining_damage(name: str, *others: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, NotImplementedError, *others) as error:
        if getattr(error, "errno", None):
            raise InputError(f"{name}: {error}. Check the path and its access.") from None
        cause = str(error).strip().partition("\n")[0].rpartition("': ")[2][:160].rstrip(".")
        raise InputError(
            f"{name}: the file is damaged or cut short ({cause}). Export or copy it again."
        ) from None
