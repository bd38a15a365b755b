"""A table saved as one JSON value: the `orient` forms of pandas, and an API's answer."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson

from components.sources.table.content import Content
from modules.errors import InputError

# It is held in memory, at about ten times its size.
MAX_DOCUMENT_BYTES = 256 * 2**20

_Row = dict[str, Any]


def as_json_lines(content: Content, encoding: str) -> Content | None:
    """None if it is one line that is no such document."""
    data = bytearray()
    for block in content.blocks():
        data += block
        if len(data) > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{content.name}: one JSON value is over the limit of {MAX_DOCUMENT_BYTES:,} "
                "bytes. Write an array of objects, or one object on each line."
            )
    text = data.decode(encoding).removeprefix("\ufeff").strip()
    try:
        rows = _rows(orjson.loads(text), content.name)
        return content.rewritten(orjson.dumps(row) + b"\n" for row in rows)
    except ValueError as error:
        if "\n" not in text and len(text) < 2**16:
            return None
        raise InputError(f"{content.name}: this is no table ({error}). Export it again.") from None


def _rows(document: Any, file: str) -> Iterable[Any]:
    if isinstance(document, list) and document and _all(document, list):
        if not _all(document[0], str):
            return _named([f"column_{n + 1}" for n in range(len(document[0]))], document)
        return _named(document[0], document[1:])
    if not isinstance(document, dict):
        raise ValueError("it holds no objects")
    values, data = list(document.values()), document.get("data", ())
    if _all(document.get("columns"), (str, int)) and _all(data, list):
        return _labelled(document.get("index"), _named(document["columns"], data))
    if values and _all(values, dict):
        # The rows are along the side that is numbered, or else along the longer one.
        labels = list(dict.fromkeys(label for inner in values for label in inner))
        numbered = [all(map(str.isdigit, side)) for side in (document, labels)]
        if (numbered[0], len(document)) > (numbered[1], len(labels)):
            return _labelled(list(document), values)
        columns = (map(inner.get, labels) for inner in values)
        return _labelled(labels, _named(list(document), zip(*columns, strict=True)))
    if tables := [key for key, value in document.items() if _all(value, dict)]:
        if len(tables) > 1:
            raise InputError(f"{file}: it holds the tables {', '.join(tables[:5])}. Export one.")
        return list(document[tables[0]])
    if values and _all(values, list):
        return _named(list(document), zip(*values, strict=True))
    return [document]


def _all(values: Any, kind: type | tuple[type, ...]) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(v, kind) for v in values)


def _named(names: Sequence[Any], rows: Iterable[Sequence[Any]]) -> Iterator[Any]:
    """A row of another length stays an array, which is rejected."""
    names = list(map(str, names))
    return (dict(zip(names, row, strict=True)) if len(row) == len(names) else row for row in rows)


def _labelled(labels: Sequence[Any] | None, rows: Iterable[_Row]) -> Iterable[_Row]:
    """Row labels that are more than numbers become a column."""
    if not labels or all(str(label).isdigit() for label in labels):
        return rows
    return ({"index": label, **row} for label, row in zip(labels, rows, strict=True))
