"""The two ends of a stream, each either on Pub/Sub or on a standard stream."""

import functools
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from components.prediction.message import Message
from runners.console.terminal import Terminal
from runners.streaming.lines import Handler, printer, read_messages
from runners.streaming.names import STANDARD

if TYPE_CHECKING:
    from components.sources.record_formats import FileFormat
    from runners.streaming.pubsub import PubSub


class Ends:
    """Google's client is loaded, and credentials looked for, only if an end needs them."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._printing = threading.Lock()

    @functools.cached_property
    def pubsub(self) -> "PubSub":
        from runners.streaming.pubsub import PubSub

        return self._terminal.enter_context(PubSub())

    def source(self, name: str, task_name: str | None = None) -> str:
        return name if name == STANDARD else self.pubsub.subscription_for(name, task_name)

    def sink(
        self, topic: str, write: Callable[[str], None], task_name: str | None = None
    ) -> Handler:
        """`write` prints in place of a topic. `task_name` is of the stream that will read it."""
        if topic == STANDARD:
            return functools.partial(self._print, printer(write))
        if made := self.pubsub.keep_messages(topic, task_name):
            self._terminal.note(f"{topic} had no subscription, so {made} now keeps its messages.")
        return functools.partial(self.pubsub.publish, topic)

    def read(
        self,
        source: str,
        handle: Handler,
        *,
        records: "FileFormat | None" = None,
        until_idle: float | None = None,
        count: int | None = None,
    ) -> None:
        if source == STANDARD:
            read_messages(sys.stdin.buffer, handle, records=records)
        else:
            from runners.streaming.relay import Relay

            Relay(self.pubsub, source, handle).run(until_idle, count)

    def _print(self, handle: Handler, messages: Sequence[Message]) -> None:
        with self._printing:
            handle(messages)
