"""Copies of training rows are told from rows that are merely alike."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from components.artifacts import seen
from components.artifacts.seen import RowSet
from tests.support.tables import make_task

TASK = make_task({"age": "number", "weeks": "number"})


def births(rows, seed, digits=0):
    generator = np.random.default_rng(seed)
    age, weeks = generator.normal(28, 5, rows), generator.normal(39, 2, rows)
    weight = np.round(weeks / 5 + generator.normal(0, 1, rows), digits + 1)
    return pa.RecordBatch.from_pydict(
        {"age": age.round(digits), "weeks": weeks.round(), "y": weight}
    )


def known(*batches):
    return RowSet.union(RowSet.of(seen.fingerprints(TASK, rows)) for rows in batches)


@pytest.mark.parametrize("digits", [0, 6], ids=["alike", "unique"])
@pytest.mark.parametrize("repeats", [1, 3])
def test_a_part_of_the_training_rows_is_found_and_new_rows_are_not(digits, repeats):
    for seed in range(5):
        rows = births(10_000, seed, digits)
        trained = known(*[rows] * repeats)
        assert not trained.has_copies_in(known(births(2000, seed + 100, digits)))
        assert trained.has_copies_in(known(rows[:2000]))
        assert trained.has_copies_in(known(rows[:1000], births(1000, seed + 100, digits)))


@pytest.mark.parametrize(("digits", "copies", "expected"), [(0, 1, False), (6, 2, True)])
def test_records_that_were_exported_twice_are_told_from_common_patterns(digits, copies, expected):
    rows = births(10_000, 0, digits).take(
        np.random.default_rng(0).permutation(10_000 * copies) // copies
    )
    decoys = RowSet.of(seen.decoy_fingerprints(TASK, rows[:2000]))
    assert known(rows[2000:]).repeats_records(known(rows[:2000]), decoys) == expected


@given(st.lists(st.lists(st.integers(0, 30), max_size=20), max_size=5))
def test_a_bounded_set_is_exact_below_its_limit_however_it_was_gathered(parts):
    everything = np.array([value for part in parts for value in part], np.uint64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(seen, "MAX_FINGERPRINTS", 8)
        found = RowSet.union(RowSet.union([RowSet.of(np.array(p, np.uint64))]) for p in parts)
    hashes, counts = np.unique(everything, return_counts=True)
    assert (found.hashes.tolist(), found.counts.tolist()) == (
        hashes[:8].tolist(),
        counts[:8].tolist(),
    )
    assert not found.lacks(everything).any()
