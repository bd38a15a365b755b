"""Dates and times, inside the exported graph."""

import numpy as np
import tensorflow as tf

from modules.task.section import SHORT_MONTH_NAMES

DATE_PARTS = ("days_since_2000", "day_of_year", "day_of_month", "weekday", "hour")

_ISO = r"\d{4}-(0[1-9]|1[0-2])-\d\d([ T]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?Z?)?"
_STAND_IN = "2000-01-01"
# The position and length of the year, month, day, hour and minute.
_FIELDS = ([0, 5, 8, 11, 14], [4, 2, 2, 2, 2])
_MONTH_LENGTHS = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
_DAYS_BEFORE_2000 = 730_119

# Each puts the year first.
_REORDERINGS = [
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3"),
    (r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1"),
    (r"^(\d\d?)[ -]([a-z]{3})[a-z]*,?[ -](\d{4})", r"\3-\2-\1"),
    (r"^([a-z]{3})[a-z]* (\d\d?),? (\d{4})", r"\3-\1-\2"),
]
_BY_ORDER = {
    "day-first": [(r"^(\d\d?)[-/](\d\d?)[-/](\d{4})", r"\3-\2-\1")],
    "month-first": [(r"^(\d\d?)[-/](\d\d?)[-/](\d{4})", r"\3-\1-\2")],
    None: [
        (r"^(1[3-9]|[23]\d)[-/](\d\d?)[-/](\d{4})", r"\3-\2-\1"),
        (r"^(\d\d?)[-/](1[3-9]|[23]\d)[-/](\d{4})", r"\3-\1-\2"),
    ],
}
# Year, month, day, hour, minute, second with its fraction, am or pm, and the zone in two parts.
_WRITTEN = (
    r"(\d{4})[-/](\d\d?|[a-z]{3})[-/](\d\d?)(?:,?[ t](\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?"
    r" ?(am|pm)? ?(?:z|utc|gmt|([-+]\d\d):?([0-5]\d)?)?)?"
)


def date_parts(values: tf.Tensor) -> tf.Tensor:
    """`[n, 5]` float64, the DATE_PARTS of ISO strings. Monday is 0. Anything else is NaN."""
    values = tf.strings.strip(values)
    known = tf.strings.regex_full_match(values, _ISO)
    values = tf.where(known, values, _STAND_IN)
    fields = [tf.strings.substr(values + " 00:00", *at) for at in zip(*_FIELDS, strict=True)]
    year, month, day, hour, minute = tf.unstack(tf.strings.to_number(fields, tf.int32), 5)
    seconds = tf.strings.regex_replace(tf.strings.substr(values + " " * 7, 17, 30), r"[Z ]+", "")
    days, day_of_year, real = _calendar(year, month, day)
    minutes = tf.cast(hour * 60 + minute, tf.float64)
    hours = (minutes + tf.strings.to_number("0" + seconds, tf.float64) / 60) / 60
    whole = tf.cast(tf.stack([day_of_year, day, (days + 5) % 7], axis=1), tf.float64)
    moment = tf.cast(days, tf.float64) + hours / 24
    parts = tf.concat([moment[:, None], whole, hours[:, None]], 1)
    return tf.where((known & real)[:, None], parts, tf.constant(np.nan, tf.float64))


def as_iso(values: tf.Tensor, with_time: bool, date_order: str | None) -> tf.Tensor:
    """Trimmed strings as the readers write them, or empty where they cannot be read."""
    values = tf.strings.lower(values)
    for pattern, rewrite in (*_REORDERINGS, *_BY_ORDER[date_order]):
        values = tf.strings.regex_replace(values, pattern, rewrite)
    known = tf.strings.regex_full_match(values, _WRITTEN)
    groups = "|".join(f"\\{group}" for group in range(1, 10))
    joined = tf.strings.regex_replace(tf.where(known, values, _STAND_IN), f"^{_WRITTEN}$", groups)
    fields = tf.unstack(tf.reshape(tf.strings.split(joined, "|").values, [-1, 9]), axis=1)
    year, month, day, hour, minute, second, half, zone_hours, zone_minutes = fields

    named = tf.reduce_sum(
        tf.cast(month[:, None] == SHORT_MONTH_NAMES, tf.int32) * tf.range(1, 13), axis=1
    )
    digits = tf.stack([year, month, day, hour, minute, zone_hours, zone_minutes])
    numbers = tf.strings.to_number("0" + tf.strings.regex_replace(digits, r"\D", ""), tf.int32)
    year, month, day, hour, minute, offset_hours, offset_minutes = tf.unstack(numbers, 7)
    month += named
    known &= (month >= 1) & (month <= 12) & (hour < tf.where(half == "", 24, 13))
    days, _, real = _calendar(year, tf.clip_by_value(month, 1, 12), day)
    if not with_time:
        return tf.where(known & real, _date_text(days), "")

    hour = tf.where(half == "", hour, hour % 12 + tf.where(half == "pm", 12, 0))
    sign = tf.where(tf.strings.substr(zone_hours, 0, 1) == "-", -1, 1)
    minutes = hour * 60 + minute - sign * (offset_hours * 60 + offset_minutes)
    second = tf.strings.regex_replace(tf.where(second == "", "00", second), r"\.\d*$", "")
    clock = tf.strings.join([_padded(minutes // 60 % 24), _padded(minutes % 60), second], ":")
    return tf.where(known & real, _date_text(days + minutes // 1440) + " " + clock, "")


def _calendar(
    year: tf.Tensor, month: tf.Tensor, day: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Days since 2000, the day of the year, and whether the month has such a day."""

    def days_before(year: tf.Tensor) -> tf.Tensor:
        past = year - 1
        return past * 365 + past // 4 - past // 100 + past // 400 - _DAYS_BEFORE_2000

    leap_days = days_before(year + 1) - days_before(year) - 365
    month_starts = np.cumsum([0, *_MONTH_LENGTHS], dtype=np.int32)

    def days_in_first(months: tf.Tensor) -> tf.Tensor:
        return tf.gather(month_starts, months) + leap_days * tf.cast(months >= 2, tf.int32)

    day_of_year = days_in_first(month - 1) + day
    real = (day >= 1) & (day_of_year <= days_in_first(month))
    return days_before(year) + day_of_year - 1, day_of_year, real


def _date_text(days_since_2000: tf.Tensor) -> tf.Tensor:
    # Years that start in March end in their leap day, and repeat every 400.
    days = days_since_2000 - 60
    cycle, day = days // 146_097, days % 146_097
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    day -= (153 * month + 2) // 5
    year += 2000 + 400 * cycle + month // 10
    return tf.strings.join([_padded(year, 4), _padded((month + 2) % 12 + 1), _padded(day + 1)], "-")


def _padded(numbers: tf.Tensor, width: int = 2) -> tf.Tensor:
    return tf.strings.as_string(numbers, width=width, fill="0")
