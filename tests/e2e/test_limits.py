"""Input far past a limit is refused by a process that is short of memory and of time."""

import gzip
import os
import resource
import subprocess
import sys

import pytest

from tests.support.runs import TFXPRESS

GIGABYTE = 2**30


def capped(command, gigabytes=1.5, cpu_seconds=20):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (int(gigabytes * GIGABYTE),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds,) * 2)
        # Thread pools reserve memory for each core.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    return subprocess.run(list(map(str, command)), preexec_fn=cap, capture_output=True, text=True)


def inflating(path, start, repeated):
    """A small file that unpacks to 4 GB."""
    path.write_bytes(
        gzip.compress(start) + gzip.compress(repeated * (2**24 // len(repeated))) * 256
    )
    return path


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


@pytest.mark.parametrize(
    ("name", "start", "repeated"),
    [
        ("field.csv.gz", b"x,y\n1,2\n3,", b"9"),
        ("quote.csv.gz", b'x,y\n1,2\n3,"', b"4,5\n"),
        ("columns.csv.gz", b"y", b",x"),
        ("line.jsonl.gz", b'{"y": 1, "x": "', b"a"),
        ("array.json.gz", b'[{"y": 1, "x": "', b"a"),
        ("columns.json.gz", b'{"y": {"0": 1', b',"1": 1'),
    ],
)
def test_a_table(tmp_path, name, start, repeated):
    file = inflating(tmp_path / name, start, repeated)
    done = capped([*TFXPRESS, "init", file, "--label", "y", "--output", tmp_path / "t.toml"])
    assert done.returncode == 2, done.stderr
    assert name in done.stderr
    assert "limit" in done.stderr


def test_too_many_columns(tmp_path):
    (tmp_path / "wide.csv").write_text(",".join(["y", *(f"c{n}" for n in range(200_000))]) + "\n")
    done = capped([*TFXPRESS, "query", tmp_path / "wide.csv"])
    assert (done.returncode, "limit" in done.stderr) == (2, True), done.stderr


def test_an_sdf_record(tmp_path):
    file = inflating(tmp_path / "record.sdf.gz", b"title\n", b"  1  2  1\n")
    done = capped([*TFXPRESS, "query", "molecules", "--data", file])
    assert (done.returncode, "record.sdf.gz" in done.stderr) == (2, True), done.stderr


def test_a_label_of_too_many_categories(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{n},v{n}\n" for n in range(100_000)))
    task = tmp_path / "t.toml"
    task.write_text('[label]\ncolumn = "y"\ntype = "class"\n[features.columns]\nx = "number"\n')
    command = [*TFXPRESS, "run", task, "--data", tmp_path / "t.csv", "--work-dir", tmp_path]
    done = capped(command, gigabytes=3, cpu_seconds=60)
    assert (done.returncode, "over the limit of 1,000" in done.stderr) == (2, True), done.stderr
    assert "Transform" not in done.stderr


def test_a_nested_request():
    script = "from components.prediction.parsing import parse_json; parse_json(b'[' * 10**7)"
    assert "nested" in capped([sys.executable, "-c", script]).stderr.splitlines()[-1]
