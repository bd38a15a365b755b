"""Both cores for work that releases the interpreter, as TensorFlow's and Arrow's does."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")
# Each thread holds a piece's intermediate values, so this bounds memory on a large machine.
_MAX_THREADS = 8


def in_threads(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> Iterator[Result]:
    """The results, in order. TensorFlow's string operations use one core each."""
    if len(pieces) == 1:
        yield work(pieces[0])
        return
    with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
        yield from pool.map(work, pieces)
