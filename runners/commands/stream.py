"""`tfxpress stream`: a prediction, or a dead letter, for every message."""

import argparse
import threading
from collections import Counter
from collections.abc import Sequence

from components.prediction.message import Message
from components.prediction.settings import FOR_REQUESTS
from components.sources.record_formats import file_format
from modules.errors import InputError
from runners.commands.log_options import add_log, log_settings
from runners.commands.model_choice import add_explain, add_model_choice, choice_from
from runners.commands.options import add_beam_flags, add_task, checked_beam_flags
from runners.console.terminal import Terminal
from runners.streaming.ends import Ends
from runners.streaming.lines import Handler
from runners.streaming.names import STANDARD, add_until_idle, check_source, check_topic
from tfxpress.choosing import Choice
from tfxpress.process import fast_imports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task(parser)
    parser.add_argument(
        "--input",
        metavar="NAME",
        default=STANDARD,
        help="projects/P/topics/T or projects/P/subscriptions/S (default: -, standard input)",
    )
    parser.add_argument(
        "--output", metavar="TOPIC", default=STANDARD, help="default: -, standard output"
    )
    parser.add_argument(
        "--dead-letter",
        metavar="TOPIC",
        help="for messages that cannot be predicted; - is standard error",
    )
    add_until_idle(parser)
    add_model_choice(parser)
    add_explain(parser)
    add_log(parser)
    add_beam_flags(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    choice = choice_from(arguments, [*FOR_REQUESTS, *["cloud"] * bool(arguments.beam_flags)])
    if arguments.dead_letter is None and STANDARD not in (arguments.input, arguments.output):
        raise InputError("name a --dead-letter topic, to keep messages that cannot be predicted.")
    arguments.dead_letter = arguments.dead_letter or STANDARD
    check_source("--input", arguments.input)
    check_topic("--output", arguments.output)
    check_topic("--dead-letter", arguments.dead_letter)
    terminal.quieten_libraries()
    (_on_dataflow if arguments.beam_flags else _locally)(arguments, choice, terminal)


def _connect(
    arguments: argparse.Namespace, name: str, ends: Ends, terminal: Terminal
) -> tuple[str, Handler, Handler]:
    source = ends.source(arguments.input, name)
    topic = None if source == STANDARD else ends.pubsub.topic_of(source) or arguments.input
    if topic in (arguments.output, arguments.dead_letter):
        raise InputError(f"{topic} is both read and written, which would never end. Use another.")
    return (
        source,
        ends.sink(arguments.output, terminal.say),
        ends.sink(arguments.dead_letter, terminal.note),
    )


def _locally(arguments: argparse.Namespace, choice: Choice, terminal: Terminal) -> None:
    ends, kept = Ends(terminal), log_settings(arguments)
    with fast_imports():
        from components.prediction.log import logging_to
        from components.prediction.streams import answer_messages

        models = choice.follow(terminal.note)
    task = models.current.task
    source, send_predictions, send_dead_letters = _connect(arguments, task.name, ends, terminal)
    log = terminal.enter_context(logging_to(kept, terminal.note))
    counts: Counter[str] = Counter()
    counting = threading.Lock()

    def handle(messages: Sequence[Message]) -> None:
        model = models.current.explaining if arguments.explain else models.current
        predictions, dead = answer_messages(model, messages, log)
        send_predictions(predictions)
        send_dead_letters(dead)
        with counting:
            counts.update(predictions=len(predictions), dead=len(dead))

    shown = "standard input" if source == STANDARD else source
    terminal.note(f"Version {models.current.version} of {task.name} is reading {shown}.")
    with models.following():
        records = file_format(task.source)
        ends.read(source, handle, records=records, until_idle=arguments.until_idle)
    terminal.note(
        f"{counts.total():,} messages = {counts['predictions']:,} predictions + "
        f"{counts['dead']:,} dead letters."
    )


def _on_dataflow(arguments: argparse.Namespace, choice: Choice, terminal: Terminal) -> None:
    with fast_imports():
        from components.cloud.dataflow import names_dataflow
        from components.prediction.transforms import (
            add_stream,
            job_command,
            pipeline_for,
            try_image,
        )

    if not names_dataflow(checked_beam_flags(arguments)):
        raise InputError(
            "Beam's local runners acknowledge a message before it is answered, and so can lose it. "
            "Leave Beam's flags out to run here, or add --runner=DataflowRunner."
        )
    if STANDARD in (arguments.input, arguments.output, arguments.dead_letter):
        raise InputError("on Dataflow, --input, --output and --dead-letter must be on Pub/Sub.")
    model = choice.load(terminal.note)
    task, model = model.task, model.explaining if arguments.explain else model
    log = log_settings(arguments)
    folders = [model.folder, *([log.folder] if log else [])]
    pipeline = pipeline_for(task, [*arguments.beam_flags, "--streaming"], folders)
    source, _, _ = _connect(arguments, task.name, Ends(terminal), terminal)
    add_stream(pipeline, model, source, arguments.output, arguments.dead_letter, log)
    try_image(task, arguments.beam_flags, terminal.note)
    job = pipeline.run()
    terminal.say(
        f"Dataflow job {job.job_id()} is streaming with version {model.version} of {task.name}. "
        f"Stop it with `{job_command(pipeline, 'drain', job)}`."
    )
