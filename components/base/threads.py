"""Every core for work that releases the interpreter, as TensorFlow's and Arrow's does."""

import collections
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")
# Each thread holds a piece's intermediate values, so this bounds memory on a large machine.
THREADS = min(8, os.cpu_count() or 1)
_NAME = "in_threads"


def in_threads(work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
    """The results, in order. Few are made ahead of their use, so memory stays bounded."""
    pieces = iter(pieces)
    first = list(itertools.islice(pieces, 2))
    pieces = itertools.chain(first, pieces)
    # Within one of these threads, the others keep the cores busy already.
    if len(first) < 2 or threading.current_thread().name.startswith(_NAME):
        yield from map(work, pieces)
        return
    pool = ThreadPoolExecutor(THREADS, _NAME)
    waiting: collections.deque[Future[Result]] = collections.deque()
    try:
        for piece in pieces:
            waiting.append(pool.submit(work, piece))
            if len(waiting) > THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
