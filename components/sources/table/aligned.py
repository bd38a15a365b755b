"""Columns that spaces separate or line up, rewritten with one tab between fields."""

import collections
import functools
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NUMBER = re.compile(r"-?[\d.]*|NaN|NA")
_TAB, _LINE_FEED = ord("\t"), ord("\n")


def find_alignment(lines: Sequence[str], fewest: int) -> Callable[[str], str] | None:
    """What rewrites whole lines, if these first ones have at least `fewest` such columns."""
    lines = [line.rstrip() for line in lines if line.strip() and not line.startswith("#")]
    if not lines:
        return None
    if all(_NUMBER.fullmatch(word) for line in lines[1:] for word in line.split()):
        fewest = 2
    counts = [row.count("\t") + 1 for row in _at_spaces("\n".join(lines) + "\n").splitlines()]
    width, rows = collections.Counter(counts[1:] or counts).most_common(1)[0]
    # Only places tell a blank field, or a field of two words, from a broken row.
    cuts = _gutters(lines) if rows < len(lines) - 1 or counts[0] > width else []
    if len(cuts) + 1 >= fewest:
        return functools.partial(_at_places, cuts)
    return _at_spaces if width >= fewest and rows >= 0.8 * (len(lines) - 1) else None


def _at_spaces(text: str) -> str:
    codes = np.frombuffer(text.encode(), np.uint8).copy()
    blank = (codes == ord(" ")) | (codes == _TAB)
    if '"' in text:
        marks, ends = codes == ord('"'), np.flatnonzero(codes == _LINE_FEED)
        # The line's end closes a quote that is left open.
        marks[ends] = np.diff(np.searchsorted(np.flatnonzero(marks), ends), prepend=0) % 2
        blank &= ~np.logical_xor.accumulate(marks)
    codes -= blank * (codes - np.uint8(_TAB))
    follows_gap = np.concatenate([[True], (blank | (codes == _LINE_FEED))[:-1]])
    return codes[~(blank & follows_gap)].tobytes().decode().replace("\t\n", "\n")


def _gutters(lines: Sequence[str]) -> list[int]:
    """The places between columns, which are blank in every line."""
    width = max(map(len, lines))
    if width > 2000 or "  " not in "".join(lines):
        return []
    used = np.array([[letter != " " for letter in line.ljust(width)] for line in lines])
    spans = [found.span() for found in re.finditer(b"\1+", used.any(axis=0).tobytes())]
    cuts, follows_numbers, needs_name = [], False, False
    for start, end in spans:
        is_named = used[0, start:end].any() and used[1:, start:end].any()
        # Words under no name belong to the column on their left, unless that holds numbers.
        if follows_numbers or (is_named and not needs_name):
            cuts.append(start - 1)
            needs_name = True
        needs_name = needs_name and not is_named
        is_numbers = all(_NUMBER.fullmatch(line[start:end].strip()) for line in lines[1:])
        follows_numbers = is_numbers and bool(is_named or start == spans[0][0])
    return [cut for cut in cuts[: len(cuts) - needs_name] if cut >= spans[0][1]]


def _at_places(cuts: Sequence[int], text: str) -> str:
    """A line that runs over a cut stays one field, and is rejected."""
    lines = pa.array(text.split("\n"))
    edges = zip([0, *cuts], [*cuts, 2**30], strict=True)
    fields = [pc.utf8_slice_codeunits(lines, start, end) for start, end in edges]
    fitting = (pc.match_substring_regex(field, "^( |$)") for field in fields[1:])
    fits = functools.reduce(pc.and_, fitting, pc.not_equal(lines, ""))
    joined = pc.binary_join_element_wise(*map(pc.utf8_trim_whitespace, fields), "\t")
    return "\n".join(pc.if_else(fits, joined, lines).to_pylist())
