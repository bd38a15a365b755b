"""Only new files are read, and the shards are those of a fresh start."""

from pathlib import Path

import numpy as np
import pytest

from components.artifacts import examples, periods
from components.artifacts.sharding import Sharding
from components.artifacts.split_record import SplitRecord
from components.sources.table import small_files
from components.sources.table.source import TableSource
from modules.task import Task
from tests.support.tables import write


def write_day(folder, day, seed=0):
    x = np.random.default_rng([day, seed]).random(50)
    rows = [f"2020-01-{day:02},{value},{2 * value}" for value in x]
    (folder / f"{day:02}.csv").write_text("\n".join(["day,x,y", *rows, "2020-01-01,one,1"]))


def shards(task, folder, uri):
    source = TableSource(task, str(folder), "training")
    Sharding(task, str(uri), [], str(folder.parent / "temp")).write({None: source}, "recipe")
    return {str(p.relative_to(uri)): p.read_bytes() for p in uri.rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    "split", [{}, {"method": "time", "columns": ["day"]}], ids=["hash", "time"]
)
def test_files_that_were_read_before_are_not_read_again(tmp_path, monkeypatch, split):
    settings = {
        "label": {"column": "y", "type": "number"},
        "features": {"columns": {"x": "number"}},
    }
    task, data = Task.model_validate({"name": "t", "split": split, **settings}), tmp_path / "data"
    data.mkdir()
    for day in range(1, 9):
        write_day(data, day)
    shards(task, data, tmp_path / "kept/examples/1")

    (data / "01.csv").unlink()
    write_day(data, 9)
    write_day(data, 4, seed=1)
    read, read_part = [], TableSource.read_part
    monkeypatch.setattr(
        TableSource,
        "read_part",
        lambda self, part: read.append(Path(*part.files).name) or read_part(self, part),
    )
    again = shards(task, data, tmp_path / "kept/examples/2")
    assert read == ["04.csv", "09.csv"]
    assert again == shards(task, data, tmp_path / "fresh/examples/1")

    for entry in tmp_path.glob("kept/.parts/*/*"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert again == shards(task, data, tmp_path / "kept/examples/3")


@pytest.mark.parametrize("split", [{}, {"method": "time", "columns": ["x"]}], ids=["hash", "time"])
def test_small_files_share_shards_and_are_still_told_apart(tmp_path, monkeypatch, split):
    monkeypatch.setattr(small_files, "GROUP_BYTES", 2**17)
    settings = {"label": {"column": "y", "type": "number"}, "split": split}
    task = Task.model_validate({"name": "t", "features": {"columns": {"x": "number"}}, **settings})
    data, before, after = (
        tmp_path / "data",
        tmp_path / "kept/examples/1",
        tmp_path / "kept/examples/2",
    )

    def add(number):
        rows = (f"{x},{number}\n" for x in np.random.default_rng(number).random(20))
        return str(write(data / f"{number:03}.csv", "x,y\n1,\n" + "".join(rows)))

    known = [add(number) for number in range(100) if number != 40]
    assert sum(name.endswith(".parquet") for name in shards(task, data, before)) < 40
    new, read, read_part = add(40), [], TableSource.read_part
    monkeypatch.setattr(
        TableSource,
        "read_part",
        lambda self, part: read.extend(part.files) or read_part(self, part),
    )
    again = shards(task, data, after)
    assert new in read and len(read) < 50
    assert again == shards(task, data, tmp_path / "fresh/examples/1")

    served = SplitRecord.read(str(before))
    newest, earlier = periods.by_file(str(after), served)
    assert {path: rows["y"].to_pylist() for path, rows in newest.items()} == {new: [40] * 20}
    assert [rows["y"].to_pylist() for rows in earlier] == [[n] * 20 for n in range(76, 100)]
    files = periods.Files.of(str(after), served, "eval")
    named = {one: path for path, found in (files.known | files.new).items() for one in found}
    pieces = [
        piece
        for shard in examples.shards(str(after), "eval")
        for piece in periods.stretches_of(shard, named)
    ]
    assert sum(len(rows) for rows, _ in pieces) == examples.RowCounts.of(str(after)).eval
    labels = {path: set(rows["y"].to_pylist()) for rows, path in pieces if path}
    assert new in labels and labels.keys() <= {new, *known[-24:]}
    assert all(found == {int(Path(path).stem)} for path, found in labels.items())
