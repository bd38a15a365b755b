"""Files as people save them give the right rows, or a message that names the cause."""

import bz2
import csv
import datetime as dt
import gzip
import io
import json
import lzma
import os
import pickle
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from components.sources.base import CHUNK_BYTES, ROW_NUMBER
from components.sources.files import latest
from components.sources.table import content, delimited, json_files
from components.sources.table.formats import announce_files, open_table
from components.sources.table.frames import FrameSource, to_table
from components.sources.table.source import TableSource
from components.sources.table.table_file import MAX_FILE_COLUMNS, MAX_ROW_BYTES
from components.sources.values import records
from components.sources.values.canonical import MAX_FIELD_BYTES
from modules.errors import InputError
from modules.task.loading import load_task
from modules.task.source import SourceSection
from tests.support.runs import shared
from tests.support.tables import make_task, read, read_source, write

FEATURES = {"unit_price": "number", "city": "category"}
PLAIN = "unit_price,city\n1.5,Zoë\n20,NA\n"


def parquet_bytes(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def saved(save, **options):
    buffer = io.BytesIO()
    save(buffer, **options)
    return buffer.getvalue()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def arrow_stream(buffer):
    table = pa.table({"unit_price": [1.5, 20], "city": pa.array(["Zoë", "NA"]).dictionary_encode()})
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(buffer, table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=1)


FRAME = pd.DataFrame({"unit_price": [1.5, 20], "city": ["Zoë", "NA"]})
SAME_TABLE = {
    "a.csv.bz2": bz2.compress(PLAIN[:20].encode()) + bz2.compress(PLAIN[20:].encode()),
    "a.csv.xz": lzma.compress(PLAIN.encode()),
    "a.csv.zst": pa.compress(PLAIN.encode(), "zstd", asbytes=True),
    "a.zip": zipped({"d/a.csv": PLAIN, "__MACOSX/d/._a.csv": "", "README.txt": "Notes"}),
    "parquet.zip": zipped({"a.parquet": saved(FRAME.to_parquet)}),
    "a.parquet.gzip": saved(FRAME.to_parquet, compression="gzip"),
    "a.feather": saved(FRAME.to_feather),
    "a.arrows": saved(arrow_stream),
    "a.xlsx": workbook(
        a=[["Sales"], [], [None, "unit_price", "city"], [None, 1.5, "Zoë"], [None, 20, "NA"]]
    ),
    "pandas.xlsx": saved(FRAME.to_excel),
    "pandas.csv": FRAME.to_csv(),
    "pandas.txt": FRAME.to_string(),
    **{
        f"{orient}.json": FRAME.to_json(orient=orient)
        for orient in ("records", "columns", "index", "split", "table")
    },
    "indented.json": FRAME.to_json(orient="records", indent=2),
    "indented-columns.json": FRAME.to_json(indent=2),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "rows.json": json.dumps([list(FRAME), *FRAME.values.tolist()]),
    "answer.json": json.dumps({"count": 2, "results": FRAME.to_dict("records")}, indent=1),
    "jq.json": "\n".join(json.dumps(row, indent=2) for row in FRAME.to_dict("records")),
    "braces.json.gz": gzip.compress(
        json.dumps([row | {"x": '\\"},{', "y": [{}]} for row in FRAME.to_dict("records")]).encode()
    ),
    "r.csv": '"","unit_price","city"\n"1",1.5,"Zoë"\n"2",20,"NA"\n',
    "r-short.csv": '"unit_price","city"\n"1",1.5,"Zoë"\n"2",20,"NA"\n',
    "r.txt": '"unit_price" "city"\n"row 1" 1.5 "Zoë"\n"row 2" 20 "NA"\n',
    "aligned.data": "unit_price   city\r\n   1.50  \t Zoë \r\n  20.00     NA\r\n",
    "numpy.txt": "# unit_price city\n1.5 Zoë\n2e1 NA\n",
    "crlf.csv": PLAIN.replace("\n", "\r\n"),
    "cr.csv": PLAIN.replace("\n", "\r"),
    "mixed-ends.csv": "unit_price,city\r\n1.5,Zoë\n20,NA",
    "mark.csv": "\ufeff" + PLAIN,
    "mark-and-quotes.csv": '\ufeff"unit_price","city"\n"1.5","Zoë"\n"20","NA"\n',
    "semicolons.csv": "unit_price;city\n1,5;Zoë\n20;NA\n",
    "tabs.tsv": PLAIN.replace(",", "\t"),
    "bars.txt": PLAIN.replace(",", "|"),
    "spaces.csv": " Unit Price , CITY \n 1.5 , Zoë \n20, NA\n",
    "titles.csv": 'sep=,\n"Sales\nreport",\n\nExported:,today\n' + PLAIN,
    "blank-rows.csv": "unit_price,city\n\n1.5,Zoë\n  \n,\n20,NA\n,,,\n\n",
    "ending-separators.csv": "unit_price,city\n1.5,Zoë,\n20,NA,\n",
    "ending-header.csv": "unit_price,city,\n1.5,Zoë\n20,NA\n",
    "other-order.csv": "0id,city,unit_price\n7,Zoë,1.5\n8,NA,20\n",
    "decomposed.csv": PLAIN.replace("ë", "e\u0308"),
    "A.CSV.GZ": gzip.compress(PLAIN.encode()),
    "members.csv.gz": gzip.compress(PLAIN[:20].encode()) + gzip.compress(PLAIN[20:].encode()),
    'it\'s [a] "é" *.csv': PLAIN,
    "a.jsonl": '\ufeff{"Unit Price": 1.5, "city": "Zoë"}\r\n\n{"city": "NA", "Unit Price": "20"}',
    "it's [a] é.parquet": parquet_bytes(unit_price=[1.5, 20], city=["Zoë", "NA"]),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, name):
    found = read(write(tmp_path / name, SAME_TABLE[name]), FEATURES)
    assert (found["unit_price"], found["city"]) == ([1.5, 20], ["Zoë", "NA"])
    assert (found[ROW_NUMBER], found.rejects) == ([1, 2], [])


LONG = "unit_price,city\n" + "".join(f"{row},c{row}\n" for row in range(5000))
REFUSED = {
    "empty.csv": ("", "the file is empty"),
    "header.csv": ("unit_price,city", "no rows"),
    "empty.jsonl": ("\n", "no rows"),
    "cut.csv.gz": (gzip.compress(LONG.encode())[:-2000], "cut short"),
    "plain.csv.gz": (PLAIN, "damaged"),
    "cut.jsonl.gz": (gzip.compress(b'{"city": 1, "unit_price": 1}\n' * 99)[:-9], "cut short"),
    "cut.parquet": (parquet_bytes(unit_price=[1], city=["a"])[:-20], "cut short"),
    "misspelt.csv": ("unit_prize,city\n1,a\n", "no column 'unit_price'. Did you mean 'unit_prize'"),
    "absent.jsonl": ('{"unit_price": 1}\n', "no column 'city'"),
    "twice.csv": ("unit_price,city,city\n1,a,b\n", "columns 2 and 3 are both named 'city'"),
    "windows.csv": (PLAIN.encode("cp1252"), "line 2: this is not utf-8 .*source.encoding"),
    "late.csv": ((LONG + "1,é\n").encode("cp1252"), "line 5002: this is not utf-8"),
    "wide.csv": (PLAIN.encode("utf-16"), "source.encoding=utf-16"),
    "numbers.json": ("[1, 2]", "no JSON objects"),
    "book.xlsx": (b"PK", "damaged"),
    "table.rds": (b"X", "Save it as CSV"),
    "open-first.csv": ('unit_price,city\n1,a\n"2,b\n3,c\n', "line 3: a quote opens"),
    "open-last.csv": ('unit_price,city\n1,a\n2,"b\n3,c\n4,d\n', "line 3: a quote opens"),
    "stray.csv": (
        LONG.replace(",c100\n", ',"c\n').replace(",c700\n", ',6"\n'),
        "line 102: a quote",
    ),
    "strays.csv": (
        LONG.replace("\n100,", '\n"100,').replace(",c700\n", ',6"\n'),
        "line 102: a quote",
    ),
    "no-header.csv": ("1.5,Paris\n20,Rome\n3,Paris\n", "line 1: .*source.column_order"),
    "no-names.csv": ("a,x,u\nb,x,v\na,y,u\n", "line 1: .*source.column_order"),
    "cut.json": ('[{"unit_price": 1, "city": 1}, {"unit', "after record 1: .*cut short"),
    "mixed.json": ('[{"unit_price": 1, "city": 1}, 2, {}]', "something other than objects"),
    "cut.csv.bz2": (bz2.compress(LONG.encode())[:-20], "cut short"),
    "plain.csv.bz2": (PLAIN, "damaged"),
    "cut.csv.xz": (lzma.compress(LONG.encode())[:-20], "cut short"),
    "cut.zip": (zipped({"a.csv": LONG})[:-40], "cut short"),
    "two.zip": (zipped({"a.csv": PLAIN, "b.csv": PLAIN}), "holds a.csv, b.csv. Unzip it"),
    "cut.arrow": (saved(FRAME.to_feather)[:-40], "cut short"),
    "long-row.csv": (LONG + "1," + "x" * 3 * MAX_ROW_BYTES + "\n", "a row is over the limit"),
    "long-first.csv": ("x" * 3 * MAX_ROW_BYTES, "line 1 .*a row is over the limit"),
    "long.jsonl": ('{"city": "' + "x" * 3 * MAX_ROW_BYTES + '"}', "a row is over the limit"),
    "columns.csv": ("c," * MAX_FILE_COLUMNS + "city\n", "columns are over the limit of 10,000"),
    "columns.json": (json.dumps([["c"] * 10_001, []]), "over the limit of 10,000"),
    "hollow.json": (json.dumps([["c"] * 9000, *[[]] * 9000]), "it unpacks to over"),
    "columns.jsonl": (json.dumps(dict.fromkeys(range(10_001))), "over the limit of 10,000"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_unreadable_file_is_refused_with_the_cause(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(write(tmp_path / name, content), FEATURES)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_a_setting(tmp_path, encoding):
    path = write(tmp_path / "a.csv", PLAIN.encode(encoding))
    assert read(path, FEATURES, encoding=encoding)["city"] == ["Zoë", "NA"]


def test_rejects_name_their_line_past_titles_and_quoted_line_ends(tmp_path):
    text = 'Title\n\nunit_price,city\n1,"a,\nb"\n\n2,6" pipe\n3,c,extra\nfour,d\n5,e\nTotal,\n'
    path = write(tmp_path / "a.csv", text)
    found = read(path, FEATURES)
    assert (found["city"], found[ROW_NUMBER]) == (["a,\nb", '6" pipe', "e"], [1, 2, 5])
    assert [tuple(reject) for reject in found.rejects] == [
        (str(path), "line 8", "the row has 3 fields where 2 are expected", "3,c,extra"),
        (str(path), "line 9", "unit_price = 'four' is not a number", "unit_price='four', city='d'"),
        (str(path), "line 11", "the last row holds totals", "unit_price='Total', city=''"),
    ]


def test_a_row_with_only_unused_values_is_still_a_row(tmp_path):
    found = read(write(tmp_path / "a.csv", "unit_price,city,other\n,,x\n1,a,\n"), FEATURES)
    assert found["unit_price"] == [None, 1]


def test_a_field_over_the_limit_rejects_its_row_alone(tmp_path):
    text = f"unit_price,city\n1,{'x' * MAX_FIELD_BYTES}\n2,{'x' * (MAX_FIELD_BYTES + 1)}\n3,c\n"
    found = read(write(tmp_path / "a.csv", text), FEATURES)
    assert found["unit_price"] == [1, 3]
    assert "over the limit of 1,048,576 bytes" in found.rejects[0].reason
    assert len(found.rejects[0].text) <= 1000


def test_json_lines_keep_values_as_typed_and_reject_lines_alone(tmp_path):
    lines = [
        '{"key": 9007199254740993, "a/b": 1.0}',
        '{"key": "02134", "a/b": "1.0", "n": NaN}',
        '{"key": ',
        "[1]",
        '{"a/b": true, "n": [1]}',
        "[" * 100_000,
        '{"a/b": null, "n": 1e3}',
    ]
    found = read(write(tmp_path / "a.jsonl", "\n".join(lines)), {"a/b": "category", "n": "number"})
    assert found["key"] == ["9007199254740993", "02134", None]
    assert (found["a/b"], found["n"]) == (["1", "1.0", None], [None, None, 1000])
    assert [reject.position for reject in found.rejects] == [f"line {n}" for n in (3, 4, 5, 6)]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
@pytest.mark.parametrize("more", [{}, {"user": [{"age": 3}, None, {}, {"age": 4}]}])
def test_each_form_of_pandas_gives_the_rows_of_its_lines(tmp_path, orient, more):
    columns = {"a": [1.0, None, 2.5, 0], "b": ['é"\\', "{x", "1.0", None], **more}
    frame = pd.DataFrame(columns, index=["w", "x", "y", 'z"'])
    kinds = {"index": "category", "a": "category", "b": "text"}
    kinds |= {"user.age": "number"} if more else {}
    lines = write(tmp_path / "a.jsonl", frame.reset_index().to_json(orient="records", lines=True))
    found = read(write(tmp_path / "a.json", frame.to_json(orient=orient)), kinds)
    assert found == read(lines, kinds)
    assert (found["a"], found["b"]) == (["1", None, "2.5", "0"], columns["b"])


def test_a_documents_cells_stay_in_their_rows_when_some_are_absent(tmp_path):
    kinds = {"a": "number", "b": "categories"}
    text = '{"a": {"0": 1, "1": 2}, "b": {"2": ["x\\"y"], "1": ["z"]}}'
    found = read(write(tmp_path / "a.json", text), kinds)
    assert (found["a"], found["b"]) == ([1, 2, None], [None, ["z"], ['x"y']])
    text = '{"columns": ["a", "b"], "data": [[1, "x"], [2], [3, "z"]]}'
    found = read(write(tmp_path / "a.json", text), kinds)
    assert (found["a"], found["b"]) == ([1, 3], [["x"], ["z"]])
    assert found.reasons == [("record 2", "the record is not a JSON object")]


def test_folders_and_globs_skip_strays_and_keep_order(tmp_path):
    folder = tmp_path / "data [1]"
    write(folder / "b.jsonl", '{"unit_price": 3, "city": "c"}')
    write(folder / "a.csv", PLAIN)
    write(folder / "0.csv", "unit_price,city\n")
    for stray in ("README.md", "notes.txt", "meta.json", ".a.csv", "_SUCCESS", "~$a.csv"):
        write(folder / stray, "not a table")
    for location in (folder, folder / "*"):
        assert read(location, FEATURES)["unit_price"] == [1.5, 20, 3]
    with pytest.raises(InputError, match="no such file"):
        read(folder / "*.tsv", FEATURES)


def test_every_skipped_file_is_named(tmp_path):
    for name in ("a.csv", "license.csv", "old/a.csv", "_temporary/0/a.csv", "a.zip", "README.csv"):
        write(tmp_path / name, PLAIN)
    write(tmp_path / "d.csv.bz2", bz2.compress(PLAIN.encode()))
    notes = []
    announce_files(str(tmp_path), notes.append)
    assert notes == [f"Not read from {tmp_path}: README.csv, a.zip, _temporary/, old/."]
    assert len(read(tmp_path, FEATURES).rows) == 6
    assert len(read(tmp_path / "**/a.csv", FEATURES).rows) == 4


def test_a_folder_of_folders_is_entered(tmp_path):
    for name in ("2023/12/a.csv", "2024/01/a.csv", "_temporary/a.csv"):
        write(tmp_path / name, PLAIN)
    assert len(read(tmp_path, FEATURES).rows) == 4
    write(tmp_path / "_delta_log/0.json", "{}")
    with pytest.raises(InputError, match="a Delta table"):
        read(tmp_path, FEATURES)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("day.csv", "hour.csv"), "day.csv and .*hour.csv are different tables.*'hour'"),
        (("a.csv", "a.tsv"), "a.csv and .*a.tsv look like one table saved twice"),
        (("sales-2024-jan.csv", "sales-2024-march.csv"), None),
    ],
)
def test_different_tables_are_refused_and_parts_of_one_may_gain_a_column(tmp_path, names, message):
    write(tmp_path / names[0], PLAIN)
    write(tmp_path / names[1], "unit_price,city,hour\n1,a,2\n")
    if message is None:
        assert len(read(tmp_path, FEATURES).rows) == 3
    else:
        with pytest.raises(InputError, match=message):
            read(tmp_path, FEATURES)


def test_partitions_are_columns_however_the_files_are_named(tmp_path):
    write(tmp_path / "city=S%C3%A3o Paulo/day=1/part-0.parquet", parquet_bytes(unit_price=[1]))
    last = write(tmp_path / "city=__HIVE_DEFAULT_PARTITION__/day=2/p.csv", "unit_price\n2\n")
    features = {**FEATURES, "day": "number"}
    for location in (tmp_path, tmp_path / "*/*/*", f"file://{tmp_path}"):
        found = read(location, features)
        assert (found["city"], found["day"]) == (["São Paulo", None], [1, 2])
    source = TableSource(make_task(features), str(tmp_path), "prediction")
    before = source.version()
    last.parent.rename(last.parent.with_name("day=3"))
    assert source.version() != before


def header_of(path, expected=()):
    with open_table(str(path), SourceSection(), expected) as file:
        return file.schema.names


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("v,flag\n1,Y\n2,N\n3,Y\n", ["v", "flag"]),
        ("a,b\nx,q\nn,y\nn,y\n", ["a", "b"]),
        ("Exported,2024-01-31\n\nv,flag\n1,N\n2,Y\n", ["v", "flag"]),
        ("# Sales, by day\nv,flag\n1,N\n2,Y\n", ["v", "flag"]),
        ("v,w\nkg,cm\n1,2\n3,4\n5,6\n7,9\n", ["v", "w"]),
        ("v;w\n1,5;2,5\n3,5;4,5\n", ["v", "w"]),
        ("land,2019,2020\nN,5,3\nY,7,1\n", ["land", "2019", "2020"]),
        ("0,1,2\n5,3,8\n7,1,2\n", ["0", "1", "2"]),
        (",v\n0,0.5\n1,7\n", ["column_1", "v"]),
        (",Sales\nv,w\n0,0.5\n1,7\n", ["v", "w"]),
        ("x y\n1.5 2\n3 4\n", ["x", "y"]),
        ("# By Jo, and Al\nx y\n1.5 2\n3 4\n5 6\n", ["x", "y"]),
        ("full name\nJo Lee\nAl Roy\n", ["full name"]),
    ],
)
def test_the_header_does_not_depend_on_cells_that_equal_wanted_names(tmp_path, text, names):
    path = write(tmp_path / "a.csv", text)
    assert header_of(path) == header_of(path, ["n"]) == header_of(path, ["n", "y"]) == names


def test_a_file_without_a_header_is_read_once_its_columns_are_named(tmp_path):
    path = write(tmp_path / "a.data", '1.5   7\t"New York"\n20    8\t"Rome"\n')
    assert read(path, FEATURES, column_order=["unit_price", "n", "city"])["city"][0] == "New York"
    with pytest.raises(InputError, match=r"source\.column_order"):
        header_of(write(tmp_path / "b.csv", "7.25,1\n2.5,0\n"), ["1"])


def test_aligned_text_may_have_spaces_in_values_and_blank_fields(tmp_path):
    text = "city       unit_price  n\nNew York          1.5  1\nRome                   2\n"
    found = read(write(tmp_path / "a.txt", text), FEATURES)
    assert (found["city"], found["unit_price"]) == (["New York", "Rome"], [1.5, None])
    frame = pd.DataFrame({"unit_price": [1.5, 20, 3], "city": ["Saint Malo", "Rome", "Oslo"]})
    found = read(write(tmp_path / "b.txt", frame.to_string()), FEATURES)
    assert (found["city"], found["unit_price"]) == (list(frame.city), [1.5, 20, 3])


def test_quotes_that_join_two_rows_reject_them_and_real_lines_of_text_stay(tmp_path):
    text = 'unit_price,city\n1,"a\n2,6"\n3,"Main St, 4\nRome, Italy\nEurope, Earth"\n4,d\n'
    found = read(write(tmp_path / "a.csv", text), FEATURES)
    assert found["unit_price"] == [3, 4]
    assert found.reasons == [("line 2", "a stray quote joins 2 rows into one. Remove it")]


def test_a_workbook_keeps_its_types_and_needs_a_setting_to_choose_a_sheet(tmp_path):
    kinds = {"key": "category", "n": "number", "at": "timestamp", "took": "number", "b": "boolean"}
    row = [7, 1.125, dt.datetime(2020, 1, 31, 13, 5), dt.timedelta(hours=30), True]
    path = write(tmp_path / "a.xlsx", workbook(Notes=[["Hi"]], Data=[list(kinds), row, [8, "x"]]))
    del kinds["key"]
    found = read(path, kinds, sheet="Data", decimal=",")
    assert [found[name][0] for name in ("key", *kinds)] == [
        *("7", 1.125, "2020-01-31 13:05:00", 108_000, "true")
    ]
    assert found.reasons == [("row 3", "n = 'x' is not a number")]
    with pytest.raises(InputError, match=r"the sheets .*'Notes', 'Data'.*source\.sheet="):
        read(path, kinds)
    with pytest.raises(InputError, match=r"no sheet 'Date'\. Did you mean 'Data'"):
        read(path, kinds, sheet="Date")


@pytest.mark.parametrize("save", ["to_excel", "to_parquet", "to_csv", None])
def test_fractions_are_not_taken_for_the_percents_that_a_model_learned(tmp_path, save):
    def rates(values, unit="%"):
        frame, kinds = pd.DataFrame({"rate": values, "n": 1}), {"rate": "number"}
        settings = {"units": {"rate": unit}, "nulls": [-999]}
        if save is None:
            task = make_task(kinds, **settings)
            return read_source(FrameSource(task, to_table(frame), "prediction"))["rate"]
        path = tmp_path / f"a.{save[3:].replace('excel', 'xlsx')}"
        getattr(frame, save)(path)
        return read(path, kinds, **settings)["rate"]

    with pytest.raises(InputError, match=r'like 0\.481.*source\.units=\{"rate"="percent"\}'):
        rates([0.481, 0, 0, 1, 1.25, -999, -999, None])
    assert rates([0.481, 0.5], "percent") == [0.481, 0.5]
    assert rates([48.1, 0.5, 0, 7]) == [48.1, 0.5, 0, 7]
    assert rates(["0.4%", "0.5%"]) == [0.4, 0.5]


def test_small_percents_pass_through_a_query(tmp_path):
    path = write(tmp_path / "a.csv", "rate,y\n0.4%,1\n0.5%,2\n")
    settings = {"units": {"rate": "%"}, "query": "SELECT rate, y FROM data"}
    assert read(path, {"rate": "number"}, "training", **settings)["rate"] == [0.4, 0.5]


def test_a_sheet_with_a_stray_cell_far_away_is_refused_before_it_fills_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    with pytest.raises(InputError, match="50,000,000 cells"):
        read(write(tmp_path / "a.xlsx", saved(book.save)), FEATURES)


@pytest.mark.parametrize("name", ["a.csv.bz2", "a.csv.xz", "a.zip", "a.json.zst", "a.feather"])
def test_unpacking_is_bounded(tmp_path, monkeypatch, name):
    monkeypatch.setattr(content, "MAX_UNPACKED_BYTES", 10_000)
    frame = pd.DataFrame({"unit_price": 1, "city": ["x" * 1000] * 500})
    if name == "a.feather":
        frame.to_feather(tmp_path / name, compression="zstd")
    elif "json" in name:
        write(tmp_path / name, pa.compress(frame.to_json().encode(), "zstd", asbytes=True))
    else:
        frame.to_csv(tmp_path / name, index=False)
    monkeypatch.setattr(content, "MAX_EXPANSION", 20)
    with pytest.raises(InputError, match=f"{name}: it unpacks to over 10,000 bytes"):
        read(tmp_path / name, FEATURES)


def test_long_parquet_values_come_in_chunks_of_bounded_size(tmp_path):
    path = write(tmp_path / "a.parquet", parquet_bytes(city=["x" * 500_000] * 150))
    chunks = TableSource(make_task({"city": "text"}), str(path), "prediction").chunks()
    assert max(chunk.rows.nbytes for chunk in chunks) < 1.1 * CHUNK_BYTES


NESTED = [
    {"user": {"age": 30, "home": {"city": "Rome"}}, "tags": ["b", "a"], "v": [0.5, 1.0]},
    {"user": None, "tags": [], "v": None},
]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.json", "a.jsonl", "a.csv"])
def test_lists_and_the_fields_of_structs_are_columns(tmp_path, name):
    path, table = tmp_path / name, pa.Table.from_pylist(NESTED)
    {
        "a.parquet": lambda: pq.write_table(table, path),
        "a.arrow": lambda: table.to_pandas().to_feather(path),
        "a.json": lambda: write(path, json.dumps(NESTED)),
        "a.jsonl": lambda: write(path, "\n".join(map(json.dumps, NESTED))),
        "a.csv": lambda: table.flatten().flatten().to_pandas().to_csv(path, index=False),
    }[name]()
    kinds = {
        "user.age": "number",
        "user.home.city": "category",
        "tags": "categories",
        "v": "vector",
    }
    assert header_of(path) == list(kinds)
    first, *others = ([row[name] for name in kinds] for row in read(path, kinds).rows)
    assert (first, others) == ([30, "Rome", ["a", "b"], [0.5, 1]], [[None] * 4])


@given(
    st.lists(
        st.dictionaries(st.sampled_from("ab"), st.text('{}[],"\\é x', min_size=1)), max_size=20
    ),
    st.sampled_from([None, 1]),
    st.integers(400, 500),
)
def test_an_array_gives_the_rows_of_its_lines_wherever_blocks_end(
    tmp_path_factory, rows, indent, block_bytes
):
    rows, folder = [{"a": "x", "b": "y"}, *rows], tmp_path_factory.getbasetemp()
    kinds = {"a": "category", "b": "text"}
    lines = read(write(folder / "lines.jsonl", "\n".join(map(json.dumps, rows))), kinds)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_files, "MAX_ROW_BYTES", block_bytes)
        assert read(write(folder / "array.json", json.dumps(rows, indent=indent)), kinds) == lines


JSON_VALUES = st.one_of(
    st.sampled_from([None, True, 1.0, -0.5, 10, 2**70, 100.0]), st.text(':"\\/é,.0n😀', max_size=4)
)


@given(st.lists(st.tuples(JSON_VALUES, JSON_VALUES), min_size=1, max_size=3), st.booleans())
def test_the_shortcut_for_regular_json_agrees_with_the_parser(tmp_path_factory, rows, escapes):
    lines = [json.dumps({"a": a, "é:(b": b}, ensure_ascii=escapes) for a, b in rows]
    path, kinds = tmp_path_factory.getbasetemp() / "b.jsonl", {"a": "text", "é:(b": "category"}
    regular = read(write(path, "\n".join(lines)), kinds).rows
    assert regular == read(write(path, "\n".join([*lines, "{}"])), kinds).rows[:-1]


@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from(["a", "é/(", "c"]), JSON_VALUES), min_size=1),
        max_size=4,
    ),
    st.sampled_from([(",", ":"), (", ", ": ")]),
)
def test_the_shortcut_agrees_with_the_parser_whichever_keys_an_object_has(
    tmp_path_factory, rows, spacing
):
    comma, colon = spacing
    rows = [[("a", 1), ("é/(", 2)], *rows]
    fields = ((json.dumps(key) + colon + json.dumps(value) for key, value in row) for row in rows)
    lines = ["{" + comma.join(row) + "}" for row in fields]
    path, kinds = tmp_path_factory.getbasetemp() / "c.jsonl", {"a": "text", "é/(": "category"}
    regular = read(write(path, "\n".join(lines)), kinds).rows
    assert regular == read(write(path, "\n".join([*lines, "{}"])), kinds).rows[:-1]


def test_a_key_that_first_occurs_in_a_late_block_is_a_column(tmp_path):
    text = '{"a":1,"b":2}\n{"b":3}\n' * 120_000 + '{"c":4,"a":5}\n'
    found = read(write(tmp_path / "a.jsonl", text), {"a": "number", "c": "number"})
    assert (found["a"][-3:], found["c"][-2:]) == ([1, None, 5], [None, 4])


def test_remote_files_go_through_tensorflows_file_layer(tmp_path):
    task, path = make_task(FEATURES), write(tmp_path / "a.csv.gz", gzip.compress(PLAIN.encode()))
    for location in (path, tmp_path, tmp_path / "*.gz"):
        remote = TableSource(task, f"file://{location}", "prediction")
        assert read_source(remote)["unit_price"] == [1.5, 20]
        assert remote.version() == TableSource(task, str(path), "prediction").version()


def test_the_version_follows_content_not_size_or_time(tmp_path):
    path = write(tmp_path / "a.csv", PLAIN)
    source = TableSource(make_task(FEATURES), str(path), "prediction")
    before, stat = source.version(), path.stat()
    os.utime(path, (1, 1))
    assert source.version() == before
    write(path, PLAIN.replace("20", "21"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert source.version() != before


def test_a_source_and_its_parts_travel_to_workers():
    task = load_task("natality")
    source = TableSource(task, task.source.sample, "training")
    copy, (part,) = pickle.loads(pickle.dumps((source, source.parts())))
    assert sum(chunk.rows.num_rows for chunk in copy.read_part(part)) == 1450


def test_one_task_reads_three_layouts_of_inspections():
    task = load_task("inspections")

    def rows(name, purpose):
        return read_source(TableSource(task, str(shared(name)), purpose))

    api = rows("inputs/inspections/api_export.csv", "training")
    assert api == rows("inputs/inspections/headerless.csv", "training")
    assert (len(api.rows), api.filtered, set(api["result"])) == (47, 13, {"Fail", "Pass"})
    portal = rows("data/inspections.csv.gz", "training")
    assert (len(portal.rows), portal.filtered, portal.rejects) == (3595, 812, [])
    named = rows("inputs/inspections/headerless.csv", "prediction")
    assert len(named.rows) == 60 and all(named["name"]) and all(named["id"])


CELLS = st.text('ab ,;\t"\né0', max_size=8)


@given(
    rows=st.lists(st.tuples(CELLS, CELLS, st.sampled_from(["good", "short", "word"])), max_size=40),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block_bytes=st.integers(100, 300),
    chunk_rows=st.integers(1, 20),
)
def test_each_row_is_read_or_rejected_once_wherever_blocks_end(
    tmp_path_factory, rows, separator, line_end, quoting, block_bytes, chunk_rows
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([["a", "b", "n"], ["first", "", "1"]])
    good, bad = [("first", None, 1, 1)], []
    for number, (a, b, state) in enumerate(rows, 2):
        if state == "good":
            good.append((a.strip() or None, b.strip() or None, number, number))
        else:
            bad.append(f"line {len(text.getvalue().splitlines()) + 1}")
        writer.writerow({"good": [a, b, number], "short": [a, "x"], "word": [a, b, "x"]}[state])
    path = write(tmp_path_factory.getbasetemp() / "property.csv", text.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "MAX_ROW_BYTES", block_bytes)
        patch.setattr(records, "CHUNK_ROWS", chunk_rows)
        found = read(path, {"a": "category", "b": "text", "n": "number"})
    assert list(zip(*(found[name] for name in ("a", "b", "n", ROW_NUMBER)), strict=True)) == good
    assert [reject.position for reject in found.rejects] == bad


@given(
    st.sampled_from([b"", b"unit_price,city\n", b'{"unit_price": 1, "city": 1}\n']),
    st.lists(st.sampled_from([*(bytes([byte]) for byte in b',;"\n\r\0\xff{}:1. '), b"city"])),
)
def test_any_bytes_are_read_or_refused_in_words(tmp_path_factory, start, pieces):
    name = "fuzz.jsonl" if start.startswith(b"{") else "fuzz.csv"
    path = write(tmp_path_factory.getbasetemp() / name, start + b"".join(pieces))
    try:
        assert "" not in read(path, FEATURES)["city"]
    except InputError as error:
        assert str(error).startswith(str(path))


@pytest.mark.parametrize("names", [["2024-{}.csv"], ["month={}/a.csv", "month={}/b.csv"]])
def test_a_window_takes_the_latest_files_or_partitions(tmp_path, names):
    for month in (8, 9, 10, 11):
        for name in names:
            write(tmp_path / name.format(month), f"x,y\n{month},1\n")
    taken = read(tmp_path, {"x": "number"}, "training", window=3)["x"]
    assert sorted(taken) == sorted([9, 10, 11] * len(names))
    assert len(read(tmp_path, {"x": "number"}, window=3).rows) == 4 * len(names)


@pytest.mark.parametrize(
    "in_order",
    [
        "9 10 11",
        "sales-jan sales-Feb sales-april sales-may sales-jun",
        "nov-2023 december-2023 jan-2024 feb-2024",
        "11-2023 12-2023 01-2024",
        "year=2023/month=12/a year=2024/month=9/a year=2024/month=10/a",
    ],
)
def test_a_window_takes_the_last_files_in_time(in_order):
    paths = [f"/data-of-may-2020/{name}.csv" for name in in_order.split()]
    assert set(latest(sorted(paths), 2)) == set(paths[-2:])
