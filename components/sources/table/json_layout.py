"""A shortcut for JSON that a program wrote: flat objects, all spaced alike.

Once one pattern has checked every object, the values lie at known distances from the keys' quotes.
Cutting them out there reads such a file twice as fast as DuckDB's parser does.
"""

import json
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.sources.values.arrays import cut, holds, without
from components.sources.values.engine import one_array, over_values

# Of all the keys, which the pattern names.
_MOST_LETTERS = 4000
# Without half a surrogate pair, or a quote: quotes must come in pairs.
_ESCAPE = r"\\(?:[\\/bfnrt]|u[0-9a-ce-fA-CE-F][0-9a-fA-F]{3})"
_STRING = rf'"(?:[^"\\\x00-\x1f]|{_ESCAPE})*"'
# Without `1.50` or `1e3`, which a parser would spell another way.
_NUMBER = r"-?(?:0|[1-9]\d*)(?:(?:\.\d*[1-9])?e-\d+|\.\d*[1-9]|\.0)?"
_VALUE = rf"(?:{_STRING}|{_NUMBER}|true|false|null)"
_SPACING = re.compile(
    rf"(\{{[ \t\n]*){_STRING}(:[ \t]*){_VALUE}(?:(,[ \t\n]*).*?)?([ \t\n]{{,40}}\}})", re.A | re.S
)


class Layout(NamedTuple):
    # Each way in which a key may be written, with its quotes.
    keys: dict[str, str]
    # The lengths, with their spaces, of a colon, a comma and the closing brace.
    colon: int
    comma: int
    closing: int

    @classmethod
    def of(cls, objects: pa.Array, keys: Collection[str]) -> "Layout | None":
        """None unless all of them are spaced as the first, and have only such keys."""
        found = _SPACING.fullmatch(objects[0].as_py() if len(objects) else "")
        if not found or sum(map(len, keys)) > _MOST_LETTERS:
            return None
        opening, colon, comma, closing = found.groups(",")
        spelt = {
            text: key
            for key in keys
            for plain in (json.dumps(key), json.dumps(key, ensure_ascii=False))
            for text in (plain, plain.replace("/", r"\/"))
            if re.fullmatch(_STRING, text)
        }
        names = (re.sub(r"([\\.^$*+?()\[\]{}|])", r"\\\1", text) for text in spelt)
        field = f"(?:{'|'.join(names)}){colon}{_VALUE}"
        pattern = f"^[{{]{opening[1:]}{field}(?:{comma}{field})*{closing}$"
        fits = spelt and pc.all(pc.match_substring_regex(objects, pattern)).as_py()
        return cls(spelt, len(colon), len(comma), len(closing)) if fits else None

    def columns(self, objects: pa.Array, keys: Sequence[str | None]) -> list[pa.Array]:
        data, bounds = _bounds(objects)
        codes = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(codes[bounds[0] : bounds[-1]] == ord('"')) + bounds[0]
        # Where each key starts and ends.
        edges = (quotes.reshape(-1, 2) + np.array([0, 1])).astype(np.int32)
        edges = edges.compress(codes.take(edges[:, 1]) == ord(":"), axis=0)
        firsts = np.searchsorted(edges[:, 0], bounds)
        starts, ends = edges[:, 1] + self.colon, np.roll(edges[:, 0], -1) - self.comma
        ends[firsts[1:] - 1] = bounds[1:] - self.closing
        written = cut(data, edges.ravel()).take(np.arange(1, edges.size, 2))
        places = np.array([[*keys, key].index(key) for key in self.keys.values()])
        places = places[pc.index_in(written, pa.array(self.keys)).to_numpy()]
        rows = np.repeat(np.arange(len(objects)), np.diff(firsts))
        # The first of a repeated key counts, as it does in DuckDB.
        fields = np.full((len(keys) + 1, len(objects)), len(rows))
        np.minimum.at(fields.ravel(), places * len(objects) + rows, np.arange(len(rows)))
        columns = []
        for field in fields[[keys.index(key) for key in keys]]:
            given = field < len(rows)
            texts = _texts(data, starts[field[given]], ends[field[given]])
            columns.append(texts.take(pa.array(given.cumsum() - 1, mask=~given)))
        return columns


def _bounds(texts: pa.Array) -> tuple[pa.Buffer, np.ndarray]:
    _, offsets, data = texts.buffers()
    return data, np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts) + 1]


def texts_of(values: pa.Array) -> pa.Array:
    """From the JSON text of each."""
    data, bounds = _bounds(values.fill_null("null"))
    return _texts(data, bounds[:-1], bounds[1:]) if len(values) else values


def _texts(data: pa.Buffer, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """Floats are as a Parquet file's would read: 1.0 is `1`, and NaN and Infinity are missing."""
    codes = np.frombuffer(data, np.uint8)
    last = codes[ends - 1]
    is_string = last == ord('"')
    is_null = (last == ord("l")) | (last == ord("N")) | (last == ord("y"))
    is_whole = (codes[ends - 2] == ord(".")) & (last == ord("0"))
    edges = np.stack([starts + is_string, ends - is_string - 2 * is_whole], axis=1)
    texts = cut(data, edges.ravel()).take(pa.array(np.arange(1, edges.size, 2), mask=is_null))
    if not holds(texts, b"\\"):
        return texts
    sql = """SELECT ('"' || cell || '"') ->> '$' AS text FROM cells"""
    strings = over_values(sql, without(texts, pa.array(~is_string)))["text"]
    return pc.coalesce(one_array(strings), texts)
