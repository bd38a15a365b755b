"""A shortcut for JSON that a program wrote: flat objects with the same keys in the same order.

Once one pattern has checked every object, the values lie at known distances from the colons.
Cutting them out there reads such a file twice as fast as DuckDB's parser does.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.sources.values.arrays import cut, holds, without
from components.sources.values.engine import one_array, over_values

_MOST_KEYS = 200
# Without half a surrogate pair, or a quote: `":` must occur only at the end of a key.
_ESCAPE = r"\\(?:[\\/bfnrt]|u[0-9a-ce-fA-CE-F][0-9a-fA-F]{3})"
_STRING = rf'"(?:(?:[^"\\\x00-\x1f:]|{_ESCAPE})(?:[^"\\\x00-\x1f]|{_ESCAPE})*)?"'
# Without `1.50` or `1e3`, which a parser would spell another way.
_NUMBER = r"-?(?:0|[1-9]\d*)(?:(?:\.\d*[1-9])?e-\d+|\.\d*[1-9]|\.0)?"
_VALUE = rf"(?:{_STRING}|{_NUMBER}|true|false|null)"
_KEY = re.compile(rf"[ \t\n]*[{{,][ \t\n]*(?P<key>{_STRING}):[ \t]*", re.A)
_VALUE_PATTERN = re.compile(_VALUE, re.A)


class Layout(NamedTuple):
    keys: list[str]
    # What stands before each value, and after the last.
    frames: list[str]

    @classmethod
    def of(cls, objects: pa.Array) -> "Layout | None":
        """None unless all of them have the first one's."""
        first = objects[0].as_py() if len(objects) else ""
        keys: list[str] = []
        frames, place = [], 0
        while len(keys) < _MOST_KEYS and (key := _KEY.match(first, place)):
            if not (value := _VALUE_PATTERN.match(first, key.end())):
                return None
            keys.append(json.loads(key["key"]))
            frames.append(key[0])
            place = value.end()
        frames.append(first[place:])
        shape = "".join(frame.strip()[:1] for frame in frames[:-1]) + frames[-1].strip()
        if shape != "{" + "," * (len(keys) - 1) + "}" or len(set(keys)) < len(keys):
            return None
        pattern = _VALUE.join(re.sub(r"([\\.^$*+?()\[\]{}|])", r"\\\1", frame) for frame in frames)
        fits = pc.all(pc.match_substring_regex(objects, f"^{pattern}$")).as_py()
        return cls(keys, frames) if fits else None

    def columns(self, objects: pa.Array, keys: Sequence[str | None]) -> list[pa.Array]:
        _, offsets, data = objects.buffers()
        bounds = np.frombuffer(offsets, np.int32)[objects.offset :][: len(objects) + 1]
        codes = np.frombuffer(data, np.uint8)[: bounds[-1]]
        colons = np.flatnonzero(codes == ord(":"))
        colons = colons[(codes[colons - 1] == ord('"')) & (colons > bounds[0])]
        colons = colons.reshape(len(objects), len(self.keys)).T
        frames = [frame.encode() for frame in self.frames]
        starts = [at - frame.rindex(b":") for at, frame in zip(colons, frames, strict=False)]
        starts.append(bounds[1:] - len(frames[-1]))
        found: dict[str | None, pa.Array] = {
            key: _texts(data, starts[place] + len(frames[place]), starts[place + 1])
            for place, key in enumerate(self.keys)
            if key in keys
        }
        return [found.get(key, pa.nulls(len(objects), pa.string())) for key in keys]


def texts_of(values: pa.Array) -> pa.Array:
    """From the JSON text of each."""
    values = values.fill_null("null")
    _, offsets, data = values.buffers()
    bounds = np.frombuffer(offsets, np.int32)[values.offset :][: len(values) + 1]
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
