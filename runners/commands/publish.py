"""`tfxpress publish`: a file's or folder's records, as the messages that `stream` takes."""

import argparse
import itertools
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from components.prediction.message import MAX_MESSAGE_BYTES, MAX_MESSAGES, Message
from components.prediction.settings import FOR_TABLES
from components.sources import is_bigquery, open_source
from components.sources.base import ROW_NUMBER
from components.sources.record_formats import FileFormat, file_format
from modules.errors import InputError
from modules.task import Task
from modules.task.loading import anchor
from runners.commands.model_choice import add_model_choice, choice_from
from runners.commands.options import add_task
from runners.console.terminal import Terminal
from runners.streaming.ends import Ends
from runners.streaming.lines import Handler, record_message
from runners.streaming.names import STANDARD, check_topic


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task(parser)
    parser.add_argument(
        "input", metavar="INPUT", help="a file, folder, pattern or bq:// table; - is standard input"
    )
    parser.add_argument(
        "--output",
        "--topic",
        metavar="TOPIC",
        default=STANDARD,
        help="projects/P/topics/T (default: -, standard output)",
    )
    parser.add_argument("--rate", metavar="N", type=float, help="send at most N messages a second")
    add_model_choice(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    choice = choice_from(arguments, FOR_TABLES)
    check_topic("--output", arguments.output)
    if arguments.rate is not None and not 0 < arguments.rate < 1e9:
        raise InputError(f"--rate {arguments.rate:g}: give a number of messages above 0.")
    terminal.quieten_libraries()
    task = choice.task(terminal.note)
    ends = Ends(terminal)
    sender = _Sender(ends.sink(arguments.output, terminal.say, task.name), arguments.rate, terminal)
    records = file_format(task.source)
    if arguments.input == STANDARD:
        ends.read(STANDARD, sender.send, records=records)
    else:
        location = anchor(arguments.input, Path.cwd())
        if records and not is_bigquery(location):
            messages = _records(records, location, task.source.encoding)
        else:
            messages = _rows(task, location, sender, terminal)
        while batch := list(itertools.islice(messages, MAX_MESSAGES)):
            sender.send(batch)
    terminal.note(
        f"{sender.sent + sender.rejected:,} records = {sender.sent:,} published + "
        f"{sender.rejected:,} rejected."
    )


class _Sender:
    def __init__(self, sink: Handler, rate: float | None, terminal: Terminal) -> None:
        self._sink, self._rate, self._terminal = sink, rate, terminal
        self._next_at = 0.0
        self.sent = self.rejected = 0

    def send(self, messages: Sequence[Message]) -> None:
        fitting = []
        for message in messages:
            if len(message.data) <= MAX_MESSAGE_BYTES:
                fitting.append(message)
            else:
                reason = f"it is over the limit of {MAX_MESSAGE_BYTES:,} bytes"
                self.reject({"position": message.request_id, "reason": reason})
        # With a rate, a hundredth of a second's worth at a time.
        step = max(1, int(self._rate / 100)) if self._rate else MAX_MESSAGES
        for start in range(0, len(fitting), step):
            part = fitting[start : start + step]
            if self._rate:
                now = time.monotonic()
                time.sleep(max(0, self._next_at - now))
                self._next_at = max(now, self._next_at) + len(part) / self._rate
            self._sink(part)
            self.sent += len(part)

    def reject(self, fields: dict[str, str]) -> None:
        self.rejected += 1
        self._terminal.note(json.dumps(fields))


def _records(records: FileFormat, location: str, encoding: str) -> Iterator[Message]:
    for number, text in enumerate(records.read(location, encoding), 1):
        yield Message(record_message(records, text), str(number))


def _rows(task: Task, location: str, sender: _Sender, terminal: Terminal) -> Iterator[Message]:
    import pyarrow as pa

    from components.prediction.formats import json_objects
    from components.prediction.keys import fallback_keys

    source = open_source(task, location, "prediction")
    source.announce(terminal.note)
    for chunk in source.chunks():
        for reject in chunk.rejects:
            sender.reject(reject._asdict())
        columns = {name: chunk.rows.column(name) for name in task.prediction_columns}
        key = task.key.column
        columns[key] = columns[key].fill_null(fallback_keys(chunk, location))
        objects = json_objects(pa.RecordBatch.from_pydict(columns)).cast(pa.binary())
        numbers = chunk.rows.column(ROW_NUMBER).cast(pa.string())
        yield from map(Message, objects.to_pylist(), numbers.to_pylist())
