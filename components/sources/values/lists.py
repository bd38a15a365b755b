"""Lists, taken apart into their items and put together again."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.sources.values.arrays import flags
from components.sources.values.engine import one_array, over_values

# After JSON come what pandas writes into a CSV cell: Python's ['a', 'b'], NumPy's ['a' 'b'] and
# [0.1 0.2]. Anything without brackets is a list of one.
_ITEMS = r"""
SELECT CASE
  WHEN NOT cell ^@ '[' THEN [cell]
  WHEN NOT json_valid(cell) THEN TRY_CAST(
    CASE WHEN regexp_matches(cell, '^\[[-+\d\s.enaif]*\]$')
      THEN regexp_replace(cell, '([^\s\[])\s+([^\s\]])', '\1,\2', 'g').regexp_replace(
        '([^\s\[])\s+([^\s\]])', '\1,\2', 'g')
      ELSE regexp_replace(cell, '([''"])\s+([''"])', '\1,\2', 'g')
    END AS VARCHAR[])
  WHEN regexp_matches(regexp_replace(cell[2:], '"(\\.|[^"\\])*"', '', 'g'), '[\[{]') THEN NULL
  ELSE json_extract_string(cell, '$[*]')
END AS items FROM cells
"""


class Items(NamedTuple):
    values: pa.Array
    # The row of each value, in ascending order.
    rows: np.ndarray


def lists_in(cells: pa.Array) -> pa.Array:
    """Text as lists of strings. Null where it is no list of plain values."""
    return one_array(over_values(_ITEMS, cells)["items"])


def items_of(lists: pa.Array) -> Items:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return Items(pc.list_flatten(lists), np.repeat(np.arange(len(lists)), lengths))


def rows_with(items: Items, mask: pa.Array, rows: int) -> np.ndarray:
    return np.bincount(items.rows[flags(mask)], minlength=rows) > 0


def as_sets(items: Items, rows: int) -> pa.Array:
    """Sorted, and without repeats or nulls, so that equal sets are equal lists."""
    known = items.values.drop_null()
    names = known.unique()
    names = names.take(pc.sort_indices(names))
    codes = pc.index_in(known, names).to_numpy()
    size = max(len(names), 1)
    pairs = np.unique(items.rows[flags(items.values.is_valid())] * size + codes)
    return as_lists(Items(names.take(pairs % size), pairs // size), rows)


def as_lists(items: Items, rows: int) -> pa.Array:
    """An empty list is null, as BigQuery does not tell the two apart."""
    lengths = np.bincount(items.rows, minlength=rows)
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    offsets = pa.array(starts, mask=np.append(lengths == 0, False))
    return pa.ListArray.from_arrays(offsets, items.values)
