"""Arrow's own types as the numbers and the text that a CSV export of them would hold."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from components.sources.values import times
from components.sources.values.arrays import finite, is_span, total
from components.sources.values.engine import one_array, over_values


def as_text(column: pa.Array) -> pa.Array:
    """A whole float or decimal loses its `.0`, so that it names the category that 1 does."""
    column = decoded(column)
    if pa.types.is_timestamp(column.type):
        return times.floored(column, "s").cast(pa.string())
    if pa.types.is_duration(column.type):
        column = times.seconds_of(column)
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
    """A 32-bit 0.1 is 0.1, not 0.10000000149. A duration or a time of day is its seconds."""
    if is_span(column.type):
        return times.seconds_of(column)
    if pa.types.is_decimal(column.type):
        column = as_text(column)  # Arrow's own cast is off in the last digit.
    elif column.type == pa.float32() and total(pc.not_equal(pc.floor(column), column)):
        column = column.cast(pa.string())
    return column.cast(pa.float64(), safe=False)


def decoded(column: pa.Array) -> pa.Array:
    """In a type that Arrow's functions take."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type == pa.float16():
        return pa.array(column.to_numpy(False).astype("float32"), from_pandas=True)
    return column


def leaf_fields(field: pa.Field) -> Iterator[pa.Field]:
    """A struct's fields are the columns `parent.field`."""
    if not pa.types.is_struct(field.type):
        yield field
        return
    for child in field.flatten():
        yield from leaf_fields(child)


def with_fields(columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """The columns, and after each struct its fields."""
    found = {}
    for name, column in columns.items():
        found[name] = column
        if pa.types.is_struct(column.type):
            children = zip(column.type, column.flatten(), strict=True)
            found |= with_fields({f"{name}.{field.name}": child for field, child in children})
    return found
