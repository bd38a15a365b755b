"""BigQuery SQL, translated for the embedded engine."""

import duckdb
import numpy as np
import pyarrow as pa
import sqlglot
from duckdb.func import PythonUDFType
from sqlglot import exp

from components.sources.sql.query import Query
from modules.errors import InputError

# BigQuery writes the float 32 as `32`, and hashes of such text must agree with it.
_AS_STRING = r"""
CREATE TEMP MACRO bigquery_string(value, text) AS CASE
  WHEN typeof(value) IN ('DOUBLE', 'FLOAT') OR typeof(value) ^@ 'DECIMAL'
  THEN regexp_replace(text, '\.0*$|(\.\d*[1-9])0+$', '\1') ELSE text END
"""


def translated(query: Query, extra: str | None = None) -> str:
    tree = query.tree.copy()
    for table in tree.find_all(exp.Table):
        table.set("db", None)
        table.set("catalog", None)
    # Headings show a result's SQL as it was written, not its translation.
    for result in tree.selects:
        if isinstance(result, exp.Func) and not isinstance(result, exp.Explode):
            result.replace(result.as_(result.sql("bigquery", comments=False), quoted=True))
    for node in reversed(list(tree.find_all(exp.Cast))):
        if node.to.is_type("decimal") and not node.to.expressions:
            node.set("to", exp.DataType.build("DECIMAL(38, 9)"))  # DuckDB's default is (18, 3).
        elif node.to.is_type("text") and not node.args.get("format"):
            arguments = [node.this.copy(), node.copy()]
            node.replace(exp.Anonymous(this="bigquery_string", expressions=arguments))
    if extra:
        tree.append("expressions", sqlglot.parse_one(extra))
    try:
        return tree.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE, comments=False)
    except sqlglot.errors.SqlglotError as error:
        raise InputError(f"{query.origin}: this runs only on BigQuery: {error}.") from None


def define_functions(connection: duckdb.DuckDBPyConnection, query: Query) -> None:
    connection.execute(f"{_AS_STRING}; SELECT setseed(0)")
    if query.tree.find(exp.FarmFingerprint):
        text, number = duckdb.sqltype("VARCHAR"), duckdb.sqltype("BIGINT")
        connection.create_function(
            "farm_fingerprint", _farm_fingerprint, [text], number, type=PythonUDFType.ARROW
        )


def _farm_fingerprint(texts: pa.ChunkedArray) -> pa.Array:
    import farmhash

    hashes = np.fromiter(map(farmhash.fingerprint64, texts.to_pylist()), np.uint64, len(texts))
    return pa.array(hashes.view(np.int64))
