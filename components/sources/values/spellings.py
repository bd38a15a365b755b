"""Numbers, booleans and dates as people write them, and the values that mean a missing one."""

import functools
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from components.sources.values import times, units
from components.sources.values.arrays import (
    NO_TEXT,
    finite,
    holds,
    is_moment,
    is_numeric,
    is_span,
    total,
    without,
)
from components.sources.values.engine import one_array, over_values
from components.sources.values.typed import as_float64
from modules.task.section import FALSE_WORDS, TRUE_WORDS, Kind
from modules.task.source import SourceSection

# An undeclared column of whole numbers enters a query as INT64, which keeps long ones exact.
CellKind = Kind | Literal["integer"]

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

_CURRENCY_BYTES = tuple(sign.encode() for sign in units.CURRENCIES)
_SPACE = r" \x{a0}\x{202f}\x{2009}'\x{2019}"
_NUMBER_REWRITES = (
    (r"\x{2212}", "-"),
    (rf"^([-+(]?)[{units.CURRENCIES}]\pZ?|\pZ?[{units.CURRENCIES}]$", r"\1"),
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


class Doubt(NamedTuple):
    """Values that can be read in two ways, with nothing in the file to say which."""

    # True where a cell is one of them.
    cells: pa.Array
    remedy: str


class Parsed(NamedTuple):
    values: pa.Array
    # True where a value was given and does not convert. None if all do.
    failed: pa.Array | None = None
    doubt: Doubt | None = None


class Conventions(set[tuple[str, object]]):
    """Each question on which the reading of a value may depend on other rows, with its answer."""

    @property
    def are_plain(self) -> bool:
        """Whether every row would have been read alike among any other rows."""
        return self <= {("decimal", ".")}

    @property
    def agree(self) -> bool:
        return len(dict(self)) == len(self)


class Spellings:
    """Reads one file's text. What a column has shown of its conventions holds from then on."""

    def __init__(
        self,
        settings: SourceSection,
        separator: str | None = None,
        learns: bool = True,
        conventions: Conventions | None = None,
    ) -> None:
        self._conventions = Conventions() if conventions is None else conventions
        self.settings = settings
        self._learns = learns
        self._separator = separator
        self.decimals: dict[str, str] = {}
        self.date_orders: dict[str, str] = {}
        self.units = dict(settings.units)
        # The columns in which most values carry a scaled unit, and those in which few do.
        self._shows_unit: dict[str, bool] = {}

    def parse(
        self, columns: Mapping[str, pa.Array], kinds: Mapping[str, CellKind]
    ) -> dict[str, Parsed]:
        """Columns of strings as float64, int64, bool, date32, timestamp or trimmed strings."""
        given = {name: self.trimmed(name, column) for name, column in columns.items()}
        numbers = {
            name: self._without_unit(name, given[name])
            for name in given
            if kinds[name] in ("number", "integer")
        }
        cells = given | numbers
        # Where the comma is the decimal mark, spreadsheets separate fields with semicolons.
        plain = not (
            self._separator == ";"
            or (self._separator and self.settings.decimal == ",")
            or "," in self.decimals.values()
            or any(holds(column, b",") for column in numbers.values())
        )
        if numbers and not plain and not (self.settings.decimal and self._separator):
            self._conventions.add(("commas", True))
        for name, column in cells.items() if self._learns else ():
            if name in numbers and name not in self.decimals:
                self._learn_decimal(name, column, plain)
            elif kinds[name] in ("date", "timestamp") and name not in self.date_orders:
                self._learn_date_order(name, column)
        results = {}
        for name in cells:
            parsed = self._parse(name, cells[name], kinds[name], plain)
            if name in numbers and (unit := self.units.get(name)):
                parsed = self._in_one_unit(name, unit, given[name], parsed)
            results[name] = parsed._replace(values=self.without_codes(name, parsed.values))
        return results

    def trimmed(self, name: str, column: pa.Array) -> pa.Array:
        """Text without its surrounding spaces, after `source.replace` and `source.nulls`."""
        column = pc.utf8_trim_whitespace(column)
        if replacements := self.settings.replace.get(name):
            pairs = [(old, new) for text, new in replacements.items() for old in _alike(text)]
            old, new = (pa.array(side) for side in zip(*pairs, strict=True))
            column = pc.coalesce(new.take(pc.index_in(column, old)), column)
        blank = pc.equal(pc.binary_length(column), 0)
        if nulls := self.settings.nulls_of(name):
            spelt = [spelling for text in nulls for spelling in _alike(text)]
            blank = pc.or_(blank, pc.is_in(column, pa.array(spelt)))
        return without(column, blank)

    def without_codes(self, name: str, values: pa.Array) -> pa.Array:
        """Numbers and moments match `source.nulls` by value, however either was written."""
        nulls, found = self.settings.nulls_of(name), values.type
        if nulls and is_moment(found):
            codes = _codes(nulls, "timestamp", date_order=self.settings.date_order)
            return without(values, pc.is_in(times.floored(values, "us"), codes))
        if nulls and (is_numeric(found) or is_span(found)):
            codes = _codes(nulls, "number", self.settings.decimal, self.settings.units.get(name))
            return without(values, pc.is_in(as_float64(values), codes))
        return values

    def _parse(self, name: str, cells: pa.Array, kind: CellKind, plain: bool) -> Parsed:
        if kind in ("category", "text"):
            return Parsed(cells)
        if kind == "number" and plain and (numbers := _plain_numbers(cells)) is not None:
            return Parsed(numbers)
        is_dated = kind in ("date", "timestamp")
        if is_dated and (moments := times.iso_moments(cells, kind == "date")) is not None:
            return Parsed(moments)
        # Columns repeat their values, so each distinct one is parsed once.
        encoded = cells.dictionary_encode()
        distinct, doubt = encoded.dictionary, None
        if kind == "boolean":
            values = booleans(distinct)
        elif is_dated:
            values, doubt = self._moments(name, distinct, kind == "date")
        else:
            digits, doubt = self._digits(name, distinct)
            values = _integers(digits) if kind == "integer" else finite(digits.cast(pa.float64()))
            if kind == "number" and (unit := self.units.get(name)) in units.TIME_UNITS:
                values = pc.coalesce(values, times.parse_seconds(distinct, unit == "m:ss"))
        failed = pc.and_not(values.is_null(), means_missing(distinct))
        failed = failed.take(encoded.indices).fill_null(False) if total(failed) else None
        doubt = doubt and doubt._replace(cells=doubt.cells.take(encoded.indices))
        return Parsed(values.take(encoded.indices), failed, doubt)

    def _without_unit(self, name: str, cells: pa.Array) -> pa.Array:
        if name not in self.units and self._learns and holds(cells, *_CURRENCY_BYTES):
            signs = {sign: pc.match_substring(cells, sign) for sign in units.CURRENCIES}
            self.units[name] = max(signs, key=lambda sign: total(signs[sign]))
            self._conventions.add((f"currency of {name}", self.units[name]))
        unit = self.units.get(name)
        if unit is None or unit in (*units.TIME_UNITS, *units.CURRENCIES):
            return cells
        encoded = cells.dictionary_encode()
        return units.without_unit(encoded.dictionary, unit).take(encoded.indices)

    def _in_one_unit(self, name: str, unit: str, cells: pa.Array, parsed: Parsed) -> Parsed:
        """Fails other currencies, and the fewer of plain numbers and those with a scaled unit."""
        odd = pc.match_substring_regex(cells, f"[{units.CURRENCIES.replace(unit, '')}]")
        if unit in units.SCALED_UNITS and self._learns:
            has_unit = pc.match_substring_regex(cells, r"[%:a-df-zA-DF-Z]")
            # Zero is the same on every scale.
            counted = pc.not_equal(parsed.values, 0)
            shown, hidden = pc.and_(counted, has_unit), pc.and_not(counted, has_unit)
            if total(counted):
                usual = self._shows_unit.setdefault(name, total(shown) >= total(hidden))
                self._conventions.add((f"unit of {name}", usual))
                odd = pc.or_kleene(odd, hidden if usual else shown)
        if not total(odd):
            return parsed
        odd = odd.fill_null(False)
        failed = odd if parsed.failed is None else pc.or_(odd, parsed.failed)
        return Parsed(without(parsed.values, odd), failed, parsed.doubt)

    def _learn_decimal(self, name: str, cells: pa.Array, plain: bool) -> None:
        if plain:
            shown = "." if holds(cells, b".") else None
        else:
            signed = _rewritten(cells.unique())
            point, comma = (pc.match_substring_regex(signed, _NUMBER[mark]) for mark in ".,")
            shown = _majority({".": pc.and_not(point, comma), ",": pc.and_not(comma, point)})
        if shown:
            self.decimals[name] = shown
            self._conventions.update([] if self.settings.decimal else [("decimal", shown)])

    def _digits(self, name: str, distinct: pa.Array) -> tuple[pa.Array, Doubt | None]:
        signed, doubt = _rewritten(distinct), None
        declared = self.settings.decimal
        if declared == "," and not self._separator and self.decimals.get(name) != ",":
            # JSON's own numbers have a point, whatever the task's CSV files have.
            signed = pc.replace_substring_regex(signed, r"^([^.,]*)\.([^.,]*)$", r"\1,\2")
        mark = declared or _convention(self.decimals, name)
        # Outside a file with semicolons, a stray 12,5 elsewhere must not turn 1.234 into 1234.
        is_weak = mark == "," and not (declared or name in self.decimals or self._separator == ";")
        if not mark or is_weak:
            marks = "[.,]" if self._separator == ";" or self.decimals else ","
            doubt = _doubt(
                pc.match_substring_regex(signed, rf"^-?[1-9]\d{{0,2}}{marks}\d{{3}}$"),
                "has either decimals or thousands. Say which mark starts the decimals: "
                "--set source.decimal='.' or --set source.decimal=','",
            )
        mark = mark or "."
        if (not declared or not self._separator) and holds(signed, b".", b","):
            self._conventions.add(("decimal", self.decimals.get(name, mark)))
        valid = pc.if_else(pc.match_substring_regex(signed, _NUMBER[mark]), signed, NO_TEXT)
        digits = pc.replace_substring_regex(valid, rf"[^-+\deE{mark}]", "")
        return pc.replace_substring(digits, ",", "."), doubt

    def _learn_date_order(self, name: str, cells: pa.Array) -> None:
        if shown := _majority(times.date_votes(cells.unique())[0]):
            self.date_orders[name] = shown

    def _moments(
        self, name: str, distinct: pa.Array, is_date: bool
    ) -> tuple[pa.Array, Doubt | None]:
        order, doubt = self.settings.date_order or _convention(self.date_orders, name), None
        if not self.settings.date_order:
            self._conventions.add(("date order", order) if order else ("dates", True))
        if not order:
            doubt = _doubt(
                times.date_votes(distinct)[1],
                "can be read as more than one date. Say which: "
                "--set source.date_order=day-first or --set source.date_order=month-first",
            )
        return times.parse_moments(distinct, order, is_date), doubt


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


def _alike(text: str) -> list[str]:
    """A whole number as it is written by a program that holds it as a float."""
    whole = re.fullmatch(r"(-?\d+)([.,]0+)?", text.strip())
    endings = ("", ".0", ".00", ",0", ",00") if whole else ()
    return [text.strip(), *(f"{whole[1]}{ending}" for ending in endings if whole)]


@functools.lru_cache(maxsize=256)
def _codes(
    nulls: tuple[str, ...],
    kind: Kind,
    decimal: str | None = None,
    unit: str | None = None,
    date_order: str | None = None,
) -> pa.Array:
    """Those of `source.nulls` that are values of this kind."""
    settings = SourceSection.model_validate(
        {"decimal": decimal, "date_order": date_order, "units": {"": unit} if unit else {}}
    )
    parsed = Spellings(settings, learns=False).parse({"": pa.array(nulls)}, {"": kind})[""]
    codes = without(parsed.values, parsed.doubt.cells) if parsed.doubt else parsed.values
    return codes.drop_null()


def _plain_numbers(cells: pa.Array) -> pa.Array | None:
    """The usual case, at the speed of one cast. Infinity may be an overflow, so it is not usual."""
    try:
        # A cast that fails is slow, as it words an error for every value.
        cells[:100].cast(pa.float64())
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return numbers if pc.all(pc.is_finite(numbers), min_count=0).as_py() else None


def _integers(digits: pa.Array) -> pa.Array:
    whole = pc.match_substring_regex(digits, r"^-?\d+$")
    sql = "SELECT TRY_CAST(cell AS BIGINT) AS whole FROM cells"
    return one_array(over_values(sql, pc.if_else(whole, digits, NO_TEXT))["whole"])


def _rewritten(cells: pa.Array) -> pa.Array:
    """Without currency signs, and with a plain minus in front."""
    if total(pc.match_substring_regex(cells, r"[^-\d.,]|-$")):
        if holds(cells, b"\xef\xbc"):  # East Asian keyboards type digits at full width.
            is_wide = pc.match_substring_regex(cells, r"^[\x{ff01}-\x{ff5e}!-~]+$")
            cells = pc.if_else(is_wide, pc.utf8_normalize(cells, "NFKD"), cells)
        for pattern, replacement in _NUMBER_REWRITES:
            cells = pc.replace_substring_regex(cells, pattern, replacement, max_replacements=-1)
    return cells


def _majority(votes: Mapping[str, pa.Array]) -> str | None:
    winner = max(votes, key=lambda choice: total(votes[choice]))
    return winner if total(votes[winner]) else None


def _convention(shown: Mapping[str, str], name: str) -> str | None:
    """The column's own, or the one that all the file's other columns share."""
    others = set(shown.values())
    return shown.get(name) or (others.pop() if len(others) == 1 else None)


def _doubt(doubtful: pa.Array, remedy: str) -> Doubt | None:
    return Doubt(doubtful, remedy) if total(doubtful) else None
