"""Rows on their way from a file or a query to a chunk, each knowing where it came from."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from components.sources.base import CHUNK_BYTES, CHUNK_ROWS, Reject
from components.sources.values.arrays import decoded_size
from modules.errors import InputError

MAX_REJECT_TEXT = 1000
Piece = TypeVar("Piece")


@dataclass(frozen=True)
class Records:
    file: str
    columns: Mapping[str, pa.Array]
    # Each row's number among the file's rows, and the line (or other `unit`) where it starts.
    numbers: np.ndarray
    places: np.ndarray
    unit: str = "line"
    # By row number.
    rejects: Mapping[int, Reject] = field(default_factory=dict)

    @classmethod
    def of_batch(
        cls, file: str, batch: pa.RecordBatch, first_row: int, unit: str = "row"
    ) -> "Records":
        numbers = np.arange(first_row, first_row + batch.num_rows)
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        return cls(file, columns, numbers, numbers, unit)

    @classmethod
    def of_batches(
        cls, file: str, batches: Iterable[pa.RecordBatch], first_row: int = 1
    ) -> Iterator["Records"]:
        for batch in batches:
            yield cls.of_batch(file, batch, first_row)
            first_row += batch.num_rows

    @property
    def count(self) -> int:
        """With the rejects."""
        return len(self) + len(self.rejects)

    @functools.cached_property
    def size(self) -> int:
        """In bytes, once decoded."""
        return sum(map(decoded_size, self.columns.values()))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def ordered_rejects(self) -> list[Reject]:
        return [self.rejects[number] for number in sorted(self.rejects)]

    def position(self, index: int) -> str:
        return f"{self.unit} {self.places[index]}"

    def where(self, keep: np.ndarray) -> "Records":
        if keep.all():
            return self
        mask = pa.array(keep)
        columns = {name: column.filter(mask) for name, column in self.columns.items()}
        return replace(self, columns=columns, numbers=self.numbers[keep], places=self.places[keep])

    def through(self, number: int) -> "Records":
        """Up to and including a row."""
        rejects = {row: reject for row, reject in self.rejects.items() if row <= number}
        return replace(self.where(self.numbers <= number), rejects=rejects)

    def rejecting(
        self, reasons: Mapping[int, str], columns: Mapping[str, pa.Array] | None = None
    ) -> "Records":
        """Moves rows, by index, to the rejects. The others go on, with new `columns` if given."""
        kept = self if columns is None else replace(self, columns=columns)
        if not reasons:
            return kept
        indices = list(reasons)
        cells = [column.take(indices).to_pylist() for column in self.columns.values()]
        rejects = dict(self.rejects)
        for index, *row in zip(indices, *cells, strict=True):
            # Named, since these are only the columns in use, and not in the file's order.
            text = ", ".join(
                f"{name}={'' if cell is None else str(cell)[:MAX_REJECT_TEXT]!r}"
                for name, cell in zip(self.columns, row, strict=True)
            )
            rejects[int(self.numbers[index])] = Reject(
                self.file, self.position(index), reasons[index], text[:MAX_REJECT_TEXT]
            )
        keep = np.ones(len(self), bool)
        keep[indices] = False
        return replace(kept.where(keep), rejects=rejects)


def batched(
    pieces: Iterable[Piece], rows_and_bytes: Callable[[Piece], tuple[int, int]]
) -> Iterator[list[Piece]]:
    """As many neighbours as one chunk holds."""
    held: list[Piece] = []
    rows = size = 0
    for piece in pieces:
        piece_rows, piece_size = rows_and_bytes(piece)
        if rows and (rows + piece_rows > CHUNK_ROWS or size + piece_size > CHUNK_BYTES):
            yield held
            held, rows, size = [], 0, 0
        held.append(piece)
        rows, size = rows + piece_rows, size + piece_size
    if held:
        yield held


def gathered(pieces: Iterable[Records]) -> Iterator[Records]:
    """One file's pieces, joined or cut to the size of a chunk."""
    small = (piece for whole in pieces for piece in _cut(whole))
    batches = batched(small, lambda piece: (piece.count, piece.size))
    return (records for records in map(joined, batches) if records.count)


@functools.lru_cache(maxsize=2**12)
def plain_name(name: str) -> str:
    """What is left of a header without its case and the way that its words are joined."""
    return re.sub(r"[\s_.\u200b\ufeff-]+", "", unicodedata.normalize("NFKC", name).casefold())


def match_names(
    wanted: Iterable[str], header: Sequence[str], aliases: Mapping[str, Sequence[str]], file: str
) -> dict[str, int]:
    """The place in the header of each wanted column that it has. An exact name comes first."""
    wanted = list(wanted)
    places: dict[str, int] = {}
    for simplify, by_alias in ((str, False), (plain_name, False), (plain_name, True)):
        free: dict[str, list[int]] = {}
        for place in sorted(set(range(len(header))) - set(places.values())):
            free.setdefault(simplify(header[place]), []).append(place)
        for name in wanted:
            for spelling in aliases.get(name, ()) if by_alias else [name]:
                if name in places or not (found := free.pop(simplify(spelling), None)):
                    continue
                if len(found) > 1:
                    raise InputError(
                        f"{file}: columns {found[0] + 1} and {found[1] + 1} are both named "
                        f"'{name}'. Rename one."
                    )
                places[name] = found[0]
    return {name: places[name] for name in wanted if name in places}


def _cut(piece: Records) -> Iterator[Records]:
    rejects = piece.rejects
    step = max(1, min(CHUNK_ROWS, len(piece) * CHUNK_BYTES // max(piece.size, 1)))
    if step >= len(piece):
        yield piece
        return
    for start in range(0, len(piece), step):
        part = slice(start, start + step)
        numbers = piece.numbers[part]
        end = numbers[-1] if part.stop < len(piece) else np.inf
        yield replace(
            piece,
            columns={name: column[part] for name, column in piece.columns.items()},
            numbers=numbers,
            places=piece.places[part],
            rejects={row: reject for row, reject in rejects.items() if row <= end},
        )
        rejects = {row: reject for row, reject in rejects.items() if row > end}


def joined(pieces: Sequence[Records]) -> Records:
    if len(pieces) == 1:
        return pieces[0]
    return replace(
        pieces[0],
        columns={
            name: pa.concat_arrays([piece.columns[name] for piece in pieces])
            for name in pieces[0].columns
        },
        numbers=np.concatenate([piece.numbers for piece in pieces]),
        places=np.concatenate([piece.places for piece in pieces]),
        rejects={row: reject for piece in pieces for row, reject in piece.rejects.items()},
    )
