"""`stream`, `publish` and `subscribe`, with Google's client against a loopback Pub/Sub."""

import io
import json
import signal
import subprocess
import threading

import apache_beam as beam
import grpc
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from components.prediction.message import MAX_MESSAGE_BYTES, Message
from components.prediction.transforms import add_stream
from components.sources.sdf.files import record_texts
from modules.task.loading import load_task
from runners.streaming.lines import read_messages
from runners.streaming.pubsub import PubSub
from tests.fakes import pubsub
from tests.fakes.dataflow import FLAGS, FakeDataflowRunner
from tests.support.prediction import BIRTH, command, give_input, json_lines, loaded
from tests.support.runs import TFXPRESS


class Stream:
    def __init__(self, fake, work_dir):
        self.fake = fake
        self.rows, self.answers, self.dead = map(fake.topic, ("rows", "answers", "dead"))
        self.source = fake.subscription("rows", self.rows, ack_seconds=2)
        self.subscription = fake.subscriptions[self.source]
        self.words = ["stream", "natality", "--work-dir", str(work_dir), "--input", self.source]
        self.words += ["--output", self.answers, "--dead-letter", self.dead]

    def answered(self):
        return {json.loads(message.data)["uid"] for message in self.fake.topics[self.answers]}


@pytest.fixture
def stream(trained, monkeypatch):
    with pubsub.running(monkeypatch) as fake:
        yield Stream(fake, trained("natality").work_dir)


def birth(key):
    return json.dumps(BIRTH | {"uid": key}).encode()


def test_good_malformed_good_on_the_standard_streams(trained, monkeypatch, capfd):
    long = b"x" * (MAX_MESSAGE_BYTES + 5000)
    give_input(monkeypatch, b"\n".join([birth("a\x9b"), b"{oops", b"", long, birth(None)]))
    assert command("stream", "natality", "--work-dir", trained("natality").work_dir) == 0
    out, err = capfd.readouterr()
    assert [row["uid"] for row in json_lines(out)] == ["a\x9b", "4"]
    malformed, too_long = json_lines(err)
    assert malformed["message"] == "{oops" and "not JSON" in malformed["error"]
    assert "over the limit" in too_long["error"]
    assert "4 messages = 2 predictions + 2 dead letters" in err


def test_sdf_can_be_piped_in_as_it_is(trained, monkeypatch, capfd):
    record = next(record_texts(load_task("molecules").source.sample))
    give_input(monkeypatch, f"{record}not a molecule\n$$$$\n{record}".encode())
    assert command("stream", "molecules", "--work-dir", trained("molecules").work_dir) == 0
    out, err = capfd.readouterr()
    assert len(json_lines(out)) == 2 and [row["request_id"] for row in json_lines(err)] == ["2"]


def test_a_line_is_handled_before_the_next_is_waited_for():
    events = []

    class Typing(io.BytesIO):
        def read1(self, size):
            events.append("read")
            return super().read1(3)

    read_messages(Typing(b"a\nb\nc"), lambda batch: events.extend(one.data for one in batch))
    assert events[:5] == ["read", b"a", "read", b"b", "read"] and b"c" in events


def test_a_dead_letter_keeps_its_data_and_says_why(stream, capfd):
    (keyless_id, *_) = stream.fake.put(stream.rows, [birth(None)])
    stream.fake.put(stream.rows, [b"\xff oops", birth("b")], request_id="mine")
    assert command(*stream.words, "--until-idle", 0.5) == 0
    assert stream.answered() == {keyless_id, "b"} and stream.subscription.backlog == 0
    (letter,) = stream.fake.topics[stream.dead]
    assert (letter.data, letter.attributes["request_id"]) == (b"\xff oops", "mine")
    assert command("subscribe", stream.dead, "--count", 1) == 0
    assert "not UTF-8" in json_lines(capfd.readouterr().out)[0]["error"]


@pytest.mark.parametrize("refused", ["answers", "dead"])
def test_nothing_is_acknowledged_if_publishing_fails(stream, capfd, refused):
    def refuse(request, context):
        if request.topic == getattr(stream, refused):
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "User not authorized.")

    stream.fake.before_publish = refuse
    stream.fake.put(stream.rows, [birth("a"), b"oops"])
    assert command(*stream.words) == 2
    assert "roles/pubsub" in capfd.readouterr().err and stream.subscription.backlog == 2


def test_every_key_is_answered_after_a_kill_and_a_restart(stream):
    fake, keys = stream.fake, [str(key) for key in range(3000)]
    fake.most_per_pull = 100
    fake.put(stream.rows, map(birth, keys))
    doomed, publishes, restarted = threading.Event(), iter(range(10**6)), False

    def hold_the_tenth(request, context):
        if not restarted and next(publishes) >= 10:
            doomed.set()
            first.wait(60)
            context.abort(grpc.StatusCode.UNAVAILABLE, "The caller has gone.")

    fake.before_publish = hold_the_tenth
    with subprocess.Popen([*TFXPRESS, *stream.words]) as first:
        reached = doomed.wait(120)
        first.kill()
    acknowledged = {json.loads(one.data)["uid"] for one in stream.subscription.acknowledged}
    assert reached and acknowledged and acknowledged <= stream.answered() < set(keys)

    restarted = True
    with subprocess.Popen([*TFXPRESS, *stream.words]) as second:
        try:
            fake.wait_for(lambda: stream.subscription.backlog == 0, seconds=120)
            second.send_signal(signal.SIGTERM)
            assert second.wait(60) == 0
        finally:
            second.kill()
    assert stream.answered() == set(keys) and stream.subscription.deliveries > len(keys)


def test_requests_stay_within_pubsubs_limits(stream):
    messages = [Message(b"x" * 3_000_000, "big")] * 5 + [Message(b"small", "id")] * 2500
    messages.append(Message(b"y" * 10_000_000, "r" * 1024).dead_letter("é" * 5000))
    with PubSub() as client:
        client.publish(stream.rows, messages)
        while stream.subscription.waiting:
            client.acknowledge(stream.source, client.pull(stream.source).ack_ids)
    assert len(stream.subscription.acknowledged) == len(messages)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--output answers", "projects/PROJECT/topics/NAME"),
        ("--output projects/my-project/topics/absent", "gcloud pubsub topics create"),
        ("--input projects/my-project/subscriptions/absent", "does not exist"),
        ("--dead-letter projects/my-project/topics/rows", "both read and written"),
        ("--runner BundleBasedDirectRunner", "acknowledge a message before"),
        ("--runner DataflowRunner", "cannot reach"),
    ],
)
def test_mistakes_are_refused_before_a_message_is_taken(stream, capfd, words, message):
    stream.fake.put(stream.rows, [birth("a")])
    assert command(*stream.words, *words.split()) == 2
    assert message in capfd.readouterr().err and stream.subscription.deliveries == 0


def test_no_stream_starts_in_an_image_of_another_version(stream, capfd, monkeypatch):
    jobs = []
    monkeypatch.setattr(FakeDataflowRunner, "on_submit", jobs.append)
    monkeypatch.setattr(FakeDataflowRunner, "image_version", "0123")
    monkeypatch.setattr("components.prediction.transforms.is_remote", lambda _: True)
    assert command(*stream.words, *FLAGS) == 2
    assert "the image holds 0123" in capfd.readouterr().err
    assert [job.get("streaming") for job in jobs] == [None]


def test_a_dead_letter_topic_is_required(stream, capfd):
    assert command(*stream.words[:-2]) == 2
    assert "--dead-letter" in capfd.readouterr().err


@pytest.mark.end_to_end
def test_dataflows_graph_answers_on_beams_local_runner(stream, trained):
    stream.fake.put(stream.rows, [birth("a"), b"oops", birth("b")])
    options = PipelineOptions(["--runner=BundleBasedDirectRunner", "--streaming"])
    pipeline = beam.Pipeline(options=options)
    model = loaded(trained("natality").model_dir)
    add_stream(pipeline, model, stream.source, stream.answers, stream.dead)
    job = pipeline.run()
    try:
        stream.fake.wait_for(
            lambda: len(stream.answered()) == 2 and stream.fake.topics[stream.dead]
        )
    finally:
        job.cancel()
    (letter,) = stream.fake.topics[stream.dead]
    assert stream.answered() == {"a", "b"} and "not JSON" in letter.attributes["error"]
