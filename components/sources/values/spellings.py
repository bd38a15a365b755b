"""Numbers, booleans and dates as people write them."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from components.sources.values.engine import one_array, over_values
from modules.task.section import FALSE_WORDS, TRUE_WORDS, Kind
from modules.task.source import SourceSection

# An undeclared column of whole numbers enters a query as INT64, which keeps long ones exact.
CellKind = Kind | Literal["integer"]
NO_TEXT = pa.scalar(None, pa.string())

_MISSING = pa.array(
    [
        *("na", "n/a", "#n/a", "<na>", "nat", "null", "none", "\\n", "-", "--", "?", "."),
        *(sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity", "∞")),
    ]
)
# pandas writes a column of ones and zeros as floats once it has a gap.
_TRUE = pa.array([*TRUE_WORDS, "1.0"])
_FALSE = pa.array([*FALSE_WORDS, "0.0"])
# The first bytes, in UTF-8, of combining accents, Korean vowels and Japanese voicing marks.
_MARK_STARTS = (b"\xcc", b"\xcd", b"\xe1\x85", b"\xe3\x82\x99", b"\xe3\x82\x9a")

_SPACE = r" \x{a0}\x{202f}\x{2009}'\x{2019}"
_NUMBER_REWRITES = (
    (r"\x{2212}", "-"),
    (r"^([-+(]?)[$€£¥₹]\pZ?|\pZ?[$€£¥₹]$", r"\1"),
    (r"^\(([\d.,].*)\)$", r"-\1"),
    (r"^([\d.,].*)-$", r"-\1"),
    (r"^\+([\d.,])", r"\1"),
)
# Numbers by their decimal mark. Groups of two digits are India's.
_NUMBER = {
    mark: rf"^-?((\d+|[1-9]\d{{0,2}}([{other}{_SPACE}]\d{{3}})+"
    rf"|[1-9]\d?({other}\d\d)+{other}\d{{3}})"
    rf"({mark_pattern}\d*)?|{mark_pattern}\d+)([eE][-+]?\d+)?$"
    for mark, mark_pattern, other in ((".", r"\.", ","), (",", ",", r"\."))
}

_DAY_AND_MONTH = r"^(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<year>\d{4}|\d\d)(?:[ ,T]|$)"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_PLAIN_DAYS = ("%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y")
_ORDERED_DAYS = {"day-first": "%d/%m/", "month-first": "%m/%d/"}
# DuckDB alone would read 01/02/03 as a day of the year 1, so patterns choose the parser.
_MOMENTS = r"""
SELECT CASE
  WHEN regexp_matches(cell, '^\d{4}[-/]\d\d?[-/]\d\d?([ T]\d\d?:\d\d:\d\d(\.\d+)?)?$')
    THEN TRY_CAST(cell AS TIMESTAMP)
  WHEN regexp_matches(cell, '^\d{4}[-/]\d\d?[-/]\d\d?[ T]\d')
    THEN coalesce(
      try_strptime(replace(cell, '/', '-'), ['%Y-%m-%d %I:%M %p', '%Y-%m-%d %I:%M:%S %p']),
      TRY_CAST(regexp_replace(regexp_replace(cell, ' ([-+]\d)', '\1'),
        '([ T]\d\d?:\d\d)([-+Z ]|$)', '\1:00\2') AS TIMESTAMPTZ)::TIMESTAMP)
  WHEN regexp_matches(cell, '^\d\d?-[A-Za-z]{3}-\d\d$') THEN try_strptime(cell, '%d-%b-%y')
  WHEN regexp_matches(cell, '^(19|20)\d{6}$') THEN try_strptime(cell, '%Y%m%d')
  WHEN regexp_matches(cell, '^\d\d?/\d\d?/\d\d([ ,]|$)')
    THEN try_strptime(replace(cell, ',', ''), $short_years)
  WHEN regexp_matches(cell, '^[\w ,./-]{4,14}\b\d{4}([ ,T]|$)')
    THEN try_strptime(regexp_replace(regexp_replace(replace(cell, ',', ''),
      '^(\d+)-(\d+)-', '\1/\2/'), '(\d)T(\d)', '\1 \2'), $long_years)
END AS moment FROM cells
"""


class Doubt(NamedTuple):
    """Values that can be read in two ways, with nothing in the file to say which."""

    values: pa.Array
    remedy: str


class Parsed(NamedTuple):
    values: pa.Array
    # True where a value was given and does not convert. None if all do.
    failed: pa.Array | None = None
    doubt: Doubt | None = None


class Spellings:
    """Reads one file's text. What a column has shown of its conventions holds from then on."""

    def __init__(
        self, settings: SourceSection, separator: str | None = None, learns: bool = True
    ) -> None:
        self._learns = learns
        self._settings = settings
        self._separator = separator
        self.decimals: dict[str, str] = {}
        self.date_orders: dict[str, str] = {}

    def parse(
        self, columns: Mapping[str, pa.Array], kinds: Mapping[str, CellKind]
    ) -> dict[str, Parsed]:
        """Columns of strings as float64, int64, bool, date32, timestamp or trimmed strings."""
        cells = {name: self.trimmed(column) for name, column in columns.items()}
        numbers = {name: cells[name] for name in cells if kinds[name] in ("number", "integer")}
        # Where the comma is the decimal mark, spreadsheets separate fields with semicolons.
        plain = not (
            self._separator == ";"
            or (self._separator and self._settings.decimal == ",")
            or "," in self.decimals.values()
            or any(holds(column, b",") for column in numbers.values())
        )
        for name, column in cells.items() if self._learns else ():
            if name in numbers and name not in self.decimals:
                self._learn_decimal(name, column, plain)
            elif kinds[name] in ("date", "timestamp") and name not in self.date_orders:
                self._learn_date_order(name, column)
        return {name: self._parse(name, cells[name], kinds[name], plain) for name in cells}

    def trimmed(self, column: pa.Array) -> pa.Array:
        column = pc.utf8_trim_whitespace(column)
        blank = pc.equal(pc.binary_length(column), 0)
        if self._settings.nulls:
            blank = pc.or_(blank, pc.is_in(column, pa.array(self._settings.nulls)))
        return pc.if_else(blank, NO_TEXT, column) if pc.any(blank).as_py() else column

    def _parse(self, name: str, cells: pa.Array, kind: CellKind, plain: bool) -> Parsed:
        if kind in ("category", "text"):
            return Parsed(cells)
        if kind == "number" and plain and (numbers := _plain_numbers(cells)) is not None:
            return Parsed(numbers)
        if kind in ("date", "timestamp") and (moments := _plain_moments(cells)) is not None:
            return Parsed(moments.cast(pa.date32(), safe=False) if kind == "date" else moments)
        # Columns repeat their values, so each distinct one is parsed once.
        encoded = cells.dictionary_encode()
        distinct, doubt = encoded.dictionary, None
        if kind == "boolean":
            values = booleans(distinct)
        elif kind in ("number", "integer"):
            digits, doubt = self._digits(name, distinct)
            values = _integers(digits) if kind == "integer" else digits.cast(pa.float64())
            values = finite(values) if kind == "number" else values
        else:
            values, doubt = self._moments(name, distinct)
            values = values.cast(pa.date32(), safe=False) if kind == "date" else values
        failed = pc.and_not(values.is_null(), means_missing(distinct))
        failed = failed.take(encoded.indices).fill_null(False) if total(failed) else None
        return Parsed(values.take(encoded.indices), failed, doubt)

    def _learn_decimal(self, name: str, cells: pa.Array, plain: bool) -> None:
        if plain:
            shown = "." if holds(cells, b".") else None
        else:
            signed = _rewritten(cells.unique())
            point, comma = (pc.match_substring_regex(signed, _NUMBER[mark]) for mark in ".,")
            shown = _majority({".": pc.and_not(point, comma), ",": pc.and_not(comma, point)})
        if shown:
            self.decimals[name] = shown

    def _digits(self, name: str, distinct: pa.Array) -> tuple[pa.Array, Doubt | None]:
        signed, doubt = _rewritten(distinct), None
        declared = self._settings.decimal
        if declared == "," and not self._separator and self.decimals.get(name) != ",":
            # JSON's own numbers have a point, whatever the task's CSV files have.
            signed = pc.replace_substring_regex(signed, r"^([^.,]*)\.([^.,]*)$", r"\1,\2")
        mark = declared or _convention(self.decimals, name)
        # Outside a file with semicolons, a stray 12,5 elsewhere must not turn 1.234 into 1234.
        is_weak = mark == "," and not (declared or name in self.decimals or self._separator == ";")
        if not mark or is_weak:
            marks = "[.,]" if self._separator == ";" or self.decimals else ","
            doubt = _doubt(
                distinct,
                pc.match_substring_regex(signed, rf"^-?[1-9]\d{{0,2}}{marks}\d{{3}}$"),
                "has either decimals or thousands. Say which mark starts the decimals: "
                "--set source.decimal='.' or --set source.decimal=','",
            )
        mark = mark or "."
        valid = pc.if_else(pc.match_substring_regex(signed, _NUMBER[mark]), signed, NO_TEXT)
        digits = pc.replace_substring_regex(valid, rf"[^-+\deE{mark}]", "")
        return pc.replace_substring(digits, ",", "."), doubt

    def _learn_date_order(self, name: str, cells: pa.Array) -> None:
        if shown := _majority(_date_votes(cells.unique())[0]):
            self.date_orders[name] = shown

    def _moments(self, name: str, distinct: pa.Array) -> tuple[pa.Array, Doubt | None]:
        order, doubt = self._settings.date_order or _convention(self.date_orders, name), None
        if not order:
            doubt = _doubt(
                distinct,
                _date_votes(distinct)[1],
                "can be read as more than one date. Say which: "
                "--set source.date_order=day-first or --set source.date_order=month-first",
            )
        starts = [_ORDERED_DAYS[order]] if order else list(_ORDERED_DAYS.values())
        long_days = [*(f"{start}%Y" for start in starts), *_PLAIN_DAYS]
        moments = over_values(
            _MOMENTS,
            distinct,
            short_years=[f"{start}%y{clock}" for start in starts for clock in _CLOCKS],
            long_years=[day + clock for day in long_days for clock in _CLOCKS],
        )
        return one_array(moments["moment"]), doubt


def total(counts: pa.Array) -> int:
    """Also of a mask, whose own `true_count` can crash pyarrow 10."""
    return int(pc.sum(counts).as_py() or 0)


def holds(strings: pa.Array, *characters: bytes) -> bool:
    """Whether any value has one of them: one search of the bytes, not one for each value."""
    _, offsets, data = strings.buffers()
    if not len(strings) or data is None:
        return False
    ends = memoryview(offsets).cast("B")[: 4 * (strings.offset + len(strings) + 1)].cast("i")
    content = data[ends[strings.offset] : ends[-1]].to_pybytes()
    return any(character[:1] in content and character in content for character in characters)


def composed(cells: pa.Array) -> pa.Array:
    """One spelling of an accented letter, which macOS may write as a letter and a mark."""
    if not holds(cells, *_MARK_STARTS):
        return cells
    # Arrow's utf8_normalize does not compose.
    return one_array(over_values("SELECT nfc_normalize(cell) AS text FROM cells", cells)["text"])


def means_missing(cells: pa.Array) -> pa.Array:
    """For columns other than categories and text, where `NA` may be Namibia."""
    return pc.is_in(pc.utf8_lower(cells), _MISSING)


def booleans(cells: pa.Array) -> pa.Array:
    lower = pc.utf8_lower(cells)
    true = pc.is_in(lower, _TRUE)
    return pc.if_else(pc.or_(true, pc.is_in(lower, _FALSE)), true, pa.scalar(None, pa.bool_()))


def finite(numbers: pa.Array) -> pa.Array:
    usable = pc.is_finite(numbers)
    if not pc.all(usable, min_count=0).as_py():
        return pc.if_else(usable, numbers, pa.scalar(None, numbers.type))
    return numbers


def _plain_numbers(cells: pa.Array) -> pa.Array | None:
    """The usual case, at the speed of one cast. Infinity may be an overflow, so it is not usual."""
    try:
        # A cast that fails is slow, as it words an error for every value.
        cells[:100].cast(pa.float64())
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return numbers if pc.all(pc.is_finite(numbers), min_count=0).as_py() else None


def _plain_moments(cells: pa.Array) -> pa.Array | None:
    """The usual case, without the start-up time of a query."""
    if total(pc.invert(pc.match_substring_regex(cells, r"^\d{4}-\d\d-\d\d([ T][\d:]{8})?$"))):
        return None
    try:
        return cells.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        return None


def _integers(digits: pa.Array) -> pa.Array:
    whole = pc.match_substring_regex(digits, r"^-?\d+$")
    sql = "SELECT TRY_CAST(cell AS BIGINT) AS whole FROM cells"
    return one_array(over_values(sql, pc.if_else(whole, digits, NO_TEXT))["whole"])


def _rewritten(cells: pa.Array) -> pa.Array:
    """Without currency signs, and with a plain minus in front."""
    if total(pc.match_substring_regex(cells, r"[^-\d.,]|-$")):
        for pattern, replacement in _NUMBER_REWRITES:
            cells = pc.replace_substring_regex(cells, pattern, replacement, max_replacements=-1)
    return cells


def _date_votes(cells: pa.Array) -> tuple[dict[str, pa.Array], pa.Array]:
    """The dates that show each order, and those that change with it and show neither."""
    fields = pc.extract_regex(cells, _DAY_AND_MONTH).flatten()
    first, second, year = (field.cast(pa.int32()) for field in fields)
    # 20/01/21 shows nothing, as it could also start with the year.
    day_first = pc.and_(pc.greater(first, 12), pc.greater(year, 31))
    month_first = pc.greater(second, 12)
    undecided = pc.and_not(pc.not_equal(first, second), pc.or_(day_first, month_first))
    return {"day-first": day_first, "month-first": month_first}, undecided


def _majority(votes: Mapping[str, pa.Array]) -> str | None:
    winner = max(votes, key=lambda choice: total(votes[choice]))
    return winner if total(votes[winner]) else None


def _convention(shown: Mapping[str, str], name: str) -> str | None:
    """The column's own, or the one that all the file's other columns share."""
    others = set(shown.values())
    return shown.get(name) or (others.pop() if len(others) == 1 else None)


def _doubt(distinct: pa.Array, doubtful: pa.Array, remedy: str) -> Doubt | None:
    return Doubt(distinct.filter(doubtful), remedy) if total(doubtful) else None
