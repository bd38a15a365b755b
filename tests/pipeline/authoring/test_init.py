"""`tfxpress init` writes a task that reads its table as it is."""

import csv
import os
import random
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from components.sources.table.source import TableSource
from components.sources.values import records
from modules.errors import InputError
from modules.task.loading import load_task
from runners.cli import run_command
from tests.support.tables import read_source, write
from tfxpress import authoring

ROWS = range(120)
generator = random.Random(0)
NOISE = [round(generator.uniform(0, 9), 2) for _ in ROWS]


def cycle(*values):
    return [values[row % len(values)] for row in ROWS]


@pytest.fixture
def init(tmp_path, capfd):
    def run(columns, *flags, label="y", status=0):
        data, output = tmp_path / "my data.csv", tmp_path / "tasks" / "t.toml"
        if isinstance(columns, dict):
            with open(data, "w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        else:
            data = columns
        command = ["init", str(data), "--label", label, "--output", str(output), *flags]
        assert run_command(command) == status
        printed = capfd.readouterr()
        if status:
            return printed.err
        task = load_task(str(output))
        found = read_source(TableSource(task, task.source.data, "training"))
        assert len(found.rejects) <= task.source.max_rejected_share * len(ROWS)
        return task, printed.out

    return run


def test_each_column_gets_its_role_and_a_reason(init, tmp_path):
    words = ["late", "paid", "called", "twice", "again"]
    task, said = init(
        {
            "": ROWS,
            "Order ID": [2**53 + row for row in ROWS],
            "e-mail": [f"{row}@example.com" for row in ROWS],
            "store_id": cycle(*range(100, 115)),
            "post": cycle("02134", "10001"),
            "country": cycle("NA", "FR", "DE"),
            "price / unit": cycle("1,250.5", "NA", "3"),
            "year": [1900 + row for row in ROWS],
            "new": cycle("Yes", "no", ""),
            "joined": cycle("31/01/2020", "01/02/2020"),
            "seen": cycle("2020-01-31T10:00:00Z", "2020-01-31 11:00"),
            "note": [" ".join(generator.choices(words, k=6)) for _ in ROWS],
            "mass": [f"{value} kg" for value in NOISE[::-1]],
            "same": cycle("x"),
            "blank": cycle(""),
            "Y": NOISE,
        }
    )
    assert task.features.kinds == {
        **dict.fromkeys(["store_id", "post", "country"], "category"),
        "price / unit": "number",
        "year": "number",
        "new": "boolean",
        "joined": "date",
        "seen": "timestamp",
        "note": "text",
        "mass": "number",
    }
    assert (task.key.column, task.label.column, task.label.type) == ("Order ID", "Y", "number")
    assert task.source.date_order == "day-first"
    assert ["country"] in task.evaluation.slices and ["post", "new"] in task.features.crosses
    for sentence in ("another identifier", "exported index", "same in every row", "in 'kg'"):
        assert sentence in said
    assert 'data = "../my data.csv"' in (tmp_path / "tasks" / "t.toml").read_text()


def test_kinds_follow_from_the_whole_file(init, monkeypatch):
    monkeypatch.setattr(records, "CHUNK_ROWS", 40)
    task, _ = init(
        {
            "code": cycle(1, 2, 3)[:80] + ["A1"] * 40,
            "children": cycle(*[0, 1, 2] * 5, "3+"),
            "late": [""] * 80 + NOISE[:40],
            "day": ["01/02/2020"] * 119 + ["01/13/2020"],
            "y": NOISE,
        }
    )
    assert task.features.kinds == {
        "code": "category",
        "children": "category",
        "late": "number",
        "day": "date",
    }
    assert task.source.date_order == "month-first"


@pytest.mark.parametrize(
    ("values", "flags", "classes", "positive"),
    [
        (cycle("Yes", "no", "yes", "Yes", "NA"), [], ["Yes", "no"], "Yes"),
        (cycle("0.0", "1.0"), [], ["0", "1"], "1"),
        (cycle("b", "a", "NA", "nan", "b", "B "), [], ["NA", "a", "b"], None),
        (cycle(0, 1, 2), [], ["0", "1", "2"], None),
        (cycle(0, 1, 2), ["--type", "number"], None, None),
        (cycle(*range(30)), [], None, None),
        (cycle(0.5, 1.5, 2.5), [], None, None),
    ],
)
def test_the_label_decides_the_kind_of_model(init, values, flags, classes, positive):
    task, _ = init({"x": NOISE, "y": values}, *flags)
    assert (task.label.classes, task.label.positive) == (classes, positive)


def test_without_a_key_the_split_names_its_columns(init):
    task, _ = init({"Key": NOISE[::-1], "x": cycle("a", "b"), "y": NOISE})
    assert (task.split.method, task.split.columns) == ("hash", ["Key", "x", "y"])
    assert task.key.column == "row"


def test_few_patterns_are_split_by_position(init):
    task, said = init({"a": cycle(0, 0, 1, 1), "b": cycle(0, 1), "y": cycle(0, 1, 1, 0)})
    assert task.split.method == "position" and "only 4 different rows" in said


def test_slips_in_a_column_of_numbers_are_named_and_allowed_for(init):
    task, said = init({"x": ["about 5", "#REF!", *NOISE[2:]], "y": NOISE})
    assert (task.features.kinds, task.source.max_rejected_share) == ({"x": "number"}, 0.02)
    assert "line 2: x = 'about 5' is not a number" in said


def test_headers_stay_text_in_the_task_file_and_the_terminal(init):
    odd = 'a"\n[gate]\nconfidence = 0.5\n#\x1b[2J'
    task, said = init({odd: NOISE, f"{odd}x": cycle("same"), "y": cycle(odd, "b")})
    assert (list(task.features.kinds), task.gate.confidence) == ([odd], 0.95)
    assert "\x1b" not in said


def test_parquet_types_are_kept_and_nested_columns_left_out(init, tmp_path):
    columns = {"b": cycle(True, False), "r": cycle([[1]]), "x": NOISE, "y": cycle(1.0, 2.0, 2.0)}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    task, said = init(tmp_path / "a.parquet")
    assert (task.features.kinds, task.label.classes) == (
        {"b": "boolean", "x": "number"},
        ["1", "2"],
    )
    assert "needs a cast" in said


def test_settings_that_errors_name_are_written_to_the_task(init, tmp_path):
    path = write(tmp_path / "a.csv", "é;y\n1.250;a\n2.500;b\n".encode("cp1252"))
    assert "--set source.encoding=cp1252" in init(path, status=2)
    flags = ["--set", "source.encoding=cp1252"]
    assert "line 2: é = '1.250'" in init(path, *flags, status=2)
    task, _ = init(path, *flags, "--set", "source.decimal=,")
    assert (task.source.encoding, task.source.decimal) == ("cp1252", ",")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": NOISE, "yy": NOISE}, "no column 'y'. Did you mean 'yy'? Correct --label"),
        ({"x": NOISE, "y": cycle("a")}, "only the value 'a'"),
        ({"x": NOISE, "y": cycle("")}, "has no values"),
        ({"x": NOISE, "y": [f"n{row}" for row in ROWS]}, "too many for classes"),
        ({"id": ROWS, "y": NOISE}, "0 columns can be features"),
        ({"x": [], "y": []}, "no rows"),
    ],
)
def test_an_unusable_table_writes_nothing(init, tmp_path, columns, message):
    assert message in init(columns, status=2)
    assert not (tmp_path / "tasks").exists()


def test_a_task_file_is_replaced_only_on_request(init, tmp_path):
    edited = write(tmp_path / "tasks" / "t.toml", "# mine")
    assert "--force" in init({"x": NOISE, "y": NOISE}, status=2)
    assert edited.read_text() == "# mine"
    assert init({"x": NOISE, "y": NOISE}, "--force")[0].label.column == "y"


def test_init_imports_neither_tensorflow_nor_beam(tmp_path):
    path = write(tmp_path / "a.csv", "x,y\n1,2\n2,4\n3,7\n")
    code = (
        "import sys; from runners.cli import run_command;"
        "sys.exit(run_command(sys.argv[1:]) or len({'tensorflow', 'apache_beam'} & {*sys.modules}))"
    )
    arguments = ["init", path, "--label", "y", "--output", tmp_path / "t.toml"]
    assert subprocess.run([sys.executable, "-c", code, *arguments]).returncode == 0


def test_a_kind_can_be_declared(init):
    columns = {"race": cycle(1, 2, 7), "y": NOISE}
    assert "Did you mean 'race'" in init(columns, "--set", "source.types.rase=category", status=2)
    task, _ = init(columns, "--set", "source.types.race=category")
    assert task.features.kinds == {"race": "category"}


def test_units_times_lists_and_struct_fields_are_features(init, tmp_path):
    columns = {
        "term": cycle("36 months", "60 months", "12 months"),
        "start": [f"{row % 24:02}:{row // 2:02}" for row in ROWS],
        "tags": cycle(["a", "b"], ["c"], [], ["a"], ["b"]),
        "embedding": [[value, 1.0 - value] for value in NOISE[::-1]],
        "shop": cycle({"size": 3}, {"size": 9}),
        "weight": [f"{value} {'kg' if value < 4 else 'lb'}" for value in NOISE],
        "y": [f"{value}%" for value in NOISE],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    task, said = init(tmp_path / "a.parquet")
    assert task.features.kinds == {
        **dict.fromkeys(["term", "start", "shop.size"], "number"),
        "tags": "categories",
        "embedding": "vector",
    }
    assert task.source.units == {"term": "months", "start": "time", "y": "%"}
    assert task.label.type == "number" and "convert them to one unit" in said
    assert "one unit" in init(tmp_path / "a.parquet", "--force", label="weight", status=2)
    assert "not one value" in init(tmp_path / "a.parquet", "--force", label="tags", status=2)


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table])
def test_rows_in_memory_are_saved_beside_the_task(tmp_path, capfd, make):
    table = make({"x": NOISE[::-1], "city": cycle("a", None, "b"), "y": NOISE})
    with pytest.raises(InputError, match="no column 'z'"):
        authoring.init(table, label="z", output=tmp_path / "t.toml")
    assert not os.listdir(tmp_path)

    path = authoring.init(table, label="y", output=tmp_path / "t.toml")
    printed = capfd.readouterr()
    assert path == tmp_path / "t.toml" and not printed.out and "Read 120 rows" in printed.err
    moved = tmp_path.rename(tmp_path.with_name(f"{tmp_path.name}-moved"))
    task = load_task(str(moved / "t.toml"))
    found = read_source(TableSource(task, task.source.data, "training"))
    assert (found["y"], found["city"]) == (NOISE, cycle("a", None, "b"))
