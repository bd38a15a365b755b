"""`source.window` on a partitioned table: a constant bound, so that only those are billed."""

from sqlglot import exp

from components.sources.bigquery import sql
from components.sources.bigquery.jobs import Jobs
from modules.errors import InputError

# What a partition's id leaves out of YYYYMMDDHH.
_FIRST_HOUR = "0000010100"


def latest_partitions(jobs: Jobs, table: str, count: int) -> str:
    """The condition that their rows meet."""
    described = None if table.endswith("*") else jobs.table(table)
    if not described or not (described.time_partitioning or described.range_partitioning):
        raise InputError(
            f"source.window counts partitions, and {table} is not a partitioned table. Remove the"
            " setting, and choose the rows with source.bigquery_filter."
        )
    dataset, _, name = table.rpartition(".")
    listing = (
        f"SELECT partition_id FROM `{dataset}`.INFORMATION_SCHEMA.PARTITIONS"
        f" WHERE table_name = {exp.Literal.string(name).sql('bigquery')} AND total_rows > 0"
    )
    ids = [found for batch in jobs.batches(jobs.run(listing)) for found in batch[0].to_pylist()]
    # __NULL__ and __UNPARTITIONED__ belong to no time.
    numbers = sorted(int(found) for found in ids if found and not found.startswith("__"))
    if not numbers:
        raise InputError(f"{table} has no partition with rows. Load some, and run again.")
    first = numbers[-count:][0]
    if by_range := described.range_partitioning:
        return f"{sql.quoted(by_range.field)} >= {first}"
    digits = str(first) + _FIRST_HOUR[len(str(first)) :]
    day = f"{digits[:4]}-{digits[4:6]}-{digits[6:8]}"
    kinds = {field.name: field.field_type for field in described.schema}
    column = described.time_partitioning.field
    kind = kinds.get(column, "TIMESTAMP")
    moment = day if kind == "DATE" else f"{day} {digits[8:]}:00:00"
    return f"{sql.quoted(column) if column else '_PARTITIONTIME'} >= {kind} '{moment}'"
