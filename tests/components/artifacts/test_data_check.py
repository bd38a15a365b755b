import numpy as np
import pyarrow as pa
import pytest
import tensorflow_data_validation as tfdv
from tensorflow_data_validation.statistics.stats_impl import generate_statistics_in_memory

from components.artifacts import drift, examples, histograms, periods, schema
from components.artifacts.input_check import InputCheck
from components.artifacts.training_record import TrainingRecord
from modules.errors import InputError
from modules.task import Task

TASK = Task.model_validate(
    {
        "name": "t",
        "label": {"column": "y", "type": "number"},
        "features": {"columns": {"x": "number", "c": "category"}},
    }
)


def table(rows, seed, shift=0.0, scale=1.0, words=("a", "b", "c"), blank=0.0):
    generator = np.random.default_rng(seed)
    numbers = generator.normal(5 + shift, 1, rows) * scale
    return pa.RecordBatch.from_pydict(
        {
            "x": pa.array(numbers, mask=generator.random(rows) < blank),
            "c": generator.choice(words, rows).tolist(),
            "y": (generator.random(rows) < 0.1) * 1.0,
        }
    )


def statistics_of(rows):
    lists = [examples.as_lists(column) for column in rows.columns]
    return generate_statistics_in_memory(pa.RecordBatch.from_arrays(lists, rows.schema.names))


def described(rows, seed, **change):
    return statistics_of(table(rows, seed, **change))


def kept(rows):
    return histograms.private_statistics(statistics_of(rows), rows, TASK.learning_columns)


def measured(now, task=TASK, before=None):
    bins = histograms.stored(before or kept(table(1000, 0)), task.learning_columns)
    return drift.measure(task, histograms.counted(now, bins), bins)


def drifted(now, task=TASK):
    return [found.column for found in measured(now, task) if found.stops_run]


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
    assert drifted(table(1000, 1, **change)) == expected


def test_ten_rows_of_the_same_distribution_are_not_drift():
    before = kept(table(1000, 0))
    for seed in range(1, 20):
        found = measured(table(10, seed), before=before)
        assert [column.drift for column in found] == [0, 0, 0]


def test_an_ignored_column_stops_nothing():
    task = TASK.model_copy(update={"drift": TASK.drift.model_copy(update={"ignore": ["x"]})})
    assert drifted(table(1000, 1, shift=10), task) == []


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


def test_drift_shows_the_share_of_rows_that_changed():
    found = measured(table(1000, 1, scale=np.where(np.arange(1000) % 5 < 2, 10, 1)))[0]
    assert (found.column, found.stops_run) == ("x", True)
    assert found.drift == pytest.approx(0.4, abs=0.04)


def test_the_deciles_of_release_0_1_0_still_serve():
    before = described(1000, 0)
    assert [found.drift for found in measured(table(1000, 1), before=before)] == [0, 0, 0]
    assert measured(table(1000, 1, shift=10), before=before)[0].drift > 0.85


def test_what_a_version_keeps_holds_no_rare_value():
    rows = table(1000, 0, words=["common"] * 300 + ["Jane Roe"])
    assert "Jane Roe" in rows.column("c").to_pylist()
    text = str(kept(rows))
    assert "common" in text
    assert "Jane Roe" not in text
    assert not [x for x in rows.column("x").to_pylist() if repr(x)[:11] in text]


@pytest.mark.parametrize(
    ("change", "stops"),
    [
        (lambda day, x: x + day / 50, False),
        (lambda day, x: x + 3 * np.sin(day / 58), False),
        (lambda day, x: np.where(day >= 970, 0, x), True),
        (lambda day, x: np.where(day >= 970, x * 100, x), True),
        (lambda day, x: np.where(day >= 950, 0, x + np.sin(day / 58)), True),
    ],
    ids=["trend", "seasons", "stuck", "units", "stuck amid seasons"],
)
def test_the_newest_rows_are_checked_beyond_trends_and_seasons(change, stops):
    settings = TASK.model_dump() | {"split": {"method": "time", "columns": ["day"]}}
    task = Task.model_validate(settings | {"source": {"types": {"day": "number"}}})
    columns, day = table(5000, 0).to_pydict(), np.arange(5000) // 5 * 1.0
    rows = pa.RecordBatch.from_pydict(
        columns | {"x": change(day, np.array(columns["x"])), "day": day}
    )
    newest, earlier = periods.by_time(task, {"train": rows[:4000], "eval": rows[4000:]}, 0.2)
    bins = histograms.stored(kept(rows[:4000]), task.learning_columns)
    found = drift.measure_periods(
        task,
        {name: histograms.counted(part, bins) for name, part in newest.items()},
        [histograms.counted(part, bins) for part in earlier],
    )
    stopping = [(column.column, column.period) for column in found if column.stops_run]
    assert stopping == [("x", "the rows with day from 950 to 999")] * stops


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({}, None),
        ({"words": ("b",)}, None),
        ({"shift": 1.5}, None),
        ({"rows": 5, "words": ("new",), "blank": 1}, None),
        ({"scale": 0.01}, "x: 100% of its values are below"),
        ({"scale": 2.5}, "Check the units"),
        ({"scale": 1000}, "x: must be from"),
        ({"blank": 1}, "x: must be present"),
        ({"words": ("new",)}, "c: 100% of its values are not among"),
    ],
)
def test_a_batch_may_be_any_part_of_the_population_but_no_other(tmp_path, change, fault):
    trained = table(1000, 0)
    TrainingRecord(kept(trained), schema.propose(TASK, [statistics_of(trained)])).write(
        str(tmp_path)
    )
    (tmp_path / "records").rename(tmp_path / "assets.extra")
    check = InputCheck(str(tmp_path), TASK)
    faults = check.faults(check.tally(table(**{"rows": 500, "seed": 1, **change})))
    text = " ".join(f"{name}: {found}" for name, found in faults.items())
    assert fault in text if fault else not text


def test_a_wide_table_has_the_anomalies_that_tfdv_finds_in_it_at_once():
    def described(columns):
        return generate_statistics_in_memory(pa.RecordBatch.from_pydict(columns))

    columns = {f"c{index}": [["a"], ["b"]] for index in range(230)}
    rules = tfdv.infer_schema(described(columns))
    del columns["c7"]
    found = described(columns | {"c99": [["a"], ["z"]], "c229": [["a"], None], "new": [["a"]] * 2})
    anomalies = schema.validate(found, rules)
    assert set(anomalies.anomaly_info) == {"c7", "c99", "c229", "new"}
    assert anomalies == tfdv.validate_statistics(found, rules)
