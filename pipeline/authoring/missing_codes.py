"""Numbers such as -999 that stand for a missing value."""

import re

import numpy as np

_CODE = re.compile(
    r"-?9{2,}(\.9+)?|-?9{2,}[78]|-(7{2,}|8{2,}|9)|-999\.25|-32768|-?32767|65535|-?214748364[78]"
    r"|-?1e\+(20|30|3[5-8])|-?3\.4028\d*e\+38"
)


def missing_codes(numbers: np.ndarray) -> list[str]:
    """The usual codes, where they lie apart from all the other values."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    ends = {place: f"{values[place]:.12g}" for place in _ends(len(values))}
    low, high = 0, len(values)
    while low in ends and values[low] < 0 and _CODE.fullmatch(ends[low]):
        low += 1
    while high - 1 in ends and values[high - 1] > 0 and _CODE.fullmatch(ends[high - 1]):
        high -= 1
    rest = values[low:high]
    if len(rest) < 2:
        return []
    codes = [
        text
        for place, text in ends.items()
        if not low <= place < high and _lies_apart(values[place], counts[place], rest)
    ]
    # Among amounts that are never negative, -1 is a code if it is far more common than the least.
    is_amount = rest[0] == -1 and len(rest) > 10 and rest[1] >= 0
    if is_amount and counts[low] >= max(5, 3 * np.median(counts[low + 1 : low + 6])):
        codes.append("-1")
    return codes


def _ends(length: int) -> list[int]:
    return sorted({*range(min(4, length)), *range(max(0, length - 4), length)})


def _lies_apart(code: float, count: int, rest: np.ndarray) -> bool:
    gap, spread = max(rest[0] - code, code - rest[-1]), rest[-1] - rest[0]
    if code < 0 <= rest[0]:
        return count > 1 or code <= -99
    if code > 0 and np.mean(np.floor(rest) % 10 == 9) > 0.5:
        return False  # Prices end in 9.
    if gap > 10 * spread or (gap > spread and count > 2):
        return True
    return bool(count >= 5 and gap > max(0.2 * spread, 5 * np.diff(rest).max()))
