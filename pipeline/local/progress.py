"""Follows `LocalDagRunner` from step to step."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from components.base.private import tfx_internals


@dataclass
class StepRun:
    name: str
    seconds: float = 0.0
    cached: bool = True
    finished: bool = False


@contextlib.contextmanager
def follow(on_change: Callable[[StepRun], None]) -> Iterator[list[StepRun]]:
    """Yields a list that grows as steps start. `on_change` hears of each start and finish."""
    steps: list[StepRun] = []

    @contextlib.contextmanager
    def around_step(name: str) -> Iterator[None]:
        step, started = StepRun(name), time.perf_counter()
        steps.append(step)
        on_change(step)
        try:
            yield
        finally:
            step.seconds = round(time.perf_counter() - started, 2)
        step.finished = True
        on_change(step)

    def on_execute() -> None:
        steps[-1].cached = False

    with tfx_internals.observed_launches(around_step, on_execute):
        yield steps
