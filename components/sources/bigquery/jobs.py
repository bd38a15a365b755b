"""Runs a query under a cost cap, and streams its result as Arrow."""

import datetime
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from google.cloud import bigquery

from components.cloud.clients import REQUEST_SECONDS, bigquery_client, bigquery_read_client
from components.cloud.errors import BIGQUERY, BIGQUERY_STORAGE, explained
from components.sources.base import CHUNK_BYTES, CHUNK_ROWS
from components.sources.bigquery.sql import whole_table
from components.sources.bigquery.streams import Stream, read_streams
from modules.errors import InputError
from modules.task.cloud import Cloud

# The library would retry in silence for ten minutes on a machine that is offline.
CALL = {"retry": bigquery.DEFAULT_RETRY.with_timeout(REQUEST_SECONDS), "timeout": REQUEST_SECONDS}
ROWS_PER_STREAM = 4 * CHUNK_ROWS
BYTES_PER_STREAM = 4 * CHUNK_BYTES
_MAX_STREAMS = 1000
_GB = 10**9
_RESULT_LIFETIME = datetime.timedelta(days=1)
_SESSION_SECONDS = 6 * 3600


class Jobs:
    """No job names a location: BigQuery infers it from the tables, and the library follows."""

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self._dry_runs: dict[str, Any] = {}
        self._columns: dict[str, Any] = {}
        with explained(BIGQUERY):
            self.client = bigquery_client(cloud)

    def dry_run(self, sql: str) -> Any:
        """Free. The job has the result's schema, the tables and the bytes to be scanned."""
        if sql not in self._dry_runs:
            settings = bigquery.QueryJobConfig(dry_run=True, use_query_cache=False)
            with explained(BIGQUERY):
                self._dry_runs[sql] = self.client.query(sql, settings, job_retry=None, **CALL)
        return self._dry_runs[sql]

    def cost_notice(self, *statements: str) -> str:
        """What the statements will scan together. Raises if that is over the cap."""
        size = sum(self.dry_run(sql).total_bytes_processed or 0 for sql in statements) / _GB
        if size > self.cloud.max_gb_billed:
            raise InputError(
                f"BigQuery would bill {size:,.2f} GB, over the cap of {self.cloud.max_gb_billed:g} "
                "GB. Nothing was run. Read fewer columns or partitions (a row limit saves "
                "nothing), or raise cloud.max_gb_billed."
            )
        return f"BigQuery will scan {size:,.2f} GB, billed to {self.client.project}."

    def table(self, name: Any) -> Any:
        with explained(BIGQUERY):
            return self.client.get_table(name, **CALL)

    def columns(self, table: str) -> Any:
        """A dry run fails on a table that demands a filter; a wildcard has no table to ask."""
        if table not in self._columns:
            is_wild = table.endswith("*") or "INFORMATION_SCHEMA" in table
            found = self.dry_run(whole_table(table)) if is_wild else self.table(table)
            self._columns[table] = found.schema
        return self._columns[table]

    def number(self, sql: str) -> int:
        """The one value of a query's result."""
        (batch,) = self.batches(self.run(sql))
        return int(batch[0][0].as_py())

    def run(self, sql: str) -> Any:
        """The table that holds the result, which lasts a day."""
        settings = bigquery.QueryJobConfig(
            # BigQuery enforces the cap too, in case a table has grown since the dry run.
            maximum_bytes_billed=max(1, int(self.cloud.max_gb_billed * _GB)),
            labels=self.cloud.labels,
        )
        if self.cloud.bigquery_dataset:
            settings.destination = f"{self.cloud.bigquery_dataset}.tfxpress_{uuid.uuid4().hex}"
        with explained(BIGQUERY):
            job = self.client.query(sql, settings, **CALL)
            try:
                job.result()
            except KeyboardInterrupt:
                job.cancel(**CALL)
                raise
            table = self.table(job.destination)
            if self.cloud.bigquery_dataset:
                table.expires = datetime.datetime.now(datetime.timezone.utc) + _RESULT_LIFETIME
                self.client.update_table(table, ["expires"], **CALL)
        return table

    def streams(self, table: Any, columns: Sequence[str] = (), size: int = 0) -> list[Stream]:
        """Of the named columns, which hold `size` bytes, or else of all. None without rows."""
        size = size or table.num_bytes or 0
        count = 1 + max(table.num_rows // ROWS_PER_STREAM, size // BYTES_PER_STREAM)
        wanted = {
            "table": table.to_bqstorage(),
            "data_format": "ARROW",
            "read_options": {
                "selected_fields": columns,
                "arrow_serialization_options": {"buffer_compression": "LZ4_FRAME"},
            },
        }
        with explained(BIGQUERY_STORAGE), bigquery_read_client() as client:
            session = client.create_read_session(
                parent=f"projects/{self.client.project}",
                read_session=wanted,
                max_stream_count=min(_MAX_STREAMS, count),
            )
        if not session.streams:
            return []
        schema = pa.ipc.read_schema(pa.py_buffer(session.arrow_schema.serialized_schema))
        fitting = CHUNK_BYTES * table.num_rows // max(1, size)
        batch_rows = max(1, min(CHUNK_ROWS, fitting))
        return [
            Stream(stream.name, index, schema, batch_rows, time.time() + _SESSION_SECONDS / 2)
            for index, stream in enumerate(session.streams)
        ]

    def batches(self, table: Any) -> Iterator[pa.RecordBatch]:
        """The whole table, in this process."""
        return (batch.rows for batch in read_streams(self.streams(table)))
