"""Each spelling and each Arrow type becomes its canonical value, or a reject."""

import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from components.sources.base import arrow_type
from components.sources.table.profile import profile_columns
from components.sources.table.source import TableSource
from components.sources.values import records
from components.sources.values.canonical import canonical_chunk, canonical_columns, check_schema
from components.sources.values.requests import canonical_values
from modules.errors import InputError
from modules.task.source import SourceSection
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
    ("number", {"\u22123": -3, "(3.5)": -3.5, "3-": -3, "$4": 4, "-$4": -4, "5 €": REJECTED}),
    ("number", {"5 €": 5, "€6": 6, "7": 7, "£8": REJECTED}),
    ("number", {"1.5": 1.5, "2.5": 2.5, "3,5": REJECTED}),
    (
        "number",
        dict.fromkeys(["#DIV/0!", "5 kg", "5%", "1e39", "1e999", "0x10", "1,2,3"], REJECTED),
    ),
    ("number", {"\uff14\uff14\uff0e\uff15": 44.5, "2\xb2": REJECTED}),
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
                *("31-Jan-20", "2020.01.31", "31.01.20", "31JAN2020", "Friday, 31st January 2020"),
                *("Jan. 31, 2020", "2020年1月31日", "2020-01-31T00:00:00+01:00"),
                "2020-01-31 23:30:00 -0800",
            ],
            "2020-01-31",
        ),
    ),
    ("date", {"31/01/2020": "2020-01-31", "02/03/2020": "2020-03-02", "2-3-2020": "2020-03-02"}),
    ("date", {"1/31/2020": "2020-01-31", "2/3/20": "2020-02-03", "1/1/2020": "2020-01-01"}),
    ("date", {"2020-02-30": REJECTED, "43861": REJECTED, "epoch": REJECTED, **MISSING}),
    ("date", {"2020-03": "2020-03-01", "Mar 2020": "2020-03-01", "2020-13": REJECTED}),
    ("timestamp", {"2020-01-31 13:05 IST": REJECTED, "2020-01-31 13:05 No/Where": REJECTED}),
    ("timestamp", {"2020-07-01 08:00 America/New_York": "2020-07-01 12:00:00", "x": REJECTED}),
    ("date", {"2021-02-29": REJECTED, "2020-02-29": "2020-02-29"}),
    ("date", {"1969-12-31 23:00:00": "1969-12-31", "9999-12-31": "9999-12-31"}),
    (
        "timestamp",
        dict.fromkeys(
            [
                *("2020-01-31T13:05:00Z", "2020-01-31 14:05:00+01:00", "2020-01-31 13:05"),
                *("2020-01-31 13:05:00.9 UTC", "1/31/2020 1:05 PM", "2020-01-31 08:05:00 -0500"),
                *("2020-01-31 1:05:00 PM", "31.01.2020 13:05:00"),
                *("Fri, 31 Jan 2020 13:05:00 GMT", "Fri Jan 31 08:05:00 EST 2020"),
                *("31/Jan/2020:14:05:00 +0100", "1/31/2020 6:35 PM +05:30", "20200131T130500Z"),
                *("2020-01-31 08:05 America/New_York", "2020-01-31T14:05+01:00[Europe/Paris]"),
                *("January 31, 2020 at 1:05 p.m.", "2020-02-01 00:05:00+11"),
                "Fri Jan 31 2020 14:05:00 GMT+0100 (Central European Standard Time)",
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
    assert chunk.rows.schema.field("x").type == arrow_type(kind)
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
        ("number", pa.array([dt.timedelta(days=1, seconds=1.5), None]), [86401.5, None]),
        ("number", pa.array([dt.time(17, 14)], pa.time32("s")), [62040]),
        ("number", pa.array([1, None]).dictionary_encode(), [1, None]),
        ("date", pa.array([-3600], pa.timestamp("s", "Europe/Paris")), ["1970-01-01"]),
        ("date", pa.array([-3600, None], pa.timestamp("s", "+01:00")), ["1970-01-01", None]),
        ("categories", pa.array([["b", " a", "b", None], [], None]), [["a", "b"], None, None]),
        ("categories", pa.array([[2, 1]], pa.large_list(pa.int64())), [["1", "2"]]),
        (
            "categories",
            pa.array(['["\\u00e9", 1]', "['a' 'b']", "a"]),
            [["1", "é"], ["a", "b"], ["a"]],
        ),
        ("categories", pa.array(["['a', \"b's\"]", "[]", "[[1]]"]), [["a", "b's"], None, "row 3"]),
        ("vector", pa.array([[0.5, 2]], pa.list_(pa.float32(), 2)), [[0.5, 2]]),
        ("vector", pa.array([[None, None], [1, None], [1e39, 1]]), [None, "row 2", "row 3"]),
        ("vector", pa.array(["[1,2]", "[ 1.  2 3\n 4e-1]", "NA"]), [[1, 2], [1, 2, 3, 0.4], None]),
        ("vector", pa.array(['["a"]', "[1, 2", "[1e400]"]), ["row 1", "row 2", "row 3"]),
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


def by_every_route(tmp_path, kind, cells, stored, **settings):
    """The same values as CSV text, in Parquet's types, as JSON, in a request and into a query."""
    rows = [{"x": value, "y": 1} for value in stored]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    write(tmp_path / "a.csv", "x,y\n" + "".join(f"{cell},1\n" for cell in cells))
    write(tmp_path / "a.jsonl", "\n".join(json.dumps(row, default=str) for row in rows))
    found = {}
    for name in ("a.csv", "a.parquet", "a.jsonl"):
        found[name] = read(tmp_path / name, {"x": kind}, **settings)["x"]
        query = {"query": "SELECT x AS z, y FROM data", "types": {"x": kind}}
        found[f"query of {name}"] = read(
            tmp_path / name, {"z": kind}, "training", **query, **settings
        )["z"]
    sent = {"x": json.loads(json.dumps(stored, default=str))}
    columns, failures = canonical_values(sent, {"x": kind}, SourceSection(**settings))
    assert not failures
    return found | {"request": columns["x"].to_pylist()}


@pytest.mark.parametrize(
    ("kind", "cells", "stored", "settings", "expected"),
    [
        ("number", ["-999.0", "2"], [-999.0, 2.0], {"nulls": ["-999"]}, [None, 2]),
        ("number", ["-9.99e2", "2"], [-999, 2], {"nulls": {"x": [-999.0]}}, [None, 2]),
        ("number", ["-999"], [-999], {"nulls": {"y": ["-999"], "*": ["9"]}}, [-999]),
        ("category", ["9.0", "09"], ["9", "09"], {"nulls": ["9"]}, [None, "09"]),
        ("category", ["9", "1"], [9.0, 1.0], {"nulls": ["9.0"]}, [None, "1"]),
        ("boolean", ["false"], [False], {"nulls": ["0"]}, ["false"]),
        ("date", ["31.12.9999"], [dt.date(9999, 12, 31)], {"nulls": ["9999-12-31"]}, [None]),
        ("number", ["99", "2"], [99, 2], {"replace": {"x": {"99": "0"}}}, [0, 2]),
        ("category", ["1", "2"], [1, 2], {"replace": {"x": {"1": "m", "2": ""}}}, ["m", None]),
    ],
)
def test_a_setting_means_the_same_on_every_route(tmp_path, kind, cells, stored, settings, expected):
    found = by_every_route(tmp_path, kind, cells, stored, **settings)
    assert found == dict.fromkeys(found, expected)


def test_a_number_beyond_any_float_is_an_error_and_never_missing(tmp_path):
    path = write(tmp_path / "a.jsonl", '{"x": 1e400}\n{"x": -1e400}\n{"x": Infinity}')
    found = read(path, {"x": "number"})
    assert (found["x"], len(found.rejects)) == ([None], 2)
    sent = json.loads('[1e400, "1e400", 1e39, {"b64": "!!!"}, [1, 2], NaN, "2"]')
    columns, failures = canonical_values({"x": sent}, {"x": "number"}, SourceSection())
    assert sorted(failures) == [0, 1, 2, 3, 4] and columns["x"][5:].to_pylist() == [None, 2]
    assert all(reason.startswith(("field x", "field 'x'")) for reason in failures.values())


def test_a_label_spelt_otherwise_names_the_setting_that_maps_it(tmp_path):
    path = write(tmp_path / "a.csv", "x,y\n1,>50K.\n")
    arguments = (path, {"x": "number"}, "training", {"type": "class", "classes": ["<=50K", ">50K"]})
    assert 'source.replace = {"y" = {">50K." = ">50K"}}' in read(*arguments).rejects[0].reason
    assert read(*arguments, replace={"y": {">50K.": ">50K"}})["y"] == [">50K"]


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("%", {"48.1%": 48.1, "-5 %": -5, "(2%)": -2, "0": 0, "NA": None, "0.45": REJECTED}),
        ("months", {"36 months": 36, "1 Month": 1, "60months": 60, "9": 9, "2 years": REJECTED}),
        ("kg", {"12,5 kg": 12.5, "1.200,5 kg": 1200.5, "3 KG": 3, "5 g": REJECTED}),
        ("$", {"$5": 5, "$6": 6, "7": 7, "€5": REJECTED}),
        ("time", {"17:14": 62040, "5:14 PM": 62040, "12:00:01 am": 1, "7:61": REJECTED}),
        ("time", {"2 days 01:00:00": 176400, "-1 days +23:00:00": -3600, "17": REJECTED}),
        ("time", {"1h 30m": 5400, "PT1H30M": 5400, "45 min": 2700, "P1M": REJECTED}),
        ("m:ss", {"59:30": 3570, "3:45.5": 225.5, "1:02:03": 3723}),
    ],
)
def test_numbers_with_a_unit_are_read_once_the_task_names_it(column, tmp_path, unit, expected):
    assert column("number", expected, units={"x": unit}) == expected
    write(tmp_path / "a.csv", "x,y\n" + "".join(f'"{c}",1\n' for c in list(expected)[:3]))
    profile = profile_columns([str(tmp_path / "a.csv")], SourceSection(), ["x"], [])["x"]
    if REJECTED not in list(expected.values())[:3]:
        assert (profile.kind, profile.unit) == ("number", unit)


def test_an_undeclared_unit_is_rejected_with_the_setting(tmp_path):
    found = read(write(tmp_path / "a.csv", "x,y\n36 months,1"), {"x": "number"})
    assert 'source.units = {"x" = "months"}' in found.rejects[0].reason


@pytest.mark.parametrize(
    ("values", "kind", "in_a_query"),
    [
        (["5 kg", "6 kg", "7 lb", "8 lb"], "category", "category"),
        (["1st", "2nd", "3rd"], "category", "category"),
        (["5%", "6%"], "number", "text"),
        (["2020-01", "2020-02"], "date", "text"),
        (["2020-01-31T00:00:00+01:00"], "date", "timestamp"),
        (pa.array([-3_600_000], pa.timestamp("ms", "Europe/Paris")), "date", "timestamp"),
        (pa.array([60], pa.timestamp("ms", "+01:00")), "timestamp", "timestamp"),
        (["[1, 2]", "[0.5, 3]"], "vector", "text"),
        (['[{"a": 1}]', '[{"a": 2}]'], "category", "category"),
        (["[1, 2]", "[3]"], "categories", "text"),
        ([["a"], ["b", "c"], None], "categories", "text"),
        ([[0.5, 1], [2, 3]], "vector", "text"),
    ],
)
def test_a_profile_tells_the_kind(tmp_path, values, kind, in_a_query):
    pq.write_table(pa.table({"x": values}), tmp_path / "a.parquet")
    profile = profile_columns([str(tmp_path / "a.parquet")], SourceSection(), ["x"], [])["x"]
    assert (profile.kind, profile.query_kind) == (kind, in_a_query)
