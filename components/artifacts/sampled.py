"""A column of sampled rows, in the form that tests of association need."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from modules.task.section import Kind


@dataclass(frozen=True, eq=False)
class Column:
    """Values as floats, with NaN for a missing one. Those without an order are numbered."""

    name: str
    values: np.ndarray
    ordered: bool
    is_time: bool = False

    @classmethod
    def of(cls, rows: pa.RecordBatch, name: str, kind: Kind) -> "Column":
        cells = rows.column(name)
        if kind in ("date", "timestamp"):
            cells = cells.cast(pa.timestamp("s")).cast(pa.int64())
        elif pa.types.is_nested(cells.type):
            cells = pa.array([str(cell) if cell else None for cell in cells.to_pylist()], "string")
        ordered = not pa.types.is_string(cells.type)
        numbers = cells if ordered else cells.dictionary_encode().indices
        values = numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return cls(name, values, ordered, kind in ("date", "timestamp"))

    @cached_property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @cached_property
    def codes(self) -> np.ndarray:
        """From 0, in the values' order. The missing value is the last."""
        return np.unique(self.values, return_inverse=True)[1]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes)

    @cached_property
    def ranks(self) -> np.ndarray:
        return (self.counts.cumsum() - self.counts / 2)[self.codes]

    def take(self, rows: np.ndarray) -> "Column":
        return Column(self.name, self.values[rows], self.ordered, self.is_time)

    @cached_property
    def variety(self) -> float:
        """The chance that two rows differ."""
        return float(1 - np.sum((self.counts / len(self.codes)) ** 2))

    def inequality(self, first: np.ndarray, second: np.ndarray) -> float:
        """How often these pairs of rows differ: 0 if never, and about 1 for random pairs."""
        if not len(first) or not self.variety:
            return 1.0
        return float(np.mean(self.codes[first] != self.codes[second]) / self.variety)

    def unlikeness(self, first: np.ndarray, second: np.ndarray) -> float:
        """As `inequality`, but numbers that are close in rank differ little."""
        if not (self.ordered and len(first) and self.variety):
            return self.inequality(first, second)
        return float(np.mean((self.ranks[first] - self.ranks[second]) ** 2) / 2 / self.ranks.var())


def joint_codes(columns: Sequence[np.ndarray]) -> np.ndarray:
    """One number for each combination of the columns' codes."""
    codes = columns[0]
    for column in columns[1:]:
        if codes.max(initial=0) == len(codes) - 1:
            break  # Every row is told apart already.
        codes = np.unique(codes * (column.max() + 1) + column, return_inverse=True)[1]
    return codes
