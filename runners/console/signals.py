"""How a long-running command learns that it should finish."""

import contextlib
import signal
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def on_stop_signal(stop: Callable[[], object]) -> Iterator[None]:
    """SIGTERM and Ctrl-C call `stop`, so that work in hand is finished. A second one ends it."""
    numbers = (signal.SIGTERM, signal.SIGINT)

    def restore() -> None:
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)

    def handle(number: int, frame: object) -> None:
        restore()
        stop()

    earlier = [signal.signal(number, handle) for number in numbers]
    try:
        yield
    finally:
        restore()
