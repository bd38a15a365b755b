"""Answers together the requests that arrive while the model is busy. A lone one never waits."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from components.prediction.backlog import Observer
from components.prediction.version import ModelVersion
from modules.errors import InputError
from runners.serving.protocol import Reply, answer_requests, error_reply

# Bodies are batched up to this size. A larger one is answered alone and in another lane.
BATCH_BYTES = 256 * 2**10


class _Job(NamedTuple):
    model: ModelVersion
    body: bytes
    reply: "asyncio.Future[Reply]"


class Batcher:
    """One lane to the model. Parsing happens in it too, so waiting requests are only bytes."""

    def __init__(self, on_batch: Callable[[int], None], observers: Sequence[Observer]) -> None:
        self._on_batch, self._observers = on_batch, observers
        self._waiting: list[_Job] = []
        self._worker: asyncio.Task[None] | None = None

    async def answer(self, model: ModelVersion, body: bytes) -> Reply:
        loop = asyncio.get_running_loop()
        job = _Job(model, body, loop.create_future())
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = loop.create_task(self._work())
        return await job.reply

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            jobs = self._take()
            self._on_batch(len(jobs))
            bodies = [job.body for job in jobs]
            replies = await loop.run_in_executor(
                None, _answer_apart, jobs[0].model, bodies, self._observers
            )
            for job, reply in zip(jobs, replies, strict=True):
                if not job.reply.cancelled():
                    job.reply.set_result(reply)

    def _take(self) -> list[_Job]:
        """The oldest job, and those after it that fit and are for the same model."""
        first, *others = self._waiting
        taken, self._waiting, size = [first], [], len(first.body)
        for job in others:
            if job.model is first.model and size + len(job.body) <= BATCH_BYTES:
                taken.append(job)
                size += len(job.body)
            else:
                self._waiting.append(job)
        return taken


def _answer_apart(
    model: ModelVersion, bodies: Sequence[bytes], observers: Sequence[Observer]
) -> list[Reply]:
    """A failure that cannot be put down to one instance is found by trying each request alone."""
    try:
        return answer_requests(model, bodies, observers)
    except Exception as error:
        if len(bodies) > 1:
            return [_answer_apart(model, [body], observers)[0] for body in bodies]
        if isinstance(error, InputError):
            return [error_reply(400, str(error))]
        logging.getLogger("uvicorn.error").exception("A prediction failed.")
        return [
            error_reply(500, f"the model failed ({type(error).__name__}). See the server's log.")
        ]
