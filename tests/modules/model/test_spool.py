import dataclasses
import itertools

import numpy as np
import pytest
import tensorflow as tf

from modules.model import network, training
from modules.model.rows import BATCH_BYTES, Rows
from modules.model.spool import Spool
from modules.model.target import Target
from modules.task.learning import Train
from tests.modules.model.problems import blueprint_of, data_of

ROWS, WINDOW_BYTES = 20_000, 200_000


def sorted_parts(sizes):
    """The first tenth of the rows are of the rare class."""
    for start, stop in itertools.pairwise([0, *np.cumsum(sizes)]):
        numbers = np.arange(start, stop)
        yield Rows.of({"number": tf.constant(numbers)}, (numbers < ROWS // 10).astype(np.int64))


@pytest.mark.parametrize("sizes", [[2000, 6000, 6000, 6000], [100] * 20 + [6000] * 3])
@pytest.mark.parametrize("window_bytes", [WINDOW_BYTES, 2**30])
def test_every_window_is_a_fair_sample_and_an_epoch_has_every_row(sizes, window_bytes):
    spool = Spool(sorted_parts(sizes), 0, window_bytes)
    assert spool.on_disk == (window_bytes == WINDOW_BYTES)
    seen, batches = [], spool.batches(100)
    while len(seen) < ROWS:
        rows, plan = next(batches)
        assert rows.nbytes < 1.1 * window_bytes
        assert rows.take(plan[:10].ravel()).labels.numpy().mean() == pytest.approx(0.1, abs=0.035)
        seen += np.unique(rows.take(plan.ravel()).columns["number"]).tolist()
    assert sorted(seen) == list(range(ROWS))


def test_a_batch_of_long_rows_is_bounded_by_bytes():
    lengths = np.full(40, 100_000)
    terms = tf.RaggedTensor.from_row_lengths(np.arange(lengths.sum()) % 50_000, lengths)
    data = data_of(Rows.of({"terms": terms}, np.arange(40.0)))
    model = network.build_model(blueprint_of(data, Target()))
    loop = training.Loop(model, Target(), data, Train())
    assert 1 < loop.batch_size <= BATCH_BYTES / (8 * 100_000)


@pytest.mark.parametrize(
    ("rows", "width", "settings", "batch_size", "growth"),
    [
        (100_000, 4, {}, 512, 1),
        (5_000_000, 4, {}, 4096, 8),
        (10**9, 4, {}, 8192, 16),
        (5_000_000, 4096, {}, 64, 1),
        (5_000_000, 4, {"max_steps": 10}, 512, 1),
        (5_000_000, 4, {"batch_size": 100}, 100, 1),
    ],
)
def test_the_batch_follows_the_table_unless_settings_fix_it(
    rows, width, settings, batch_size, growth
):
    numbers = tf.random.stateless_normal([50, width], [0, 0])
    data = dataclasses.replace(data_of(Rows.of({"numbers": numbers}, np.arange(50.0))), rows=rows)
    model = network.build_model(blueprint_of(data, Target()))
    loop = training.Loop(model, Target(), data, Train(**settings))
    assert (loop.batch_size, loop.growth) == (batch_size, growth)


def test_a_large_table_that_is_hard_ends_with_a_falling_rate(monkeypatch):
    monkeypatch.setattr(training, "HARD_STEPS", 0)
    monkeypatch.setattr(training, "SETTLING_LENGTH", 1)
    monkeypatch.setattr(training, "MAX_EPOCHS", 0)
    monkeypatch.setattr(training, "LARGE_TABLE_STEPS", 100)
    numbers = tf.random.stateless_normal([4000, 2], [0, 0])
    rows = Rows.of({"numbers": numbers}, np.sin(3 * numbers[:, 0]).astype(float))
    data = dataclasses.replace(data_of(rows), rows=400_000)
    model = network.build_model(blueprint_of(data, Target()))
    history = training.train(model, Target(), data, Train()).history
    assert history.kept_step == history.steps[-1] == 2 * history.steps[-2]
    assert history.validation_loss[-1] < min(history.validation_loss[:-1])
