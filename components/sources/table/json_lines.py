"""JSON Lines, with every value read as text, so that no line's types bind the others."""

import functools
import io
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.sources.table.table_file import MAX_ROW_BYTES, TableFile
from components.sources.values.engine import one_array, over_values
from components.sources.values.records import Records
from modules.errors import InputError
from modules.task.source import SourceSection

_IS_OBJECT = "SELECT cell ^@ '{' AND json_valid(cell) AS valid FROM cells"
_KEYS = "SELECT unnest(json_keys(cell)) AS name FROM cells"
_FIELDS = """
SELECT json_extract_string(cell, $paths) AS texts, json_type(cell, $paths) AS types FROM cells
"""


class JsonLinesFile(TableFile):
    """Its columns are the fields that any line has."""

    def __init__(self, name: str, path: str, settings: SourceSection) -> None:
        super().__init__(name, path, settings)
        with self.explaining_faults():
            lines = next((lines for lines in self._objects() if len(lines) or lines.rejects), None)
        if lines is not None and not len(lines):
            raise InputError(
                f"{name}: the lines are not JSON objects. Write one object on each line, with no "
                "array around them; `jq -c '.[]'` converts an array."
            )
        self.has_rows = lines is not None

    @functools.cached_property
    def schema(self) -> pa.Schema:
        names: dict[str, None] = {}
        with self.explaining_faults():
            for lines in self._objects():
                keys = over_values(_KEYS, lines.columns["line"])["name"].unique()
                names.update(dict.fromkeys(keys.to_pylist()))
                self.check_width(len(names))
        return pa.schema([(key, pa.string()) for key in names])

    def _pieces(self, places: Mapping[str, int]) -> Iterator[Records]:
        keys = [self.schema.field(place).name for place in places.values()]
        paths = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
        for lines in self._objects():
            columns = {}
            if paths:
                fields = over_values(_FIELDS, lines.columns["line"], paths=paths)
                texts = _as_typed(*(one_array(column).flatten() for column in fields.columns))
                for offset, name in enumerate(places):
                    columns[name] = texts.take(np.arange(offset, len(texts), len(paths)))
            yield replace(lines, columns=columns)

    def _objects(self) -> Iterator[Records]:
        line = number = 1
        with io.TextIOWrapper(self.open_bytes(), self.settings.encoding) as text:
            while block := text.read(MAX_ROW_BYTES):
                rest = text.readline(MAX_ROW_BYTES + 1)
                if len(rest) > MAX_ROW_BYTES:
                    raise self.long_row(line + block.count("\n"))
                if line == 1 and "\0" in block[:4]:
                    raise self.wrong_encoding()
                split = pc.split_pattern(pa.array([(block + rest).removesuffix("\n")]), "\n")
                lines = pc.utf8_trim(split.flatten(), " \t\ufeff")
                filled = pc.not_equal(lines, "").to_numpy(False)
                numbers, places = number + filled.cumsum() - 1, line + np.arange(len(lines))
                records = Records(self.name, {"line": lines}, numbers, places).where(filled)
                valid = over_values(_IS_OBJECT, records.columns["line"])["valid"].to_numpy()
                invalid = np.flatnonzero(~valid.astype(bool)).tolist()
                yield records.rejecting(dict.fromkeys(invalid, "the line is not a JSON object"))
                line, number = line + len(lines), number + filled.sum()


def _as_typed(texts: pa.Array, types: pa.Array) -> pa.Array:
    """Floats as a Parquet file's would read: 1.0 is `1`, and NaN is missing."""
    floats = pc.replace_substring_regex(texts, r"\.0$|^-?(NaN|Infinity)$", "")
    return pc.if_else(pc.equal(types, "DOUBLE"), floats, texts)
