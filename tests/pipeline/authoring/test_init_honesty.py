"""The task that `init` writes gives an honest score as it stands. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest

from components.artifacts.splitting import assign
from components.sources import open_source
from modules.task.loading import load_task
from pipeline.authoring import trial
from pipeline.authoring.missing_codes import missing_codes
from tfxpress.authoring import init


@pytest.fixture
def draft(tmp_path):
    def run(columns, **options):
        data, said = tmp_path / "table.csv", []
        pd.DataFrame(columns).to_csv(data, index=False)
        path = init(
            data, label="y", output=tmp_path / "t.toml", force=True, say=said.append, **options
        )
        return load_task(str(path)), said[0]

    return run


@pytest.fixture
def random():
    return np.random.default_rng(0)


def rows_and_parts(task):
    (chunk,) = open_source(task, task.source.data, "training").chunks()
    return chunk.rows.to_pandas(), assign(task, chunk.rows)


def visits(random, people=200, each=10):
    """Each row's person, and columns in which the label is a coin for each person."""
    who = random.permutation(np.arange(people).repeat(each))
    return who, {
        "age": random.integers(18, 80, people)[who],
        "height": random.integers(150, 200, people)[who],
        "spend": random.uniform(0, 99, len(who)).round(2),
        "y": random.choice(["yes", "no"], people)[who],
    }


def is_kept_together(task, who):
    _, parts = rows_and_parts(task)
    return all(mask.any() and not set(who[mask]) & set(who[~mask]) for mask in parts.values())


@pytest.mark.parametrize("people", [24, 200])
@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("customer_id", lambda who: np.char.mod("K%d", who)),
        ("patient", lambda who: who),
        ("ref", lambda who: np.char.mod("%x-a", who * 7919)),
        ("nr", lambda who: who + 500),
        ("acct", lambda who: 1_000_000 + who * 104_729 % 8_000_000),
    ],
)
def test_an_individuals_rows_stay_together_and_its_code_is_no_feature(
    draft, random, name, spell, people
):
    who, columns = visits(random, people)
    task, said = draft({"visit_id": range(len(who)), name: spell(who), **columns})
    assert (task.split.method, task.split.columns) == ("group", [name])
    assert set(task.features.kinds) == {"age", "height", "spend"}
    assert is_kept_together(task, who) and f"in groups by '{name}'" in said


@pytest.mark.parametrize("with_income", [False, True])
def test_individuals_show_in_their_attributes(draft, random, with_income):
    who, columns = visits(random)
    if with_income:
        columns["income"] = random.integers(20_000, 90_000, 200)[who]
    task, _ = draft(columns)
    assert set(task.features.kinds) == set(columns) - {"y"}
    assert task.split.method == "group" and is_kept_together(task, who)


def test_a_label_that_varies_a_little_within_individuals(draft, random):
    who, columns = visits(random)
    y = (random.normal(0, 2, 200)[who] + random.normal(size=len(who))).round(2)
    task, _ = draft({"ref": np.char.mod("K%d", who), **columns, "y": y})
    assert task.split.columns == ["ref"] and "ref" not in task.features.kinds


def test_individuals_show_in_many_plain_attributes(draft, random):
    who, columns = visits(random)
    answers = {f"q{number}": random.integers(0, 6, 200)[who] for number in range(6)}
    task, _ = draft({**answers, "spend": columns["spend"], "y": columns["y"]})
    assert task.split.method == "group" and is_kept_together(task, who)


def test_individuals_show_as_runs_of_rows(draft, random):
    who = np.arange(200).repeat(10)
    x, noise = random.normal(size=(2, 2000)).round(2)
    task, _ = draft({"ref": np.char.mod("K%d", who), "x": x, "y": x[who] + noise / 4})
    assert (task.split.columns, list(task.features.kinds)) == (["ref"], ["x"])
    task, _ = draft({"ref": who, "age": random.integers(18, 80, 200)[who], "x": x, "y": who > 99})
    assert (task.split.columns, list(task.features.kinds)) == (["ref"], ["age", "x"])


def test_individuals_are_found_in_a_sample_of_a_longer_table(draft, random, monkeypatch):
    monkeypatch.setattr(trial, "_MOST_ROWS", 1000)
    who, columns = visits(random, people=2000, each=5)
    task, _ = draft({"ref": np.char.mod("K%d", who), **columns})
    assert task.split.columns == ["ref"]


@pytest.mark.parametrize(
    ("name", "count"), [("city", 12), ("store_id", 300), ("store", 45), ("c", 300)]
)
def test_an_ordinary_category_stays_a_feature(draft, random, name, count):
    which, x = random.integers(0, count, 3000), random.normal(size=3000)
    y = (random.normal(0, 5, count)[which] + x).round(2)
    codes = which if "store" in name else np.char.mod("c%d", which)
    task, _ = draft({name: codes, "x": x.round(2), "y": y})
    assert (task.features.kinds[name], task.split.method) == ("category", "hash")


def test_viewers_and_films_stay_features(draft, random):
    user, film = random.integers(0, 150, (2, 4000))
    y = random.normal(size=150)[user] + random.normal(size=150)[film] + random.normal(size=4000)
    task, _ = draft({"userId": user, "movieId": film, "y": y.round(1)})
    assert task.features.kinds == {"userId": "category", "movieId": "category"}
    assert task.split.method == "hash"


def test_a_label_that_follows_from_whole_numbers_is_no_entity(draft, random):
    a, b = random.integers(0, 100, (2, 3000))
    for y in (a > 40, (a // 10 + b // 10) % 2, 2 * a + random.normal(0, 0.1, 3000)):
        task, _ = draft({"a": a, "b": b, "y": y})
        assert (set(task.features.kinds), task.split.method) == ({"a", "b"}, "hash")


def test_one_edit_restores_a_leak_or_an_index(draft, random, tmp_path):
    x, y = random.normal(size=(2, 200)).round(2)
    task, said = draft({"Unnamed: 0": range(200), "x": x, "y copy": y, "y": y})
    assert list(task.features.kinds) == ["x"] and "a copy of the label" in said
    path = tmp_path / "t.toml"
    for name in ("y copy", "Unnamed: 0"):
        path.write_text(path.read_text().replace(f'# "{name}" =', f'"{name}" ='))
        assert load_task(str(path)).features.kinds[name] == "number"


def test_a_declared_column_stays_even_if_it_leaks(draft, random):
    x, y = random.normal(size=(2, 200)).round(2)
    task, _ = draft({"x": x, "z": y, "y": y}, settings={"source.types.z": "number"})
    assert list(task.features.kinds) == ["x", "z"]


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "rownames", "X", "__index_level_0__", "index"])
@pytest.mark.parametrize("form", ["filtered", "sampled", "stacked"])
def test_an_exported_index_is_no_feature(draft, random, name, form):
    index = {
        "filtered": np.sort(random.choice(3000, 200, replace=False)),
        "sampled": random.choice(100_000, 200, replace=False),
        "stacked": [*range(120), *range(80)],
    }[form]
    task, said = draft({name: index, "x": random.random(200), "y": np.arange(200) >= 120})
    assert list(task.features.kinds) == ["x"] and "an exported index" in said


def test_a_coordinate_named_x_is_a_feature(draft, random):
    task, _ = draft({"X": random.integers(1, 60, 300), "z": random.random(300), "y": range(300)})
    assert list(task.features.kinds) == ["X", "z"]


def test_a_table_keeps_its_last_features(draft, random):
    a, b = random.integers(0, 100, (2, 200))
    for columns in ({"x": a, "y": 2 * a}, {"a": a, "b": b, "y": a + b}):
        task, said = draft(columns)
        assert set(task.features.kinds) == set(columns) - {"y"} and "It is kept" in said
    assert list(draft({"x": range(200), "y": a + np.arange(200)})[0].features.kinds) == ["x"]


@pytest.mark.parametrize(
    ("key", "spell"), [("row", "%d"), ("id", "10%04d"), ("order_id", "A-%05d")]
)
def test_a_renumbered_export_is_split_as_before(draft, random, key, spell):
    table = pd.DataFrame(random.normal(size=(300, 2)).round(3), columns=["x", "y"])
    held_out = []
    for export in (table, table.sample(frac=1, random_state=0)):
        task, _ = draft(export.assign(**{key: np.char.mod(spell, np.arange(300))}))
        rows, parts = rows_and_parts(task)
        held_out.append(set(rows["x"][parts["eval"]]))
    assert task.key.column == key and held_out[0] == held_out[1]


@pytest.mark.parametrize("copies", [2, 10])
def test_rows_that_recur_under_other_keys_stay_together(draft, random, copies):
    original = np.arange(200).repeat(copies)
    a, b, y = random.normal(size=(3, 200)).round(3)[:, original]
    keys = [random.bytes(8).hex() for _ in original]
    assert is_kept_together(draft({"id": keys, "a": a, "b": b, "y": y})[0], original)


def test_a_real_key_is_hashed(draft, random):
    keys = [random.bytes(8).hex() for _ in range(100)]
    task, _ = draft({"id": keys, "x": random.random(100), "y": random.random(100)})
    assert (task.key.column, task.split.method, task.split.columns) == ("id", "hash", [])


def test_rows_that_are_merely_alike_are_not_parted_by_their_label(draft, random):
    a, b = random.integers(0, 30, (2, 8000))
    task, _ = draft({"a": a, "b": b, "y": random.random(8000) < 0.4})
    assert task.split.columns == ["a", "b"]


@pytest.mark.parametrize(
    ("common", "rare", "positive", "threshold"),
    [
        ("legit", "fraud", "fraud", "f1"),
        ("2", "1", "1", "f1"),
        ("yes", "no", "yes", None),
        ("1", "-1", "1", None),
        ("Remote", "Not remote", "Remote", None),
    ],
)
def test_the_positive_class_is_the_true_or_the_rarer(
    draft, random, common, rare, positive, threshold
):
    task, _ = draft({"x": random.random(100), "y": [common] * 90 + [rare] * 10})
    assert (task.label.positive, task.label.threshold) == (positive, threshold)


def test_missing_value_codes_are_declared_for_their_column_alone(draft, random):
    weeks, age = random.integers(30, 44, 300), random.integers(1, 120, 300)
    y = random.normal(7, 2, 300).round(2)
    weeks[:9], age[:9], y[-12:] = 99, 99, -999
    task, said = draft({"weeks": weeks, "age": age, "y": y})
    assert task.source.nulls == {"weeks": ["99"], "y": ["-999"]} and "-999 in 'y'" in said
    rows, _ = rows_and_parts(task)
    assert rows[["weeks", "age", "y"]].isna().sum().tolist() == [9, 0, 12]


def test_a_missing_value_code_is_no_class(draft, random):
    task, _ = draft({"x": random.random(100), "y": [0, 1, 1, 0, -999] * 20})
    assert task.label.classes == ["0", "1"]


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([*range(50), -9999], ["-9999"]),
        ([*range(50), *[998, 999] * 4], ["998", "999"]),
        ([*range(50), *[-1] * 20], ["-1"]),
        ([*np.linspace(-30, 30), *[-999.25] * 2], ["-999.25"]),
        ([*range(100)] * 9, []),
        ([*range(-1200, 50, 3)] * 3, []),
        ([*range(-1, 50)] * 9, []),
        ([-1, 0, 1] * 50, []),
        ([199, 249, 299, 999] * 50, []),
        ([*range(0, 990, 7), 999], []),
    ],
)
def test_only_a_code_that_lies_apart_is_one(values, codes):
    assert missing_codes(np.array(values, float)) == codes
