"""BigQuery SQL, translated for the embedded engine."""

import contextlib
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
import sqlglot
from duckdb.func import PythonUDFType
from sqlglot import exp

from components.sources.values.engine import connect, one_array
from components.sources.values.records import Records
from modules.errors import InputError, suggestion

_INDEX, _SOURCE_INDEX = "__index__", "__source_index__"
_RESULT_ROWS = 4096
_ENGINE_FAULT = re.compile(r"^[\w ]+ Error: ")
_NO_COLUMN = re.compile(r'(?:Referenced column|does not have a column named) "(.+?)"')
# BigQuery writes the float 32 as `32`, and hashes of such text must agree with it.
_AS_STRING = r"""
CREATE TEMP MACRO bigquery_string(value, text) AS CASE
  WHEN typeof(value) IN ('DOUBLE', 'FLOAT') OR typeof(value) ^@ 'DECIMAL'
  THEN regexp_replace(text, '\.0*$|(\.\d*[1-9])0+$', '\1') ELSE text END
"""


class Query:
    """One SELECT. `tables` are the names that it may read, and `origin` names it in errors."""

    def __init__(self, text: str, tables: Collection[str], origin: str) -> None:
        self.origin = origin
        self._tree = _parse(text, origin)
        own = {cte.alias.casefold() for cte in self._tree.find_all(exp.CTE)}
        known = {name.casefold(): name for name in tables}
        self.tables: set[str] = set()
        for table in self._tree.find_all(exp.Table):
            if name := known.get(table.name.casefold()):
                self.tables.add(name)
                table.set("db", None)
                table.set("catalog", None)
            elif table.name.casefold() not in own:
                raise InputError(
                    f"{origin}: there is no table '{table.name}'. {suggestion(table.name, tables)}"
                )
        columns = list(self._tree.find_all(exp.Column, exp.TableColumn))
        joined = [
            key for join in self._tree.find_all(exp.Join) for key in join.args.get("using", [])
        ]
        # A struct's field is written as `column.field`, which parses like `table.column`.
        prefixes = {column.text("table") for column in columns}
        names = [*(node.name for node in (*columns, *joined)), *sorted(prefixes)]
        self.mentioned = list({name.casefold(): name for name in names if name not in "*"}.values())
        sources = self._tree.find_all(exp.Table, exp.Subquery)
        aliases = {source.alias_or_name.casefold() for source in sources}
        self._takes_rows = any(column.name.casefold() in aliases for column in columns)
        stars = self._tree.find_all(exp.Star)
        self.has_star = any(not isinstance(star.parent, exp.Count) for star in stars)

    @property
    def is_row_wise(self) -> bool:
        """Whether it gives the same result on each batch apart as on the whole table."""
        clauses = {name.rstrip("_") for name, value in self._tree.args.items() if value}
        nested = (exp.AggFunc, exp.Window, exp.Subquery, exp.Unnest, exp.Explode, exp.Rand)
        return (
            isinstance(self._tree, exp.Select)
            and clauses <= {"expressions", "from", "where"}
            and len(list(self._tree.find_all(exp.Select, exp.Table))) == 2
            and bool(self.tables)
            and not self._tree.find(*nested, exp.TableSample, exp.Pivot)
            and not self._takes_rows
        )

    @property
    def is_volatile(self) -> bool:
        """Whether it can give another result on the same data."""
        clocks = (exp.CurrentDate, exp.CurrentDatetime, exp.CurrentTime, exp.CurrentTimestamp)
        return bool(self._tree.find(*clocks, exp.Rand, exp.Uuid, exp.TableSample))

    @property
    def needs_every_column(self) -> bool:
        return self._takes_rows or (self.has_star and not self.is_row_wise)

    def translated(self, with_index: bool = False) -> str:
        tree = self._tree.copy()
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
        if with_index:
            tree.append("expressions", exp.column(_INDEX).as_(_SOURCE_INDEX))
        try:
            return tree.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE, comments=False)
        except sqlglot.errors.SqlglotError as error:
            raise InputError(f"{self.origin}: this runs only on BigQuery: {error}.") from None

    @contextlib.contextmanager
    def session(self, header: Sequence[str] = ()) -> Iterator["Session"]:
        with (
            tempfile.TemporaryDirectory(prefix="tfxpress-sql-") as folder,
            connect(folder) as connection,
        ):
            connection.execute(f"{_AS_STRING}; SELECT setseed(0)")
            if self._tree.find(exp.FarmFingerprint):
                text, number = duckdb.sqltype("VARCHAR"), duckdb.sqltype("BIGINT")
                connection.create_function(
                    "farm_fingerprint", _farm_fingerprint, [text], number, type=PythonUDFType.ARROW
                )
            session = Session(self, connection, header)
            with session.explaining_faults():
                yield session


class Session:
    """Runs a query either on each batch (`apply`) or on all at once (`load`, then `result`)."""

    def __init__(
        self, query: Query, connection: duckdb.DuckDBPyConnection, header: Sequence[str]
    ) -> None:
        # The columns to suggest for a misspelt one, since only those mentioned are loaded.
        self.header = header
        self._query = query
        self._connection = connection
        self._schemas: dict[str, pa.Schema] = {}

    def apply(self, records: Records) -> Records:
        """The rows that a row-wise query keeps, still knowing where they came from."""
        (table,) = self._query.tables
        rows = pa.table({**records.columns, _INDEX: np.arange(len(records))})
        self._connection.register(table, rows)
        sql = self._query.translated(with_index=True)
        with self.explaining_faults():
            result = self._connection.execute(sql).fetch_arrow_table()
        kept = one_array(result[_SOURCE_INDEX]).to_numpy()
        names = [name for name in result.column_names if name not in (_INDEX, _SOURCE_INDEX)]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(
                f"{self._query.origin}: it gives two columns named '{repeated[0]}'. Rename one."
            )
        columns = {name: one_array(result[name]) for name in names}
        return replace(
            records, columns=columns, numbers=records.numbers[kept], places=records.places[kept]
        )

    def load(self, table: str, columns: Mapping[str, pa.Array], rows: int) -> None:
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
        return self._connection.execute(self._query.translated()).fetch_record_batch(_RESULT_ROWS)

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
            cause = re.split(r"\n\s*(?:LINE \d|Candidate functions)", str(error))[0]
            cause = _ENGINE_FAULT.sub("", " ".join(cause.split())).replace(f', "{_INDEX}"', "")
            remedy = "Correct the query"
            if "VARCHAR" in cause or "convert string" in cause:
                remedy += ", or give the column's kind in source.types"
            raise InputError(
                f"{self._query.origin}: {cause[:400].rstrip('.!?')}. {remedy}."
            ) from None


def _parse(text: str, origin: str) -> exp.Query:
    try:
        statements = sqlglot.parse(text, read="bigquery")
    except sqlglot.errors.ParseError as error:
        found = error.errors[0] if error.errors else {}
        raise InputError(
            f"{origin}, line {found.get('line', 1)}: the SQL is not valid near "
            f"'{found.get('highlight', '')}'. Write it in BigQuery's dialect."
        ) from None
    except (sqlglot.errors.TokenError, RecursionError):
        raise InputError(
            f"{origin}: a quote or bracket is left open, or nested too deep."
        ) from None
    statements = [found for found in statements if found and not isinstance(found, exp.Semicolon)]
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise InputError(f"{origin}: write one SELECT statement.")
    return statements[0]


def _farm_fingerprint(texts: pa.ChunkedArray) -> pa.Array:
    import farmhash

    hashes = np.fromiter(map(farmhash.fingerprint64, texts.to_pylist()), np.uint64, len(texts))
    return pa.array(hashes.view(np.int64))
