"""Dates, times of day and durations: from text, and from Arrow's own types."""

import functools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.sources.values.arrays import NO_TEXT, flags, groups, total
from components.sources.values.engine import one_array, over_values
from modules.task.section import MONTH_NAMES

_DAY_SECONDS = 86_400
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_MONTHS = {
    spelling: number
    for number, name in enumerate(MONTH_NAMES, 1)
    for spelling in (name, name[:3], name[:4], str(number), f"{number:02}")
}
# Hours east of UTC. CST is North America's, as in mail headers. IST has three meanings.
_ZONES = {
    "Z": 0,
    "UT": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "HKT": 8,
    "SGT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
    "EST": -5,
    "EDT": -4,
    "CST": -6,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "AKST": -9,
    "AKDT": -8,
    "HST": -10,
}

_CLOCK = (
    r"(?i)^(?P<hours>\d+)(?::(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?)?"
    r"\pZ?(?:(?P<half>[ap])\.?m\.?)?$"
)
_AMOUNT = r"\d+(?:[.,]\d+)?"
# `1h 30m`, ISO 8601's `PT1H30M`, and the `2 days 01:30:00` of pandas and Python.
_DURATION = (
    rf"(?i)^(?P<minus>-)?P?(?:(?P<weeks>{_AMOUNT}) ?w(?:eeks?)?)?[ ,]*"
    rf"(?:(?P<days>{_AMOUNT}) ?d(?:ays?)?)?[ ,T]*"
    rf"(?:(?P<hours>{_AMOUNT}) ?h(?:ours?|rs?)?)?[ ,]*"
    rf"(?:(?P<minutes>{_AMOUNT}) ?m(?:in(?:ute)?s?)?)?[ ,]*"
    rf"(?:(?P<seconds>{_AMOUNT}) ?s(?:ec(?:ond)?s?)?)?\+?(?P<clock>\d.*)?$"
)
_SECONDS_IN = {"weeks": 604_800, "days": _DAY_SECONDS, "hours": 3600, "minutes": 60, "seconds": 1}

_ISO = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?$"
_ISO_ZONED = r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[-+]\d\d:?\d\d)$"
_MOMENT = (
    r"(?i)^(?P<day>.+?)(?:,? at |[\pZ,]+|[T:_])"
    r"(?P<clock>\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?:\pZ?[ap]\.?m\b\.?)?|\pZ?[ap]m\b))"
    r"(?: ?(?P<zone>[-+a-z].*?))??(?P<year> \d{4})?$"
)
_OFFSET = r"^(?:UTC|GMT)?(?P<sign>[-+])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?(?:$|[ \[])"
_WEEKDAY = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_YEAR, _DAY = r"(?P<year>\d{4}|\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_NAME = r"(?P<month>[a-z]{3,9})\.?"
_DAYS = (
    r"^(?P<year>\d{4})(?:[-/.]|年)(?P<month>\d\d?|[a-z]{3})(?:[-/.]|月)(?P<day>\d\d?)日?$",
    r"^(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)$",
    r"^(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})$",
    r"^(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)$",
    rf"^{_DAY}(?: of |\. |[-/ ])?{_NAME},?[-/ ]?{_YEAR}$",
    rf"^{_NAME}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}$",
    # A month is its first day.
    r"^(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)$",
    rf"^{_NAME},?[- ](?P<year>\d{{4}})$",
)
_ORDERED_DAYS = {
    "day-first": rf"^(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/]{_YEAR}$",
    "month-first": rf"^(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/]{_YEAR}$",
}
_DAY_AND_MONTH = (
    r"^(?:[A-Za-z]+,? )?(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<year>\d{4}|\d\d)(?:[ ,T:_]|$)"
)


def iso_moments(cells: pa.Array, is_date: bool) -> pa.Array | None:
    """The usual case, at the speed of one cast. None unless it fits every cell."""
    for pattern, zone in ((_ISO, None), (_ISO_ZONED, "UTC"))[: 1 if is_date else 2]:
        if not total(pc.invert(pc.match_substring_regex(cells, pattern))):
            try:
                moments = cells.cast(pa.timestamp("us", zone)).cast(pa.timestamp("us"))
            except pa.ArrowInvalid:
                return None
            return dates_of(moments) if is_date else moments
    return None


def parse_moments(cells: pa.Array, order: str | None, is_date: bool) -> pa.Array:
    """A date is the day as written, whatever its zone. A timestamp is in UTC."""
    cells = pc.replace_substring_regex(cells, r"^(\d{8}T\d\d)(\d\d)(\d\d)", r"\1:\2:\3")
    parts = groups(cells, _MOMENT)
    dated = pc.binary_join_element_wise(parts["day"], parts["year"].fill_null(""), "")
    days = pc.coalesce(dated, cells).dictionary_encode()
    numbers = _floats(_day_numbers(days.dictionary, order).take(days.indices))
    clocks = _clock_seconds(parts["clock"].fill_null("0:00"))
    local = numbers * _DAY_SECONDS + np.where(clocks <= _DAY_SECONDS, clocks, np.nan)
    seconds = local - _zone_seconds(parts["zone"], local)
    failed = np.isnan(seconds)
    if is_date:
        return pa.array(np.nan_to_num(numbers).astype(np.int32), pa.date32(), mask=failed)
    return pa.array(_microseconds(seconds), pa.timestamp("us"), mask=failed)


def parse_seconds(cells: pa.Array, minutes_first: bool) -> pa.Array:
    """Of a duration, or since midnight. `minutes_first` reads 3:45 as minutes and seconds."""
    parts = groups(pc.replace_substring_regex(cells, r"^-?P[^T]*M.*", ""), _DURATION)
    amounts = np.stack([_floats(parts[unit]) * size for unit, size in _SECONDS_IN.items()])
    named, clock = np.nansum(amounts, axis=0), _clock_seconds(parts["clock"], minutes_first)
    has_named, has_clock = ~np.isnan(amounts).all(axis=0), flags(parts["clock"].is_valid())
    sign = np.where(flags(parts["minus"].is_valid()), -1, 1)
    # An hour before zero is `-1 days +23:00:00`.
    seconds = np.where(has_named, sign * named + np.where(has_clock, clock, 0), sign * clock)
    return pa.array(seconds, from_pandas=True)


def date_votes(cells: pa.Array) -> tuple[dict[str, pa.Array], pa.Array]:
    """The dates that show each order, and those that change with it and show neither."""
    first, second, year = (part.cast(pa.int32()) for part in groups(cells, _DAY_AND_MONTH).values())
    # 20/01/21 shows nothing, as it could also start with the year.
    day_first = pc.and_(pc.greater(first, 12), pc.greater(year, 31))
    month_first = pc.greater(second, 12)
    undecided = pc.and_not(pc.not_equal(first, second), pc.or_(day_first, month_first))
    return {"day-first": day_first, "month-first": month_first}, undecided


def seconds_of(spans: pa.Array) -> pa.Array:
    ticks = spans.view(pa.int32() if spans.type.bit_width == 32 else pa.int64())
    unit = str(spans.type).partition("[")[2][:-1]  # In pyarrow 10 a time's type may lack `unit`.
    return pc.divide(ticks.cast(pa.float64(), safe=False), float(_TICKS[unit]))


def wall_clock(moments: pa.Array) -> pa.Array:
    """What a clock showed in the column's own zone."""
    zone = getattr(moments.type, "tz", None)
    if zone in (None, "UTC"):
        return moments
    if offset := re.fullmatch(r"([-+])(\d\d):?(\d\d)", zone):
        minutes = int(offset[1] + "1") * (60 * int(offset[2]) + int(offset[3]))
        return pa.array(moments.to_numpy(False) + np.timedelta64(minutes, "m"), from_pandas=True)
    utc = moments.cast(pa.timestamp("us"), safe=False)
    sql = "SELECT timezone($zone, cell::TIMESTAMPTZ) AS moment FROM cells"
    return one_array(over_values(sql, utc, zone=zone)["moment"])


def dates_of(moments: pa.Array) -> pa.Array:
    return floored(wall_clock(moments), "D")


def floored(moments: pa.Array, unit: str) -> pa.Array:
    """NumPy rounds down before 1970 too, and a zoned Arrow time is stored in UTC."""
    values = moments.to_numpy(zero_copy_only=False)
    return pa.array(values.astype(f"datetime64[{unit}]"), mask=np.isnat(values))


def _floats(digits: pa.Array) -> np.ndarray:
    """NaN where there is none."""
    if digits.type == pa.string():
        digits = pc.replace_substring(digits, ",", ".")
    return np.asarray(digits.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _microseconds(seconds: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(np.nan_to_num(seconds) * 1e6).astype(np.int64))


def _look_up(names: pa.Array, table: dict[str, int]) -> np.ndarray:
    return _floats(pa.array(list(table.values())).take(pc.index_in(names, pa.array(list(table)))))


def _day_numbers(days: pa.Array, order: str | None) -> pa.Array:
    """Since 1970. Without an order, only dates that show their own are read right."""
    days = pc.replace_substring_regex(pc.utf8_lower(days), r"\pZ+", " ")
    days = pc.replace_substring_regex(days, _WEEKDAY, "")
    found = np.full(len(days), np.nan)
    for pattern in (*_DAYS, *([_ORDERED_DAYS[order]] if order else _ORDERED_DAYS.values())):
        parts = groups(days, pattern)
        if parts["year"].null_count == len(days):
            continue
        year, month = _floats(parts["year"]), _look_up(parts["month"], _MONTHS)
        is_short = flags(pc.equal(pc.binary_length(parts["year"]), 2))
        year = year + np.where(is_short, np.where(year < 69, 2000, 1900), 0)
        months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(int).astype("datetime64[M]")
        start, end = (
            (months + np.timedelta64(step, "M")).astype("datetime64[D]").astype(float)
            for step in (0, 1)
        )
        day = start + (_floats(parts["day"]) - 1 if "day" in parts else 0)
        exists = (start <= day) & (day < end) & (month > 0) & (year > 0)
        found = np.where(exists & np.isnan(found), day, found)
    return pa.array(found, from_pandas=True)


def _clock_seconds(clocks: pa.Array, minutes_first: bool = False) -> np.ndarray:
    if minutes_first:
        clocks = pc.replace_substring_regex(clocks, r"^(\d+):(\d\d([.,]\d+)?)$", r"0:\1:\2")
    pattern = _CLOCK.replace(r"(?P<minutes>[0-5]\d)", r"(?P<minutes>\d+)")
    parts = groups(clocks, pattern if minutes_first else _CLOCK)
    hours, minutes, seconds = (_floats(parts[name]) for name in ("hours", "minutes", "seconds"))
    has_half = flags(parts["half"].is_valid())
    afternoon = flags(pc.equal(pc.ascii_lower(parts["half"]), "p"))
    hours = np.where(has_half, np.where(hours <= 12, hours % 12 + 12 * afternoon, np.nan), hours)
    minutes = np.where(has_half, np.nan_to_num(minutes), minutes)
    return np.asarray(3600 * hours + 60 * minutes + np.nan_to_num(seconds))


def _zone_seconds(zones: pa.Array, local: np.ndarray) -> np.ndarray:
    """East of UTC: zero without a zone, and NaN for an unknown one."""
    encoded = zones.fill_null("Z").dictionary_encode()
    names, offset = encoded.dictionary, groups(encoded.dictionary, _OFFSET)
    hours = _floats(offset["hours"]) + np.nan_to_num(_floats(offset["minutes"])) / 60
    hours = np.where(flags(pc.equal(offset["sign"], "-")), -hours, hours)
    hours = np.where(np.isnan(hours), _look_up(pc.ascii_upper(names), _ZONES), hours)
    seconds = 3600 * hours[encoded.indices.to_numpy()]
    regions = pc.if_else(pc.match_substring(names, "/"), names, NO_TEXT).drop_null().to_pylist()
    for region in _regions().intersection(regions) if regions else ():
        here = flags(pc.equal(zones, region))
        moments = pa.array(_microseconds(local[here]), pa.timestamp("us"))
        sql = "SELECT epoch(cell) - epoch(timezone($zone, cell)) AS east FROM cells"
        seconds[here] = over_values(sql, moments, zone=region)["east"].to_numpy()
    return np.asarray(seconds)


@functools.cache
def _regions() -> set[str]:
    sql = "SELECT name FROM pg_timezone_names()"
    return set(over_values(sql, pa.nulls(0))["name"].to_pylist())
