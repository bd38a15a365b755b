"""However files are grouped or divided, they give what each gives when read whole and alone."""

import dataclasses
import json
import random

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from components.base.beam_setup import computed
from components.sources.table import delimited, large_files, quotes, small_files, table_file
from components.sources.table.source import TableSource
from modules.errors import InputError
from tests.support.tables import make_task, write

FEATURES = {"x": "number", "note": "text", "day": "date"}
QUERIES = [None, "SELECT x, note, day, y FROM data WHERE y > 1"]
NOTES = ["a", '"b,c"', '"two\nlines"', '6" pipe', '"say ""\r\n"" so"', '""', "é", '"a"b"', '",\n"']
ODD_LINES = ["", ",,,", " ,\xa0,,", "1,short", "one,a,2020-01-01,2", "\ufeff1,a,2020-01-01,2"]
# Each is read by what other rows show.
ODD_VALUES = [
    '"1,5",a,2020-01-01,2',
    '"1,234",a,2020-01-01,2',
    "1,a,31/01/2020,2",
    "1,a,01/31/2020,2",
    "1,a,01/02/2020,2",
    "$3,a,2020-01-01,2",
    "€3,a,2020-01-01,2",
    "Total,a,2020-01-01,2",
    '1,"open,2020-01-01,2',
]


def csv_text(draw, rows, odd_share):
    lines = [*draw.choice([[], ['A "title', ""]]), "x,note,day,y"]
    for row in range(rows):
        lines.append(f"{row}.5,{draw.choice(NOTES)},2020-01-02,{row % 5}")
        lines += [draw.choice(ODD_LINES)] * (draw.random() < 0.1)
        lines += [draw.choice(ODD_VALUES)] * (draw.random() < odd_share)
    ends = draw.choice([["\n"], ["\r\n"], ["\n", "\r\n", "\r"]])
    return "".join(line + draw.choice(ends) for line in lines)[: draw.choice([None, -1])]


def write_large(folder, draw):
    rows = [
        {"x": draw.choice(["1.5", "2", "one"]), "note": "é\n", "day": "2020-01-02", "y": row % 5}
        for row in range(80)
    ]
    match draw.choice(["csv", "csv", "csv", "jsonl", "parquet"]):
        case "csv":
            return write(folder / "a.csv", csv_text(draw, 80, draw.choice([0, 0.03])))
        case "jsonl":
            lines = [draw.choice([json.dumps(row)] * 8 + ["", "{broken"]) for row in rows]
            lines[60:] = [line.replace('"x"', draw.choice(['"x"', '"X"'])) for line in lines[60:]]
            return write(folder / "a.jsonl", "\n".join(lines))
    pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet", row_group_size=9)
    return folder / "a.parquet"


def outcome(source, parts):
    try:
        chunks = [chunk for part in parts for chunk in source.read_part(part)]
    except InputError as error:
        return str(error)
    assert [chunk.id for chunk in chunks] == sorted({chunk.id for chunk in chunks})
    return (
        [(chunk.file, row) for chunk in chunks for row in chunk.rows.to_pylist()],
        [reject for chunk in chunks for reject in chunk.rejects],
        sum(chunk.filtered for chunk in chunks),
    )


def divided(source):
    (whole,) = source.parts()
    return list(large_files.settled((part, source.tried(part)) for part in source.divided(whole)))


def test_a_divided_file_gives_the_rows_numbers_and_rejects_of_a_whole_one(tmp_path, monkeypatch):
    was_divided = []
    for seed in range(60):
        draw = random.Random(seed)
        monkeypatch.setattr(table_file, "SPAN_BYTES", draw.randrange(500, 1000))
        task = make_task(FEATURES, query=QUERIES[seed % 10 == 0])
        purpose = "training" if seed % 2 == 0 else "prediction"
        source = TableSource(task, str(path := write_large(tmp_path, draw)), purpose)
        parts = divided(source)
        assert outcome(source, parts) == outcome(source, source.parts()), seed
        was_divided += [path.suffix] * (len(parts) > 1)
    assert 30 < len(was_divided) < 60 and set(was_divided) == {".csv", ".jsonl", ".parquet"}


def test_blocks_end_where_the_parser_ends_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr(quotes, "_TAIL_BYTES", 8)
    for seed in range(20):
        path = write(tmp_path / "a.csv", csv_text(random.Random(seed), 60, 0))
        source = TableSource(make_task(FEATURES), str(path), "training")
        parts, blocks = source.parts(), delimited.DelimitedFile._blocks
        whole = outcome(source, parts)

        def small_blocks(self, line, blocks=blocks, seed=seed):
            with monkeypatch.context() as patch:
                patch.setattr(delimited, "MAX_ROW_BYTES", 60 + seed)
                yield from blocks(self, line)

        with monkeypatch.context() as patch:
            patch.setattr(delimited.DelimitedFile, "_blocks", small_blocks)
            assert outcome(source, parts) == whole, seed


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("x,y\n" + "1,2\n" * 99, {"encoding": "utf-16"}),
        ("x,y\n" + "1,2\n" * 99, {"limit": 70}),
        ("x,y\n" + "1,2\n" * 99, {"query": "SELECT x, y FROM data WHERE RAND() < 0.5"}),
        ("x,y,z\n" + "1,2,a\n" * 9 + '1,2,"' + "b\n" * 150 + '"\n1,2,a\n', {}),
        ("x;y\n" + "1,5;2\n" * 50 + "1.5;2\n" * 50, {}),
    ],
    ids=["utf-16", "limit", "random", "a field over several spans", "two decimal marks"],
)
def test_what_cannot_be_shown_safe_is_one_part(tmp_path, monkeypatch, text, settings):
    monkeypatch.setattr(table_file, "SPAN_BYTES", 100)
    path = write(tmp_path / "a.csv", text.encode(settings.get("encoding", "utf-8")))
    source = TableSource(make_task({"x": "number"}, **settings), str(path), "training")
    assert not source.has_large_file(source.parts()) or divided(source) == source.parts()


@pytest.mark.parametrize(("workers", "chunks"), [(1, 1), (2, 4)])
def test_a_pipeline_divides_a_file_only_for_several_workers(tmp_path, monkeypatch, workers, chunks):
    monkeypatch.setattr(table_file, "SPAN_BYTES", 100)
    path = write(tmp_path / "a.csv", "x,y\n" + "1,2\n" * 100)
    source = TableSource(make_task({"x": "number"}), str(path), "prediction")
    flags = [f"--direct_num_workers={workers}"]
    found = computed(
        lambda root: root | source.read() | beam.combiners.ToList(), flags, str(tmp_path)
    )
    found.sort(key=lambda chunk: chunk.id)
    numbers = [number for chunk in found for number in chunk.rows["__row_number__"].to_pylist()]
    assert (len(found), numbers) == (chunks, list(range(1, 101)))


def test_a_file_that_changes_after_its_trial_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "SPAN_BYTES", 100)
    path = write(tmp_path / "a.csv", "x,y\n" + "1,2\n" * 100)
    source = TableSource(make_task({"x": "number"}), str(path), "training")
    parts = divided(source)
    write(path, "x,y\n" + "11,2\n" * 100)
    assert "changed while it was being read" in outcome(source, parts)


def test_small_files_read_together_are_read_as_each_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(small_files, "FEW_FILES", 1)
    for seed in range(30):
        draw = random.Random(seed)
        for number in range(5):
            write(
                tmp_path / f"{number}.csv", csv_text(draw, draw.randrange(4, 20), seed % 3 * 0.02)
            )
        source = TableSource(
            make_task(FEATURES, query=QUERIES[seed % 10 == 0]), str(tmp_path), "training"
        )
        (group,) = source.parts()
        alone = [
            dataclasses.replace(group, number=number, files=[file])
            for number, file in enumerate(group.files)
        ]
        assert outcome(source, [group]) == outcome(source, alone), seed
