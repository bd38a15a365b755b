"""Streaming prediction: each message becomes one prediction or one dead letter."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from components.prediction.instances import answer_instances, as_json, columns_of, objects_of
from components.prediction.log import PredictionLog
from components.prediction.message import MAX_MESSAGE_BYTES, Message
from components.prediction.parsing import parse_json
from components.prediction.version import ModelVersion
from components.sources.record_formats import FileFormat, file_format
from modules.errors import InputError

_TOO_LARGE = f"is over the limit of {MAX_MESSAGE_BYTES:,} bytes"


def answer_messages(
    model: ModelVersion, messages: Sequence[Message], log: PredictionLog | None = None
) -> tuple[list[Message], list[Message]]:
    """The predictions and the dead letters. A message without a key takes its request id."""
    readable, instances, dead = [], [], []
    records = file_format(model.task.source)
    for message in messages:
        try:
            instances.append(_instance(message.data, records))
            readable.append(message)
        except InputError as error:
            dead.append(message.dead_letter(str(error)))
    results, failures, rows = answer_instances(
        model, instances, [message.request_id for message in readable]
    )
    if log:
        key = model.task.key.column  # A request id is a key that labels can be joined by.
        columns = [(results if name == key else rows).column(name) for name in rows.schema.names]
        log.add(model, pa.RecordBatch.from_arrays(columns, schema=rows.schema), results)
    answers = map(as_json, objects_of(columns_of(results)))
    predictions = []
    for index, message in enumerate(readable):
        if index in failures:
            dead.append(message.dead_letter(failures[index]))
        elif len(answer := next(answers)) > MAX_MESSAGE_BYTES:
            dead.append(message.dead_letter(f"its prediction {_TOO_LARGE}."))
        else:
            predictions.append(Message(answer, message.request_id))
    return predictions, dead


def _instance(data: bytes, records: FileFormat | None) -> Any:
    if len(data) > MAX_MESSAGE_BYTES:
        raise InputError(f"the message {_TOO_LARGE}.")
    if records and records.is_record(data):
        return data.decode(errors="replace")
    instance = parse_json(data)
    if not isinstance(instance, dict):
        raise InputError('the message is not a JSON object. Send {"FIELD": VALUE, ...}.')
    return instance
