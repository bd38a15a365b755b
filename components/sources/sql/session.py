"""A query on the embedded engine."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
from sqlglot import exp

from components.sources.sql import functions
from components.sources.sql.query import Query
from components.sources.sql.translation import OPERATORS, translate
from components.sources.values.engine import connect, one_array
from components.sources.values.records import Records
from modules.errors import InputError, suggestion

_INDEX, _SOURCE_INDEX = "__index__", "__source_index__"
_RESULT_ROWS = 4096
_ENGINE_FAULT = re.compile(r"^[\w ]+ Error: ")
_NO_COLUMN = re.compile(r'(?:Referenced column|does not have a column named) "(.+?)"')
_NO_OVERLOAD = re.compile(rf"Macro {functions.PREFIX}(\w+)\(\) (?:does not support|has multiple)")
_SIGNS = dict(zip(OPERATORS.values(), "+-*/", strict=True))


class Session:
    """Runs a query on each batch (`apply`, or `bind` and `result`) or on all (`load`, `result`)."""

    def __init__(self, query: Query, connection: duckdb.DuckDBPyConnection) -> None:
        # The columns to suggest for a misspelt one, since only those mentioned are loaded.
        self.header: Sequence[str] = ()
        self._query = query
        self._connection = connection
        self._schemas: dict[str, pa.Schema] = {}
        translation = translate(query, exp.column(_INDEX).as_(_SOURCE_INDEX))
        self._sql, self._indexed_sql = translation.sql, translation.extended_sql
        functions.define(connection, translation.calls, translation.own_macros)

    def apply(self, records: Records) -> Records:
        """The rows that a row-wise query keeps, still knowing where they came from."""
        (table,) = self._query.tables
        self.bind(table, {**records.columns, _INDEX: pa.array(np.arange(len(records)))})
        with self.explaining_faults():
            result = self._connection.execute(self._indexed_sql).fetch_arrow_table()
        names = [name for name in result.column_names if name not in (_INDEX, _SOURCE_INDEX)]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(
                f"{self._query.origin}: it gives two columns named '{repeated[0]}'. Rename one."
            )
        kept = one_array(result[_SOURCE_INDEX]).to_numpy()
        columns = {name: one_array(result[name]) for name in names}
        return replace(
            records, columns=columns, numbers=records.numbers[kept], places=records.places[kept]
        )

    def bind(self, table: str, columns: Mapping[str, pa.Array]) -> None:
        """Makes these rows the table, in place of those bound before."""
        self._connection.register(table, pa.table(dict(columns)))

    def load(self, table: str, columns: Mapping[str, pa.Array], rows: int) -> None:
        """Adds these rows to the table, which is kept on disk."""
        # A table needs a column, even for COUNT(*).
        batch = pa.table(dict(columns) or {_INDEX: np.arange(rows)})
        self._connection.register("__batch__", batch)
        name = exp.to_identifier(table, quoted=True).sql("duckdb")
        if table not in self._schemas:
            start = f"CREATE TABLE {name} AS"
        elif batch.schema == self._schemas[table]:
            start = f"INSERT INTO {name} BY NAME"
        else:
            # INSERT would round one file's floats into another's integers. A union widens.
            start = f"CREATE OR REPLACE TABLE {name} AS FROM {name} UNION ALL BY NAME"
        self._connection.execute(f"{start} SELECT * FROM __batch__")
        self._schemas[table] = batch.schema

    def result(self) -> pa.RecordBatchReader:
        return self._connection.execute(self._sql).fetch_record_batch(_RESULT_ROWS)

    @contextlib.contextmanager
    def explaining_faults(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            # A fault met while the result streams arrives through Arrow, as an OSError.
            if "No space left" in str(error) or not _ENGINE_FAULT.match(str(error)):
                raise
            if absent := _NO_COLUMN.search(str(error)):
                raise InputError(
                    f"{self._query.origin}: the data has no column '{absent[1]}'. "
                    + suggestion(absent[1], self.header)
                ) from None
            if failure := functions.FAILURE.search(str(error).partition("\nLINE ")[0]):
                raise InputError(f"{self._query.origin}: {failure[1][:400]}.") from None
            if call := _NO_OVERLOAD.search(str(error)):
                raise InputError(
                    f"{self._query.origin}: {_written(call[1])} does not take arguments of this "
                    "number or type on this machine. Correct them, convert one with CAST, or give "
                    "a column's kind in source.types."
                ) from None
            cause = re.split(r"\n\s*(?:LINE \d|Candidate functions)", str(error))[0]
            cause = _ENGINE_FAULT.sub("", " ".join(cause.split())).replace(f', "{_INDEX}"', "")
            remedy = "Correct the query"
            if "VARCHAR" in cause or "convert string" in cause:
                remedy += ", or give the column's kind in source.types"
            raise InputError(
                f"{self._query.origin}: {cause[:400].rstrip('.!?')}. {remedy}."
            ) from None


def _written(macro: str) -> str:
    """The function or operator that a macro stands for."""
    macro = macro.removeprefix(functions.SAFELY)
    if macro in _SIGNS:
        return f"the operator {_SIGNS[macro]}"
    if macro.startswith("_safe_") and macro.removeprefix("_safe_") in functions.casts.TYPES:
        return f"CAST to {macro.removeprefix('_safe_').upper()}"
    return macro.partition("__")[0].lstrip("_").upper()


@contextlib.contextmanager
def open_session(query: Query) -> Iterator[Session]:
    query.require_bound_tables()
    with (
        tempfile.TemporaryDirectory(prefix="tfxpress-sql-") as folder,
        connect(folder) as connection,
    ):
        connection.execute("SELECT setseed(0)")
        session = Session(query, connection)
        with session.explaining_faults():
            yield session
