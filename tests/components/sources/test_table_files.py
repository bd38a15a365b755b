"""Files as people save them give the right rows, or a message that names the cause."""

import csv
import gzip
import io
import json
import os
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from components.sources.base import ROW_NUMBER
from components.sources.table import delimited
from components.sources.table.source import TableSource
from components.sources.table.table_file import MAX_FILE_COLUMNS, MAX_ROW_BYTES
from components.sources.values import records
from components.sources.values.canonical import MAX_FIELD_BYTES
from modules.errors import InputError
from modules.task.loading import load_task
from tests.support.runs import shared
from tests.support.tables import make_task, read, read_source, write

FEATURES = {"unit_price": "number", "city": "category"}
PLAIN = "unit_price,city\n1.5,Zoë\n20,NA\n"


def parquet_bytes(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


SAME_TABLE = {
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
    "array.json": ('[\n{\n"city": 1\n}\n]', "one object on each line"),
    "book.xlsx": (b"PK", "Save it as CSV"),
    "open-first.csv": ('unit_price,city\n1,a\n"2,b\n3,c\n', "line 3: a quote opens"),
    "open-last.csv": ('unit_price,city\n1,a\n2,"b\n3,c\n4,d\n', "line 3: a quote opens"),
    "long-row.csv": (LONG + "1," + "x" * 3 * MAX_ROW_BYTES + "\n", "a row is over the limit"),
    "long-first.csv": ("x" * 3 * MAX_ROW_BYTES, "line 1 .*a row is over the limit"),
    "long.jsonl": ('{"city": "' + "x" * 3 * MAX_ROW_BYTES + '"}', "a row is over the limit"),
    "columns.csv": ("c," * MAX_FILE_COLUMNS + "city\n", "columns are over the limit of 10,000"),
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
