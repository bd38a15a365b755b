"""Reads request bodies within one budget of memory, of which a slow client cannot hold a part."""

import contextlib
from collections.abc import AsyncIterator

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from runners.serving.settings import Limits

OVERLOADED = "the server is overloaded. Try again shortly."


class Bodies:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._bytes = 0
        # The bodies that have begun to arrive, the oldest first.
        self._arriving: dict[anyio.CancelScope, bytearray] = {}
        self.in_hand = 0

    @contextlib.asynccontextmanager
    async def of(self, request: Request) -> AsyncIterator[bytes]:
        """The body, which counts against the budget until its request is answered."""
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        self.in_hand += 1
        try:
            await self._read(request, body)
            yield bytes(body)
        finally:
            self.in_hand -= 1
            self._bytes -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        """A chunked body declares no length, so the limits are checked as it arrives."""
        seconds = self._limits.body_seconds
        with contextlib.suppress(ClientDisconnect), anyio.move_on_after(seconds) as scope:
            try:
                async for piece in request.stream():
                    if scope.cancel_called:
                        break
                    self._arriving[scope] = body
                    body += piece
                    self._bytes += len(piece)
                    self._check_size(len(body))
                    self._make_room()
            finally:
                self._arriving.pop(scope, None)
            if not scope.cancel_called:
                return
        if anyio.current_time() < scope.deadline:
            raise HTTPException(429, OVERLOADED)
        raise HTTPException(408, f"the body did not arrive within {seconds:g} s.")

    def _make_room(self) -> None:
        while self._bytes > self._limits.pending_bytes and self._arriving:
            oldest = next(iter(self._arriving))
            body = self._arriving.pop(oldest)
            self._bytes -= len(body)
            body.clear()
            oldest.cancel()

    def _check_size(self, size: int) -> None:
        if size > self._limits.body_bytes:
            raise HTTPException(
                413,
                f"the body is over the limit of {self._limits.body_bytes:,} bytes. "
                "Send several requests, or raise --max-body-mb.",
            )
