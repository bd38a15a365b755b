"""The figures behind the report's charts."""

import numpy as np
import pyarrow as pa
import pytest

from components.artifacts import sampling
from components.evaluation.verdict import Check, Verdict
from components.reporting import distributions, wording
from components.reporting.model_facts import confusion_table


def numbers(**splits):
    arrays = {split: pa.array(values, pa.float32()) for split, values in splits.items()}
    return distributions.of_samples(arrays, "number")


def test_few_values_each_get_a_bar_and_missing_ones_none():
    found = numbers(train=[1, 1, 1, 2, None], eval=[3], served=[None])
    assert found.labels == ["1", "2", "3"]
    assert found.shares == {"train": [0.75, 0.25, 0], "eval": [0, 0, 1]}


def test_an_outlier_does_not_flatten_the_histogram():
    found = numbers(train=[*np.linspace(0, 1, 1000), 3e38])
    assert max(found.shares["train"]) < 0.11
    assert sum(found.shares["train"]) == pytest.approx(1, abs=1e-3)
    assert found.ranges[-1].endswith("or more")


@pytest.mark.parametrize(
    "values",
    [
        [0] * 10_000 + list(range(1, 30)),
        np.linspace(-3e38, 3e38, 100),
        np.linspace(0, 1e-30, 100),
        np.linspace(2000, 2000.1, 100),
        np.arange(25),
    ],
)
def test_awkward_numbers_get_a_few_bins_with_different_labels(values):
    labels = numbers(train=list(map(float, values))).labels
    assert 10 <= len(set(labels)) == len(labels) <= 32


def test_dates_are_labelled_as_dates():
    days = pa.array(["0001-01-01", "2020-02-29", "9999-12-31"])
    assert (
        distributions.of_samples({"train": days.take([0, 1, 2] * 10)}, "date").labels
        == days.to_pylist()
    )


def test_a_sample_of_sorted_shards_is_bounded_even_and_repeatable(tmp_path):
    sizes = [180_000, 10_000, 10_000]
    shards = [
        pa.RecordBatch.from_pydict({"shard": np.full(size, n)}) for n, size in enumerate(sizes)
    ]
    shares = [
        (
            str(n),
            sampling.drawn(
                rows, sampling.share(sampling.wanted_rows(rows), str(n), len(rows), 200_000)
            ),
        )
        for n, rows in enumerate(shards)
    ]
    for split, order in (("train", shares), ("eval", shares[::-1])):
        sampling.write(order, str(tmp_path), split)
    sample = sampling.read(str(tmp_path), "train")
    assert np.bincount(sample.column(0).to_numpy()).tolist() == [18_000, 1000, 1000]
    assert sample.equals(sampling.read(str(tmp_path), "eval"))


def test_long_names_stay_distinct():
    for names in (
        ["Department of Health, " + end for end in "AB"],
        [f"{'a' * 30}{n}{'z' * 30}" for n in "12"],
    ):
        short = wording.shortened(names, 18)
        assert len(set(short)) == 2
        assert max(map(len, short)) <= 18


def test_a_check_shows_the_digits_that_tell_it_from_its_bound():
    check = Check(name="", metric="rmse", value=1.01234, relation="<=", bound=1.01201, basis="why")
    assert wording.condition(check) == "rmse 1.0123, must be <= 1.0120 (why)"


def test_a_confusion_matrix_of_many_classes_keeps_the_commonest_and_every_row():
    counts = np.vstack([np.diag(np.arange(1, 41)), np.ones(40, int)])
    classes, charts = [f"c{index}" for index in range(40)], {"confusion": counts.tolist()}
    table = confusion_table(Verdict(checks=[], slices=[], classes=classes, charts=charts))
    assert (table.predicted[0], table.predicted[-1]) == ("c39", "(others)")
    assert table.rows[0] == ("c39", [40] + [0] * 15)
    assert table.rows[-1] == ("(not in training)", [1] * 15 + [25])
    assert sum(sum(row) for _, row in table.rows) == counts.sum()


def test_a_rare_missing_value_is_not_rounded_away():
    shown = [wording.percent(share) for share in (0, 1e-6, 0.125, 1 - 1e-6, 1)]
    assert shown == ["0%", "<0.1%", "12.5%", ">99.9%", "100%"]
