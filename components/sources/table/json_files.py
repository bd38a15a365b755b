"""JSON objects, with every value read as text, so that no object's types bind the others."""

import contextlib
import functools
import io
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.sources.table import table_file, workers
from components.sources.table.content import Content
from components.sources.table.json_documents import Columns, read_document
from components.sources.table.json_layout import Layout, texts_of
from components.sources.table.table_file import MAX_ROW_BYTES, IndivisibleError, Span, TableFile
from components.sources.values.arrays import cut, flags, total
from components.sources.values.engine import one_array, over_values
from components.sources.values.records import Records, plain_name
from modules.errors import InputError
from modules.task.source import SourceSection

# An object that is deeper, or has more fields, is a document or a map, and stays one column.
_MAX_DEPTH = 5
_MAX_NESTED_FIELDS = 500
_ARRAY = re.compile(r"\[\s*[{\]]")
_INDENTED_OBJECTS = re.compile(r"\{ *\n.*?\n\}\s*\{", re.S)
# The first line is an object with more after it, or the second is one.
_LINES = re.compile(r"$|\{.*\}[ \t]*\n\s*\S|[^\[].*\n\s*\{.*\}[ \t]*(\n|$)")
_OBJECTS = "SELECT cell ^@ '{' AND json_valid(cell) AS valid FROM cells"
_TOP_KEYS = "SELECT DISTINCT [json_keys(cell)] AS keys FROM cells WHERE json_valid(cell)"
_KEYS = "SELECT DISTINCT json_keys(cell, $paths) AS keys FROM cells WHERE json_valid(cell)"
_VALUES = "SELECT json_extract(cell, $paths) AS found FROM cells"

# The keys that lead to a value.
_Path = tuple[str, ...]
# The keys of the objects at each path, in the order in which they first occur.
_Children = dict[_Path, dict[str, None]]


class JsonFile(TableFile):
    """Its columns are the fields that any object has.

    A nested object is read as its fields, and also as its own text if `whole` names it.
    """

    def __init__(self, content: Content, settings: SourceSection, whole: Collection[str]) -> None:
        super().__init__(content, settings)
        self._whole = set(map(plain_name, whole))
        with self.explaining_faults(), io.TextIOWrapper(content.open(), settings.encoding) as text:
            start = text.read(2 * MAX_ROW_BYTES).removeprefix("\ufeff").lstrip()
        if "\0" in start[:4]:
            raise self.wrong_encoding()
        self._is_array = bool(_ARRAY.match(start))
        self._is_lines = not (self._is_array or _INDENTED_OBJECTS.match(start))
        self._is_document = self._is_lines and content.suffix == ".json" and not _LINES.match(start)
        self.has_row_lines = self._is_lines and not self._is_document
        self._document: Columns = {}
        self._layouts: dict[tuple[int, ...], Layout | None] = {}
        self.has_rows = not re.fullmatch(r"[\s\[\]]*", start)

    def _fields(self) -> list[pa.Field]:
        return [pa.field(".".join(path), pa.string()) for path in self._paths]

    @functools.cached_property
    def _paths(self) -> list[_Path]:
        found = read_document(self) if self._is_document else None
        if isinstance(found, dict):
            self._document = found
            return [(str(name),) for name in found]
        if found:
            self.content = found
            self.settings = self.settings.model_copy(update={"encoding": "utf-8"})
        is_large = self.content.size > table_file.SPAN_BYTES and not self._is_document
        by_workers = is_large and workers.can_read(self.name)
        children = self._children_by_workers() if by_workers else self._children()
        if self.has_rows and not children[()]:
            raise InputError(
                f"{self.name}: there are no JSON objects in it. Write an array of objects, or one "
                "object on each line."
            )
        return list(self._leaves(children, ()))

    def _children(self) -> _Children:
        children: _Children = {(): {}}
        for objects in self._objects():
            if not self._layout(objects, children[()]):
                self._add_keys(children, objects.columns["text"])
        return children

    def _children_by_workers(self) -> _Children:
        scan = functools.partial(_children_of, self.name, self.settings)
        spans: list[Span | None] = [*self.spans()]
        children: _Children = {}
        for found in workers.mapped(scan, spans or [None], self.name):
            for path, keys in found.items():
                children.setdefault(path, {}).update(keys)
        return children

    def _layout(self, objects: Records, keys: Collection[str]) -> Layout | None:
        """Found once for each block, unless the block has grown since."""
        texts = objects.columns["text"]
        block = (*objects.places[:1], texts.nbytes)
        self._layouts[block] = self._layouts.get(block) or Layout.of(texts, keys)
        return self._layouts[block]

    def _add_keys(self, children: _Children, texts: pa.Array) -> None:
        parents: list[_Path] = [()]
        while parents and len(texts):
            if parents[0]:
                found = over_values(_KEYS, texts, paths=list(map(_pointer, parents)))
            else:
                found = over_values(_TOP_KEYS, texts)
            lists = one_array(found["keys"]).flatten()
            for place, parent in enumerate(parents):
                keys = lists.take(np.arange(place, len(lists), len(parents))).flatten().unique()
                known = children.setdefault(parent, {})
                if not parent or len(known) <= _MAX_NESTED_FIELDS:
                    known.update(dict.fromkeys(keys.to_pylist()))
            self.check_width(len(children[()]))
            texts = texts.filter(pc.match_substring_regex(texts, r":\s*\{"))
            parents = [
                (*parent, key)
                for parent in parents
                if not parent or _has_fields(children, parent)
                for key in children[parent]
            ]

    def _leaves(self, children: _Children, parent: _Path) -> Iterator[_Path]:
        for key in children[parent]:
            path = (*parent, key)
            if not _has_fields(children, path) or plain_name(".".join(path)) in self._whole:
                yield path
            if _has_fields(children, path):
                yield from self._leaves(children, path)

    def _pieces(self, places: Mapping[str, int]) -> Iterator[Records]:
        paths = [self._paths[place] for place in places.values()]
        if self._document:
            numbers = np.arange(max(map(len, self._document.values()))) + 1
            columns = [texts_of(self._document[path[0]]) for path in paths]
            named = dict(zip(places, columns, strict=True))
            yield Records(self.name, named, numbers, numbers, "record")
            return
        for objects in self._objects():
            layout = self._layout(objects, {path[0] for path in self._paths})
            if layout:
                keys = [None if path[1:] else path[0] for path in paths]
                columns = layout.columns(objects.columns["text"], keys)
            else:
                valid = over_values(_OBJECTS, objects.columns["text"])["valid"].to_numpy()
                invalid = np.flatnonzero(~valid.astype(bool)).tolist()
                reason = f"the {objects.unit} is not a JSON object"
                objects = objects.rejecting(dict.fromkeys(invalid, reason))
                columns = _columns(objects.columns["text"], paths)
            yield replace(objects, columns=dict(zip(places, columns, strict=True)))

    def _objects(self) -> Iterator[Records]:
        """The text of each, which may not be valid."""
        unit = "line" if self.has_row_lines else "record"
        place, number = self.span.first_line, self.span.first_row
        for texts in self._lines() if self._is_lines else self._between_braces():
            filled = flags(pc.not_equal(texts, ""))
            numbers, places = number + filled.cumsum() - 1, place + np.arange(len(texts))
            yield Records(self.name, {"text": texts}, numbers, places, unit).where(filled)
            place, number = place + len(texts), number + filled.sum()

    def _lines(self) -> Iterator[pa.Array]:
        for block in self.text_blocks():
            data = block.encode()
            ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
            yield pc.utf8_trim(cut(data, ends), " \t\n\ufeff")

    def _between_braces(self) -> Iterator[pa.Array]:
        """Streams the outermost objects. DuckDB could too, but only from a file, and slower."""
        rest, size, count = b"", 0, 0
        with io.TextIOWrapper(self.content.open(), self.settings.encoding) as text:
            while block := text.read(MAX_ROW_BYTES):
                data = rest + block.encode()
                edges = _object_edges(data)
                parts = cut(data, edges)
                gaps, texts = (parts.take(np.arange(at, len(parts), 2)) for at in (0, 1))
                if total(pc.match_substring_regex(gaps.unique(), r"[^\s,\[\]\x{feff}]")):
                    raise self._broken(count, "the array holds something other than objects")
                rest, size = data[edges[-1] if len(edges) else 0 :], size + len(block)
                if len(rest) > 2 * MAX_ROW_BYTES:
                    raise self._broken(count, f"a row is over the limit of {MAX_ROW_BYTES:,} bytes")
                self.content.check_growth(size)
                count += len(texts)
                yield texts
        if re.sub(rb"[\s,]", b"", rest) != (b"]" if self._is_array else b""):
            raise self._broken(count, "the JSON is damaged or cut short")

    def _broken(self, count: int, cause: str) -> InputError:
        return InputError(f"{self.name}, after record {count}: {cause}. Export it again.")


def _children_of(name: str, settings: SourceSection, span: Span | None) -> _Children:
    with contextlib.ExitStack() as stack:
        file = JsonFile(Content(name, stack), settings, ())
        if span:
            with contextlib.suppress(IndivisibleError):
                file.narrow(span)
        with file.explaining_faults():
            return file._children()


def _has_fields(children: _Children, path: _Path) -> bool:
    return len(path) < _MAX_DEPTH and 0 < len(children.get(path, ())) <= _MAX_NESTED_FIELDS


def _pointer(path: _Path) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)


def _object_edges(data: bytes) -> np.ndarray:
    """Where each whole outermost object starts and ends, in turn."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    codes = np.frombuffer(data, np.uint8)
    braces = np.flatnonzero((codes == ord("{")) | (codes == ord("}")))
    braces = braces[np.searchsorted(np.flatnonzero(codes == ord('"')), braces) % 2 == 0]
    opens = codes[braces] == ord("{")
    depths = np.where(opens, 1, -1).cumsum()
    edges = (braces + ~opens)[depths == opens]
    return np.asarray(edges[: len(edges) // 2 * 2])


def _columns(objects: pa.Array, paths: list[_Path]) -> list[pa.Array]:
    if not paths:
        return []
    found = over_values(_VALUES, objects, paths=list(map(_pointer, paths)))["found"]
    texts = texts_of(one_array(found).flatten())
    return [texts.take(np.arange(place, len(texts), len(paths))) for place in range(len(paths))]
