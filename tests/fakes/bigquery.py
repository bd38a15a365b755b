"""BigQuery's REST and Storage Read APIs on loopback, for the real client libraries.

DuckDB answers the SQL, so this shows that the protocol is followed, not how BigQuery evaluates.
"""

import collections
import contextlib
import fnmatch
import io
import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import duckdb
import grpc
import pyarrow as pa
import pyarrow.parquet as pq
import sqlglot
from google.cloud.bigquery_storage_v1 import types
from sqlglot import exp

from tests.fakes.grpc_server import serve
from tests.fakes.storage import BUCKET

MAX_STREAMS = 1000
MAX_URIS = 10_000
PAGE_ROWS = 100
_TYPES = [
    (pa.types.is_boolean, "BOOLEAN", pa.bool_()),
    (pa.types.is_integer, "INTEGER", pa.int64()),
    (pa.types.is_floating, "FLOAT", pa.float64()),
    (pa.types.is_decimal, "NUMERIC", pa.decimal128(38, 9)),
    (pa.types.is_string, "STRING", pa.string()),
    (pa.types.is_binary, "BYTES", pa.binary()),
    (pa.types.is_date, "DATE", pa.date32()),
    (pa.types.is_time, "TIME", pa.time64("us")),
    (lambda kind: getattr(kind, "tz", None), "TIMESTAMP", pa.timestamp("us", "UTC")),
    (pa.types.is_timestamp, "DATETIME", pa.timestamp("us")),
]


class Refusal(Exception):
    def __init__(self, status, reason, message):
        self.status, self.error = status, {"reason": reason, "message": message}


@dataclass
class Stored:
    rows: pa.Table
    modified: int
    location: str
    extra: dict = field(default_factory=dict)


def _field(column):
    """A column as the REST API describes it, and the Arrow type that the Storage API sends."""
    if pa.types.is_list(column.type):
        described, item = _field(pa.field(column.name, column.type.value_type))
        return {**described, "mode": "REPEATED"}, pa.list_(item)
    if pa.types.is_struct(column.type):
        fields = [_field(child)[0] for child in column.type]
        return {"name": column.name, "type": "RECORD", "fields": fields}, column.type
    name, sent = next((name, sent) for test, name, sent in _TYPES if test(column.type))
    return {"name": column.name, "type": name, "mode": "NULLABLE"}, sent


def _schema(rows):
    return {"fields": [_field(column)[0] for column in rows.schema]}


def _reference(name):
    return dict(zip(("projectId", "datasetId", "tableId"), name.rsplit(".", 2), strict=True))


def _name(reference):
    return "{projectId}.{datasetId}.{tableId}".format(**reference)


class FakeBigQuery:
    def __init__(self):
        self.tables, self.jobs, self.streams, self.uploads = {}, {}, {}, {}
        self.datasets = {}
        self.storage = None  # A fake of Cloud Storage, for loads from gs://.
        self.queries = []  # Those that were billed.
        self.offsets = []  # Where each ReadRows call began.
        self.refusal = None  # Answers every REST request.
        self.storage_refusal = None  # A status code and a message.
        self.break_after_pages = None
        self.most_streams = 4
        self.before_page = lambda context: None
        self.bytes_per_value = 8
        self.max_anonymous_rows = None  # Stands for the 10 GB limit.
        self._clock = itertools.count(1_700_000_000_000)

    def put(self, name, rows, location="EU", **extra):
        sent = pa.schema([(column.name, _field(column)[1]) for column in rows.schema])
        self.tables[name] = Stored(rows.cast(sent), next(self._clock), location, extra)
        self.datasets[name.rpartition(".")[0]] = location
        return f"bq://{name}"

    def answer(self, method, path, query, body):
        if self.refusal:
            raise self.refusal
        if path.startswith("/upload/"):
            key = str(len(self.uploads))
            self.uploads[key] = json.loads(body)
            return {"upload": key}
        if path.startswith("/resume/"):
            return self._insert(self.uploads[path.rpartition("/")[2]], body)
        project, *rest = path.removeprefix("/bigquery/v2/projects/").split("/")
        match method, rest:
            case "POST", ["jobs"]:
                return self._insert(json.loads(body))
            case "GET", ["jobs", job_id]:
                return self._job(job_id, query)
            case "GET", ["queries", job_id]:
                job = self._job(job_id, query)
                rows = self._table(_name(job["configuration"]["query"]["destinationTable"])).rows
                return {
                    "jobReference": job["jobReference"],
                    "jobComplete": True,
                    "schema": _schema(rows),
                    "totalRows": str(len(rows)),
                }
            case "GET", ["datasets", dataset]:
                reference = {"projectId": project, "datasetId": dataset}
                location = self._location(f"{project}.{dataset}")
                return {"datasetReference": reference, "location": location}
            case _, ["datasets", dataset, "tables", table]:
                name = f"{project}.{dataset}.{table}"
                stored = self._table(name)
                if method == "PATCH":
                    stored.extra.update(json.loads(body))
                return {
                    "tableReference": _reference(name),
                    "type": "TABLE",
                    "schema": _schema(stored.rows),
                    "numRows": str(len(stored.rows)),
                    "lastModifiedTime": str(stored.modified),
                    "location": stored.location,
                    **stored.extra,
                }
        raise Refusal(404, "notFound", f"The fake has no {method} {path}")

    def _table(self, name):
        if name not in self.tables:
            raise Refusal(404, "notFound", f"Not found: Table {name}")
        return self.tables[name]

    def _location(self, dataset):
        if dataset not in self.datasets:
            raise Refusal(404, "notFound", f"Not found: Dataset {dataset}")
        return self.datasets[dataset]

    def _job(self, job_id, query):
        job = self.jobs.get(job_id)
        if not job or job["jobReference"]["location"] != query.get("location", "US"):
            raise Refusal(404, "notFound", f"Not found: Job {job_id}")
        return job

    def _insert(self, job, upload=None):
        job["status"], job["statistics"] = {"state": "DONE"}, {}
        try:
            self._load(job, upload) if "load" in job["configuration"] else self._query(job)
        except Refusal as refusal:
            if job["configuration"].get("dryRun"):
                raise
            # A job that fails is still created, with status 200.
            job["jobReference"]["location"] = job["jobReference"].get("location") or "US"
            job["status"].update(errorResult=refusal.error, errors=[refusal.error])
        self.jobs[job["jobReference"]["jobId"]] = job
        return job

    def _place(self, job, locations):
        asked = job["jobReference"].get("location")
        locations = set(locations) | ({asked} if asked else set())
        if len(locations) > 1:
            raise Refusal(404, "notFound", f"Not found: Dataset in location {max(locations)}")
        job["jobReference"]["location"] = locations.pop() if locations else "US"
        return job["jobReference"]["location"]

    def _query(self, job):
        settings = job["configuration"]["query"]
        if settings.get("useLegacySql", True):
            raise Refusal(400, "invalidQuery", "The fake speaks GoogleSQL only")
        rows, names, scanned = self._evaluate(settings["query"])
        destination = settings.get("destinationTable")
        places = [self.tables[name].location for name in names]
        if destination:
            places.append(self._location(_name(destination).rpartition(".")[0]))
        location = self._place(job, places)
        job["statistics"]["query"] = {
            "totalBytesProcessed": str(scanned),
            "referencedTables": [_reference(name) for name in names],
            "statementType": "SELECT",
            "schema": _schema(rows),
        }
        if job["configuration"].get("dryRun"):
            return
        if scanned > int(settings.get("maximumBytesBilled", scanned)):
            raise Refusal(400, "bytesBilledLimitExceeded", "Query exceeded limit for bytes billed")
        if not destination and len(rows) > (self.max_anonymous_rows or len(rows)):
            raise Refusal(403, "responseTooLarge", "Response too large to return")
        self.queries.append(settings)
        anonymous = f"{job['jobReference']['projectId']}._anonymous.anon{len(self.queries)}"
        settings["destinationTable"] = destination or _reference(anonymous)
        self.put(_name(settings["destinationTable"]), rows, location)

    def _evaluate(self, sql):
        database, names = duckdb.connect(config={"threads": 1}), []
        database.execute("SET TimeZone = 'UTC'")
        try:
            (tree,) = sqlglot.parse(sql, "bigquery")
            for table in list(tree.find_all(exp.Table)):
                if table.db:
                    name = ".".join(part.name for part in table.parts)
                    if name.endswith(".INFORMATION_SCHEMA.PARTITIONS"):
                        self._list_partitions(name)
                    if self._table(name).extra.get("requirePartitionFilter") and "WHERE" not in sql:
                        raise Refusal(400, "invalidQuery", "Cannot query without a filter")
                    database.register(f"t{len(names)}", self._table(name).rows)
                    table.replace(exp.table_(f"t{len(names)}", alias=table.alias or table.name))
                    names.append(name)
            rows = database.execute(tree.sql("duckdb")).fetch_arrow_table()
        except (sqlglot.errors.SqlglotError, duckdb.Error, ValueError) as error:
            raise Refusal(400, "invalidQuery", str(error).splitlines()[0]) from None
        tables = [self.tables[name].rows for name in names]
        return rows, names, sum(len(t) * t.num_columns * self.bytes_per_value for t in tables)

    def _list_partitions(self, view):
        dataset, rows = view.removesuffix(".INFORMATION_SCHEMA.PARTITIONS"), []
        formats = {"HOUR": "%Y%m%d%H", "DAY": "%Y%m%d", "MONTH": "%Y%m", "YEAR": "%Y"}
        for name, stored in self.tables.items():
            if name.startswith(f"{dataset}.") and (by := stored.extra.get("timePartitioning")):
                ids = collections.Counter(
                    moment.strftime(formats[by["type"]]) if moment else "__NULL__"
                    for moment in stored.rows[by["field"]].to_pylist()
                )
                table = name.rpartition(".")[2]
                rows += [
                    {"table_name": table, "partition_id": i, "total_rows": n}
                    for i, n in ids.items()
                ]
        self.tables[view] = Stored(pa.Table.from_pylist(rows), 0, self._location(dataset))

    def _load(self, job, upload):
        settings = job["configuration"]["load"]
        name = _name(settings["destinationTable"])
        location = self._place(job, [self._location(name.rpartition(".")[0])])
        assert settings["sourceFormat"] == "PARQUET"
        uris = settings.get("sourceUris", [])
        if len(uris) > MAX_URIS:
            raise Refusal(400, "invalid", "Too many source URIs")
        held = [f"gs://{BUCKET}/{name}" for name in self.storage.objects] if uris else []
        matched = (url for uri in uris for url in fnmatch.filter(held, uri) or [uri])
        files = [upload] if upload else map(self.storage.read, matched)
        rows = pa.concat_tables(pq.read_table(io.BytesIO(content)) for content in files)
        if not settings.get("parquetOptions", {}).get("enableListInference"):
            assert not any(pa.types.is_list(kind) for kind in rows.schema.types), "lists as records"
        if name in self.tables and settings["writeDisposition"] != "WRITE_TRUNCATE":
            raise Refusal(409, "duplicate", f"Already Exists: Table {name}")
        self.put(name, rows, location, **settings.get("destinationTableProperties", {}))
        job["statistics"]["load"] = {"outputRows": str(len(rows))}

    def create_read_session(self, request, context):
        if self.storage_refusal:
            context.abort(*self.storage_refusal)
        asked = request.read_session
        found = re.fullmatch(r"projects/(.+)/datasets/(.+)/tables/(.+)", asked.table)
        if not (
            found
            and re.fullmatch(r"projects/[^/]+", request.parent)
            and asked.data_format == types.DataFormat.ARROW
            and request.max_stream_count <= MAX_STREAMS
        ):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "bad read session")
        stored = self.tables[".".join(found.groups())]
        if stored.extra.get("type") in ("VIEW", "EXTERNAL"):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "non-table entities cannot be read")
        names, selected = stored.rows.column_names, asked.read_options.selected_fields
        rows = stored.rows.select([name for name in names if name in (selected or names)])
        codec = asked.read_options.arrow_serialization_options.buffer_compression
        session = types.ReadSession(
            arrow_schema={"serialized_schema": rows.schema.serialize().to_pybytes()}
        )
        # An empty table has no streams; the last stream of any other holds no rows.
        count = min(request.max_stream_count or MAX_STREAMS, self.most_streams) if len(rows) else 0
        size = -(-len(rows) // max(1, count - 1))
        for index in range(count):
            name = f"{request.parent}/locations/eu/sessions/s/streams/{len(self.streams)}"
            self.streams[name] = rows.slice(index * size, size), [None, "lz4", "zstd"][codec]
            session.streams.append({"name": name})
        return session

    def read_rows(self, request, context):
        self.offsets.append(request.offset)
        rows, codec = self.streams[request.read_stream]
        for index, page in enumerate(rows.slice(request.offset).to_batches(PAGE_ROWS)):
            self.before_page(context)
            if index == self.break_after_pages:
                context.abort(grpc.StatusCode.UNAVAILABLE, "connection reset")
            if not len(page):
                continue
            reply = types.ReadRowsResponse(
                row_count=len(page),
                arrow_record_batch={"serialized_record_batch": _message(page, codec)},
            )
            if index == 0:
                reply.arrow_schema = {"serialized_schema": rows.schema.serialize().to_pybytes()}
            yield reply
            yield types.ReadRowsResponse(throttle_state={"throttle_percent": 10})


def _message(batch, codec):
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=codec)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    _, message = pa.ipc.MessageReader.open_stream(sink.getvalue())
    return message.serialize().to_pybytes()


class _Rest(BaseHTTPRequestHandler):
    def _answer(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            query = dict(parse_qsl(url.query))
            status, reply = (
                200,
                self.server.fake.answer(self.command, unquote(url.path), query, body),
            )
        except Refusal as refusal:
            status = refusal.status
            reply = {"error": {"code": status, **refusal.error, "errors": [refusal.error]}}
        self.send_response(status)
        if "upload" in reply:
            self.send_header("Location", f"http://{self.headers['Host']}/resume/{reply['upload']}")
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PUT = do_PATCH = _answer

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def running(monkeypatch):
    """A fake that this process and its children reach in place of BigQuery."""
    fake = FakeBigQuery()
    storage = {
        "CreateReadSession": (fake.create_read_session, types.CreateReadSessionRequest),
        "ReadRows": (fake.read_rows, types.ReadRowsRequest),
    }
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), _Rest) as rest,
        serve({"google.cloud.bigquery.storage.v1.BigQueryRead": storage}) as address,
    ):
        rest.fake = fake
        threading.Thread(target=rest.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"http://127.0.0.1:{rest.server_port}")
        monkeypatch.setenv("BIGQUERY_STORAGE_EMULATOR_HOST", address)
        try:
            yield fake
        finally:
            rest.shutdown()
