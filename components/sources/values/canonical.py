"""From columns of any Arrow type, as files, queries and requests give them, to canonical rows."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.sources.base import ITEM_KINDS, ROW_NUMBER, Chunk, Source, arrow_type
from components.sources.values import lists, times
from components.sources.values.arrays import (
    finite,
    flags,
    holds,
    is_list,
    is_moment,
    is_numeric,
    is_span,
    is_text,
    total,
    without,
)
from components.sources.values.records import Records, match_names, plain_name
from components.sources.values.spellings import (
    CellKind,
    Doubt,
    Parsed,
    Spellings,
    booleans,
    composed,
    means_missing,
)
from components.sources.values.typed import as_float64, as_text, decoded, leaf_fields, with_fields
from components.sources.values.units import unit_in
from modules.errors import InputError, suggestion
from modules.task import Task
from modules.task.section import Kind
from modules.task.source import SourceSection

MAX_FIELD_BYTES = 2**20
_EXPECTED = {
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "date": "a date, such as 2020-01-31",
    "timestamp": "a time, such as 2020-01-31 23:59:59",
    "categories": 'a list of categories, such as ["a", "b"]',
    "vector": "a list of numbers without gaps, such as [0.5, 2]",
}


def check_schema(source: Source, schema: pa.Schema, origin: str) -> None:
    """Refuses absent columns, and types that cannot convert, before any row is read."""
    structs = [field for field in schema if pa.types.is_struct(field.type)]
    fields = [*schema, *(leaf for field in structs for leaf in leaf_fields(field))]
    for name, place in find_columns(source, [field.name for field in fields], origin).items():
        kind, found = source.columns[name], fields[place].type
        if cast := _needed_cast(name, found, kind):
            raise InputError(
                f"{origin}: column '{name}' has the type {found}, which cannot be read as a "
                f"{kind}. Convert it in source.query, for example with {cast}."
            )


def canonical_chunk(
    source: Source, batch: pa.RecordBatch, *, chunk_id: str, origin: str, first_row: int = 1
) -> Chunk:
    """A natively typed batch as canonical rows, with a reject for each that does not convert."""
    check_schema(source, batch.schema, origin)
    records = Records.of_batch(origin, batch, first_row)
    return to_chunk(source, records, Spellings(source.task.source), chunk_id)


def canonical_columns(
    columns: Mapping[str, pa.Array],
    kinds: Mapping[str, Kind],
    settings: SourceSection,
    keys: Collection[str] = (),
) -> tuple[dict[str, pa.Array], dict[int, str]]:
    """Columns from requests as canonical ones, and why each bad row is bad, by index.

    No row lends its conventions to another, since the rows may come from different callers.
    `keys` keep their bytes.
    """
    converted = {}
    reasons: dict[int, str] = {}
    for name, cells in columns.items():
        spellings = Spellings(settings, learns=False)
        parsed = _parse({name: cells}, kinds, spellings, reasons)[name]
        if parsed.doubt:
            _add_reasons(reasons, name, cells, parsed.doubt.cells, parsed.doubt.remedy)
        converted[name] = _canonical(name, parsed.values, kinds[name], reasons, name in keys)
    return converted, reasons


def find_columns(source: Source, header: Sequence[str], origin: str) -> dict[str, int]:
    """The place in the header of each of the source's columns. Only keys may be absent."""
    task = source.task
    places = match_names(source.columns, header, task.source.aliases, origin)
    optional = repeated_columns(task)
    if source.for_training:
        optional -= {*task.split.columns, task.label.column}
    require(set(source.columns) - optional, places, header, origin)
    return places


def require(
    needed: Iterable[str],
    places: Mapping[str, int],
    header: Sequence[str],
    origin: str,
    remedy: str = "Add the column, or list its header in source.aliases.",
) -> None:
    if absent := sorted(set(needed) - set(places)):
        unused = [name for place, name in enumerate(header) if place not in places.values()]
        others = f" (nor {', '.join(map(repr, absent[1:6]))})" if absent[1:] else ""
        hint = f" {suggestion(absent[0], unused)}" if unused else ""
        raise InputError(f"{origin}: there is no column '{absent[0]}'{others}.{hint} {remedy}")


def to_chunk(
    source: Source, records: Records, spellings: Spellings, chunk_id: str, filtered: int = 0
) -> Chunk:
    return as_chunk(canonical_records(source, records, spellings), chunk_id, filtered)


def as_chunk(records: Records, chunk_id: str, filtered: int) -> Chunk:
    rows = pa.RecordBatch.from_pydict(
        {**records.columns, ROW_NUMBER: pa.array(records.numbers, pa.int64())}
    )
    return Chunk(chunk_id, records.file, rows, records.ordered_rejects, filtered)


def canonical_records(source: Source, records: Records, spellings: Spellings) -> Records:
    """An absent key or carried column comes out as nulls."""
    given = with_fields(records.columns)
    header = list(given)
    places = find_columns(source, header, records.file)
    records = replace(records, columns={name: given[header[at]] for name, at in places.items()})
    reasons: dict[int, str] = {}
    values = _certain(records, _parse(records.columns, source.columns, spellings, reasons))
    columns, repeated = {}, repeated_columns(source.task)
    label = source.task.label if source.for_training else None
    for name, kind in source.columns.items():
        if name not in values:
            columns[name] = pa.nulls(len(records), arrow_type(kind))
            continue
        is_label = label is not None and name == label.column
        is_key = name in repeated and not is_label
        columns[name] = _canonical(name, values[name], kind, reasons, is_key)
        if label and is_label and label.classes:
            columns[name] = match_classes(name, columns[name], label.classes, reasons)
    return records.rejecting(reasons, columns)


def typed(records: Records, kinds: Mapping[str, CellKind], spellings: Spellings) -> Records:
    """A query's input: text is parsed as its kind, and other columns keep their own type."""
    reasons: dict[int, str] = {}
    kept, parsed_as = {}, {}
    for name, column in records.columns.items():
        kind = kinds.get(name, "text")
        if is_text(column.type):
            parsed_as[name] = kind
        elif name in spellings.settings.replace and not pa.types.is_nested(column.type):
            parsed_as[name] = "number" if kind == "text" and is_numeric(column.type) else kind
        else:
            kept[name] = _without_nulls(name, column, spellings)
    texts = {name: as_text(records.columns[name]) for name in parsed_as}
    values = kept | _certain(records, _parse(texts, parsed_as, spellings, reasons))
    return records.rejecting(reasons, {name: values[name] for name in records.columns})


def doubt_error(place: str, name: str, value: str, doubt: Doubt) -> InputError:
    return InputError(f"{place}: {name} = '{value.strip()}' {doubt.remedy}")


def class_keys(labels: pa.Array) -> pa.Array:
    """Equal for spellings of one class: `Fail` and `FAIL `, or `1` and `1.0`."""
    lower = pc.utf8_lower(pc.utf8_trim_whitespace(composed(labels)))
    spaced = pc.replace_substring_regex(lower, r"[\s\pZ]+", " ")
    return pc.replace_substring_regex(spaced, r"^(-?\d+)[.,]0+$", r"\1")


def repeated_columns(task: Task) -> set[str]:
    return {task.key.column, *task.key.carry} - set(task.features.kinds)


def _parse(
    columns: Mapping[str, pa.Array],
    kinds: Mapping[str, CellKind],
    spellings: Spellings,
    reasons: dict[int, str],
) -> dict[str, Parsed]:
    """The one way from any column to values of its kind. Adds the rows that fail to `reasons`."""
    parsed, texts = {}, {}
    for name, column in columns.items():
        column = decoded(column)
        if kinds[name] in ITEM_KINDS:
            parsed[name] = _parse_lists(name, column, kinds[name], spellings)
        elif _is_native(column.type, kinds[name]) and name not in spellings.settings.replace:
            parsed[name] = Parsed(_without_nulls(name, column, spellings))
        else:
            texts[name] = as_text(column)
    parsed |= spellings.parse(texts, kinds)
    for name, column in columns.items():
        cells = texts.get(name, column)
        if cells.type == pa.string() and cells.nbytes > MAX_FIELD_BYTES:
            long = pc.greater(pc.binary_length(cells), MAX_FIELD_BYTES)
            problem = f"is over the limit of {MAX_FIELD_BYTES:,} bytes for a field"
            _add_reasons(reasons, name, cells, long, problem)
        if parsed[name].failed is not None:
            explain = _explainer(name, kinds[name], spellings.units.get(name))
            _add_reasons(reasons, name, cells, parsed[name].failed, explain)
    return parsed


def _parse_lists(name: str, column: pa.Array, kind: CellKind, spellings: Spellings) -> Parsed:
    """Each item is read as a cell of its own would be."""
    rows = len(column)
    failed = np.zeros(rows, bool)
    if not is_list(column.type):
        cells = spellings.trimmed(name, as_text(column))
        column = lists.lists_in(cells)
        failed = flags(pc.and_(cells.is_valid(), column.is_null()))
    items = lists.items_of(column)
    # Inside a list the comma separates items, so the decimal mark is the point.
    inner = Spellings(spellings.settings.model_copy(update={"decimal": "."}), learns=False)
    parsed = _parse({name: items.values}, {name: ITEM_KINDS[kind]}, inner, {})[name]
    if kind == "categories":
        sets = lists.as_sets(items._replace(values=composed(parsed.values)), rows)
        return Parsed(sets, pa.array(failed))
    # The model takes a vector as float32, so a 32-bit item needs no shorter spelling.
    is_narrow = parsed.values.type == pa.float32()
    numbers = parsed.values.cast(pa.float64()) if is_narrow else as_float64(parsed.values)
    known = lists.rows_with(items, numbers.is_valid(), rows)
    failed = failed | (known & lists.rows_with(items, numbers.is_null(), rows))
    failed |= lists.rows_with(items, _too_large(numbers), rows)
    if parsed.failed is not None:
        failed |= lists.rows_with(items, parsed.failed, rows)
    kept = (known & ~failed)[items.rows]
    vectors = lists.as_lists(lists.Items(numbers.filter(pa.array(kept)), items.rows[kept]), rows)
    return Parsed(vectors, pa.array(failed))


def _without_nulls(name: str, column: pa.Array, spellings: Spellings) -> pa.Array:
    """Of a column that keeps its type."""
    column = decoded(column)
    if column.type == pa.bool_() and spellings.settings.nulls_of(name):
        return without(column, spellings.trimmed(name, as_text(column)).is_null())
    column = finite(column) if pa.types.is_floating(column.type) else column
    return spellings.without_codes(name, column)


def _certain(records: Records, parsed: Mapping[str, Parsed]) -> dict[str, pa.Array]:
    for name, (_, _, doubt) in parsed.items():
        if doubt:
            index = int(flags(doubt.cells).argmax())
            place = f"{records.file}, {records.position(index)}"
            raise doubt_error(place, name, records.columns[name][index].as_py(), doubt)
    return {name: found.values for name, found in parsed.items()}


def _explainer(name: str, kind: CellKind, unit: str | None) -> Callable[[str], str]:
    """Says why a cell does not convert. Rows may all fail, so each shape is looked at once."""
    shapes: dict[str, str | None] = {}

    def explain(cell: str) -> str:
        if kind in ("date", "timestamp") and re.fullmatch(r"\d{5}([.,]\d+)?", cell):
            return "looks like a spreadsheet's day number. Format the column as dates, and save it"
        if kind != "number":
            return f"is not {_EXPECTED[kind]}"
        if unit:
            return f"is not a number in the unit of the column's other values, '{unit}'"
        shape = re.sub(r"\d+", "1", cell)
        if shape not in shapes and len(shapes) < 20:
            shapes[shape] = unit_in(cell)
        if found := shapes.get(shape):
            setting = f"source.units = {_toml({name: found})}"
            return f"is not a plain number. If the whole column has this unit, set {setting}"
        return "is not a number"

    return explain


def _toml(table: Mapping[str, object]) -> str:
    return json.dumps(table, ensure_ascii=False, separators=(", ", " = "))


def _add_reasons(
    reasons: dict[int, str],
    name: str,
    cells: pa.Array,
    failed: pa.Array | None,
    problem: str | Callable[[str], str],
) -> None:
    if failed is not None and total(failed):
        indices = pc.indices_nonzero(failed.fill_null(False))
        for index, cell in zip(indices.to_pylist(), cells.take(indices).to_pylist(), strict=True):
            shown = str(cell)[:60]
            cause = problem if isinstance(problem, str) else problem(shown)
            reasons.setdefault(index, f"{name} = {shown!r} {cause}")


def _is_native(found: pa.DataType, kind: CellKind) -> bool:
    """Whether values of this type convert without going through text."""
    if kind == "number":
        return is_numeric(found) or is_span(found) or found == pa.bool_()
    if kind == "boolean":
        return bool(found == pa.bool_())
    return kind in ("date", "timestamp") and is_moment(found)


def _needed_cast(name: str, found: pa.DataType, kind: Kind) -> str | None:
    found = found.value_type if pa.types.is_dictionary(found) else found
    if is_text(found):
        return None
    if kind in ITEM_KINDS:
        item = found.value_type if is_list(found) else found
        cast = _needed_cast("item", item, ITEM_KINDS[kind])
        return cast and f"ARRAY(SELECT {cast} FROM UNNEST({name}) AS item)"
    if is_list(found):
        return f"{name}[SAFE_OFFSET(0)], or give it the kind categories or vector"
    if pa.types.is_nested(found):
        return f"{name}.FIELD or TO_JSON_STRING({name})"
    if pa.types.is_decimal256(found):
        return f"CAST({name} AS {'FLOAT64' if kind == 'number' else 'STRING'})"
    if is_moment(found):
        fits = kind not in ("number", "boolean")
        return None if fits else f"UNIX_SECONDS(CAST({name} AS TIMESTAMP))"
    if is_numeric(found) or found == pa.bool_():
        return f"TIMESTAMP_SECONDS({name})" if kind == "timestamp" else None
    if is_span(found) and kind in ("number", "category", "text"):
        return None
    return f"CAST({name} AS STRING)"


def _too_large(numbers: pa.Array) -> pa.Array:
    """For the model, which computes in float32."""
    return pc.is_inf(numbers.cast(pa.float32(), safe=False))


def _canonical(
    name: str, values: pa.Array, kind: Kind, reasons: dict[int, str], is_key: bool
) -> pa.Array:
    # A key stays the same to the byte, so that predictions join back.
    if kind in ITEM_KINDS or (is_key and kind == "category"):
        return values
    if kind == "number":
        numbers = as_float64(values)
        _add_reasons(reasons, name, values, _too_large(numbers), "is too large for a 32-bit float")
        return numbers
    if kind in ("date", "timestamp"):
        values = times.dates_of(values) if kind == "date" else times.floored(values, "s")
    text = composed(values.cast(pa.string()))
    if kind == "text" and holds(text, b"\r"):
        return pc.replace_substring_regex(text, r"\r\n?", "\n")
    return text


def match_classes(
    name: str, labels: pa.Array, classes: Sequence[str], reasons: dict[int, str]
) -> pa.Array:
    encoded, declared = labels.dictionary_encode(), pa.array(classes, pa.string())
    distinct = encoded.dictionary
    found = pc.coalesce(
        pc.index_in(distinct, declared), pc.index_in(class_keys(distinct), class_keys(declared))
    )
    truths = booleans(declared)
    if len(classes) == 2 and set(truths.to_pylist()) == {True, False}:
        found = pc.coalesce(found, pc.index_in(booleans(distinct), truths))
    matched = declared.take(found)
    failed = pc.and_not(found.is_null(), means_missing(distinct))

    by_plain_name = {plain_name(known): known for known in classes}

    def explain(cell: str) -> str:
        near = by_plain_name.get(plain_name(cell), "CLASS")
        return (
            f"is not one of label.classes ({', '.join(classes[:10])}). If it means one of them, "
            f"set source.replace = {_toml({name: {cell: near}})}"
        )

    _add_reasons(reasons, name, labels, failed.take(encoded.indices), explain)
    return matched.take(encoded.indices)
