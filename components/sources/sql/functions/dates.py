"""Dates and times. BigQuery's DATETIME is DuckDB's TIMESTAMP, and its TIMESTAMP is TIMESTAMPTZ."""

import re

from modules.task.section import MONTH_NAMES, SHORT_MONTH_NAMES

_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
# Each kind of week, by the day that it starts on.
_WEEKS = {"week": 0, **{f"week_{day}": first for first, day in enumerate(_DAYS)}}
_SECOND = 10**6
_MICROSECONDS = {
    "microsecond": 1,
    "millisecond": 1000,
    "second": _SECOND,
    "minute": 60 * _SECOND,
    "hour": 3600 * _SECOND,
    "day": 86400 * _SECOND,
}
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_OF_CLOCK = "'PART' IN ('microsecond', 'millisecond', 'second', 'minute', 'hour')"
_WRONG_PARTS = {
    "DATE": _OF_CLOCK,
    "TIME": f"NOT {_OF_CLOCK}",
    "TIMESTAMP": f"NOT ({_OF_CLOCK} OR 'PART' = 'day')",
}


def _for_each_part(name: str, parameters: str, bodies: dict[str, str]) -> dict[str, str]:
    return {f"{name}__{part}": f"({parameters}) AS {body}" for part, body in bodies.items()}


def _shifting(sign: str) -> str:
    return f"""(t DATE, n BIGINT) AS $_of_date__PART($_later__PART(t::TIMESTAMP, {sign}n)::DATE),
        (t TIMESTAMP, n BIGINT) AS $_later__PART(t, {sign}n),
        (t TIMESTAMPTZ, n BIGINT) AS
            $_of_timestamp__PART($_moment($_later__PART($_utc(t), {sign}n)))"""


def _unix(unit: str) -> dict[str, str]:
    size = {"seconds": _SECOND, "millis": 1000, "micros": 1}[unit]
    return {
        f"unix_{unit}": f"(t TIMESTAMPTZ) AS $_floor_div(epoch_us(t), {size})",
        f"timestamp_{unit}": f"(n) AS $_moment($_bounded(make_timestamp($_whole(n) * {size})))",
    }


_DIFF = """(a DATE, b DATE) AS
        $_of_date__PART($_count__PART(a::TIMESTAMP) - $_count__PART(b::TIMESTAMP)),
    (a TIMESTAMP, b TIMESTAMP) AS $_count__PART(a) - $_count__PART(b),
    (a TIMESTAMPTZ, b TIMESTAMPTZ) AS
        $_of_timestamp__PART((epoch_us(a) - epoch_us(b)) // $_size__PART())"""
_TRUNC = f"""(t DATE) AS $_of_date__PART($_floor__PART(t::TIMESTAMP)::DATE),
    (t TIMESTAMP) AS $_floor__PART(t), (t TIMESTAMPTZ) AS $_moment($_floor__PART($_utc(t))),
    (t TIMESTAMPTZ, zone VARCHAR) AS IF({_OF_CLOCK},
        $_moment(make_timestamp(epoch_us(t) - epoch_us($_in_zone(t, zone)::TIMESTAMP)
            + epoch_us($_floor__PART($_in_zone(t, zone))::TIMESTAMP))),
        $_from_zone($_floor__PART($_in_zone(t, zone)), zone))"""
_OFFSET = r"'^(?:UTC)?([-+])(\d\d?):?(\d\d)?$'"
_CIVIL = "y BIGINT, m BIGINT, d BIGINT, h BIGINT, i BIGINT, s BIGINT"

MACROS = {
    # Through the epoch, which is many times faster than through a calendar of zones.
    "_utc": "(t) AS make_timestamp(epoch_us(t))",
    "_moment": "(t) AS make_timestamptz(epoch_us(t))",
    "_offset": f"""(zone) AS to_minutes(IF(contains(zone, '-'), -1, 1) * (
        60 * regexp_extract(zone, {_OFFSET}, 2)::BIGINT
        + ('0' || regexp_extract(zone, {_OFFSET}, 3))::BIGINT))""",
    "_in_zone": f"""(t, zone) AS CASE WHEN zone = 'UTC' THEN $_utc(t)
        WHEN regexp_matches(zone, {_OFFSET}) THEN $_utc(t) + $_offset(zone)
        ELSE timezone(zone, t) END""",
    # When clocks go back, BigQuery takes the first of the two moments, and DuckDB the second.
    "_from_zone": f"""(t, zone) AS CASE WHEN zone = 'UTC' THEN $_moment(t)
        WHEN regexp_matches(zone, {_OFFSET}) THEN $_moment(t - $_offset(zone))
        WHEN timezone(zone, timezone(zone, t - INTERVAL 3 HOUR) + INTERVAL 3 HOUR) = t
        THEN timezone(zone, t - INTERVAL 3 HOUR) + INTERVAL 3 HOUR ELSE timezone(zone, t) END""",
    "_bounded": "(t) AS $_check(year(t) NOT BETWEEN 1 AND 9999, 'a date is out of range', t)",
    "_not_date": "(t TIMESTAMP) AS t, (t TIMESTAMPTZ) AS t",
    "_parsed": """(text, t, failure) AS
        coalesce(t, $_check(text IS NOT NULL, failure || text, NULL))""",
    "_shift": "(t, days) AS $_bounded(t + days::INTEGER)",
    "_floor_div": "(a, b) AS a // b - (a % b < 0)::BIGINT",
    **_for_each_part(
        "_later",
        "t, n",
        {
            **{
                part: f"$_bounded(t + to_microseconds(n * {size}))"
                for part, size in {**_MICROSECONDS, "week": 7 * _MICROSECONDS["day"]}.items()
            },
            **{
                part: f"$_bounded(t + to_months((n * {size})::INTEGER))"
                for part, size in _MONTHS_IN.items()
            },
        },
    ),
    **_for_each_part(
        "_floor",
        "t",
        {
            **{part: f"date_trunc('{part}', t)::TIMESTAMP" for part in _MONTHS_IN},
            **{
                part: f"make_timestamp($_floor_div(epoch_us(t), {size}) * {size})"
                for part, size in _MICROSECONDS.items()
            },
            **{
                part: f"(t::DATE - ((dayofweek(t) + 7 - {first}) % 7)::INTEGER)::TIMESTAMP"
                for part, first in {**_WEEKS, "isoweek": 1}.items()
            },
            "isoyear": "date_trunc('isoyear', t)::TIMESTAMP",
        },
    ),
    # How many of the part's boundaries lie before a time.
    **_for_each_part(
        "_count",
        "t",
        {
            **{part: f"$_floor_div(epoch_us(t), {size})" for part, size in _MICROSECONDS.items()},
            **{part: f"(12 * year(t) + month(t) - 1) // {n}" for part, n in _MONTHS_IN.items()},
            **{
                part: f"$_floor_div($_count__day(t) + 4 - {first}, 7)"
                for part, first in {**_WEEKS, "isoweek": 1}.items()
            },
            "isoyear": "isoyear(t)",
        },
    ),
    **_for_each_part(
        "_size",
        "",
        {
            **dict.fromkeys((*_WEEKS, *_MONTHS_IN, "isoweek", "isoyear"), "1"),
            **{part: f"{size}::BIGINT" for part, size in _MICROSECONDS.items()},
        },
    ),
    **_for_each_part(
        "_field",
        "t",
        {
            **{part: f"{part}(t)" for part in (*_MONTHS_IN, "isoyear", "day", "dayofyear")},
            **{part: f"{part}(t)" for part in ("hour", "minute", "second")},
            "millisecond": "millisecond(t) % 1000",
            "microsecond": "microsecond(t) % 1000000",
            "dayofweek": "dayofweek(t) + 1",
            "isoweek": "week(t)",
            **{
                part: f"(dayofyear(t) + 6 - (dayofweek(t) + 7 - {first}) % 7) // 7"
                for part, first in _WEEKS.items()
            },
            "date": "t::DATE",
            "time": "t::TIME",
            "datetime": "t",
        },
    ),
    **{
        f"_of_{kind.lower()}": f"""(value) AS
            $_check({wrong}, upper('PART') || ' is not a part of a {kind}', value)"""
        for kind, wrong in _WRONG_PARTS.items()
    },
    "_extract": """(t DATE) AS $_of_date__PART($_field__PART(t::TIMESTAMP)),
        (t TIME) AS $_of_time__PART($_field__PART(DATE '2000-01-01' + t)),
        (t TIMESTAMP) AS $_field__PART(t), (t TIMESTAMPTZ) AS $_field__PART($_utc(t)),
        (t TIMESTAMPTZ, zone VARCHAR) AS $_field__PART($_in_zone(t, zone))""",
    **{
        f"{kind}_{name}": text
        for kind in ("date", "datetime", "timestamp")
        for name, text in {
            "add": _shifting(""),
            "sub": _shifting("-"),
            "diff": _DIFF,
            "trunc": _TRUNC,
        }.items()
    },
    "last_day": "(t TIMESTAMP) AS $_last__PART(t::DATE)",
    **_for_each_part(
        "_last",
        "t",
        {
            **{
                part: f"($_floor__{part}(t)::TIMESTAMP + INTERVAL {months} MONTH)::DATE - 1"
                for part, months in _MONTHS_IN.items()
            },
            **{part: f"$_floor__{part}(t)::DATE + 6" for part in (*_WEEKS, "isoweek")},
        },
    ),
    "_civil": """(y, m, d, h, i, s) AS $_check(h > 23 OR s > 59 OR s < 0, 'the time is not valid',
        $_bounded(make_timestamp(y, m, d, h, i, s)))""",
    "date": """(t) AS $_date($_timestamp(t)), (t DATE) AS t,
        (t TIMESTAMPTZ, zone VARCHAR) AS $_in_zone(t, zone)::DATE,
        (y, m, d) AS $_bounded(make_date($_whole(y), $_whole(m), $_whole(d)))""",
    "datetime": f"""(t) AS $_datetime(t), (t TIMESTAMPTZ, zone VARCHAR) AS $_in_zone(t, zone),
        (t DATE, clock TIME) AS t + clock, ({_CIVIL}) AS $_civil(y, m, d, h, i, s)""",
    "timestamp": """(t) AS $_timestamp(t), (t TIMESTAMP, zone VARCHAR) AS $_from_zone(t, zone),
        (t VARCHAR, zone VARCHAR) AS $_from_zone($_datetime(t), zone)""",
    "time": """(t) AS $_time(t), (t TIMESTAMPTZ, zone VARCHAR) AS $_in_zone(t, zone)::TIME,
        (h BIGINT, i BIGINT, s BIGINT) AS $_civil(2000, 1, 1, h, i, s)::TIME""",
    "current_timestamp": "() AS now()",
    **{
        f"current_{name}": f"""() AS $_utc(now())::{kind},
            (zone VARCHAR) AS $_in_zone(now(), zone)::{kind}"""
        for name, kind in {"date": "DATE", "datetime": "TIMESTAMP", "time": "TIME"}.items()
    },
    "unix_date": "(t DATE) AS t - DATE '1970-01-01'",
    "date_from_unix_date": "(n) AS $_shift(DATE '1970-01-01', $_whole(n))",
    **_unix("seconds"),
    **_unix("millis"),
    **_unix("micros"),
}

_SHORT_FORMS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%D": "%m/%d/%y", "%R": "%H:%M", "%h": "%b"}
_OF_THE_CLOCK = {"%H", "%I", "%M", "%S", "%p"}
_WRITTEN = {
    **{f"%{letter}": f"strftime(t, '%{letter}')" for letter in "aAbBdHIjmMpSuUVwWy"},
    "%Y": "year(t)::VARCHAR",
    "%G": "isoyear(t)::VARCHAR",
    "%Q": "quarter(t)::VARCHAR",
    "%e": "lpad(day(t)::VARCHAR, 2, ' ')",
    "%%": "'%'",
}
_MONTH_PATTERN = "|".join(f"{month}|{month[:3]}" for month in MONTH_NAMES)
# The field that each element reads, its pattern, and its value from the text `X`.
_READ = {
    "%Y": ("y", r"\d{1,4}", "X::BIGINT"),
    "%y": ("y", r"\d\d?", "X::BIGINT + IF(X::BIGINT < 69, 2000, 1900)"),
    "%m": ("m", r"\d\d?", "X::BIGINT"),
    **dict.fromkeys(
        ("%b", "%B"),
        ("m", f"(?i:{_MONTH_PATTERN})", f"list_position({SHORT_MONTH_NAMES}, lower(X[:3]))"),
    ),
    "%d": ("d", r"\d\d?", "X::BIGINT"),
    "%e": ("d", r" ?\d\d?", "X::BIGINT"),
    "%H": ("h", r"\d\d?", "X::BIGINT"),
    "%I": ("h", r"1[0-2]|0?[1-9]", "X::BIGINT % 12"),
    "%p": ("noon", "(?i:[ap]m)", "IF(lower(X) = 'pm', 12, 0)"),
    "%M": ("i", r"\d\d?", "X::BIGINT"),
    "%S": ("s", r"\d\d?", "X::BIGINT"),
}


def formatting(format_string: str, of_date: bool) -> str:
    """A macro that writes a time in this format. Raises KeyError for an unknown element."""
    pieces = ["CASE WHEN t IS NOT NULL THEN '' END"]
    for element in _elements(format_string, of_date):
        pieces.append(_WRITTEN[element] if element[0] == "%" else _text(element))
    return f"(t TIMESTAMP) AS {' || '.join(pieces)}"


def parsing(format_string: str, of_date: bool) -> str:
    """As `formatting`, for a macro that reads a time, or gives NULL."""
    pattern, values = r"^\s*", {}
    elements = _elements(format_string, of_date)
    if "%p" in elements and "%I" not in elements:
        raise KeyError("%p without %I")
    for element, following in zip(elements, [*elements[1:], ""], strict=True):
        if element[0] != "%":
            pattern += r"\s*" if element.isspace() else re.escape(element)
            continue
        field, digits, value = _READ[element]
        if field in values:
            raise KeyError(f"{element} twice")
        if following in _READ and r"\d" in _READ[following][1]:
            digits = digits.replace(r"\d?", r"\d").replace("1,4", "4")  # It gives no digit back.
        pattern, values[field] = f"{pattern}({digits})", value.replace("X", f"found.{field}")
    if not values:
        raise KeyError(format_string)
    fields = {"y": "1970", "m": "1", "d": "1", "h": "0", "i": "0", "s": "0", "noon": "0", **values}
    numbers = "{y}, {m}, {d}, {h} + {noon}, {i}, {s}".format(**fields)
    civil = f"$_safe_datetime(printf('%04d-%d-%d %d:%d:%d', {numbers}))"
    found = f"regexp_extract(text, {_text(pattern + _END)}, {list(values)})"
    return f"""(text VARCHAR) AS list_transform([{found}],
        lambda found: CASE WHEN found.{next(iter(values))} <> '' THEN {civil} END)[1]"""


_END = r"\s*$"


def _elements(format_string: str, of_date: bool) -> list[str]:
    def split(text: str) -> list[str]:
        return re.findall(r"%E[\d*]*.|%.?|\s|[^%\s]+", text, re.S)

    elements = [
        one for found in split(format_string) for one in split(_SHORT_FORMS.get(found, found))
    ]
    for element in _OF_THE_CLOCK.intersection(elements) if of_date else ():
        raise KeyError(element)
    return elements


def _text(text: str) -> str:
    """In pieces, so that none of it is taken for a call of a macro."""
    return "'{}'".format(text.replace("'", "''").replace("$", "' || chr(36) || '"))
