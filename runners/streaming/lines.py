"""Messages on the standard streams, one on each line."""

import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from components.prediction.message import MAX_MESSAGE_BYTES, MAX_MESSAGES, Message

if TYPE_CHECKING:
    from components.sources.record_formats import FileFormat

Handler = Callable[[Sequence[Message]], None]
_BUFFER_BYTES = 2**20
# JSON allows these raw, but the terminal's own escapes for them are not JSON.
_CONTROL = re.compile(r"[\x7f-\x9f]")


def read_messages(stream: Any, handle: Handler, *, records: "FileFormat | None" = None) -> None:
    """Hands over all that has arrived before waiting for more. A message's id is its number."""
    batch: list[Message] = []

    def hand_over() -> None:
        if batch:
            handle(batch.copy())
            batch.clear()

    reader = io.BufferedReader(_Announcing(stream, hand_over), _BUFFER_BYTES)
    messages = _lines(reader)
    if records and not reader.peek(1).startswith(b"{"):
        texts = records.frame(reader, "standard input")
        messages = (record_message(records, text) for text in texts)
    for number, data in enumerate(messages, 1):
        batch.append(Message(data, str(number)))
        if len(batch) == MAX_MESSAGES:
            hand_over()
    hand_over()


def printer(write: Callable[[str], None]) -> Handler:
    def handle(messages: Sequence[Message]) -> None:
        if messages:
            text = "\n".join(map(_line, messages))
            write(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text))

    return handle


def record_message(records: "FileFormat", text: str) -> bytes:
    return json.dumps({records.field: text}).encode()


def _line(message: Message) -> str:
    text = message.data.decode(errors="backslashreplace")
    return json.dumps({**message.attributes, "message": text}) if message.error else text


def _lines(reader: io.BufferedIOBase) -> Iterator[bytes]:
    """Of a line past the limit, only enough is kept to show that it is."""
    while line := reader.readline(MAX_MESSAGE_BYTES + 2):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = reader.readline(_BUFFER_BYTES)
        if not line.isspace():
            yield line.rstrip(b"\r\n")


class _Announcing(io.RawIOBase):
    """Calls back before each read, any of which may block."""

    def __init__(self, stream: Any, before_read: Callable[[], None]) -> None:
        self._stream, self._before_read = stream, before_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._before_read()
        data = self._stream.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)
