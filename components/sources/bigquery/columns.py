"""A BigQuery table's columns: as Arrow sends them, and as a query must see them."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import pyarrow as pa
from sqlglot import exp

from components.sources.bigquery.sql import quoted
from components.sources.values.records import plain_name
from components.sources.values.typed import leaf_fields
from modules.task.source import SourceSection

# As the Storage Read API sends them. GEOGRAPHY and JSON are text.
_ARROW_TYPES = {
    "INTEGER": pa.int64(),
    "FLOAT": pa.float64(),
    "NUMERIC": pa.decimal128(38, 9),
    "BIGNUMERIC": pa.decimal256(76, 38),
    "BOOLEAN": pa.bool_(),
    "BYTES": pa.binary(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "DATETIME": pa.timestamp("us"),
    "TIMESTAMP": pa.timestamp("us", "UTC"),
    "INTERVAL": pa.month_day_nano_interval(),
    "RANGE": pa.struct([]),
}
_NUMBER, _MOMENT = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", r"\d{4}-\d\d?-\d\d?.*"
# For each type, the type in which a setting's text is compared with it, and the texts that can be.
_COMPARED = {
    "STRING": ("STRING", r"(?s).*"),
    "BOOLEAN": ("BOOL", r"(?i)true|false"),
    **dict.fromkeys(("INTEGER", "FLOAT", "NUMERIC", "BIGNUMERIC"), ("FLOAT64", _NUMBER)),
    **{name: (name, _MOMENT) for name in ("DATE", "DATETIME", "TIMESTAMP")},
}


def arrow_schema(columns: Iterable[Any]) -> pa.Schema:
    return pa.schema(map(_arrow_field, columns))


def leaves(schema: pa.Schema) -> pa.Schema:
    """With a RECORD's fields as the columns `parent.field`."""
    return pa.schema(leaf for field in schema for leaf in leaf_fields(field))


def cleaned(
    rows: str, columns: Sequence[Any], settings: SourceSection, mentioned: Collection[str]
) -> str:
    """The rows after `source.replace` and `source.nulls`, as a local query gets them.

    A column that the query does not mention is left to be cleaned when it is read.
    """
    names = set(map(str.casefold, mentioned))
    items = []
    for column in columns:
        value = f"_rows.{quoted(column.name)}"
        if column.name.casefold() in names and (
            (clean := _cleaned(column, column.name, value, settings)) != value
        ):
            items.append(f"{clean} AS {quoted(column.name)}")
    return f"SELECT * REPLACE ({', '.join(items)}) FROM ({rows}) AS _rows" if items else rows


def _cleaned(column: Any, name: str, value: str, settings: SourceSection) -> str:
    if column.mode == "REPEATED":
        return value
    if column.field_type == "RECORD":
        fields = {quoted(field.name): field for field in column.fields}
        items = {
            key: _cleaned(field, f"{name}.{field.name}", f"{value}.{key}", settings)
            for key, field in fields.items()
        }
        if all(item == f"{value}.{key}" for key, item in items.items()):
            return value
        return f"STRUCT({', '.join(f'{item} AS {key}' for key, item in items.items())})"
    if column.field_type not in _COMPARED:
        return value
    kind, pattern = _COMPARED[column.field_type]
    name = next((n for n in settings.named_columns if plain_name(n) == plain_name(name)), name)

    def literal(text: str) -> str:
        return exp.Literal.string(text).sql("bigquery")

    def matches(text: str) -> str:
        if kind == "STRING":
            return f"TRIM({value}) = {literal(text)}"
        return f"{value} = SAFE_CAST({literal(text)} AS {kind})"

    nulls = settings.nulls_of(name)
    rules = {**dict.fromkeys(nulls, ""), **settings.replace.get(name, {})}
    rules = {old: "" if new in nulls else new for old, new in rules.items()}
    rules = {old: new for old, new in rules.items() if re.fullmatch(pattern, old)}
    if not rules:
        return value
    keeps_type = all(re.fullmatch(pattern, new) for new in rules.values() if new)
    result = kind if keeps_type else "STRING"
    cases = [
        f"WHEN {matches(old)} THEN {f'CAST({literal(new)} AS {result})' if new else 'NULL'}"
        for old, new in rules.items()
    ]
    return f"CASE {' '.join(cases)} ELSE {value if keeps_type else f'CAST({value} AS STRING)'} END"


def _arrow_field(column: Any) -> pa.Field:
    if column.field_type == "RECORD":
        kind = pa.struct(map(_arrow_field, column.fields))
    else:
        kind = _ARROW_TYPES.get(column.field_type, pa.string())
    return pa.field(column.name, pa.list_(kind) if column.mode == "REPEATED" else kind)
