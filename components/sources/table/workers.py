"""Passes over files on Cloud Storage that planning needs, left to a Beam runner's workers."""

import contextlib
import contextvars
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

from components.base.locations import is_object

Piece = TypeVar("Piece")
Result = TypeVar("Result")
# Runs a Beam pipeline that ends in one small value, and returns that.
Compute = Callable[[Callable[[Any], Any]], Any]
# With the results so far, since each pipeline takes minutes to start.
_lent: contextvars.ContextVar[tuple[Compute, dict[Hashable, Any]] | None] = contextvars.ContextVar(
    "workers", default=None
)


@contextlib.contextmanager
def lent(compute: Compute | None) -> Iterator[None]:
    token = _lent.set((compute, {}) if compute else None)
    try:
        yield
    finally:
        _lent.reset(token)


def can_read(path: str) -> bool:
    return is_object(path) and _lent.get() is not None


def mapped(work: Callable[[Piece], Result], pieces: Sequence[Piece], key: Hashable) -> list[Result]:
    """In order. `key` is equal for the same work on the same pieces."""
    import apache_beam as beam  # Slow to import, and `init` does without it.

    found = _lent.get()
    assert found
    compute, results = found
    if key not in results:
        each = beam.MapTuple(lambda place, piece: (place, work(piece)))
        with lent(None):  # A local runner's worker is this thread.
            results[key] = compute(
                lambda root: root | beam.Create(enumerate(pieces)) | each | beam.combiners.ToList()
            )
    return [result for _, result in sorted(results[key])]
