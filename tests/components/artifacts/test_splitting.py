import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from components.artifacts import examples, seen, splitting
from components.sources.base import ROW_NUMBER
from modules.errors import InputError
from modules.task import Task

NUMBERS = st.none() | st.floats(width=32, allow_nan=False, allow_infinity=False)
WORDS = st.none() | st.text(min_size=1, max_size=4)
ROWS = st.lists(st.tuples(WORDS, NUMBERS, WORDS), min_size=1, max_size=40)


def task(**split):
    return Task.model_validate(
        {
            "name": "t",
            "label": {"column": "y", "type": "number"},
            "features": {"columns": {"x": "number", "c": "category"}},
            "split": split,
        }
    )


def batch(rows, **extra):
    keys, numbers, words = zip(*rows, strict=True)
    return pa.RecordBatch.from_pydict(
        {
            "key": pa.array(keys, pa.string()),
            "x": pa.array(numbers, pa.float32()),
            "c": pa.array(words, pa.string()),
            "y": pa.array([1.0] * len(rows), pa.float32()),
            ROW_NUMBER: np.arange(len(rows)),
            **extra,
        }
    )


def parts(task, rows, **options):
    masks = splitting.assign(task, rows, **options)
    assert (sum(masks.values()) == 1).all()
    return [next(part for part in masks if masks[part][row]) for row in range(rows.num_rows)]


@pytest.mark.parametrize(
    "split",
    [
        {},
        {"columns": ["x", "c"]},
        {"method": "group", "columns": ["c"]},
        {"method": "time", "columns": ["x"]},
    ],
)
@given(rows=ROWS)
def test_prehashed_rows_keep_their_parts_and_fingerprints(split, rows):
    own, plain, cutoffs = task(**split), batch(rows), splitting.Cutoffs(1.0, 0.0)
    hashed = splitting.prehashed(own, plain)
    assert parts(own, hashed, cutoffs=cutoffs) == parts(own, plain, cutoffs=cutoffs)
    for fingerprints in (seen.fingerprints, seen.decoy_fingerprints):
        assert np.array_equal(fingerprints(own, hashed), fingerprints(own, plain))


@given(ROWS, st.randoms())
def test_order_batching_and_unused_columns_move_no_row(rows, random):
    alone = {row: parts(task(), batch([row]))[0] for row in rows}
    random.shuffle(rows)
    assert parts(task(), batch(rows, unused=range(len(rows)))) == [alone[row] for row in rows]


@given(ROWS)
def test_a_group_stays_in_one_part(rows):
    found = parts(task(method="group", columns=["c"]), batch(rows))
    groups = [row[2] or row[1:] for row in rows]  # A row without a group stands for itself.
    assert len(set(zip(groups, found, strict=True))) == len(set(groups))


@given(ROWS)
def test_a_shard_gives_back_its_rows(tmp_path_factory, rows):
    path, written = str(tmp_path_factory.getbasetemp() / "shard.parquet"), batch(rows)
    names = ["key", "x", "c"]
    examples.write_shard(path, pa.RecordBatch.from_pydict({n: written.column(n) for n in names}))
    assert examples.read_rows(path).to_pydict() == {n: written.column(n).to_pylist() for n in names}


@pytest.mark.parametrize("method", ["hash", "position"])
def test_shares_are_as_declared(method):
    rows = batch([(None, float(number), "a") for number in range(20_000)])
    masks = splitting.assign(task(method=method, eval_share=0.3), rows)
    assert masks["eval"].mean() == pytest.approx(0.3, abs=0.01)
    assert masks["validation"].mean() == pytest.approx(0.07, abs=0.01)


def test_the_hash_never_changes():
    """A change would move rows that the served model trained on into the evaluation split."""
    hashes = splitting.row_hashes(task(), batch([("a", 1.0, "b"), (None, 0.5, None)]))
    assert hashes.tolist() == [9424189409858084221, 93159753890956384]


def test_a_time_split_evaluates_on_the_latest_rows():
    timed = task(method="time", columns=["at"], eval_share=0.2)
    days = [f"2020-01-{day:02} 00:00:00" for day in range(1, 11)]
    rows = batch([(str(n), 1.0, "a") for n in range(11)], at=[*days, None])
    samples = [splitting.time_sample(timed, half) for half in (rows.slice(5), rows.slice(0, 5))]
    cutoffs = splitting.sampled_cutoffs(splitting.merge_time_samples(samples), timed.split, None)
    assert parts(timed, rows, cutoffs=cutoffs) == ["fit"] * 7 + [
        "validation",
        "eval",
        "eval",
        "fit",
    ]
    declared = task(method="time", columns=["at"], cutoff="2020-01-09")
    assert splitting.declared_cutoff(declared) == cutoffs.eval
    with pytest.raises(InputError, match="'soon' is no timestamp"):
        splitting.declared_cutoff(task(method="time", columns=["at"], cutoff="soon"))
