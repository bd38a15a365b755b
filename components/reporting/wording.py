"""Numbers as people read them."""

import math


def number(value: float | None) -> str:
    """A metric, to four significant digits."""
    if value is None or math.isnan(value):
        return "undefined"
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e12 else f"{value:#.4g}".rstrip(".")


def quantity(value: float, digits: int = 4) -> str:
    """A value of a column, without the zeros that would pad it."""
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"


def percent(share: float) -> str:
    """Only none and all are shown as 0% and 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")
