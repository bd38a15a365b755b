"""The separator and the header of delimited text, from its first lines."""

import collections
import csv
import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from components.sources.table.table_file import MAX_ROW_BYTES
from components.sources.values.records import plain_name
from modules.errors import InputError
from modules.task.source import SourceSection

_HEAD_ROWS = 60
_VALUE = re.compile(r"[-+\u2212($€£¥₹]*\.?\d([-+\d.,:/ ]|[eET][-+]?\d)*[%)Z€]?")
_GAP = re.compile(r"|na|n/a|nan|null|none|[-?.]", re.I)


class _Row(NamedTuple):
    cells: list[str]
    last_line: int
    is_after_blank: bool = False
    filled: int = 0


class Head:
    """A file's first rows, as one separator splits them.

    The rows' own shape decides which of them can be the header. The `known` names only choose
    among those, so a cell that happens to equal one of them changes nothing.
    """

    def __init__(self, lines: Sequence[str], separator: str, known: Collection[str]) -> None:
        self.separator = separator
        self._known = known
        self._value_places: dict[int, list[int]] = {}
        self.rows = _rows(lines, separator)
        widths = collections.Counter(len(row.cells) for row in self.rows)
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        self._regular_rows = widths[self.width] if self.width > 1 else 0
        self.header = self._find_header() if self.rows else _Row([], 0)
        self.matches = self._matches(self.header)

    @property
    def merit(self) -> tuple[int, int, int]:
        return self.matches, self._regular_rows, self.width

    @property
    def is_regular(self) -> bool:
        return self._regular_rows >= 0.8 * len(self.rows)

    def below(self, row: _Row) -> list[_Row]:
        """Without copies of the row, which joined files have of their header."""
        later = (other for other in self.rows if other.last_line > row.last_line)
        return [other for other in later if other.cells != row.cells]

    def value_places(self, header: _Row) -> list[int]:
        """Of the columns that hold numbers or dates."""
        if header.last_line not in self._value_places:
            self._value_places[header.last_line] = self._find_value_places(header)
        return self._value_places[header.last_line]

    def _find_value_places(self, header: _Row) -> list[int]:
        rows = [row.cells for row in self.below(header)[-20:] if len(row.cells) == self.width]
        columns = ([*itertools.filterfalse(_GAP.fullmatch, one)] for one in zip(*rows, strict=True))
        return [
            place
            for place, cells in enumerate(columns)
            if sum(map(bool, map(_VALUE.fullmatch, cells))) > 0.6 * len(cells)
        ]

    def has_no_header(self) -> bool:
        """Whether the first row is like those below it."""
        cells, below = self.header.cells, self.below(self.header)
        if len(cells) != self.width or not below:
            return False
        if places := self.value_places(self.header):
            given = [cells[place] for place in places if not _GAP.fullmatch(cells[place])]
            if not given or not all(map(is_value, given)):
                return False
            if any(not is_value(cell) and plain_name(cell) in self._known for cell in self._own()):
                return False
            following = [cell for cell in below[0].cells if is_value(cell)]
            return not _is_series(given) or _is_series(following)
        return 2 * len(self._own()) <= self.width > 1

    def _own(self, row: _Row | None = None) -> list[str]:
        """The cells that do not recur in their column."""
        row = row or self.header
        seen = {pair for other in self.below(row) for pair in enumerate(other.cells)}
        return [cell for place, cell in enumerate(row.cells) if (place, cell) not in seen]

    def _matches(self, row: _Row) -> int:
        return len({plain_name(cell) for cell in row.cells if len(cell) < 500} & set(self._known))

    def _find_header(self) -> _Row:
        wide = [row for row in self.rows if 2 * row.filled > self.width] or self.rows
        first, second = (self.rows * 2)[:2]
        if self.width == len(first.cells) == 2 and not first.cells[0] and is_value(second.cells[0]):
            wide = [first, *wide]  # One column, after the row numbers of pandas or R.
        if self._known and self._matches(wide[0]) > 1 and wide[0].filled >= self.width - 1:
            return wide[0]
        wide = list(itertools.dropwhile(lambda row: row.cells[0].endswith(":"), wide)) or wide
        places, choices = self.value_places(wide[0]), [wide[0]]
        for earlier, row in itertools.pairwise(wide) if places else ():
            is_data = len(earlier.cells) == self.width and fits_values(earlier.cells, places)
            if is_data and not row.is_after_blank:
                break
            if _has_words(row.cells, places):
                choices += [row] if row.cells != wide[0].cells and self.below(row) else []
            elif is_data:
                break
        notes = (self._is_note(*pair) for pair in itertools.pairwise(choices))
        first = choices[len(list(itertools.takewhile(bool, notes)))]
        # Several names are no accident in a row that stands out, and whose cells do not recur.
        named = [
            row
            for row in self.rows
            if self._matches(row) > 1
            and (row.is_after_blank or row is wide[0] or _has_words(row.cells, places))
            and len(self._own(row)) >= row.filled
        ]
        return max([first, *choices, *named], key=self._matches)

    def _is_note(self, row: _Row, following: _Row) -> bool:
        return (
            following.is_after_blank
            or row.cells[0].startswith(("# ", "#\xa0", "sep="))
            or row.filled < following.filled - (not row.cells[0])
            or any(map(is_value, row.cells[1:]))
        )


class Header(NamedTuple):
    separator: str
    names: list[str]
    # How many lines come before the first row.
    lines: int
    has_rows: bool
    value_places: list[int]


def known_names(settings: SourceSection, expected: Collection[str]) -> set[str]:
    aliases = itertools.chain.from_iterable(settings.aliases.values())
    return {plain_name(name) for name in (*expected, *settings.column_order, *aliases)} - {""}


def find_header(file: str, heads: Sequence[Head], order: Sequence[str]) -> Header:
    head = max(heads, key=lambda head: head.merit)
    if not head.rows:
        raise InputError(f"{file}: the file is empty. Export it again.")
    fitting = [head for head in heads if head.width == len(order)]
    if fitting and head.matches < min(2, len(order)):
        head, header = fitting[0], _Row(list(order), 0)
    elif order and not head.matches:
        raise InputError(
            f"{file}: no header names the task's columns, and the rows have {head.width} fields "
            f"where source.column_order has {len(order)}. Add a header."
        )
    elif not order and head.has_no_header():
        example = ", ".join(f'"c{place + 1}"' for place in range(min(head.width, 3)))
        raise InputError(
            f"{file}, line {head.header.last_line}: the first row holds values, not names. Add a "
            f"header, or name the {head.width} columns: "
            f"--set 'source.column_order=[{example}{', ...' if head.width > 3 else ''}]'"
        )
    else:
        header = head.header
    body = [row.cells for row in head.rows if row.last_line > header.last_line]
    names = _padded([re.sub(r"^#\s+(?=\S+$)", "", header.cells[0]), *header.cells[1:]], body)
    names = [cell or f"column_{place}" for place, cell in enumerate(names, 1)]
    return Header(head.separator, names, header.last_line, bool(body), head.value_places(header))


def is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell))


def fits_values(cells: Sequence[str], places: Sequence[int]) -> bool:
    """Whether a row has numbers or dates where the table does."""
    given = [cells[place].strip(' "') for place in places if place < len(cells)]
    return any(map(is_value, given)) and all(is_value(c) or _GAP.fullmatch(c) for c in given)


def _has_words(cells: Sequence[str], places: Sequence[int]) -> bool:
    """Whether a row has nothing but words where the table has numbers or dates."""
    given = [cells[place] for place in places if place < len(cells) and cells[place]]
    return bool(given) and not any(is_value(cell) or _GAP.fullmatch(cell) for cell in given)


def _padded(names: list[str], body: list[list[str]]) -> list[str]:
    """As wide as the rows."""
    widths = collections.Counter(map(len, body))
    width = max(widths, key=lambda width: (widths[width], width), default=len(names))
    # Some programs end the rows with a separator, or the header, but not both.
    if width > len(names) and not any(any(cells[len(names) :]) for cells in body):
        return names + [""] * (width - len(names))
    # R writes each row's name first, and leaves that column out of the header.
    is_short = set(widths) == {len(names) + 1} and len(body) > 1
    if is_short and len({cells[0] for cells in body}) == len(body):
        return ["", *names]
    return names if any(names[width:]) else names[:width]


def _is_series(cells: Sequence[str]) -> bool:
    """Such as years, wavelengths or the 0, 1, 2 of pandas, which do name columns."""
    try:
        numbers = np.array(cells, float)
    except ValueError:
        return len(cells) > 2 and list(cells) == sorted(set(cells))
    steps = np.diff(numbers)
    is_even = len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0])
    is_sorted = all(steps > 0) or all(steps < 0)
    are_years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells) and is_sorted
    return bool(is_even or are_years or (len(steps) > 7 and is_sorted) or cells == ["0", "1"])


def _rows(lines: Sequence[str], separator: str) -> list[_Row]:
    """The first rows that are not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES + 1))
    reader = csv.reader((line.replace("\0", "") for line in lines), delimiter=separator)
    rows, is_after_blank = [], False
    for cells in reader:
        filled = len(cells := [*map(str.strip, cells)]) - cells.count("")
        row, is_after_blank = _Row(cells, reader.line_num, is_after_blank, filled), not filled
        rows += [row] if row.filled else []
        if len(rows) == _HEAD_ROWS:
            break
    return rows
