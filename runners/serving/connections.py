"""Uvicorn waits for ever for a request that never comes. These connections do not."""

import asyncio
import contextlib
import resource
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from runners.serving.settings import Limits

_MAX_DESCRIPTORS = 2**16


def create_server(app: FastAPI, limits: Limits) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=_with_deadlines(limits, _room_for_connections()),
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=limits.idle_seconds,
        timeout_graceful_shutdown=limits.drain_seconds,
    )
    return uvicorn.Server(config)


def _room_for_connections() -> int:
    """A process usually starts with 1,024 descriptors, and may ask for more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _MAX_DESCRIPTORS)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4


def _with_deadlines(limits: Limits, room: int) -> type[HttpToolsProtocol]:
    # The connections on which it is the client's turn, the longest waiting first.
    waiting: dict[HttpToolsProtocol, asyncio.TimerHandle] = {}

    class Connection(HttpToolsProtocol):
        _unanswered = 0

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            if len(self.connections) > room and waiting:
                longest = next(iter(waiting))
                waiting.pop(longest).cancel()
                longest.transport.abort()
            self._wait(limits.header_seconds)

        def on_message_begin(self) -> None:
            super().on_message_begin()
            if not self._unanswered:
                self._wait(limits.header_seconds)

        def on_headers_complete(self) -> None:
            super().on_headers_complete()
            if not self._unanswered:
                # The route that reads the body answers 408 before this.
                self._wait(limits.body_seconds + limits.header_seconds)

        def on_message_complete(self) -> None:
            super().on_message_complete()
            self._unanswered += 1
            if self._unanswered == 1:
                self._stop_waiting()

        def on_response_complete(self) -> None:
            super().on_response_complete()
            self._unanswered -= 1
            # A request that was refused before its body has only so long to finish it.
            self._wait(limits.body_seconds if self._unanswered < 0 else limits.idle_seconds)

        def connection_lost(self, error: Exception | None) -> None:
            self._stop_waiting()
            super().connection_lost(error)

        def _wait(self, seconds: float) -> None:
            self._stop_waiting()
            if self in self.connections:
                # Closing would first wait for the client to read what it was sent.
                waiting[self] = self.loop.call_later(seconds, self.transport.abort)

        def _stop_waiting(self) -> None:
            if timer := waiting.pop(self, None):
                timer.cancel()

    return Connection
