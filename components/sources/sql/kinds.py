"""The kind as which text must be read to enter a query like a typed column."""

import pyarrow as pa

from components.sources.values.arrays import is_list, is_numeric, is_text
from modules.task.section import Kind


def kind_of(stored: pa.DataType) -> Kind | None:
    if is_list(stored):
        items = kind_of(stored.value_type)
        return "vector" if items == "number" else None
    if is_text(stored):
        return "category"
    if is_numeric(stored):
        return "number"
    if pa.types.is_boolean(stored):
        return "boolean"
    if pa.types.is_date(stored):
        return "date"
    return "timestamp" if pa.types.is_timestamp(stored) else None
