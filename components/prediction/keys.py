"""The key of a file's row that has none."""

import pyarrow as pa
import pyarrow.compute as pc

from components.sources import is_bigquery
from components.sources.base import ROW_NUMBER, Chunk


def fallback_keys(chunk: Chunk, location: str) -> pa.Array:
    """Its number; in a folder or pattern, where numbers repeat, after its file's name."""
    numbers = chunk.rows.column(ROW_NUMBER).cast(pa.string())
    if chunk.file == location or is_bigquery(location):
        return numbers
    name = chunk.file.removeprefix(f"{location.rstrip('/')}/")
    return pc.binary_join_element_wise(name, numbers, ":")
