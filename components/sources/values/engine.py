"""The embedded SQL engine, cut off from files and the network."""

import functools
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    import duckdb


def connect(folder: str | None = None, memory: str = "1GB") -> "duckdb.DuckDBPyConnection":
    """With a folder, tables and large sorts live there and not in memory."""
    import duckdb  # Only dates, JSON and queries need it.

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        # One thread gives one order of rows. Beam supplies the parallelism.
        "threads": 1,
        "memory_limit": memory,
    }
    connection = duckdb.connect(f"{folder}/rows.duckdb" if folder else ":memory:", config=settings)
    connection.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false;"
        "SET GLOBAL arrow_large_buffer_size = false; SET enable_external_access = false"
    )
    return connection


def over_values(sql: str, values: pa.Array, **parameters: Any) -> pa.Table:
    """Runs DuckDB SQL over the table `cells`, whose one column is `cell`."""
    with _shared_connection().cursor() as cursor:
        cursor.register("cells", pa.table({"cell": values}))
        return cursor.execute(sql, parameters).fetch_arrow_table()


def one_array(column: pa.ChunkedArray) -> pa.Array:
    """As `combine_chunks`, which copies a lone chunk and, in pyarrow 10, fails on none."""
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.array([], column.type)


# Its callers bound what they pass, and the largest JSON document needs more than a query may.
_shared_connection = functools.cache(functools.partial(connect, memory="16GB"))
