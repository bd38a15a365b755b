"""Pull, handle, and only then acknowledge. Beam's local reader acknowledges first."""

import math
import threading
import time

from components.prediction.message import MAX_MESSAGES
from runners.console.signals import on_stop_signal
from runners.streaming.lines import Handler
from runners.streaming.pubsub import PubSub

# Pub/Sub delivers promptly only while a pull is waiting, so some wait while others work.
_PULLS = 3
_TICK_SECONDS = 0.05


class Relay:
    def __init__(self, pubsub: PubSub, subscription: str, handle: Handler) -> None:
        self._pubsub, self._subscription, self._handle = pubsub, subscription, handle
        self._state = threading.Condition()
        self._stopping = False
        self._in_hand = 0
        self._last_active = time.monotonic()
        self._error: Exception | None = None

    def run(self, until_idle: float | None = None, count: int | None = None) -> None:
        """Until a signal, a quiet spell or `count` messages. Batches in hand are finished."""
        with on_stop_signal(self._stop):
            for _ in range(_PULLS if count is None else 1):
                threading.Thread(target=self._work, args=[count], daemon=True).start()
            patience = math.inf if until_idle is None else until_idle
            with self._state:
                while self._in_hand or not self._stopping:
                    self._state.wait(_TICK_SECONDS)
                    if not self._in_hand and time.monotonic() - self._last_active > patience:
                        self._stop()
        if self._error:
            raise self._error

    def _stop(self) -> None:
        self._stopping = True

    def _work(self, count: int | None) -> None:
        remaining = math.inf if count is None else count
        try:
            while remaining and not self._stopping:
                remaining -= self._relay_batch(int(min(remaining, MAX_MESSAGES)))
        except Exception as error:
            if not self._stopping:  # Stopping cancels the pulls that wait.
                self._error = error
        self._stop()

    def _relay_batch(self, most: int) -> int:
        messages, ack_ids = self._pubsub.pull(self._subscription, most)
        if not messages:
            time.sleep(_TICK_SECONDS)
            return 0
        with self._state:
            if self._stopping:
                return 0
            self._in_hand += 1
        try:
            self._handle(messages)
            self._pubsub.acknowledge(self._subscription, ack_ids)
        except Exception as error:
            self._error = self._error or error
            self._stop()
        with self._state:
            self._in_hand -= 1
            self._last_active = time.monotonic()
        return len(messages)
