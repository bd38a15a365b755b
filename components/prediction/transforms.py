"""The Beam pipelines that predict, and the transforms of a stream."""

import functools
import hashlib
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.io.gcp.pubsub import PubsubMessage
from apache_beam.options.pipeline_options import GoogleCloudOptions

from components.base.beam_setup import beam_pipeline
from components.base.locations import is_remote
from components.base.private.beam_internals import unknown_flags
from components.prediction.log import PredictionLog
from components.prediction.log_settings import LogSettings
from components.prediction.message import MAX_MESSAGES, Message
from components.prediction.streams import answer_messages
from components.prediction.version import ModelVersion
from modules.errors import InputError
from modules.task import Task

DEAD_LETTERS = "dead_letters"
# Without a time, a batch ends with its bundle, which in a stream is often one message.
_BATCH_SECONDS = 0.2
_OF_A_STREAM_ALONE = (
    "--streaming",
    "--job_name",
    "--update",
    "--transform_name_mapping",
    "--create_from_snapshot",
    "--template_location",
    "--enable_streaming_engine",
    "--dataflow_service_option",
)


def pipeline_for(task: Task, flags: Sequence[str], locations: Iterable[str]) -> beam.Pipeline:
    """Dataflow would start its workers before finding that they cannot see this machine."""
    if not flags:
        return beam_pipeline([])
    from components.cloud.dataflow import beam_flags, names_dataflow

    if unknown := unknown_flags(flags):
        raise InputError(f"'{unknown[0]}' is not an option of Beam. Correct it.")
    for location in locations if names_dataflow(flags) else ():
        if not is_remote(location):
            raise InputError(
                f"Dataflow's workers cannot reach {location}. Copy it to gs://, and name it there "
                "(a model, with --model-dir)."
            )
    return beam_pipeline(beam_flags(task, flags))


def run_to_end(pipeline: beam.Pipeline, note: Callable[[str], None]) -> None:
    """A Dataflow job would outlive Ctrl-C, and go on costing money."""
    job = pipeline.run()
    if not hasattr(job, "job_id"):
        job.wait_until_finish()
        return
    note(f"Dataflow job {job.job_id()} has started.")
    try:
        job.wait_until_finish()
    except KeyboardInterrupt:
        note(f"Cancelling it. Should that fail, run `{job_command(pipeline, 'cancel', job)}`.")
        job.cancel()
        raise


def try_image(task: Task, flags: Sequence[str], note: Callable[[str], None]) -> None:
    """A batch job of only the image's check. It can fail, where a stream would retry for ever."""
    trial = pipeline_for(task, [one for one in flags if not one.startswith(_OF_A_STREAM_ALONE)], ())
    note("A short job first checks that the image holds this version of tfxpress.")
    run_to_end(trial, note)


def job_command(pipeline: beam.Pipeline, action: str, job: Any) -> str:
    cloud = pipeline.options.view_as(GoogleCloudOptions)
    place = f"--project {cloud.project} --region {cloud.region}"
    return f"gcloud dataflow jobs {action} {job.job_id()} {place}"


@functools.cache
def _log_of_this_worker(settings: LogSettings) -> PredictionLog:
    log = PredictionLog(settings, logging.warning)
    threading.Thread(target=log.write_until, args=[threading.Event()], daemon=True).start()
    return log


def _answer_batch(
    batch: Sequence[PubsubMessage], model: ModelVersion, log: LogSettings | None
) -> Iterator[Any]:
    """Nothing a message holds makes this raise, since Dataflow would retry it without end."""
    messages = [
        # Not every runner passes the message's id on.
        Message.received(
            one.data, one.attributes, one.message_id or hashlib.sha256(one.data).hexdigest()
        )
        for one in batch
    ]
    predictions, dead = answer_messages(model, messages, _log_of_this_worker(log) if log else None)
    for message in predictions:
        yield PubsubMessage(message.data, message.attributes)
    for message in dead:
        yield beam.pvalue.TaggedOutput(
            DEAD_LETTERS, PubsubMessage(message.data, message.attributes)
        )


def add_stream(
    pipeline: beam.Pipeline,
    model: ModelVersion,
    subscription: str,
    topic: str,
    dead: str,
    log: LogSettings | None = None,
) -> None:
    answers = (
        pipeline
        | "Read" >> beam.io.ReadFromPubSub(subscription=subscription, with_attributes=True)
        | "Batch"
        >> beam.BatchElements(max_batch_size=MAX_MESSAGES, max_batch_duration_secs=_BATCH_SECONDS)
        | "Predict"
        >> beam.FlatMap(_answer_batch, model, log).with_outputs(DEAD_LETTERS, main="predictions")
    )
    for name, destination in (("predictions", topic), (DEAD_LETTERS, dead)):
        _ = answers[name] | f"Write {name}" >> beam.io.WriteToPubSub(
            destination, with_attributes=True
        )
