"""Any number of rows, evenly mixed whatever their order, in bounded memory."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from modules.model.rows import Rows

WINDOW_BYTES = 128 * 2**20
# A window is made of this many pieces, so it can hold a part of as many runs.
_PIECES = 64
# Small data is shuffled for many epochs at once, so that many steps run in one call.
_LEAST_PLANNED_ROWS = 2**17


class Spool:
    """Rows that outgrow one window go to a temporary file, in shuffled runs of a window's size.

    A window that is read back takes a piece of every run, so it is a fair sample of all rows.
    """

    def __init__(self, parts: Iterable[Rows], seed: int, window_bytes: int = WINDOW_BYTES) -> None:
        self._random, self._window_bytes = np.random.default_rng(seed), window_bytes
        self.size = 0
        # How far through its run each piece lies, and its offset in the file.
        self._pieces: list[tuple[float, int]] = []
        waiting: list[Rows] = []
        waiting_bytes = 0
        for part in parts:
            if waiting_bytes > window_bytes:
                self._spill(self._shuffled(waiting))
                waiting_bytes = 0
            waiting.append(part)
            waiting_bytes += part.nbytes
            self.size += part.size
        # A fair sample in random order: every row, unless the spool is `on_disk`.
        self.first = self._shuffled(waiting)
        if self.on_disk:
            self._spill(self.first)
            self.first = next(self._windows())

    @property
    def on_disk(self) -> bool:
        return bool(self._pieces)

    def reseed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def windows(self) -> Iterator[Rows]:
        """Every row once."""
        return self._windows() if self.on_disk else iter([self.first])

    def batches(self, size: int) -> Iterator[tuple[Rows, np.ndarray]]:
        """Endless: rows, and a `[steps, size]` plan of which to learn from at each step."""
        while True:
            for rows in self.windows():
                epochs = 1 if self.on_disk else _LEAST_PLANNED_ROWS // rows.size + 1
                yield rows, self._plan(rows, size, epochs)

    def _plan(self, rows: Rows, size: int, epochs: int) -> np.ndarray:
        order = np.concatenate([self._random.permutation(rows.size) for _ in range(epochs)])
        return np.resize(order, (-(-len(order) // size), size))

    def _shuffled(self, parts: list[Rows]) -> Rows:
        """Empties `parts`, so that no more than two copies are held."""
        rows = Rows.joined(parts)
        parts.clear()
        return rows.take(self._random.permutation(rows.size))

    def _spill(self, run: Rows) -> None:
        if not self.on_disk:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        size = run.rows_within(self._window_bytes // _PIECES)
        for start in range(0, run.size, size):
            position = (start + size * self._random.random()) / run.size
            self._pieces.append((position, self._file.tell()))
            pickle.dump(run.part(start, start + size), self._file)

    def _windows(self) -> Iterator[Rows]:
        offsets = [offset for _, offset in sorted(self._pieces)]
        count = min(len(offsets), -(-self._file.seek(0, 2) // self._window_bytes))
        for window in np.array_split(offsets, count):
            yield self._shuffled([self._read(offset) for offset in window])

    def _read(self, offset: int) -> Rows:
        self._file.seek(offset)
        return pickle.load(self._file)


class GrowingSpool(Spool):
    """Reads only as many rows as are asked for: training often ends long before a large table does.

    `read(start, stop)` gives the rows between two shares of the whole, which are a fair sample.
    """

    def __init__(
        self, read: Callable[[float, float], Iterable[Rows]], first_share: float, seed: int
    ) -> None:
        super().__init__(read(0, first_share), seed)
        self._read_shares, self._first_share, self._seed = read, first_share, seed

    def windows(self) -> Iterator[Rows]:
        yield from super().windows()
        # Each read opens every shard, so the shares double.
        start = self._first_share
        while start < 1:
            stop = 1.0 if start > 0.45 else 2 * start
            yield from Spool(self._read_shares(start, stop), self._seed).windows()
            start = stop

    def batches(self, size: int) -> Iterator[tuple[Rows, np.ndarray]]:
        yield from ((rows, self._plan(rows, size, 1)) for rows in self.windows())
        yield from Spool(self._read_shares(0, 1), self._seed).batches(size)
