"""Numbers as people read them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from components.evaluation.verdict import Check


def number(value: float | None, digits: int = 4) -> str:
    """A metric, to four significant digits."""
    if value is None or math.isnan(value):
        return "undefined"
    if 10**digits <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#,.{digits}g}".rstrip(".")


def condition(check: "Check") -> str:
    """A check's figures, with as many digits as tell them apart."""
    if check.rule == "rows":
        return f"{check.value:.0f} {check.metric}, must be {check.relation} {check.bound:.0f}"
    pairs = [(number(check.value, digits), number(check.bound, digits)) for digits in range(4, 13)]
    value, bound = next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])
    basis = f" ({check.basis})" if check.basis else ""
    return f"{check.metric} {value}, must be {check.relation} {bound}{basis}"


def shortened(names: Sequence[str], length: int) -> list[str]:
    """Each name within the length, and still unlike the others."""
    half = length // 2
    for shorten in (
        lambda name: f"{name[: length - 1]}…",
        lambda name: f"{name[: half - 1]}…{name[-half:]}",
    ):
        short = [name if len(name) <= length else shorten(name) for name in names]
        if len(set(short)) == len(set(names)):
            return short
    return [f"{place}. {name[: length - 4]}…" for place, name in enumerate(names, 1)]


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
