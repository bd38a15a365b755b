"""From columns of any Arrow type, as files and queries give them, to canonical rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.sources.base import ROW_NUMBER, Chunk, Source, arrow_type
from components.sources.values.engine import one_array, over_values
from components.sources.values.records import Records, match_names
from components.sources.values.spellings import (
    CellKind,
    Doubt,
    Parsed,
    Spellings,
    booleans,
    composed,
    finite,
    holds,
    means_missing,
    total,
)
from modules.errors import InputError, suggestion
from modules.task import Task
from modules.task.section import Kind
from modules.task.source import SourceSection

MAX_FIELD_BYTES = 2**20
_TOO_LARGE = "is too large for a 32-bit float"
_EXPECTED = {
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "date": "a date, such as 2020-01-31",
    "timestamp": "a time, such as 2020-01-31 23:59:59",
}


def check_schema(source: Source, schema: pa.Schema, origin: str) -> None:
    """Refuses absent columns, and types that cannot convert, before any row is read."""
    for name, place in find_columns(source, schema.names, origin).items():
        kind, found = source.columns[name], schema.types[place]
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
    """Strings from a request as canonical columns, and why each bad row is bad, by index.

    No row lends its conventions to another, since the rows may come from different callers.
    `keys` keep their bytes.
    """
    converted = {}
    reasons: dict[int, str] = {}
    for name, cells in columns.items():
        parsed = Spellings(settings, learns=False).parse({name: cells}, kinds)[name]
        if parsed.doubt:
            doubtful = pc.is_in(pc.utf8_trim_whitespace(cells), parsed.doubt.values)
            _add_reasons(reasons, name, cells, doubtful, parsed.doubt.remedy)
        _add_failures(reasons, name, cells, parsed, kinds[name])
        if name not in keys:
            parsed = _canonical(parsed.values, kinds[name])
            _add_reasons(reasons, name, cells, parsed.failed, _TOO_LARGE)
        converted[name] = parsed.values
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
    """An absent key or carried column comes out as nulls."""
    header = list(records.columns)
    places = find_columns(source, header, records.file)
    records = replace(
        records, columns={name: records.columns[header[place]] for name, place in places.items()}
    )
    inputs = {
        name: column if _is_native(column.type, source.columns[name]) else as_text(column)
        for name, column in records.columns.items()
    }
    values, reasons = _parse(records, inputs, source.columns, spellings)
    columns, repeated = {}, repeated_columns(source.task)
    label = source.task.label if source.for_training else None
    for name, kind in source.columns.items():
        if name not in values:
            columns[name] = pa.nulls(len(records), arrow_type(kind))
            continue
        if name in repeated and kind == "category" and not (label and name == label.column):
            columns[name] = values[name]  # To the byte, so that predictions join back.
            continue
        parsed, problem = _canonical(values[name], kind), _TOO_LARGE
        if label and name == label.column and label.classes:
            parsed = _match_classes(parsed.values, label.classes)
            problem = f"is not one of label.classes ({', '.join(label.classes[:10])})"
        columns[name] = parsed.values
        _add_reasons(reasons, name, inputs[name], parsed.failed, problem)
    records = records.rejecting(reasons, columns)
    rows = pa.RecordBatch.from_pydict(
        {**records.columns, ROW_NUMBER: pa.array(records.numbers, pa.int64())}
    )
    return Chunk(chunk_id, records.file, rows, records.ordered_rejects, filtered)


def typed(records: Records, kinds: Mapping[str, CellKind], spellings: Spellings) -> Records:
    """A query's input: text is parsed as its kind, and other columns keep their own type."""
    inputs = {
        name: as_text(column) if is_text(column.type) else column
        for name, column in records.columns.items()
    }
    values, reasons = _parse(records, inputs, kinds, spellings)
    return records.rejecting(reasons, values)


def is_text(found: pa.DataType) -> bool:
    found = found.value_type if pa.types.is_dictionary(found) else found
    return found in (pa.string(), pa.large_string(), pa.null())


def as_text(column: pa.Array) -> pa.Array:
    """A whole float or decimal loses its `.0`, so that it names the category that 1 does."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type):
        return _canonical(column, "timestamp").values
    if pa.types.is_floating(column.type):
        column = finite(column)
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        integers = column.cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(whole, integers, column.cast(pa.string()))
    if pa.types.is_decimal(column.type):
        digits = over_values("SELECT cell::VARCHAR AS digits FROM cells", column)["digits"]
        return pc.replace_substring_regex(one_array(digits), r"\.0*$|(\.\d*[1-9])0+$", r"\1")
    return column.cast(pa.string())


def as_float64(column: pa.Array) -> pa.Array:
    """The numbers that a CSV export would show: a 32-bit 0.1 is 0.1, not 0.10000000149."""
    if pa.types.is_decimal(column.type):
        column = as_text(column)  # Arrow's own cast is off in the last digit.
    elif column.type == pa.float32() and total(pc.not_equal(pc.floor(column), column)):
        column = column.cast(pa.string())
    return column.cast(pa.float64(), safe=False)


def doubt_error(records: Records, name: str, doubt: Doubt) -> InputError:
    cells = pc.utf8_trim_whitespace(as_text(records.columns[name]))
    value = doubt.values[0].as_py()
    position = records.position(pc.index(cells, value).as_py())
    return InputError(f"{records.file}, {position}: {name} = '{value}' {doubt.remedy}")


def class_keys(labels: pa.Array) -> pa.Array:
    """Equal for spellings of one class: `Fail` and `FAIL `, or `1` and `1.0`."""
    lower = pc.utf8_lower(pc.utf8_trim_whitespace(composed(labels)))
    spaced = pc.replace_substring_regex(lower, r"[\s\pZ]+", " ")
    return pc.replace_substring_regex(spaced, r"^(-?\d+)[.,]0+$", r"\1")


def repeated_columns(task: Task) -> set[str]:
    return {task.key.column, *task.key.carry} - set(task.features.kinds)


def _parse(
    records: Records,
    inputs: Mapping[str, pa.Array],
    kinds: Mapping[str, CellKind],
    spellings: Spellings,
) -> tuple[dict[str, pa.Array], dict[int, str]]:
    """The columns with their text parsed, and the reason for each row that fails, by index."""
    texts = {name: column for name, column in inputs.items() if column.type == pa.string()}
    values = {
        name: finite(column) if pa.types.is_floating(column.type) else column
        for name, column in inputs.items()
    }
    reasons: dict[int, str] = {}
    kinds = {name: kinds.get(name, "text") for name in texts}
    for name, parsed in spellings.parse(texts, kinds).items():
        if parsed.doubt:
            raise doubt_error(records, name, parsed.doubt)
        values[name] = parsed.values
        _add_failures(reasons, name, texts[name], parsed, kinds[name])
    return values, reasons


def _add_failures(
    reasons: dict[int, str], name: str, cells: pa.Array, parsed: Parsed, kind: CellKind
) -> None:
    if cells.nbytes > MAX_FIELD_BYTES:
        long = pc.greater(pc.binary_length(cells), MAX_FIELD_BYTES)
        problem = f"is over the limit of {MAX_FIELD_BYTES:,} bytes for a field"
        _add_reasons(reasons, name, cells, long, problem)
    if parsed.failed is not None:
        _add_reasons(reasons, name, cells, parsed.failed, f"is not {_EXPECTED[kind]}")


def _add_reasons(
    reasons: dict[int, str], name: str, cells: pa.Array, failed: pa.Array | None, problem: str
) -> None:
    if failed is not None and total(failed):
        indices = pc.indices_nonzero(failed.fill_null(False))
        for index, cell in zip(indices.to_pylist(), cells.take(indices).to_pylist(), strict=True):
            reasons.setdefault(index, f"{name} = {str(cell)[:60]!r} {problem}")


def is_numeric(found: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(found) or pa.types.is_floating(found) or pa.types.is_decimal(found)
    )


def _is_moment(found: pa.DataType) -> bool:
    return bool(pa.types.is_date(found) or pa.types.is_timestamp(found))


def _is_native(found: pa.DataType, kind: Kind) -> bool:
    """Whether values of this type convert without going through text."""
    if kind == "number":
        return is_numeric(found) or found == pa.bool_()
    if kind == "boolean":
        return bool(found == pa.bool_())
    return kind in ("date", "timestamp") and _is_moment(found)


def _needed_cast(name: str, found: pa.DataType, kind: Kind) -> str | None:
    found = found.value_type if pa.types.is_dictionary(found) else found
    if is_text(found):
        return None
    if pa.types.is_list(found) or pa.types.is_large_list(found):
        return f"{name}[SAFE_OFFSET(0)] or ARRAY_TO_STRING({name}, ' ')"
    if pa.types.is_nested(found):
        return f"{name}.FIELD or TO_JSON_STRING({name})"
    if pa.types.is_decimal256(found):
        return f"CAST({name} AS {'FLOAT64' if kind == 'number' else 'STRING'})"
    if _is_moment(found):
        fits = kind not in ("number", "boolean")
        return None if fits else f"UNIX_SECONDS(CAST({name} AS TIMESTAMP))"
    if is_numeric(found) or found == pa.bool_():
        return f"TIMESTAMP_SECONDS({name})" if kind == "timestamp" else None
    if pa.types.is_time(found):
        return None if kind in ("category", "text") else f"EXTRACT(HOUR FROM {name})"
    return f"CAST({name} AS STRING)"


def _canonical(values: pa.Array, kind: Kind) -> Parsed:
    if kind == "number":
        numbers = as_float64(values)
        return Parsed(numbers, pc.is_inf(numbers.cast(pa.float32(), safe=False)))
    if kind in ("date", "timestamp"):
        # NumPy rounds down before 1970 too, and a zoned Arrow time is stored in UTC.
        moments = values.to_numpy(zero_copy_only=False)
        unit = "datetime64[D]" if kind == "date" else "datetime64[s]"
        values = pa.array(moments.astype(unit), mask=np.isnat(moments))
    text = composed(values.cast(pa.string()))
    if kind == "text" and holds(text, b"\r"):
        text = pc.replace_substring_regex(text, r"\r\n?", "\n")
    return Parsed(text)


def _match_classes(labels: pa.Array, classes: Sequence[str]) -> Parsed:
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
    return Parsed(matched.take(encoded.indices), failed.take(encoded.indices))
