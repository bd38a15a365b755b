"""Parsing on every core, in processes that import RDKit and little else.

Beam's worker processes take seconds to import TensorFlow, a fork of a process that holds it can
hang, and `multiprocessing` imports the parent's main module again. loky's workers do neither.
"""

import collections
import os
import signal
import threading
import time
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import BrokenExecutor, Future
from typing import TypeVar

import loky

from modules.errors import TfxpressError
from modules.molecules.features import Values, extract

# One process decompresses for all of them, and cannot feed more.
MAX_WORKERS = 6
_Tag = TypeVar("_Tag")


def usable_cores() -> int:
    return min(int(loky.cpu_count()), MAX_WORKERS)


def parse_all(
    jobs: Iterable[tuple[_Tag, list[bytes]]], columns: Sequence[str], encoding: str, workers: int
) -> Generator[tuple[_Tag, Values], None, None]:
    """In order, and never more than one job ahead of the workers. One worker is this process."""
    if workers == 1:
        yield from ((tag, _parse(records, columns, encoding)) for tag, records in jobs)
        return
    pending: collections.deque[tuple[_Tag, Future[Values]]] = collections.deque()
    with loky.ProcessPoolExecutor(workers, initializer=_follow, initargs=(os.getpid(),)) as pool:
        try:
            for tag, records in jobs:
                pending.append((tag, pool.submit(_parse, records, columns, encoding)))
                if len(pending) > workers + 1:
                    tag, answer = pending.popleft()
                    yield tag, answer.result()
            yield from ((tag, answer.result()) for tag, answer in pending)
        except BrokenExecutor:
            raise TfxpressError(
                "A process that parses SDF ended unexpectedly. "
                "It may have run out of memory; run the command again."
            ) from None


def _parse(records: list[bytes], columns: Sequence[str], encoding: str) -> Values:
    # Titles and comments are often in another encoding, and no column comes from them.
    return extract((record.decode(encoding, "replace") for record in records), columns)


def _follow(parent: int) -> None:
    """Ends this worker when its parent goes, which loky leaves undone after a kill."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to report.
    threading.Thread(target=watch, daemon=True).start()
