"""Only new files are read, and the shards are those of a fresh start."""

from pathlib import Path

import numpy as np
import pytest

from components.artifacts.sharding import Sharding
from components.sources.table.source import TableSource
from modules.task import Task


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
