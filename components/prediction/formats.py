"""Batches as JSON Lines, CSV or Parquet. Each batch is encoded alone, and the pieces are joined."""

import json
from collections.abc import Callable, Iterable
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

# Backslashes first, since the other escapes add some.
_JSON_ESCAPED = ["\\", '"', *map(chr, range(32))]
_FORMULA = r"^[\t\r]|^\s*[=+@-]"
_PLAIN_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"


class Format(NamedTuple):
    encode: Callable[[pa.RecordBatch], bytes]
    join: Callable[[pa.Schema, Iterable[bytes], BinaryIO], None]


def json_objects(rows: pa.RecordBatch) -> pa.Array:
    """Each row as the text of a JSON object. A float has the fewest digits that identify it."""
    parts = []
    for index, name in enumerate(rows.schema.names):
        parts.append(f"{',' if index else '{'}{json.dumps(name, ensure_ascii=False)}:")
        parts.append(_json_values(rows.column(index)))
    return pc.binary_join_element_wise(
        *parts, "}", "", null_handling="replace", null_replacement="null"
    )


def struct_fields(column: pa.StructArray) -> pa.RecordBatch:
    """Not `from_struct_array`, which in pyarrow 10 ignores a slice."""
    return pa.RecordBatch.from_arrays(column.flatten(), [field.name for field in column.type])


def _json_values(column: pa.Array) -> pa.Array:
    if pa.types.is_struct(column.type):
        return json_objects(struct_fields(column))
    if pa.types.is_list(column.type):
        items = _json_values(column.values).fill_null("null")
        joined = pc.binary_join(pa.ListArray.from_arrays(column.offsets, items), ",")
        arrays = pc.binary_join_element_wise("[", joined, "]", "")
        return pc.if_else(column.is_valid(), arrays, pa.scalar(None, pa.string()))
    if not pa.types.is_string(column.type):
        return column.cast(pa.string())
    if pc.any(pc.match_substring_regex(column, r'[\\"\x00-\x1f]')).as_py():
        for character in _JSON_ESCAPED:
            column = pc.replace_substring(column, character, json.dumps(character)[1:-1])
    return pc.binary_join_element_wise('"', column, '"', "")


def _encode_jsonl(rows: pa.RecordBatch) -> bytes:
    lines = pa.ListArray.from_arrays([0, rows.num_rows], json_objects(rows))
    return pc.binary_join(lines, "\n")[0].as_buffer().to_pybytes() + b"\n"


def _join_jsonl(schema: pa.Schema, pieces: Iterable[bytes], file: BinaryIO) -> None:
    file.writelines(pieces)


def _as_spreadsheet_text(column: pa.Array) -> pa.Array:
    """Puts an apostrophe before whatever a spreadsheet would run as a formula."""
    if not pa.types.is_string(column.type):
        return column
    formula = pc.match_substring_regex(column, _FORMULA)
    if not pc.any(formula).as_py():
        return column
    formula = pc.and_not(formula, pc.match_substring_regex(column, _PLAIN_NUMBER))
    return pc.if_else(formula, pc.binary_join_element_wise("'", column, ""), column)


def _encode_csv(rows: pa.RecordBatch) -> bytes:
    columns = [
        _json_values(column) if pa.types.is_nested(column.type) else _as_spreadsheet_text(column)
        for column in rows.columns
    ]
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False)
    pyarrow.csv.write_csv(pa.RecordBatch.from_arrays(columns, rows.schema.names), sink, options)
    return sink.getvalue().to_pybytes()


def _join_csv(schema: pa.Schema, pieces: Iterable[bytes], file: BinaryIO) -> None:
    file.write(_encode_csv(pa.RecordBatch.from_pylist([{name: name for name in schema.names}])))
    file.writelines(pieces)


def _encode_parquet(rows: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.Table.from_batches([rows]), sink)
    return sink.getvalue().to_pybytes()


def _join_parquet(schema: pa.Schema, pieces: Iterable[bytes], file: BinaryIO) -> None:
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for piece in pieces:
            writer.write_table(pyarrow.parquet.ParquetFile(pa.BufferReader(piece)).read())


def for_bigquery(rows: pa.RecordBatch) -> bytes:
    """Parquet. A class or a feature may have a name that no field of a BigQuery record can."""
    columns = [_as_pairs(one) if pa.types.is_struct(one.type) else one for one in rows.columns]
    sink = pa.BufferOutputStream()
    table = pa.table(columns, rows.schema.names)
    pyarrow.parquet.write_table(table, sink, use_compliant_nested_type=True)
    return sink.getvalue().to_pybytes()


def _as_pairs(column: pa.StructArray) -> pa.Array:
    width, count = column.type.num_fields, len(column)
    names = pa.array([field.name for field in column.type]).take(np.tile(np.arange(width), count))
    values = np.column_stack([field.to_numpy() for field in column.flatten()]).ravel()
    pairs = pa.StructArray.from_arrays([names, pa.array(values)], ["name", "value"])
    return pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * width, pairs)


FORMATS = {
    ".jsonl": Format(_encode_jsonl, _join_jsonl),
    ".csv": Format(_encode_csv, _join_csv),
    ".parquet": Format(_encode_parquet, _join_parquet),
}
