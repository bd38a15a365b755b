"""Whole tables between BigQuery and Parquet: a local extract, and predictions going back."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from google.api_core.exceptions import NotFound
from google.cloud import bigquery

from components.base.locations import whole_file
from components.cloud.errors import BIGQUERY, explained
from components.sources.bigquery import sql
from components.sources.bigquery.jobs import CALL, Jobs
from components.sources.locations import BIGQUERY_SCHEME
from modules.errors import InputError
from modules.task import Task
from modules.task.source import SourceSection

# Marks the tables that may be replaced.
_DESCRIPTION = "Predictions by tfxpress. The next `tfxpress predict` to this table replaces them."


def save_extract(task: Task, output_path: str | Path, note: Callable[[str], None] = print) -> int:
    """Saves the rows that the task's query starts from, so that the same query runs on the file."""
    jobs = Jobs(task.cloud)
    rows = sql.bound_table(sql.table_name(BIGQUERY_SCHEME, task.source), task.source)
    names = [field.name for field in jobs.dry_run(rows).schema]
    if task.source.query:
        names = sql.mentioned_columns(task.source.query, names)
    query = sql.select(names, rows, task.source.limit)
    note(jobs.cost_notice(query))
    with whole_file(output_path) as partial:
        count = _write_parquet(jobs.batches(jobs.run(query)), partial)
        if not count:
            raise InputError(
                f"{task.source.bigquery_table} has no rows to save. Check source.bigquery_filter."
            )
    return count


def check_destination(task: Task, location: str) -> None:
    """Raises unless the dataset exists and the table is new or holds earlier predictions."""
    _load_settings(Jobs(task.cloud), sql.table_name(location, SourceSection()))


def load_table(task: Task, parquet_paths: Sequence[str], location: str) -> int:
    """One load job, so the table holds all the rows or stays as it was. Returns their number."""
    jobs, table = Jobs(task.cloud), sql.table_name(location, SourceSection())
    settings = _load_settings(jobs, table)
    paths = [str(path) for path in parquet_paths]
    with explained(BIGQUERY), tempfile.TemporaryDirectory() as folder:
        if paths and all(path.startswith("gs://") for path in paths):
            job = jobs.client.load_table_from_uri(paths, table, **settings, **CALL)
        else:
            merged = Path(folder, "merged")
            batches = (batch for path in paths for batch in pq.ParquetFile(path).iter_batches())
            if not _write_parquet(batches, merged):
                raise InputError(f"there are no rows to write, so {location} was left as it is.")
            with merged.open("rb") as file:
                job = jobs.client.load_table_from_file(file, table, **settings)
        return int(job.result().output_rows)


def _load_settings(jobs: Jobs, table: str) -> dict[str, Any]:
    with explained(BIGQUERY):
        dataset = jobs.client.get_dataset(table.rpartition(".")[0], **CALL)
        try:
            existing = jobs.client.get_table(table, **CALL)
        except NotFound:
            existing = None
    if existing and existing.description != _DESCRIPTION:
        raise InputError(
            f"{BIGQUERY_SCHEME}{table} exists and was not written by tfxpress. "
            "Name another table, or delete that one first."
        )
    lists = bigquery.ParquetOptions()
    lists.enable_list_inference = True  # Otherwise a list arrives as a record of records.
    settings = bigquery.LoadJobConfig(
        source_format="PARQUET",
        parquet_options=lists,
        write_disposition="WRITE_TRUNCATE" if existing else "WRITE_EMPTY",
        destination_table_description=_DESCRIPTION,
        labels=jobs.cloud.labels,
    )
    return {"job_config": settings, "location": dataset.location}


def _write_parquet(batches: Iterable[pa.RecordBatch], path: Path) -> int:
    batches = iter(batches)
    first = next(batches, None)
    if first is None:
        return 0
    with pq.ParquetWriter(path, first.schema, use_compliant_nested_type=True) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)
    return int(pq.read_metadata(path).num_rows)
