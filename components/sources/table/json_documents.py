"""A table saved as one JSON value: the `orient` forms of pandas, and an API's answer.

DuckDB takes the value apart. Each part stays JSON text, so no cell becomes a Python object.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.sources.table.content import Content
from components.sources.table.table_file import MAX_ROW_BYTES, TableFile
from components.sources.values.arrays import cut, total, without
from components.sources.values.engine import one_array, over_values
from modules.errors import InputError

# It is held in memory, at up to twenty times its size.
MAX_DOCUMENT_BYTES = 256 * 2**20
_SPLIT = {"columns": ["JSON"], "index": ["JSON"], "data": [["JSON"]]}

# The JSON text of each cell. Under None, in place of their cells, are rows of the wrong length.
Columns = dict[str | None, pa.Array]


def read_document(file: TableFile) -> Columns | Content | None:
    """Flat columns, or else JSON Lines. None if it is one line that is no such document."""
    import duckdb

    content, data = file.content, bytearray()
    for block in content.blocks():
        data += block
        content.check_growth(len(data))
        if len(data) > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{file.name}: one JSON value is over the limit of {MAX_DOCUMENT_BYTES:,} "
                "bytes. Write an array of objects, or one object on each line."
            )
    text = data.decode(file.settings.encoding).removeprefix("\ufeff").strip().encode()
    del data
    try:
        table = _table(cut(text, np.array([len(text)])), file)
    except (ValueError, duckdb.InvalidInputException) as error:
        if b"\n" not in text and len(text) < 2**16:
            return None
        cause = str(error).removeprefix("Invalid Input Error: ").partition(".")[0]
        raise InputError(f"{file.name}: this is no table ({cause}). Export it again.") from None
    if not isinstance(table, dict):
        return content.rewritten([_lines(table)])
    if not any(map(len, table.values())):
        return content.rewritten([])
    is_nested = any(total(pc.starts_with(cells, "{")) for cells in table.values())
    widest = sum(pc.max(pc.binary_length(cells)).as_py() or 0 for cells in table.values())
    if is_nested or None in table or widest > MAX_ROW_BYTES:
        return content.rewritten(map(_lines, _objects(table)))
    return table


def _table(document: pa.Array, file: TableFile) -> Columns | pa.Array:
    """Its columns, or the text of its rows."""
    grid = _parts(document, "MAP(VARCHAR, MAP(VARCHAR, JSON))")
    if grid.null_count:
        rows = _parts(document, [["JSON"]]).flatten()
        if not len(rows) or rows.null_count:
            raise ValueError("it holds no objects")
        first = [json.loads(cell or "null") for cell in rows[0].as_py()]
        if first and all(isinstance(cell, str) for cell in first):
            return _named(file, first, rows[1:])
        return _named(file, [f"column_{n + 1}" for n in range(len(first))], rows)
    keys, inner = grid.keys, grid.items
    if len(keys) and not inner.null_count:
        # The rows are along the side that is numbered, or else along the longer one.
        labels = inner.keys.unique()
        if (_is_numbered(keys), len(keys)) > (_is_numbered(labels), len(labels)):
            index: Columns = {} if _is_numbered(keys) else {"index": _quoted(keys)}
            if columns := _alike(file, inner):
                return index | columns
            rows = _parts(document, "MAP(VARCHAR, JSON)").items
            rests = pc.utf8_replace_slice(rows, 0, 1, ",")  # DuckDB allows a comma before `}`.
            return _joined('{"index":', index["index"], rests) if index else rows
        _check_size(file, len(labels), len(keys))
        columns = {} if _is_numbered(labels) else {"index": _quoted(labels)}
        for name, column in zip(keys.to_pylist(), inner, strict=True):
            own, cells = column.values.flatten()
            columns[name] = cells if own.equals(labels) else cells.take(pc.index_in(labels, own))
        return columns
    split = _parts(document, _SPLIT).flatten()
    names, labels, rows = (part.flatten() for part in split)
    if not (split[2].null_count or rows.null_count) and _all(names, r'^("|-?\d+$)'):
        columns = _named(file, [str(json.loads(name)) for name in names.to_pylist()], rows)
        if not len(labels) or _all(labels, r'^"?\d+"?$'):
            return columns
        return _equally_long({"index": labels, **columns})
    lists = _members(document, "MAP(VARCHAR, JSON)[]")
    if tables := [key for key, rows in lists.items() if rows and not rows.null_count]:
        if len(tables) > 1:
            found = ", ".join(tables[:5])
            raise InputError(f"{file.name}: it holds the tables {found}. Export one.")
        return _alike(file, lists[tables[0]]) or _members(document, "JSON[]")[tables[0]]
    lists = _members(document, "JSON[]")
    return _equally_long(lists) if lists and all(lists.values()) else _parts(document, "JSON")


def _members(document: pa.Array, shape: str) -> dict[Any, pa.Array]:
    found = _parts(document, f"MAP(VARCHAR, {shape})")
    return dict(zip(found.keys.to_pylist(), (items.values for items in found.items), strict=True))


def _alike(file: TableFile, rows: pa.Array) -> Columns:
    """Empty unless all have the same keys in the same order."""
    names, offsets = rows[0].values.flatten()[0], rows.offsets.to_numpy()
    file.check_width(len(names))
    if not (np.diff(offsets) == len(names)).all():
        return {}
    columns = (rows.keys.take(offsets[:-1] + place) for place in range(len(names)))
    if not all(pc.all(pc.equal(*pair)).as_py() for pair in zip(columns, names, strict=True)):
        return {}
    return _named(file, names.to_pylist(), pa.ListArray.from_arrays(offsets, rows.items))


def _joined(*pieces: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def _parts(texts: pa.Array, shape: Any) -> pa.Array:
    """Null wherever a text has another shape."""
    sql = f"SELECT from_json(cell, '{json.dumps(shape)}') AS parts FROM cells"
    return one_array(over_values(sql, texts)["parts"])


def _quoted(texts: pa.Array) -> pa.Array:
    return one_array(over_values("SELECT to_json(cell) AS text FROM cells", texts)["text"])


def _all(texts: pa.Array, pattern: str) -> bool:
    return 0 < len(texts) == total(pc.match_substring_regex(texts, pattern))


def _is_numbered(labels: pa.Array) -> bool:
    """Row labels that are more than numbers become a column."""
    return total(pc.utf8_is_digit(labels)) == len(labels)


def _equally_long(columns: Columns) -> Columns:
    if len(set(map(len, columns.values()))) > 1:
        raise ValueError("its columns differ in length")
    return columns


def _check_size(file: TableFile, rows: int, columns: int) -> None:
    """A cell takes room even where the document leaves it out."""
    file.check_width(columns)
    file.content.check_growth(10 * rows * columns)


def _named(file: TableFile, names: list[str], rows: pa.Array) -> Columns:
    _check_size(file, len(rows), len(names))
    offsets = rows.offsets.to_numpy()
    is_odd = np.diff(offsets) != len(names)
    columns: Columns = {
        name: rows.values.take(pa.array(offsets[:-1] + place, mask=is_odd))
        for place, name in enumerate(names)
    }
    if is_odd.any():
        cells = pa.ListArray.from_arrays(offsets, rows.values.fill_null("null"))
        arrays = _joined("[", pc.binary_join(cells, ","), "]")
        columns[None] = without(arrays, pa.array(~is_odd))
    return columns


def _objects(columns: Columns) -> Iterator[pa.Array]:
    keys = {name: json.dumps(name) + ":" for name in columns if name is not None}
    step = 1 + 2**24 // (1 + len("".join(keys.values())))
    for start in range(0, max(map(len, columns.values())), step):
        part = {name: cells[start : start + step] for name, cells in columns.items()}
        pieces = [p for name in keys for p in (",", keys[name], part[name].fill_null("null"))]
        objects = _joined("{", *pieces[1:], "}")
        yield pc.coalesce(part[None], objects) if None in part else objects


def _lines(texts: pa.Array) -> bytes:
    return "".join(text + "\n" for text in texts.to_pylist()).encode()
