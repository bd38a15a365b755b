"""The BigQuery engine, through Google's client libraries and a loopback fake."""

import datetime
import decimal
import itertools
import pickle
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import apache_beam as beam
import grpc
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from apache_beam.testing.util import assert_that, equal_to

from components.base.beam_setup import beam_pipeline
from components.prediction import batch
from components.sources import open_source
from components.sources.base import ROW_NUMBER
from components.sources.bigquery import jobs as bigquery_jobs
from components.sources.bigquery import streams
from components.sources.bigquery.output import check_destination, load_table, save_extract
from modules.errors import InputError, TfxpressError
from modules.task import Task
from modules.task.loading import anchor, load_task
from runners.cli import run_command
from tests.fakes import bigquery as fake_bigquery
from tests.fakes import dataflow as fake_dataflow
from tests.fakes.bigquery import Refusal
from tests.fakes.storage import FakeStorage

PUBLIC = "bigquery-public-data.samples.natality"
TABLE = "my-project.shop.orders"


@pytest.fixture
def bigquery(monkeypatch):
    with fake_bigquery.running(monkeypatch) as fake:
        yield fake


def natality(*overrides):
    return load_task("natality", ["cloud.project=my-project", *overrides])


def births():
    return pyarrow.csv.read_csv(natality().source.sample)


def put_public_births(bigquery):
    """The sample, and the same again in a year that the task's filter excludes."""
    rows = births()
    years = [
        rows.append_column("year", [[year] * len(rows)]).append_column("month", [[1] * len(rows)])
        for year in (2001, 1999)
    ]
    return bigquery.put(PUBLIC, pa.concat_tables(years), "US")


def own_task(features=None, cloud=(), split=(), **source):
    return Task.model_validate(
        {
            "name": "orders",
            "source": source,
            "label": {"column": "y", "type": "number"},
            "features": {"columns": features or {"x": "number"}},
            "split": dict(split),
            "cloud": {"project": "my-project", **dict(cloud)},
        }
    )


def orders(rows=10):
    return pa.table({"x": range(rows), "y": [1.5] * rows, "unused": ["text"] * rows})


def read(task, location, purpose="training"):
    chunks = sorted(open_source(task, location, purpose).chunks(), key=lambda chunk: chunk.id)
    rows = pa.Table.from_batches([chunk.rows for chunk in chunks])
    return rows.drop([ROW_NUMBER]), sum(chunk.filtered for chunk in chunks)


@pytest.fixture
def small_streams(monkeypatch):
    monkeypatch.setattr(bigquery_jobs, "ROWS_PER_STREAM", 300)
    monkeypatch.setattr(bigquery_jobs, "CHUNK_ROWS", 128)


def test_the_same_rows_as_the_local_engine(bigquery, small_streams, tmp_path):
    unweighed = births().slice(0, 7).set_column(0, "weight_pounds", [[0.0] * 7])
    rows = pa.concat_tables([births(), unweighed])
    pyarrow.csv.write_csv(rows, tmp_path / "births.csv")
    remote = read(natality(), bigquery.put("my-project.health.births", rows))
    assert remote == read(natality(), str(tmp_path / "births.csv"))
    assert (len(remote[0]), remote[1]) == (1450, 7)


def test_the_filter_belongs_to_the_tasks_own_table(bigquery):
    put_public_births(bigquery)
    assert len(read(natality(), "bq://")[0]) == len(read(natality(), f"bq://{PUBLIC}")[0]) == 1450
    assert len(read(natality("source.limit=20"), "bq://")[0]) == 20
    assert len(read(natality("source.limit=20"), "bq://", "prediction")[0]) == 2900


def test_a_plain_table_is_read_without_a_query(bigquery):
    direct = read(own_task(), bigquery.put(TABLE, orders()))
    assert not bigquery.queries
    assert (
        "no query is billed" in open_source(own_task(), f"bq://{TABLE}", "training").cost_notice()
    )
    assert {name for rows, _ in bigquery.streams.values() for name in rows.column_names} == {*"xy"}
    assert read(own_task(), bigquery.put(TABLE, orders(), type="VIEW")) == direct
    assert len(read(own_task(limit=3), bigquery.put(TABLE, orders()))[0]) == 3
    assert len(bigquery.queries) == 2


def test_a_table_of_few_large_rows_is_shared_out(bigquery):
    location = bigquery.put(TABLE, orders(), numBytes=str(1000 * bigquery_jobs.BYTES_PER_STREAM))
    assert len(read(own_task(), location)[0]) == 10
    assert len(bigquery.streams) == 1, "the columns in use are small"
    bigquery.bytes_per_value = bigquery_jobs.BYTES_PER_STREAM // 9
    assert len(read(own_task(), location)[0]) == 10
    assert len(bigquery.streams) == 1 + 4


def test_a_few_streams_are_read_at_once_and_none_runs_ahead(bigquery, small_streams):
    bigquery.most_streams, together = 11, threading.Barrier(streams.STREAMS_AT_ONCE)
    pages = itertools.count()
    bigquery.before_page = lambda _: next(pages) < together.parties and together.wait(30)
    chunks = open_source(own_task(), bigquery.put(TABLE, orders(3000)), "training").chunks()
    first = [next(chunks) for _ in range(together.parties)]
    assert [chunk.rows["x"][0].as_py() for chunk in first] == [0, 300, 600, 900]
    assert len(bigquery.offsets) == together.parties
    rows = pa.Table.from_batches([chunk.rows for chunk in [*first, *chunks]])
    assert sorted(rows["x"].to_pylist()) == list(range(3000))


def test_a_slow_reader_outlasts_its_session(bigquery, small_streams, monkeypatch):
    bigquery.most_streams, start, hours = 11, time.time(), 0
    source = open_source(own_task(), bigquery.put(TABLE, orders(3000)), "training")
    quickly, slowly = list(source.chunks()), []
    monkeypatch.setattr(streams, "time", SimpleNamespace(time=lambda: start + 3600 * hours))
    expired = grpc.StatusCode.FAILED_PRECONDITION, "session expired"
    bigquery.before_page = lambda context: hours >= 6 and context.abort(*expired)
    for chunk in source.chunks():
        slowly.append(chunk)
        hours += 1
    assert hours > 24 and slowly == quickly


@pytest.mark.parametrize("flags", [[], ["--direct_num_workers=2"], fake_dataflow.FLAGS])
def test_each_runner_reads_every_row_once(bigquery, small_streams, flags):
    source = open_source(own_task(), bigquery.put(TABLE, orders(1000)), "training")
    with beam_pipeline(flags) as pipeline:
        values = pipeline | source.read() | beam.FlatMap(lambda chunk: chunk.rows["x"].to_pylist())
        assert_that(values, equal_to(range(1000)))


@pytest.mark.parametrize(("purpose", "kept"), [("prediction", [0, 1, 9]), ("training", [1, 9])])
def test_a_location_may_hold_a_partition_filter(bigquery, purpose, kept):
    table = bigquery.put(TABLE, orders(), requirePartitionFilter=True)
    task = own_task(bigquery_filter="x > 0")
    location = anchor(f"{table} where x < 2 OR x / 3 = 3 -- today", Path.cwd())
    assert read(task, location, purpose)[0]["x"].to_pylist() == kept


def test_an_expired_read_has_its_remedy(bigquery):
    bigquery.storage_refusal = grpc.StatusCode.FAILED_PRECONDITION, "session expired at 03:00"
    with pytest.raises(InputError, match=r"after six hours, .* Read fewer"):
        read(own_task(), bigquery.put(TABLE, orders()))


def test_a_broken_stream_resumes_at_its_offset(bigquery, small_streams):
    source = open_source(own_task(), bigquery.put(TABLE, orders(1000)), "training")
    parts = source.parts()
    bigquery.break_after_pages = 2
    worker, parts = pickle.loads(pickle.dumps((source, parts)))
    chunks = [chunk for part in parts for chunk in worker.read_part(part)]
    chunks.sort(key=lambda chunk: chunk.id)
    rows = pa.Table.from_batches([chunk.rows for chunk in chunks])
    assert rows["x"].to_pylist() == list(range(1000))
    assert sorted(bigquery.offsets) == [0, 0, 0, 0, 200, 200, 200]
    assert max(chunk.rows.num_rows for chunk in chunks) == 128
    assert [chunk.id for chunk in chunks] == sorted({chunk.id for chunk in chunks})
    assert len(rows[ROW_NUMBER].unique()) == 1000


def test_types_convert_and_only_null_is_missing(bigquery):
    late = datetime.datetime(2020, 1, 31, 23, 59, 59, 999, datetime.timezone.utc)
    table = {
        "key": [2**53 + 1, 2],
        "y": [0.0, None],
        "n": [decimal.Decimal("1.5"), None],
        "b": [False, None],
        "t": [late, None],
        "zip code": ["02134", ""],
    }
    kinds = {"d": "date", "n": "number", "b": "boolean", "t": "timestamp", "zip code": "category"}
    query = "SELECT *, DATE '2020-01-01' AS d, [1, 2] AS r FROM data; -- all; of it"
    rows, _ = read(own_task(kinds, query=query), bigquery.put(TABLE, pa.table(table)))
    assert rows.to_pydict() == {
        "key": ["9007199254740993", "2"],
        "y": [0.0, None],
        "d": ["2020-01-01"] * 2,
        "n": [1.5, None],
        "b": ["false", None],
        "t": ["2020-01-31 23:59:59", None],
        "zip code": ["02134", None],
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"query": "SELECT x, [y] AS y FROM data"}, r"column 'y' .* y\[SAFE_OFFSET\(0\)\]"),
        ({"features": {"unusd": "text"}}, "no column 'unusd'. Did you mean 'unused'"),
        ({"query": "SELECT z FROM data"}, "BigQuery refused the request: .*z"),
        ({"query": "SELECT * FROM data; DROP TABLE shop.orders"}, "one SELECT statement"),
        ({"query": "SELECT * FROM `my-project.old.data`"}, "in place of the data given"),
        ({"cloud": {"max_gb_billed": 2.0}}, "would bill 3.00 GB, over the cap of 2 GB"),
        ({"split": {"method": "position"}}, "has no row order"),
    ],
)
def test_mistakes_are_refused_before_anything_is_billed(bigquery, settings, message):
    bigquery.bytes_per_value = 10**8
    with pytest.raises(InputError, match=message):
        read(own_task(**settings), bigquery.put(TABLE, orders()))
    assert not bigquery.queries


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("bq://", "Write bq://PROJECT.DATASET.TABLE"),
        ("bq://shop.orders", "Write bq://PROJECT.DATASET.TABLE"),
        (f"bq://{TABLE}` WHERE x", "does not name a BigQuery table"),
        (f"bq://{TABLE}", "Not found: Table .* Check the name"),
    ],
)
def test_bad_locations(bigquery, location, message):
    with pytest.raises(InputError, match=message):
        open_source(own_task(), location, "training").version()


def test_the_cost_is_shown_and_capped_by_default(bigquery):
    bigquery.bytes_per_value = 10**8
    source = open_source(own_task(), bigquery.put(TABLE, orders(), type="VIEW"), "training")
    assert source.cost_notice() == "BigQuery will scan 3.00 GB, billed to my-project."
    assert not bigquery.queries
    source.parts()
    (billed,) = bigquery.queries
    assert billed["maximumBytesBilled"] == str(100 * 10**9)
    assert "unused" not in billed["query"]


def test_an_empty_result_still_accounts_for_its_rows(bigquery):
    task = own_task(query="SELECT * FROM data WHERE x < 0")
    rows, filtered = read(task, bigquery.put(TABLE, orders()))
    assert (len(rows), filtered) == (0, 10)
    with pytest.raises(InputError, match="there are no rows"):
        read(task, bigquery.put(TABLE, orders().slice(0, 0)), "prediction")


def test_a_table_that_demands_a_partition_filter(bigquery):
    location = bigquery.put(TABLE, orders(), requirePartitionFilter=True)
    in_query = own_task(query="SELECT * FROM data WHERE x > 3")
    assert len(read(in_query, location)[0]) == 6
    assert "will not count" in open_source(in_query, location, "training").cost_notice()
    in_filter = own_task(query="SELECT * FROM data WHERE x > 3", bigquery_filter="x > 1")
    assert read(in_filter, location)[1] == 2


def test_a_large_result_goes_to_an_expiring_table(bigquery):
    location, bigquery.max_anonymous_rows = bigquery.put(TABLE, orders(), type="VIEW"), 5
    with pytest.raises(InputError, match=r"Set cloud\.bigquery_dataset"):
        read(own_task(), location)
    assert len(read(own_task(cloud={"bigquery_dataset": "my-project.shop"}), location)[0]) == 10
    (result,) = (table for name, table in bigquery.tables.items() if name != TABLE)
    assert result.extra["expirationTime"]


def test_the_version_follows_every_table_of_the_query(bigquery):
    task = own_task(query="SELECT data.* FROM data JOIN `my-project.shop.more` AS m USING (x)")
    source, seen = open_source(task, f"bq://{TABLE}", "training"), set()
    bigquery.put("my-project.shop.more", orders())
    for changed in (TABLE, "my-project.shop.more", TABLE):
        bigquery.put(changed, orders())
        assert source.version() == source.version()
        seen.add(source.version())
    assert len(seen) == 3
    assert not bigquery.queries


@pytest.mark.parametrize(
    ("query", "table"),
    [
        (None, {"type": "VIEW"}),
        (None, {"type": "EXTERNAL"}),
        (None, {"streamingBuffer": {"estimatedRows": "1"}}),
        ("SELECT * FROM data WHERE CURRENT_DATE() > '2020-01-01'", {}),
    ],
)
def test_data_that_changes_unseen_is_never_cached(bigquery, query, table):
    source = open_source(own_task(query=query), bigquery.put(TABLE, orders(), **table), "training")
    assert source.version() != source.version()


@pytest.mark.parametrize(
    ("refusal", "message", "status"),
    [
        (Refusal(401, "authError", "Expired"), "gcloud auth application-default login", 2),
        (Refusal(403, "accessNotConfigured", "Off"), "services enable bigquery.googleapis", 2),
        (Refusal(403, "accessDenied", "No jobs.create"), "No jobs.create. Grant roles/bigq", 2),
        (Refusal(403, "billingNotEnabled", "Off"), "needs billing", 2),
        (Refusal(403, "quotaExceeded", "Too much"), "out of quota: Too much. Try again", 1),
    ],
)
def test_each_refusal_has_its_remedy(bigquery, refusal, message, status):
    bigquery.refusal = refusal
    with pytest.raises(TfxpressError, match=message) as caught:
        read(own_task(), f"bq://{TABLE}")
    assert caught.value.exit_status == status


def test_the_storage_api_has_a_role_of_its_own(bigquery):
    bigquery.storage_refusal = grpc.StatusCode.PERMISSION_DENIED, "no readsessions.create"
    with pytest.raises(InputError, match=r"roles/bigquery\.readSessionUser"):
        read(own_task(), bigquery.put(TABLE, orders()))


def test_missing_credentials(monkeypatch, tmp_path):
    from google.auth.compute_engine import _metadata

    assert _metadata._NO_GCE_CHECK, "the lookup would probe the metadata address"
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    with pytest.raises(InputError, match=r"no usable .* credentials .* application-default login"):
        bigquery_jobs.Jobs(own_task().cloud)


def test_an_extract_trains_as_the_table_does(bigquery, small_streams, tmp_path):
    location, notes = put_public_births(bigquery), []
    path = tmp_path / "data" / "natality.parquet"
    assert save_extract(natality(), path, notes.append) == 1450
    assert pq.read_schema(path).names == births().column_names
    saved, remote = (read(natality(), place)[0].to_pylist() for place in (str(path), location))
    assert sorted(saved, key=repr) == sorted(remote, key=repr)
    assert notes[0].startswith("BigQuery will scan")

    bigquery.storage_refusal = grpc.StatusCode.RESOURCE_EXHAUSTED, "quota"
    with pytest.raises(TfxpressError, match="out of quota"):
        save_extract(natality(), path, notes.append)
    assert list(path.parent.iterdir()) == [path]
    assert len(pq.read_table(path)) == 1450


def test_predictions_replace_only_earlier_predictions(bigquery, tmp_path):
    precious, output = bigquery.put(TABLE, orders()), "bq://my-project.shop.scores"
    paths = [str(tmp_path / f"{index}.parquet") for index in range(2)]
    for index, path in enumerate(paths):
        pq.write_table(pa.table({"key": [str(index)], "probabilities": [[0.25, 0.75]]}), path)
    assert load_table(own_task(), paths, output) == 2
    assert load_table(own_task(), paths[1:], output) == 1
    saved = bigquery.tables["my-project.shop.scores"].rows
    assert saved.to_pylist() == [{"key": "1", "probabilities": [0.25, 0.75]}]

    with pytest.raises(InputError, match="was not written by tfxpress"):
        load_table(own_task(), paths, precious)
    assert bigquery.tables[TABLE].rows == orders()
    with pytest.raises(InputError, match="Not found: Dataset"):
        check_destination(own_task(), "bq://my-project.absent.scores")


def test_more_shards_than_a_load_may_name_are_loaded_by_pattern(bigquery, tmp_path, monkeypatch):
    monkeypatch.setattr(fake_bigquery, "MAX_URIS", 2)
    source = open_source(own_task(), bigquery.put(TABLE, orders()), "prediction")
    bigquery.storage = FakeStorage()
    pq.write_table(orders(), tmp_path / "part")
    content = (tmp_path / "part").read_bytes()
    paths = [bigquery.storage.put(f"shards/{name}.parquet", content) for name in "abc"]
    bigquery.storage.put("shards/account.json", b"{}")
    batch._load_table(source, paths, "bq://my-project.shop.scores")
    assert len(bigquery.tables["my-project.shop.scores"].rows) == 30


def test_files_on_cloud_storage_are_loaded_where_they_lie(bigquery, tmp_path):
    bigquery.put(TABLE, orders())
    bigquery.storage = FakeStorage()
    pq.write_table(orders(), tmp_path / "part")
    paths = [bigquery.storage.put(name, (tmp_path / "part").read_bytes()) for name in "ab"]
    assert load_table(own_task(), paths, "bq://my-project.shop.scores") == 20
    assert not bigquery.uploads


def test_fetch_and_predict_from_the_command_line(bigquery, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    location, billing = put_public_births(bigquery), "--set=cloud.project=my-project"
    assert run_command(["fetch", "natality", "--rows=50", "--output=data", billing]) == 0
    assert len(pq.read_table("data/natality.parquet")) == 50

    bigquery.put(TABLE, orders())
    predict = ["predict", "natality", f"--work-dir={trained('natality').work_dir}", billing]
    assert run_command([*predict, "data/natality.parquet", "--output=local.parquet"]) == 0
    assert run_command([*predict, location, "--output=bq://my-project.shop.weights"]) == 0
    weights = bigquery.tables["my-project.shop.weights"].rows["weight"].to_pylist()
    assert len(weights) == 2900
    assert weights[:50] == pytest.approx(pq.read_table("local.parquet")["weight"].to_pylist())


@pytest.mark.parametrize(
    "query",
    [None, "SELECT * FROM data WHERE home.size > 0", "SELECT y, tags, place, home FROM data"],
)
def test_repeated_and_record_fields_are_read_as_in_parquet(bigquery, tmp_path, query):
    rows = pa.table(
        {
            "y": [1.0, 2.0],
            "tags": [["b", "a", "b"], []],
            "place": [[0.5, 1.0], [2.0, 3.0]],
            "home": [{"size": 3, "at": {"city": "Rome"}}, {"size": 99, "at": {"city": "Oslo"}}],
        }
    )
    pq.write_table(rows, path := tmp_path / "rows.parquet")
    kinds = {"tags": "categories", "place": "vector", "home.size": "number"}
    task = own_task(kinds | {"home.at.city": "category"}, query=query, nulls=["Oslo"])
    for purpose in ("training", "prediction"):
        remote, _ = read(task, bigquery.put(TABLE, rows), purpose)
        assert remote == read(task, str(path), purpose)[0]
        assert remote.select([*kinds, "home.at.city"]).to_pydict() == {
            "tags": [["a", "b"], None],
            "place": [[0.5, 1.0], [2.0, 3.0]],
            "home.size": [3, 99],
            "home.at.city": ["Rome", None],
        }


def test_the_fields_of_an_arrays_structs_need_no_prefix(tmp_path):
    rows = pa.table({"y": [1.0], "tax": [2], "items": [[{"price": 1}, {"price": 3}]]})
    pq.write_table(rows, path := tmp_path / "rows.parquet")
    task = own_task(query="SELECT y, (SELECT SUM(price * tax) FROM UNNEST(items)) AS x FROM data")
    for purpose in ("training", "prediction"):
        assert read(task, str(path), purpose)[0]["x"].to_pylist() == [8]
    task = own_task(
        {"price": "number", "tax": "number"}, query="SELECT y, tax, price FROM data, UNNEST(items)"
    )
    assert open_source(task, str(path), "training").row_columns() == ["tax", "y"]


def test_a_feature_is_computed_from_a_field_and_an_array(bigquery, tmp_path):
    rows = pa.table({"y": [1.0], "items": [[1, 2]], "home": [{"size": 3}]})
    pq.write_table(rows, path := tmp_path / "rows.parquet")
    query = "SELECT y, d.home.size * (SELECT SUM(n) FROM UNNEST(items) AS n) AS x FROM data AS d"
    for location in (bigquery.put(TABLE, rows), str(path)):
        for purpose in ("training", "prediction"):
            assert read(own_task(query=query), location, purpose)[0]["x"].to_pylist() == [9]


@pytest.mark.parametrize(("unit", "expected"), [("DAY", [3, 4]), ("MONTH", [1, 2, 3, 4])])
def test_a_window_takes_the_latest_partitions(bigquery, unit, expected):
    days = [*(datetime.date(2024, m, d) for m, d in ((1, 9), (2, 1), (2, 9), (3, 1), (3, 9))), None]
    rows = orders(6).append_column("day", [days])
    table = bigquery.put(TABLE, rows, timePartitioning={"type": unit, "field": "day"})
    assert read(own_task(window=2), table)[0]["x"].to_pylist() == expected
    assert read(own_task(window=2), table, "prediction")[0].num_rows == 6
    with pytest.raises(InputError, match="is not a partitioned table"):
        read(own_task(window=2), bigquery.put(TABLE, rows))
