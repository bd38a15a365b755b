"""What reading gs:// files costs, in requests and bytes, at a loopback fake."""

import bz2
import gzip
import io
import lzma
import tempfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from components.base.beam_setup import computed
from components.cloud import objects
from components.sources import open_source, training_version
from components.sources.table import table_file, workers
from components.sources.table.formats import table_files
from components.sources.table.source import TableSource
from modules.errors import InputError
from modules.task.loading import load_task
from tests.components.sources.test_table_parts import divided
from tests.fakes import storage
from tests.support.tables import make_task

ROOT = f"gs://{storage.BUCKET}"
TABLE = pa.table({name: np.random.default_rng(0).random(20_000) for name in ("x", "y", "unused")})
TASK = make_task({"x": "number"})


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    monkeypatch.setattr(storage, "PAGE_SIZE", 1000)
    monkeypatch.setattr(objects, "HEAD_BYTES", 2**16)
    with storage.running(monkeypatch, tmp_path) as fake:
        yield fake


def written(write, **options):
    write(TABLE, file := io.BytesIO(), **options)
    return file.getvalue()


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", content)
    return file.getvalue()


CSV = written(pyarrow.csv.write_csv)
CONTENTS = {
    "a.csv": lambda: CSV,
    "a.csv.gz": lambda: gzip.compress(CSV, 1),
    "a.csv.bz2": lambda: bz2.compress(CSV, 1),
    "a.csv.xz": lambda: lzma.compress(CSV, preset=0),
    "a.zip": lambda: zipped(CSV),
    "a.jsonl": lambda: TABLE.to_pandas().to_json(orient="records", lines=True).encode(),
    "a.parquet": lambda: written(pq.write_table, row_group_size=5000),
    "a.feather": lambda: written(pyarrow.feather.write_feather),
}


def values(chunks):
    return np.concatenate([chunk.rows["x"] for chunk in chunks])


@pytest.mark.parametrize("name", CONTENTS)
def test_a_file_is_read_without_a_copy_unless_its_format_needs_one(bucket, monkeypatch, name):
    if name != "a.feather":
        monkeypatch.delattr(tempfile, "TemporaryDirectory")
    source = TableSource(TASK, bucket.put(name, CONTENTS[name]()), "training")
    np.testing.assert_allclose(values(source.chunks()), TABLE["x"], atol=1e-9)
    assert len(bucket.requests) < 30


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_worker_fetches_little_more_than_its_span(bucket, monkeypatch, name):
    content = CONTENTS[name]()
    monkeypatch.setattr(table_file, "SPAN_BYTES", len(content) // 4)
    monkeypatch.setattr(table_file, "MAX_ROW_BYTES", 1000)
    source = TableSource(TASK, bucket.put(name, content), "training")
    parts = divided(source)
    assert (
        values(c for part in parts for c in source.read_part(part)).tolist()
        == TABLE["x"].to_pylist()
    )
    bucket.sent.clear()
    list(source.read_part(parts[2]))
    assert len(parts) == 4 and bucket.sent[name] < 0.4 * len(content)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.feather"])
def test_submitting_reads_one_head_even_for_undeclared_columns(bucket, name):
    for stem in ("north", "south", "west"):
        bucket.put(f"table/{stem}-{name}", CONTENTS[name]())
    task = make_task({"x": "number"}, query="SELECT x, y FROM data WHERE unused > 0.5")
    training_version(task, [f"{ROOT}/table"], print)
    assert len(bucket.sent) <= 1 and bucket.sent.total() < 0.6 * len(CONTENTS[name]())


def test_workers_find_the_kinds_of_undeclared_columns(bucket, tmp_path):
    for number, row in enumerate(["1,1,1,2020-01-01", "1,1.5,1,2020-01-01 10:00", "1,1,01,"]):
        bucket.put(f"table/{number}.csv", f"y,a,b,c\n{row}\n".encode())
    query = "SELECT a AS x, y FROM data WHERE b IS NOT NULL OR c IS NULL OR a > 0"
    task, sent_before = make_task({"x": "number"}, query=query), []

    def compute(build):
        sent_before.append(set(bucket.sent))
        return computed(build, [], str(tmp_path))

    with workers.lent(compute):
        kinds = TableSource(task, f"{ROOT}/table", "training").query_kinds()
    assert sent_before == [{"table/0.csv"}]
    assert kinds == {"y": "number", "a": "number", "b": "category", "c": "timestamp"}
    assert kinds == TableSource(task, f"{ROOT}/table", "training").query_kinds()


def test_workers_find_the_fields_of_a_large_json_file(bucket, monkeypatch, tmp_path):
    monkeypatch.setattr(table_file, "SPAN_BYTES", 1000)
    url = bucket.put("a.jsonl", b'{"x": 1, "y": 2}\n' * 200 + b'{"late": {"z": 3}}')
    task = make_task({"x": "number"}, query="SELECT x, y FROM data", types={"late.z": "number"})
    source, pipelines = TableSource(task, url, "training"), []
    with workers.lent(lambda build: pipelines.append(build) or computed(build, [], str(tmp_path))):
        source.row_columns()
        source.query_kinds()
    assert source.parts()[0].inputs["data"].header == ["x", "y", "late.z"] and len(pipelines) == 1


def test_partitions_and_globs_are_found_by_one_listing(bucket):
    urls = [bucket.put(f"t/m={m}/d={d:02}/a.csv", b"") for m in range(9) for d in range(30)]
    for other in ("t/", "t/_SUCCESS", "t/_temporary/a.csv", "t/old/a.csv", "t2/a.csv"):
        bucket.put(other, b"")
    assert table_files(f"{ROOT}/t") == urls and len(bucket.requests) == 2
    assert table_files(f"{ROOT}/t/m=[0-1]/**/*.csv") == urls[:60]
    assert table_files(f"{ROOT}/t/*/a.csv") == [f"{ROOT}/t/old/a.csv"]
    with pytest.raises(InputError, match="no such file or folder"):
        table_files(f"{ROOT}/t/m=1/d")


def test_listing_sdf_files_opens_only_the_first(bucket):
    task = load_task("molecules")
    with gzip.open(task.source.sample) as file:
        record = file.read(50_000).partition(b"$$$$\n")[0] + b"$$$$\n"
    for number in range(200):
        bucket.put(f"sdf/{number:03}.sdf", record)
    source = open_source(task, f"{ROOT}/sdf", "training")
    assert len(source.parts()) == 200 and len(bucket.requests) < 10
    assert list(bucket.sent) == ["sdf/000.sdf"]
    assert len(next(source.chunks()).rows) == 1


def test_an_object_that_is_replaced_while_it_is_read_is_refused(bucket):
    stream = objects.StoredObject(bucket.put("a.csv", CSV)).open()
    assert stream.read(10) == CSV[:10]
    bucket.put("a.csv", CSV[::-1])
    with pytest.raises(InputError, match="changed while it was being read"):
        stream.read()
