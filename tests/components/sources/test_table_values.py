"""Each spelling and each Arrow type becomes its canonical value, or a reject."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from components.sources.table.source import TableSource
from components.sources.values import records
from components.sources.values.canonical import canonical_chunk, canonical_columns, check_schema
from modules.errors import InputError
from tests.support.tables import make_task, read, write

REJECTED = "rejected"


@pytest.fixture
def column(tmp_path):
    def read_cells(kind, cells, between=",", **settings):
        lines = "".join(f'{key}{between}"{cell}"\n' for key, cell in enumerate(cells))
        found = read(write(tmp_path / "a.csv", f"key{between}x\n{lines}"), {"x": kind}, **settings)
        values = dict(zip(found["key"], found["x"], strict=True))
        assert len(values) + len(found.rejects) == len(cells)
        return {cell: values.get(str(key), REJECTED) for key, cell in enumerate(cells)}

    return read_cells


MISSING = dict.fromkeys(["", " ", "NA", "n/a", "NaN", "null", "#N/A"])
SPELLINGS = [
    ("number", {"0": 0, "-1.5": -1.5, "+2": 2, "1e3": 1000, ".5": 0.5, "inf": None, **MISSING}),
    ("number", {"1,234.5": 1234.5, "1,234": 1234, "12,34,567": 1234567, "1 234.5": 1234.5}),
    ("number", {"1.234,5": 1234.5, "1.234": 1234, "12,5": 12.5, "1\xa0234,5": 1234.5}),
    ("number", {"\u22123": -3, "(3.5)": -3.5, "3-": -3, "$4": 4, "-$4": -4, "5 €": 5}),
    ("number", {"1.5": 1.5, "2.5": 2.5, "3,5": REJECTED}),
    (
        "number",
        dict.fromkeys(["#DIV/0!", "5 kg", "5%", "1e39", "1e999", "0x10", "1,2,3"], REJECTED),
    ),
    ("number", {"1": 1, "3.5e38": REJECTED}),
    ("boolean", {"True": "true", "1": "true", "YES": "true", "0.0": "false", "n": "false"}),
    ("boolean", {"2": REJECTED, "maybe": REJECTED, **MISSING}),
    ("category", {"NA": "NA", "02134": "02134", "9007199254740993": "9007199254740993", " ": None}),
    (
        "date",
        dict.fromkeys(
            [
                *("2020-01-31", "2020/1/31", "31.01.2020", "31 Jan 2020", "January 31, 2020"),
                *("31-JAN-2020", "20200131", "2020-01-31T23:00:00.000", "1/31/2020"),
                "31-Jan-20",
            ],
            "2020-01-31",
        ),
    ),
    ("date", {"31/01/2020": "2020-01-31", "02/03/2020": "2020-03-02", "2-3-2020": "2020-03-02"}),
    ("date", {"1/31/2020": "2020-01-31", "2/3/20": "2020-02-03", "1/1/2020": "2020-01-01"}),
    ("date", {"2020-02-30": REJECTED, "43861": REJECTED, "epoch": REJECTED, **MISSING}),
    ("date", {"2021-02-29": REJECTED, "2020-02-29": "2020-02-29"}),
    ("date", {"1969-12-31 23:00:00": "1969-12-31", "9999-12-31": "9999-12-31"}),
    (
        "timestamp",
        dict.fromkeys(
            [
                *("2020-01-31T13:05:00Z", "2020-01-31 14:05:00+01:00", "2020-01-31 13:05"),
                *("2020-01-31 13:05:00.9 UTC", "1/31/2020 1:05 PM", "2020-01-31 08:05:00 -0500"),
                *("2020-01-31 1:05:00 PM", "31.01.2020 13:05:00"),
            ],
            "2020-01-31 13:05:00",
        ),
    ),
    ("timestamp", {"2020-01-31 13:05:00 Nowhere": REJECTED, "2020-01-31 25:00:00": REJECTED}),
]


@pytest.mark.parametrize(("kind", "expected"), SPELLINGS)
def test_spellings(column, kind, expected):
    assert column(kind, expected) == expected


@pytest.mark.parametrize(
    ("kind", "cell", "between", "setting", "readings"),
    [
        ("number", "1,250", ",", "decimal", {".": 1250, ",": 1.25}),
        ("number", "1.250", ";", "decimal", {".": 1.25, ",": 1250}),
        ("date", "1/2/2024", ",", "date_order", {"day-first": "2024-02-01"}),
        ("date", "1/2/2024", ",", "date_order", {"month-first": "2024-01-02"}),
        ("date", "20/01/21", ",", "date_order", {"day-first": "2021-01-20"}),
    ],
)
def test_an_ambiguous_value_needs_a_setting(column, kind, cell, between, setting, readings):
    with pytest.raises(InputError, match=f"a.csv, line 3: x = '{cell}'.*--set source.{setting}="):
        column(kind, ["", cell], between)
    for choice, value in readings.items():
        assert column(kind, [cell], between, **{setting: choice}) == {cell: value}


def test_a_convention_never_changes_within_a_file(column, monkeypatch):
    monkeypatch.setattr(records, "CHUNK_ROWS", 1)
    dates = {"31/01/2020": "2020-01-31", "01/02/2020": "2020-02-01", "01/31/2020": REJECTED}
    numbers = {"1.250": 1.25, "1.234,5": REJECTED}
    assert (column("date", dates), column("number", numbers)) == (dates, numbers)


def test_declared_nulls_apply_to_every_kind(column):
    assert column("number", ["-999", "1"], nulls=["-999"]) == {"-999": None, "1": 1}
    assert column("category", ["?", "a"], nulls=["?"]) == {"?": None, "a": "a"}


@pytest.mark.parametrize(
    ("classes", "cells", "expected"),
    [
        (["No Go", "Pass"], ["no  go", " PASS ", "NA", "Fail"], ["No Go", "Pass", None]),
        (["1", "2", "NA"], ["1.0", "2", "NA", "3"], ["1", "2", "NA"]),
        (["no", "yes"], ["True", "0", "Y", "2"], ["yes", "no", "yes"]),
    ],
)
def test_labels_match_the_declared_classes(tmp_path, classes, cells, expected):
    path = write(tmp_path / "a.csv", "x,y\n" + "".join(f"1,{cell}\n" for cell in cells))
    found = read(path, {"x": "number"}, "training", {"type": "class", "classes": classes})
    assert found["y"] == expected
    assert "is not one of label.classes" in dict(found.reasons)["line 5"]


def converted(kind, values):
    source = TableSource(make_task({"x": kind}), "", "prediction")
    chunk = canonical_chunk(source, pa.record_batch([values], ["x"]), chunk_id="0", origin="here")
    assert chunk.rows.schema.field("x").type == (pa.float64() if kind == "number" else pa.string())
    return chunk.rows.column("x").to_pylist() + [reject.position for reject in chunk.rejects]


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("number", pa.array([0.0, None, float("nan"), -1e39]), [0, None, None, "row 4"]),
        ("number", pa.array([2**53 + 1, 1_700_000_001]), [2**53, 1_700_000_001]),
        ("number", pa.array([0.1, 3, None], pa.float32()), [0.1, 3, None]),
        ("number", pa.array([Decimal("1.5"), None], pa.decimal128(38, 9)), [1.5, None]),
        ("number", pa.array([False, True]), [0, 1]),
        ("number", pa.nulls(1), [None]),
        ("category", pa.array([1.0, 1.5, float("nan"), 1e15]), ["1", "1.5", None, "1" + "0" * 15]),
        ("category", pa.array([2**53 + 1]), ["9007199254740993"]),
        ("category", pa.array([Decimal("10.00"), Decimal("0.50")]), ["10", "0.5"]),
        ("category", pa.array([" a", "", None]).dictionary_encode(), ["a", None, None]),
        ("text", pa.array(["a\r\nb"], pa.large_string()), ["a\nb"]),
        ("boolean", pa.array([False, None]), ["false", None]),
        ("boolean", pa.array([0, 1, 2]), ["false", "true", "row 3"]),
        ("date", pa.array([dt.date(1900, 1, 2), None]), ["1900-01-02", None]),
        ("timestamp", pa.array([dt.date(2020, 1, 2)]), ["2020-01-02 00:00:00"]),
        ("timestamp", pa.array([-1], pa.timestamp("ns", "Asia/Tokyo")), ["1969-12-31 23:59:59"]),
    ],
)
def test_native_types_convert(kind, values, expected):
    assert converted(kind, values) == expected
    assert converted(kind, values[:0]) == []


@pytest.mark.parametrize(
    ("kind", "stored", "cast"),
    [
        ("number", pa.list_(pa.int64()), "SAFE_OFFSET"),
        ("category", pa.struct([("a", pa.int64())]), "TO_JSON_STRING"),
        ("category", pa.binary(), r"CAST\(x AS STRING\)"),
        ("number", pa.date32(), "UNIX_SECONDS"),
        ("timestamp", pa.int64(), "TIMESTAMP_SECONDS"),
    ],
)
def test_other_types_are_refused_with_the_cast_to_use(kind, stored, cast):
    source = TableSource(make_task({"x": kind}), "", "prediction")
    with pytest.raises(InputError, match=f"here: column 'x'.*{cast}"):
        check_schema(source, pa.schema([("x", stored)]), "here")


def test_one_callers_row_does_not_decide_how_anothers_is_read():
    task = make_task({"day": "date"})
    cells = {"day": pa.array(["31/01/2020", "01/02/2020", "2020-02-01", "soon"])}
    columns, reasons = canonical_columns(cells, task.features.kinds, task.source)
    assert columns["day"].take([0, 2]).to_pylist() == ["2020-01-31", "2020-02-01"]
    assert set(reasons) == {1, 3} and "source.date_order" in reasons[1]


def test_a_declared_decimal_comma_leaves_jsons_own_numbers_alone(tmp_path):
    path = write(tmp_path / "a.jsonl", '{"x": 1.125}\n{"x": null}')
    assert read(path, {"x": "number"}, decimal=",")["x"] == [1.125, None]
    task = make_task({"x": "number"}, decimal=",")
    cells = {"x": pa.array(["1.125", "1,5", "1.000,5"])}
    columns, _ = canonical_columns(cells, task.features.kinds, task.source)
    assert columns["x"].to_pylist() == [1.125, 1.5, 1000.5]
