"""Where rows of delimited text end, by the rules of Arrow's parser and without parsing them."""

import numpy as np

_TAIL_BYTES = 2**12


def whole_rows(data: bytes, separator: str) -> int:
    """The length of the rows that are complete, if `data` starts where a row does."""
    if (last_quote := data.rfind(b'"')) < 0:
        return max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
    tail = data.rfind(b"\n", 0, max(0, last_quote - _TAIL_BYTES)) + 1
    if tail and (length := _last_end(data[tail:], separator, starts_row=False)):
        return tail + length
    return _last_end(data, separator, starts_row=True)


def _last_end(lines: bytes, separator: str, starts_row: bool) -> int:
    """Only a run of an odd number of quotes changes anything.

    After a separator or a line end it opens a field or closes one. Elsewhere it closes one or is
    text, so from there on nothing depends on whether the lines began within quotes.
    """
    codes = np.frombuffer(lines, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    odd = quotes[firsts[np.diff(firsts, append=len(quotes)) & 1 == 1]]
    toggles = (odd == 0) | np.isin(codes[odd - 1], list(f"{separator}\r\n".encode()))
    count = toggles.cumsum()
    is_open = np.append(0, (count - np.maximum.accumulate(np.where(toggles, 0, count))) & 1)
    # A carriage return at the very end may be half of a line end.
    ends = np.flatnonzero((codes == ord("\n")) | np.append(codes[:-1] == ord("\r"), False))
    ends = ends if starts_row else ends[ends > odd[~toggles].min(initial=len(codes))]
    return int(ends[is_open[np.searchsorted(odd, ends)] == 0].max(initial=-1)) + 1
