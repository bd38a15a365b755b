import numpy as np
import pyarrow as pa
import pytest
from tensorflow_data_validation.statistics.stats_impl import generate_statistics_in_memory

from components.artifacts import drift, examples, schema
from modules.errors import InputError
from modules.task import Task

TASK = Task.model_validate(
    {
        "name": "t",
        "label": {"column": "y", "type": "number"},
        "features": {"columns": {"x": "number", "c": "category"}},
    }
)


def described(rows, seed, shift=0.0, scale=1.0, words=("a", "b", "c"), blank=0.0):
    generator = np.random.default_rng(seed)
    numbers = (generator.normal(5 + shift, 1, rows) * scale).astype(np.float32)
    columns = {
        "x": pa.array(numbers, mask=generator.random(rows) < blank),
        "c": pa.array(generator.choice(words, rows).tolist()),
        "y": pa.array((generator.random(rows) < 0.1).astype(np.float32)),
    }
    lists = {name: examples.as_lists(values) for name, values in columns.items()}
    return generate_statistics_in_memory(pa.RecordBatch.from_pydict(lists))


def drifted(now, task=TASK):
    return [
        found.column for found in drift.measure(task, now, described(1000, 0)) if found.stops_run
    ]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"shift": 10}, ["x"]),
        ({"shift": -1.5}, ["x"]),
        ({"blank": 0.6}, ["x"]),
        ({"words": ("a", "x", "y")}, ["c"]),
        ({"words": ("A", "B", "C")}, []),
    ],
)
def test_drift_stops_only_a_real_change(change, expected):
    assert drifted(described(1000, 1, **change)) == expected


def test_ten_rows_of_the_same_distribution_are_not_drift():
    for seed in range(1, 20):
        found = drift.measure(TASK, described(10, seed), described(1000, 0))
        assert [column.drift for column in found] == [0, 0, 0]


def test_an_ignored_column_stops_nothing():
    task = TASK.model_copy(update={"drift": TASK.drift.model_copy(update={"ignore": ["x"]})})
    assert drifted(described(1000, 1, shift=10), task) == []


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"rows": 50_000}, None),
        ({"scale": 453.6}, "x: must be from -50 to 60, but holds values such as"),
        ({"blank": 1}, "x: must have values, but is blank in every row."),
        ({"blank": 0.8}, "x: must be present in 50% of rows"),
        ({"words": ("a", "zebra")}, "zebra"),
    ],
)
def test_a_proposed_schema_admits_more_of_the_same_and_names_what_is_not(change, rule):
    proposed = schema.propose(TASK, [described(100, 0)])
    now = described(**{"rows": 1000, "seed": 1, **change})
    faults = schema.describe(schema.validate(now, proposed), now, proposed)
    text = " ".join(f"{column}: {fault}" for column, fault in faults.items())
    assert rule in text if rule else not text


def test_a_rule_that_could_never_apply_is_refused():
    with pytest.raises(InputError, match=r"mine\.pbtxt: give 'x' the type FLOAT"):
        schema.parse('feature { name: "x" type: INT int_domain { max: 3 } }', "mine.pbtxt")
