"""SdfSource: in this process, with a pool of parsers, and through Beam."""

import gzip
import multiprocessing
import os
import subprocess
import sys

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

from components.base.beam_setup import beam_pipeline
from components.sources import open_source
from components.sources.base import ROW_NUMBER
from components.sources.sdf import files as sdf_files
from components.sources.sdf import source as sdf
from components.sources.sdf import splittable as sdf_beam
from modules.errors import InputError
from modules.task.loading import load_task
from tests.support.runs import ROOT, shared

TASK = load_task("molecules")
RECORDS = list(sdf_files.record_texts(TASK.source.sample))


def source(location, *settings, purpose="training"):
    return open_source(load_task("molecules", settings), str(location), purpose)


def rows(chunks):
    return [row for chunk in chunks for row in chunk.rows.to_pylist()]


def contents(chunk):
    return chunk.id, chunk.file, chunk.rows.to_pylist(), list(chunk.rejects)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Two files of several blocks each. Records 3 and 150 of each are damaged."""
    monkeypatch.setattr(sdf_files, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(sdf_files, "_READ_BYTES", 10_000)
    records = RECORDS[:200]
    records[2] = records[2][:300] + "\n$$$$\n"
    records[149] = records[149].replace("<Energy>\n", "<Energy>\nabout ")
    (tmp_path / "a.sdf").write_text("".join(records))
    (tmp_path / "b.SDF.gz").write_bytes(gzip.compress("".join(records).encode()))
    (tmp_path / "README.md").write_text("Not a molecule.")
    return tmp_path


def test_a_damaged_record_is_rejected_alone_with_its_place(folder):
    chunks = list(source(folder).chunks())
    numbers = [number for number in range(1, 201) if number not in (3, 150)]
    assert [row[ROW_NUMBER] for row in rows(chunks)] == numbers * 2
    assert all(f"\n{row['ID']}\n" in RECORDS[row[ROW_NUMBER] - 1] for row in rows(chunks))
    rejects = [reject for chunk in chunks for reject in chunk.rejects]
    assert [(reject.file, reject.position) for reject in rejects] == [
        (str(folder / name), f"record {number}")
        for name in ("a.sdf", "b.SDF.gz")
        for number in (3, 150)
    ]
    assert "is not a number" in rejects[1].reason
    ids = [chunk.id for chunk in chunks]
    assert len(ids) > 4
    assert ids == sorted(set(ids))


def test_prediction_ignores_the_label_and_the_limit(folder):
    assert len(rows(source(folder, "source.limit=5", purpose="prediction").chunks())) == 398


def test_the_limit_counts_rows_across_files(folder):
    chunks = list(source(folder, "source.limit=200").chunks())
    assert len(rows(chunks)) == 200
    assert sum(len(chunk.rejects) for chunk in chunks) == 2


def test_a_label_that_was_cut_short_is_not_trained_on(tmp_path):
    (tmp_path / "a.sdf").write_text(RECORDS[0] + RECORDS[1][: -len("000\n\n$$$$\n")])
    (chunk,) = source(tmp_path).chunks()
    assert chunk.rows.num_rows == 1
    assert [(r.position, "cut short" in r.reason) for r in chunk.rejects] == [("record 2", True)]


def test_a_query_is_refused_rather_than_ignored(folder):
    with pytest.raises(InputError, match=r"source\.query does not apply"):
        source(folder, "source.query=SELECT * FROM data").version()


@pytest.mark.parametrize("scheme", ["", "file://"], ids=["local", "through gfile"])
def test_beam_splits_files_and_gives_the_same_chunks(folder, monkeypatch, scheme):
    monkeypatch.setattr(sdf_beam, "RANGE_BYTES", 70_000)
    reader = source(f"{scheme}{folder}")
    expected = [contents(chunk) for chunk in reader.chunks()]
    assert sum(len(chunk[2]) for chunk in expected) == 396
    with beam_pipeline([]) as pipeline:
        assert_that(pipeline | reader.read() | beam.Map(contents), equal_to(expected))


def test_a_pool_gives_the_same_chunks_in_a_folder_with_its_own_modules(folder, monkeypatch):
    expected = [contents(chunk) for chunk in source(folder).chunks()]
    (folder / "modules").mkdir()
    (folder / "modules" / "__init__.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sdf, "POOL_FROM_BYTES", 0)
    monkeypatch.setattr(sdf, "usable_cores", lambda: 2)
    assert [contents(chunk) for chunk in source(folder).chunks()] == expected
    assert not multiprocessing.active_children()


def test_workers_do_without_tensorflow_and_end_when_their_parent_is_killed(tmp_path):
    (tmp_path / "main.py").write_text(
        "import os, psutil, sys\n"
        "from modules.molecules.workers import parse_all\n"
        "print('main', flush=True)\n"
        "parsed = parse_all([(0, [b''])] * 9, ['TotalC'], 'utf-8', 2); next(parsed)\n"
        "maps = [m.path for child in psutil.Process().children() for m in child.memory_maps()]\n"
        "print(*(any(name in path for path in maps) for name in ('rdkit', 'tensorflow')))\n"
        "sys.stdout.flush(); os.kill(os.getpid(), 9)"
    )
    # The workers inherit standard error, so it closes only once they have all gone.
    done = subprocess.run(
        [sys.executable, tmp_path / "main.py"],
        capture_output=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        timeout=60,
    )
    assert (done.returncode, done.stdout) == (-9, b"main\nTrue False\n")
    assert b"Traceback" not in done.stderr


def test_the_sample_is_small_and_whole():
    chunks = list(source(TASK.source.sample, "features.set=structure").chunks())
    assert len({row["ID"] for row in rows(chunks) if row["Energy"] is not None}) == 800
    assert os.path.getsize(TASK.source.sample) < 700_000


def test_real_pubchem_records():
    found = rows(source(shared("data/molecules.sdf.gz")).chunks())
    assert len(found) == 644
    # 4-Hydroxybenzaldehyde.
    assert found[0] == {
        "ID": "126",
        "TotalC": 7,
        "TotalH": 6,
        "TotalO": 2,
        "TotalN": 0,
        "Energy": pytest.approx(20.1383),
        ROW_NUMBER: 1,
    }
