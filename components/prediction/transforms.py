"""The Beam transforms of batch and streaming prediction."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.io.gcp.pubsub import PubsubMessage
from apache_beam.utils.shared import Shared

from components.base import storage
from components.prediction.formats import FORMATS
from components.prediction.keys import fallback_keys
from components.prediction.message import MAX_MESSAGES, Message
from components.prediction.model import Location, Model
from components.prediction.streams import answer_messages
from components.sources.base import ROW_NUMBER, Chunk, Reject, reject_lines
from modules.task import Task

DEAD_LETTERS = "dead_letters"


class WithModel(beam.DoFn):
    """Loads the model once for all the threads of a worker."""

    model: Model

    def __init__(self, location: Location, task: Task | None = None) -> None:
        self._location, self._task = location, task
        self._shared = Shared()

    def setup(self) -> None:
        self.model = self._shared.acquire(lambda: Model(self._location, self._task))


class PredictChunks(WithModel):
    """Replaces a chunk's rows with their results, and adds those that fail to its rejects."""

    def process(self, chunk: Chunk, location: str) -> Iterator[Chunk]:
        results, failures = self.model.answer(chunk.rows, fallback_keys(chunk, location))
        numbers = chunk.rows.column(ROW_NUMBER)
        failed = [
            Reject(chunk.file, f"row {numbers[index].as_py()}", reason)
            for index, reason in sorted(failures.items())
        ]
        yield dataclasses.replace(chunk, rows=results, rejects=[*chunk.rejects, *failed])


class PredictMessages(WithModel):
    """Nothing a message holds makes this raise, since Dataflow would retry it without end."""

    def process(self, batch: Sequence[PubsubMessage]) -> Iterator[Any]:
        messages = [
            # Not every runner passes the message's id on.
            Message.received(
                one.data, one.attributes, one.message_id or hashlib.sha256(one.data).hexdigest()
            )
            for one in batch
        ]
        predictions, dead = answer_messages(self.model, messages)
        for message in predictions:
            yield PubsubMessage(message.data, message.attributes)
        for message in dead:
            yield beam.pvalue.TaggedOutput(
                DEAD_LETTERS, PubsubMessage(message.data, message.attributes)
            )


def add_stream(
    pipeline: beam.Pipeline, predict: PredictMessages, subscription: str, topic: str, dead: str
) -> None:
    answers = (
        pipeline
        | "Read" >> beam.io.ReadFromPubSub(subscription=subscription, with_attributes=True)
        | "Batch" >> beam.BatchElements(max_batch_size=MAX_MESSAGES)
        | "Predict" >> beam.ParDo(predict).with_outputs(DEAD_LETTERS, main="predictions")
    )
    for name, destination in (("predictions", topic), (DEAD_LETTERS, dead)):
        _ = answers[name] | f"Write {name}" >> beam.io.WriteToPubSub(
            destination, with_attributes=True
        )


class Shard(NamedTuple):
    path: str
    predictions: int
    rejects: int

    @property
    def rejects_path(self) -> str:
        return f"{self.path}.rejects"


def write_shard(chunk: Chunk, folder: str, suffix: str) -> Shard:
    """Named by its chunk, so that a retried bundle writes the same files again."""
    shard = Shard(storage.join(folder, chunk.id + suffix), chunk.rows.num_rows, len(chunk.rejects))
    if shard.predictions:
        storage.write_bytes(shard.path, FORMATS[suffix].encode(chunk.rows))
    if shard.rejects:
        storage.write_bytes(shard.rejects_path, reject_lines(chunk.rejects))
    return shard
