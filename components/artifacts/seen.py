"""Which rows a model was trained on, so that no score is ever taken on one of them.

A row is known by a fingerprint of its features and label, whatever its key, file or position. Two
rows can also be equal by chance, as births are. The training rows' own repeats say how often.
"""

import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from components.artifacts import splitting
from components.base import storage
from modules.task import Task

SEEN_FILE = "seen.npz"
# Beyond this many different rows, those with the lowest fingerprints stand for all: 4 MB.
MAX_FINGERPRINTS = 2**19
_NO_LIMIT = 2**64 - 1
# A whole table may have been repeated up to this many times.
_MOST_REPEATS = 5
# Rows that each recur this often are patterns of the population, and not copies of one record.
_PATTERN_ROWS = 10


def fingerprints(task: Task, rows: pa.RecordBatch) -> np.ndarray:
    return splitting.fingerprint(rows, list(task.learning_columns), seed=0)


def decoy_fingerprints(task: Task, rows: pa.RecordBatch) -> np.ndarray:
    """Of rows that nobody recorded: each column is shuffled on its own."""
    generator, names = np.random.default_rng(0), list(task.learning_columns)
    shuffled = [rows.column(name).take(generator.permutation(rows.num_rows)) for name in names]
    return fingerprints(task, pa.RecordBatch.from_arrays(shuffled, names))


@dataclass(frozen=True)
class RowSet:
    """Every fingerprint up to `limit`, ascending, with the number of rows that have it."""

    hashes: np.ndarray
    counts: np.ndarray
    limit: int = _NO_LIMIT

    @classmethod
    def of(cls, hashes: np.ndarray) -> "RowSet":
        return cls(*np.unique(hashes, return_counts=True))

    @classmethod
    def union(cls, sets: Iterable["RowSet"]) -> "RowSet":
        sets = [cls.of(np.empty(0, np.uint64)), *sets]
        limit = min(found.limit for found in sets)
        sets = [found.up_to(limit) for found in sets]
        hashes = np.concatenate([found.hashes for found in sets])
        order = np.argsort(hashes, kind="stable")  # Merges sorted runs in linear time.
        hashes, counts = hashes[order], np.concatenate([found.counts for found in sets])[order]
        starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)])
        joined = cls(hashes[starts], np.add.reduceat(counts, starts), limit)
        if len(starts) > MAX_FINGERPRINTS:
            return joined.up_to(int(joined.hashes[MAX_FINGERPRINTS - 1]))
        return joined

    @classmethod
    def read(cls, folder: str) -> "RowSet":
        with np.load(io.BytesIO(storage.read_bytes(storage.join(folder, SEEN_FILE)))) as saved:
            return cls(saved["hashes"], saved["counts"].astype(np.int64), int(saved["limit"]))

    def write(self, folder: str) -> None:
        content, counts = io.BytesIO(), self.counts.astype(np.min_scalar_type(self.rows))
        np.savez(content, hashes=self.hashes, counts=counts, limit=np.uint64(self.limit))
        storage.write_bytes(storage.join(folder, SEEN_FILE), content.getvalue())

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    def up_to(self, limit: int) -> "RowSet":
        end = np.searchsorted(self.hashes, np.uint64(limit), side="right")
        return RowSet(self.hashes[:end], self.counts[:end], min(limit, self.limit))

    def including(self, earlier: "RowSet | None") -> "RowSet":
        """A row that both have is one row, seen twice."""
        if earlier is None:
            return self
        others = ~self.holds(earlier.hashes)
        return RowSet.union(
            [self, RowSet(earlier.hashes[others], earlier.counts[others], earlier.limit)]
        )

    def holds(self, hashes: np.ndarray) -> np.ndarray:
        return among(hashes, self.hashes)

    def lacks(self, hashes: np.ndarray) -> np.ndarray:
        """Past the limit nothing is known, so no row there is certain to be new."""
        return (hashes <= np.uint64(self.limit)) & ~self.holds(hashes)

    def shared_with(self, other: "RowSet") -> tuple[int, int]:
        """How many of the other's rows are among these, and of how many that can be told."""
        other = other.up_to(self.limit)
        return int(other.counts[self.holds(other.hashes)].sum()), other.rows

    def has_copies_in(self, other: "RowSet") -> bool:
        """Whether more of the other's rows are among these than new rows would be by chance."""
        shared, rows = self.shared_with(other)
        if not shared:
            return False
        # Good and Turing: a new row is as likely to be unseen as a row here is to stand alone.
        alone = min(self.counts.min(), _MOST_REPEATS)
        chance = 1 - self.counts[self.counts == alone].sum() / self.rows
        spread = chance * (1 - chance)
        noise = 4 * math.sqrt(spread * (1 / rows + 2 / self.rows))
        return bool(shared / rows > chance + noise + 0.2 * spread)

    def repeats_records(self, other: "RowSet", decoys: "RowSet") -> bool:
        """Whether rows that both have are one record twice. Made-up rows would then match none."""
        shared = self.shared_with(other)[0]
        are_patterns = self.rows >= _PATTERN_ROWS * len(self.hashes)
        return not are_patterns and 20 * self.shared_with(decoys)[0] < shared


def among(hashes: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    if not len(ascending):
        return np.zeros(len(hashes), bool)
    return ascending[np.searchsorted(ascending, hashes).clip(max=len(ascending) - 1)] == hashes


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Each hash once, ascending."""
    return np.unique(np.concatenate([np.empty(0, np.uint64), *arrays]))
