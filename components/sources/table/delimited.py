"""CSV and its relatives, with every field read as text.

The parser is Arrow's. DuckDB 1.4's reads a truncated gzip file without complaint, and either
stops at mixed line ends or, when lenient, drops surplus fields silently.
"""

import codecs
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from components.sources.base import Reject
from components.sources.table.aligned import find_alignment
from components.sources.table.content import Content
from components.sources.table.header import Head, find_header, fits_values, known_names
from components.sources.table.quotes import whole_rows
from components.sources.table.table_file import MAX_ROW_BYTES, IndivisibleError, TableFile
from components.sources.values.arrays import holds
from components.sources.values.engine import one_array
from components.sources.values.records import MAX_REJECT_TEXT, Records
from modules.errors import InputError
from modules.task.source import SourceSection

_SEPARATORS = ",;\t|"
_HEAD_LINES = 1000
_LINE_END = r"\r\n|\r|\n"
_TOTAL = re.compile(r"\s*(grand )?(total|sum)s?:?\s*", re.I)
# Two lines of real text may look like rows, so they cost one reject and not the whole file.
_MOST_JOINED_LINES = 2


class DelimitedFile(TableFile):
    separator: str

    def __init__(
        self, content: Content, settings: SourceSection, expected: Collection[str]
    ) -> None:
        super().__init__(content, settings)
        is_utf8 = codecs.lookup(settings.encoding).name.startswith("utf-8")
        self._encoding = "utf8" if is_utf8 else settings.encoding
        with self.explaining_faults():
            lines = self._head()
        marks = list(filter("".join(lines).__contains__, _SEPARATORS))
        for mark in marks:
            self.check_width(lines[0].count(mark) + 1)
        known = known_names(settings, expected)
        heads = [Head(lines, mark, known) for mark in settings.separator or marks or ","]
        self._align = None if settings.separator else self._alignment(lines, heads)
        if self._align:
            # NumPy writes its header as a comment.
            text = "".join(re.sub("^# +", "#\xa0", line).rstrip("\r\n") + "\n" for line in lines)
            heads = [Head(self._align(text).split("\n"), "\t", known)]
        self._header = find_header(self.name, heads, settings.column_order)
        self.separator = self._header.separator
        self.has_rows = self._header.has_rows or len(lines) == _HEAD_LINES
        self.has_row_lines = not self._align

    def _fields(self) -> list[pa.Field]:
        return [pa.field(name, pa.string()) for name in self._header.names]

    def _alignment(self, lines: list[str], heads: list[Head]) -> Callable[[str], str] | None:
        """Spaces separate the fields only if nothing else does."""
        order, best = self.settings.column_order, max(heads, key=lambda head: head.merit)
        if order and not best.matches:
            is_settled = any(head.width == len(order) for head in heads)
        else:
            is_settled = best.is_regular or best.matches > 0
        # A CSV file's one column may hold a first and a last name, or a date and a time.
        return None if is_settled else find_alignment(lines, 2 + (self.content.suffix == ".csv"))

    def _head(self) -> list[str]:
        lines: list[str] = []
        size = 0
        with io.TextIOWrapper(self.content.open(), self._encoding, newline="") as text:
            while size < MAX_ROW_BYTES and len(lines) < _HEAD_LINES:
                if not (line := text.readline(MAX_ROW_BYTES + 1)):
                    break
                if len(line) > MAX_ROW_BYTES:
                    raise self.long_row(len(lines) + 1)
                lines.append(line if lines else line.removeprefix("\ufeff"))
                size += len(line)
        if lines and "\0" in lines[0]:
            raise self.wrong_encoding()
        return lines

    def _pieces(self, places: Mapping[str, int]) -> Iterator[Records]:
        pieces = (piece for piece in self._all_columns() if len(piece) or piece.rejects)
        for piece, following in itertools.pairwise(itertools.chain(pieces, [None])):
            if piece is not None:
                piece = self._check_last_row(piece) if following is None else piece
                columns = {name: piece.columns[str(place)] for name, place in places.items()}
                yield replace(piece, columns=columns)

    def _all_columns(self) -> Iterator[Records]:
        """Unused columns are read too: they show which rows are blank and where lines end."""
        if not self.has_rows:
            return
        line, number, size = self.span.first_line + self._lines_above, self.span.first_row, 0
        # Arrow numbers records, which a quoted line end makes fewer than lines.
        for block in self._blocks(lambda: line):  # noqa: B023
            batch, bad = self._parsed(block)
            size += batch.nbytes // 2 + sum(len(row.text) for row in bad.values())
            self.content.check_growth(size)
            good = np.ones(batch.num_rows + len(bad), bool)
            good[list(bad)] = False
            heights, filled = np.ones(len(good), np.int64), np.ones(len(good), bool)
            heights[good], filled[good] = _heights(batch), _filled(batch)
            for index, row in bad.items():
                heights[index] += len(re.findall(_LINE_END, row.text))
                filled[index] = bool(row.text.replace(self.separator, "").strip())
            lines, numbers = line + heights.cumsum() - heights, number + filled.cumsum() - 1
            rejects = {
                int(numbers[index]): self._reject(row, lines[index])
                for index, row in bad.items()
                if filled[index]
            }
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            records = Records(self.name, columns, numbers[good], lines[good], rejects=rejects)
            records = records.where(filled[good])
            yield self._without_joined(records, heights[good & filled])
            line, number = line + heights.sum(), number + filled.sum()

    @property
    def _lines_above(self) -> int:
        return 0 if self.span.place else self._header.lines

    def _whole_rows(self, data: bytes) -> int:
        return whole_rows(data, self.separator)

    def _blocks(self, line: Callable[[], int]) -> Iterator[bytes]:
        """Whole rows in UTF-8. Arrow's own streaming can deadlock on a stream that needs Python."""
        content, encoding = self.content, self._encoding
        if self._align:
            content = content.rewritten(self._align(text).encode() for text in self.text_blocks())
            encoding = "utf8"
        # As Latin-1, the bytes pass through as they are.
        read_as, written_as = ("latin-1", "latin-1") if encoding == "utf8" else (encoding, "utf8")
        with io.TextIOWrapper(content.open(), read_as, newline="") as text:
            if not all(text.readline() for _ in range(self._lines_above)) and self.is_cut:
                raise IndivisibleError
            data = text.read(MAX_ROW_BYTES).encode(written_as)
            if not (self.span.place or self._lines_above):
                data = data.removeprefix(codecs.BOM_UTF8)
            while more := text.read(MAX_ROW_BYTES).encode(written_as):
                if length := self._whole_rows(data):
                    yield data[:length]
                if len(data) - length > MAX_ROW_BYTES:
                    raise self.long_row(line())
                data = data[length:] + more
        # So each span that starts where a row does shows that the next one does too.
        if self.is_cut and self._whole_rows(data + b" ") < len(data):
            raise IndivisibleError
        yield from filter(None, [data])

    def _parsed(self, block: bytes) -> tuple[pa.RecordBatch, dict[int, Any]]:
        """The rows that have the header's width, and the others by their place among all."""
        malformed = {}

        def set_aside(row: Any) -> str:
            malformed[row.number - 1] = row
            return "skip"

        schema = pa.schema([(str(place), pa.string()) for place in range(len(self._header.names))])
        block = codecs.BOM_UTF8 + block  # Arrow drops one, which must not be a row's own.
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(block), column_names=schema.names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=schema,
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=len(schema) > 1,
                ),
            )
        except pa.ArrowInvalid as error:
            # A malformed row gets past `set_aside` only if its text cannot be decoded.
            if "UTF8" in str(error) or "columns, got" in str(error):
                raise UnicodeError from None
            raise
        return pa.record_batch(list(map(one_array, table.columns)), schema=schema), malformed

    def _reject(self, row: Any, line: int) -> Reject:
        # Such a record has swallowed other rows, which one reject would hide.
        is_open = row.text.count('"') % 2 and re.search(_LINE_END, row.text.strip())
        if is_open or self._joined_rows(row.text) > _MOST_JOINED_LINES:
            raise self._open_quote(f"line {line}")
        reason = (
            f"the row has {row.actual_columns} fields where {row.expected_columns} are expected"
        )
        return Reject(self.name, f"line {line}", reason, row.text[:MAX_REJECT_TEXT])

    def _without_joined(self, records: Records, heights: np.ndarray) -> Records:
        """Two stray quotes in a column make one field of all the rows between them."""
        tall = np.flatnonzero(heights > 1)
        if not len(tall):
            return records
        cells = [column.take(tall).fill_null("") for column in records.columns.values()]
        texts = pc.binary_join_element_wise(*cells, self.separator)
        separators = pc.count_substring(texts, self.separator).to_numpy()
        reasons = {}
        for place in np.flatnonzero(separators >= 0.5 * heights[tall] * (len(cells) - 1)):
            index, rows = int(tall[place]), self._joined_rows(texts[place].as_py())
            if rows > _MOST_JOINED_LINES:
                raise self._open_quote(records.position(index))
            if rows:
                reasons[index] = f"a stray quote joins {rows} rows into one. Remove it"
        return self._rejecting(records, reasons)

    def _joined_rows(self, text: str) -> int:
        """The lines of a record that are rows by themselves, if nearly all are."""
        rows = [line.split(self.separator) for line in re.split(_LINE_END, text) if line]
        width, places = len(self._header.names), self._header.value_places
        fitting = sum(
            len(row) == width and (not places or fits_values(row, places)) for row in rows
        )
        # Without numbers to go by, it takes more separators to be sure.
        is_sure = fitting > 1 and (places or fitting * (width - 1) >= 12)
        return fitting if is_sure and fitting >= 0.8 * len(rows) else 0

    def _rejecting(self, records: Records, reasons: Mapping[int, str]) -> Records:
        named = dict(zip(self._header.names, records.columns.values(), strict=True))
        return replace(records, columns=named).rejecting(reasons, records.columns)

    def _check_last_row(self, records: Records) -> Records:
        if not len(records):
            return records
        last, columns = len(records) - 1, list(records.columns.values())
        first_cell, last_cell = (columns[place][last].as_py() or "" for place in (0, -1))
        # Arrow closes a quote at the end of the file, so the rows after it become one field.
        *swallowed, after = re.split(_LINE_END, last_cell)[1:] or [""]
        if swallowed and not after and swallowed[0].count(self.separator) >= len(columns) - 1:
            raise self._open_quote(records.position(last))
        if (self.is_cut or self.span.place) and _TOTAL.fullmatch(first_cell):
            raise IndivisibleError  # Only the whole file shows whether this is its last row.
        is_total = last and len(columns) > 1 and _TOTAL.fullmatch(first_cell)
        if is_total and pc.index(columns[0], first_cell).as_py() == last:
            return self._rejecting(records, {last: "the last row holds totals"})
        return records

    def _open_quote(self, position: str) -> InputError:
        return InputError(
            f"{self.name}, {position}: a quote opens and its row does not close it, so the rows "
            "after it run together. Close it or remove it."
        )


def _heights(batch: pa.RecordBatch) -> np.ndarray:
    heights = np.ones(batch.num_rows, np.int64)
    for column in batch.columns:
        if holds(column, b"\r"):
            heights += pc.count_substring_regex(column, _LINE_END).fill_null(0).to_numpy()
        elif holds(column, b"\n"):
            heights += pc.count_substring(column, "\n").fill_null(0).to_numpy()
    return heights


def _filled(batch: pa.RecordBatch) -> np.ndarray:
    """False for rows of nothing but separators and spaces."""
    filled = np.zeros(batch.num_rows, bool)
    for column in batch.columns:
        filled |= pc.invert(pc.utf8_is_space(column)).fill_null(False).to_numpy(False)
        if filled.all():
            break
    return filled
