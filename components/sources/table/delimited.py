"""CSV and its relatives, with every field read as text.

The parser is Arrow's. DuckDB 1.4's reads a truncated gzip file without complaint, and either
stops at mixed line ends or, when lenient, drops surplus fields silently.
"""

import codecs
import collections
import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from components.sources.base import Reject
from components.sources.table.table_file import MAX_ROW_BYTES, TableFile
from components.sources.values.arrays import holds
from components.sources.values.records import MAX_REJECT_TEXT, Records, plain_name
from modules.errors import InputError
from modules.task.source import SourceSection

_SEPARATORS = ",;\t|"
_HEAD_LINES = 1000
_HEAD_ROWS = 60
_LINE_END = r"\r\n|\r|\n"
_TOTAL = re.compile(r"\s*(grand )?(total|sum)s?:?\s*", re.I)


class _Row(NamedTuple):
    cells: list[str]
    last_line: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class DelimitedFile(TableFile):
    """The names that the caller expects tell the header from the titles above it."""

    separator: str

    def __init__(
        self, name: str, path: str, settings: SourceSection, expected: Collection[str]
    ) -> None:
        super().__init__(name, path, settings)
        # Arrow drops a UTF-8 byte-order mark itself.
        is_utf8 = codecs.lookup(settings.encoding).name.startswith("utf-8")
        self._encoding = "utf8" if is_utf8 else settings.encoding
        with self.explaining_faults():
            lines = self._head()
        heads = {mark: _rows(lines, mark) for mark in settings.separator or _SEPARATORS}
        if not any(heads.values()):
            raise InputError(f"{name}: the file is empty. Export it again.")
        self.separator, header = self._find_header(heads, expected)
        body = [row for row in heads[self.separator] if row.last_line > header.last_line]
        names = header.cells
        # Some programs end the rows with a separator, or the header, but not both.
        width = _usual_width(body) if body else len(names)
        if width > len(names) and not any(any(row.cells[len(names) :]) for row in body):
            names = names + [""] * (width - len(names))
        elif not any(names[width:]):
            names = names[:width]
        self.check_width(len(names))
        self._schema = pa.schema(
            [(cell or f"column_{place}", pa.string()) for place, cell in enumerate(names, 1)]
        )
        self._header_lines = header.last_line
        self.has_rows = bool(body) or len(lines) == _HEAD_LINES

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def _head(self) -> list[str]:
        lines: list[str] = []
        size = 0
        with io.TextIOWrapper(self.open_bytes(), self._encoding, newline="") as text:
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

    def _find_header(
        self, heads: Mapping[str, list[_Row]], expected: Collection[str]
    ) -> tuple[str, _Row]:
        order = self.settings.column_order
        aliases = itertools.chain.from_iterable(self.settings.aliases.values())
        known = {plain_name(name) for name in (*expected, *order, *aliases)} - {""}
        widths = {mark: _usual_width(rows) for mark, rows in heads.items()}

        def matches(row: _Row) -> int:
            self.check_width(len(row.cells))
            return len(known & {plain_name(cell) for cell in row.cells if len(cell) < 500})

        # A line of export details may name a column too, but it is not as wide as the table.
        mark, header = max(
            ((mark, row) for mark, rows in heads.items() for row in rows),
            key=lambda found: (matches(found[1]), 2 * found[1].filled > widths[found[0]] > 1),
        )
        fitting = [mark for mark in heads if widths[mark] == len(order)]
        if fitting and matches(header) < min(2, len(order)):
            return fitting[0], _Row(order, 0)
        if matches(header):
            return mark, header
        mark = max(widths, key=widths.__getitem__)
        if order:
            raise InputError(
                f"{self.name}: no header names the task's columns, and the rows have "
                f"{widths[mark]} fields where source.column_order has {len(order)}. Add a header."
            )
        return mark, max(heads[mark], key=lambda row: 2 * row.filled > widths[mark])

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
        malformed: collections.deque[Any] = collections.deque()
        # Arrow numbers records, which a quoted line end makes fewer than lines.
        record = line = self._header_lines + 1
        number = 1
        for batch in self._batches(malformed, lambda: line):  # noqa: B023
            bad: dict[int, Any] = {}
            while malformed and malformed[0].number <= record + batch.num_rows + len(bad):
                row = malformed.popleft()
                bad[row.number - record] = row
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
            yield records.where(filled[good])
            record, line, number = record + len(good), line + heights.sum(), number + filled.sum()

    def _batches(
        self, malformed: collections.deque[Any], line: Callable[[], int]
    ) -> Iterator[pa.RecordBatch]:
        def set_aside(row: Any) -> str:
            malformed.append(row)
            return "skip"

        schema = pa.schema([(str(place), pa.string()) for place in range(len(self.schema))])
        try:
            yield from pyarrow.csv.open_csv(
                self.open_bytes(),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=MAX_ROW_BYTES,
                    skip_rows=self._header_lines,
                    column_names=schema.names,
                    encoding=self._encoding,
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
            if "straddl" in str(error):
                raise self.long_row(line()) from None
            # A malformed row gets past `set_aside` only if its text cannot be decoded.
            if "UTF8" in str(error) or "columns, got" in str(error):
                raise UnicodeError from None
            raise
        # For malformed rows after the last good one.
        yield pa.RecordBatch.from_pylist([], schema)

    def _reject(self, row: Any, line: int) -> Reject:
        # Such a record has swallowed other rows, which one reject would hide.
        if row.text.count('"') % 2 and re.search(_LINE_END, row.text.strip()):
            raise self._open_quote(f"line {line}")
        reason = (
            f"the row has {row.actual_columns} fields where {row.expected_columns} are expected"
        )
        return Reject(self.name, f"line {line}", reason, row.text[:MAX_REJECT_TEXT])

    def _check_last_row(self, records: Records) -> Records:
        if not len(records):
            return records
        last, columns = len(records) - 1, list(records.columns.values())
        first_cell, last_cell = (columns[place][last].as_py() or "" for place in (0, -1))
        # Arrow closes a quote at the end of the file, so the rows after it become one field.
        *swallowed, after = re.split(_LINE_END, last_cell)[1:] or [""]
        if swallowed and not after and swallowed[0].count(self.separator) >= len(columns) - 1:
            raise self._open_quote(records.position(last))
        is_total = last and len(columns) > 1 and _TOTAL.fullmatch(first_cell)
        if is_total and pc.index(columns[0], first_cell).as_py() == last:
            named = replace(records, columns=dict(zip(self.schema.names, columns, strict=True)))
            return named.rejecting({last: "the last row holds totals"}, records.columns)
        return records

    def _open_quote(self, position: str) -> InputError:
        return InputError(
            f"{self.name}, {position}: a quote opens and is not closed, so the rows after it "
            "run together. Close it or remove it."
        )


def _rows(lines: list[str], separator: str) -> list[_Row]:
    """The first rows that are not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES + 1))
    reader = csv.reader((line.replace("\0", "") for line in lines), delimiter=separator)
    rows = (_Row([cell.strip() for cell in cells], reader.line_num) for cells in reader)
    return list(itertools.islice((row for row in rows if row.filled), _HEAD_ROWS))


def _usual_width(rows: list[_Row]) -> int:
    widths = collections.Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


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
