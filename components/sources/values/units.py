"""Numbers that carry a unit: `45%`, `36 months`, `$12`, `17:14`.

A word or a percent sign is read only when `source.units` names it for the column. So the task
records the unit that the model learned, and a later file or request in another one is rejected.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from components.sources.values.arrays import groups, is_numeric, is_text, total
from components.sources.values.records import Records
from components.sources.values.times import parse_seconds
from components.sources.values.typed import as_text
from modules.errors import InputError
from modules.task.source import SourceSection

CURRENCIES = "$€£¥₹"
# Both give seconds. They differ in what 3:45 means.
TIME_UNITS = ("time", "m:ss")
# A plain 0.45 beside 45%, or 17 beside 17:14, is probably on another scale.
SCALED_UNITS = ("%", *TIME_UNITS)

_CURRENCY_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN"
# Latin, Greek, Cyrillic and East Asian. Arrow would take 20 ms to compile \pL, on every call.
_LETTERS = r"A-Za-z°µ℃℉\x{c0}-\x{52f}\x{3040}-\x{d7af}"
_WORD = rf"[{_LETTERS}%‰][{_LETTERS}/²³]{{0,11}}(?: [A-Za-z]{{1,8}})?"
_NUMBER_AND_UNIT = (
    rf"^[-+(\x{{2212}}]*(?P<before>[{CURRENCIES}]|(?:{_CURRENCY_CODES})\pZ)?\pZ?-?[.,]?\d[\d.,\pZ']*?"
    rf"(?:[eE][-+]?\d+)?\pZ?(?:(?P<after>[{CURRENCIES}]|{_WORD})\.?)?\)?$"
)
_FRACTION = r"^[-+(]?(0?[.,]\d+|1([.,]0*)?|[\d.,]+[eE]-\d+)\)?$"


def units_of(cells: pa.Array) -> pa.Array:
    """Null for a plain number, and for what is no number."""
    parts = groups(cells, _NUMBER_AND_UNIT)
    return pc.utf8_trim_whitespace(pc.coalesce(parts["after"], parts["before"]))


def without_unit(cells: pa.Array, unit: str) -> pa.Array:
    """In any case, singular or plural."""
    stem = _stem(unit)
    word = rf"\Q{stem}\E" + "s?" * (len(stem) > 1)
    cells = pc.replace_substring_regex(cells, rf"(?i)([\d.])\pZ?{word}\.?(\)?)$", r"\1\2")
    return pc.replace_substring_regex(cells, rf"(?i)^{word}\pZ([-\d])", r"\1")


def count_units(values: pa.Array, counts: pa.Array) -> Counter[str]:
    """Each unit under its most common spelling, from a column's values and their counts."""
    table = pa.table({"unit": units_of(values), "rows": counts}).drop_null()
    sums = table.group_by("unit").aggregate([("rows", "sum")]).sort_by([("rows_sum", "descending")])
    spellings: dict[str, str] = {}
    found: Counter[str] = Counter()
    for row in sums.slice(0, 100).to_pylist():
        found[spellings.setdefault(_stem(row["unit"]), row["unit"])] += row["rows_sum"]
    return found


def usual_unit(values: pa.Array, counts: pa.Array) -> str | None:
    """The entry of `source.units` that these values need, if most are numbers with a unit."""
    is_marked = pc.match_substring_regex(values, r"\d.*[^-+\d.,]|[^-+\d.,].*\d")
    if 2 * total(counts.filter(is_marked)) <= total(counts):
        return None
    units = count_units(values, counts)
    unit, rows = units.most_common(1)[0] if units else (None, 0)
    times = total(counts.filter(parse_seconds(values, minutes_first=True).is_valid()))
    if 2 * times > total(counts) and (times > rows or unit in ("am", "pm", "AM", "PM")):
        # No clock shows 45:30, and 3:45.2 is a stopwatch's.
        stopwatch = r"^(2[5-9]|[3-9]\d|\d{3}):\d\d$|^\d+:\d\d[.,]\d+$"
        return "m:ss" if total(pc.match_substring_regex(values, stopwatch)) else "time"
    return unit if 2 * rows > total(counts) else None


def unit_in(cell: str) -> str | None:
    """For a message about one value."""
    return usual_unit(pa.array([cell.strip()]), pa.array([1]))


def refusing_fractions(table: Iterable[Records], settings: SourceSection) -> Iterator[Records]:
    """Spreadsheets store 45% as 0.45. A column of percents is judged by its first values."""
    unjudged = [name for name, unit in settings.units.items() if unit == "%"]
    for records in table:
        for name in [name for name in unjudged if name in records.columns]:
            column = records.columns[name]
            if not (is_text(column.type) or is_numeric(column.type)):
                continue
            cells = _bare(as_text(column))
            cells = cells.filter(pc.match_substring_regex(cells, "[1-9]"))
            codes = _bare(pa.array(settings.nulls_of(name), pa.string()))
            cells = cells.filter(pc.invert(pc.is_in(cells, codes)))
            fractions = cells.filter(pc.match_substring_regex(cells, _FRACTION))
            if 2 * len(fractions) > len(cells):
                plain = json.dumps(settings.units | {name: "percent"}, separators=(",", "="))
                raise InputError(
                    f"{records.file}: '{name}' is in percent, but most of its values are like "
                    f"{fractions[0]}, which may be a fraction: spreadsheets store 45% as 0.45. "
                    "If so, multiply them by 100, or save them as CSV with their % signs. If "
                    f"they are percents already, give --set 'source.units={plain}'"
                )
            if len(cells):
                unjudged.remove(name)
        yield records


def _bare(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, r"^\s+|([.,]0+)?\s*$", "")


def _stem(unit: str) -> str:
    return re.sub(r"(?<=..)s$", "", unit.lower())
