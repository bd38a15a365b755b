"""Small operations on Arrow arrays that every reader needs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NO_TEXT = pa.scalar(None, pa.string())


def total(counts: pa.Array) -> int:
    """Also of a mask, whose own `true_count` can crash pyarrow 10."""
    return int(pc.sum(counts).as_py() or 0)


def holds(strings: pa.Array, *characters: bytes) -> bool:
    """Whether any value has one of them: one search of the bytes, not one for each value."""
    _, offsets, data = strings.buffers()
    if not len(strings) or data is None:
        return False
    ends = memoryview(offsets).cast("B")[: 4 * (strings.offset + len(strings) + 1)].cast("i")
    content = data[ends[strings.offset] : ends[-1]].to_pybytes()
    return any(character[:1] in content and character in content for character in characters)


def decoded_size(column: pa.Array) -> int:
    """A dictionary holds a long text once, however many rows repeat it."""
    if pa.types.is_dictionary(column.type) and column.type.value_type == pa.string():
        return 4 * len(column) + total(pc.binary_length(column.dictionary).take(column.indices))
    return int(column.nbytes)


def cut(data: bytes | pa.Buffer, ends: np.ndarray) -> pa.Array:
    """UTF-8 as consecutive strings, without a copy."""
    offsets = pa.py_buffer(np.concatenate([[0], ends]).astype(np.int32))
    return pa.StringArray.from_buffers(len(ends), offsets, pa.py_buffer(data))


def without(values: pa.Array, unwanted: pa.Array) -> pa.Array:
    """Null wherever the mask is true."""
    if not total(unwanted):
        return values
    return pc.if_else(unwanted.fill_null(False), pa.scalar(None, values.type), values)


def finite(numbers: pa.Array) -> pa.Array:
    return without(numbers, pc.invert(pc.is_finite(numbers)))


def groups(cells: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """What each named group matched. Null where it, or the whole pattern, matched nothing."""
    found = pc.extract_regex(cells, pattern)
    parts = zip(found.type, found.flatten(), strict=True)
    return {field.name: without(part, pc.equal(part, "")) for field, part in parts}


def flags(mask: pa.Array) -> np.ndarray:
    """A mask for NumPy, false where it is null."""
    return np.asarray(mask.fill_null(False).to_numpy(zero_copy_only=False))


def is_list(found: pa.DataType) -> bool:
    checks = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(check(found) for check in checks)


def is_numeric(found: pa.DataType) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(check(found) for check in checks)


def is_text(found: pa.DataType) -> bool:
    found = found.value_type if pa.types.is_dictionary(found) else found
    return str(found) in ("string", "large_string", "string_view", "null")


def is_moment(found: pa.DataType) -> bool:
    return bool(pa.types.is_date(found) or pa.types.is_timestamp(found))


def is_span(found: pa.DataType) -> bool:
    """A duration or a time of day, both of which read as seconds."""
    return bool(pa.types.is_duration(found) or pa.types.is_time(found))
