"""Dates and times as numbers, inside the exported graph."""

import numpy as np
import tensorflow as tf

_MOMENT = r"\d{4}-(0[1-9]|1[0-2])-\d\d([ T]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?Z?)?"
_STAND_IN = "2000-01-01"
_MONTH_LENGTHS = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
_DAYS_BEFORE_2000 = 730_119
# The position and length of the year, month, day, hour and minute.
_FIELDS = ([0, 5, 8, 11, 14], [4, 2, 2, 2, 2])
DATE_PARTS = ("days_since_2000", "day_of_year", "day_of_month", "weekday", "hour")


def date_parts(values: tf.Tensor) -> tf.Tensor:
    """`[n, 5]`, the DATE_PARTS of ISO strings. Monday is 0. Anything but a real date is NaN."""
    values = tf.strings.strip(values)
    known = tf.strings.regex_full_match(values, _MOMENT)
    padded = tf.where(known, values, _STAND_IN) + " 00:00"
    fields = tf.stack([tf.strings.substr(padded, *at) for at in zip(*_FIELDS, strict=True)])
    year, month, day, hour, minute = tf.unstack(tf.strings.to_number(fields, tf.int32), 5)

    def days_before(year: tf.Tensor) -> tf.Tensor:
        past = year - 1
        return past * 365 + past // 4 - past // 100 + past // 400 - _DAYS_BEFORE_2000

    leap_days = days_before(year + 1) - days_before(year) - 365
    month_starts = np.cumsum([0, *_MONTH_LENGTHS], dtype=np.int32)

    def days_in_first(months: tf.Tensor) -> tf.Tensor:
        return tf.gather(month_starts, months) + leap_days * tf.cast(months >= 2, tf.int32)

    day_of_year = days_in_first(month - 1) + day
    known &= (day >= 1) & (day_of_year <= days_in_first(month))
    days = days_before(year) + day_of_year - 1
    hours = tf.cast(hour * 60 + minute, tf.float32) / 60
    whole = tf.cast(tf.stack([day_of_year, day, (days + 5) % 7], axis=1), tf.float32)
    moment = tf.cast(days, tf.float32) + hours / 24
    return tf.where(known[:, None], tf.concat([moment[:, None], whole, hours[:, None]], 1), np.nan)
