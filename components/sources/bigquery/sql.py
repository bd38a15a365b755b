"""The SQL that BigQuery is sent. The task's own query goes in as it was written."""

import re
from collections.abc import Iterable, Mapping

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokens import TokenType

from components.sources.locations import BIGQUERY_SCHEME, is_bigquery
from components.sources.sql.query import Query, full_name
from components.sources.sql.row_query import ROW_ID, RowQuery, result_name
from modules.errors import InputError
from modules.task.cloud import PROJECT_PATTERN
from modules.task.source import SourceSection

MATCHED = "tfxpress_matched"
_TABLE = re.compile(rf"{PROJECT_PATTERN}\.\w+\.[\w -]+\*?")
_WHERE = re.compile(r"\s+WHERE\s+", re.I)
_VOLATILE = re.compile(
    r"\b(CURRENT_\w+|RAND|GENERATE_UUID|SESSION_USER|TABLESAMPLE|INFORMATION_SCHEMA)\b", re.I
)


def table_name(location: str, source: SourceSection) -> str:
    """`bq://` alone stands for the task's own table."""
    name = location.removeprefix(BIGQUERY_SCHEME) or source.bigquery_table or ""
    if not _TABLE.fullmatch(name):
        raise InputError(
            f"'{BIGQUERY_SCHEME}{name}' does not name a BigQuery table. "
            f"Write {BIGQUERY_SCHEME}PROJECT.DATASET.TABLE."
        )
    return name


def split_condition(location: str) -> tuple[str, str]:
    """`bq://TABLE WHERE CONDITION` as the table's location, and the condition in brackets."""
    table, *condition = _WHERE.split(location, maxsplit=1)
    return table, _clause(condition[0], f"The condition on {table}") if condition else ""


def whole_table(table: str) -> str:
    return f"SELECT * FROM `{table}`"


def where(table: str, *conditions: str) -> str:
    joined = " AND ".join(filter(None, conditions))
    return whole_table(table) + (f" WHERE {joined}" if joined else "")


def bound_table(table: str, source: SourceSection, *conditions: str) -> str:
    """The filter belongs to the task's own table: another may lack its columns."""
    if source.bigquery_filter and source.bigquery_table in (None, table):
        conditions += (_clause(source.bigquery_filter, "source.bigquery_filter"),)
    return where(table, *conditions)


def joined_table(name: str, source: SourceSection) -> str:
    location = source.tables[name]
    if not is_bigquery(location):
        raise InputError(
            f"source.tables.{name} is {location}, which BigQuery cannot join with its own table. "
            f"Load it into BigQuery, and set it to {BIGQUERY_SCHEME}PROJECT.DATASET.TABLE."
        )
    return table_name(location, SourceSection())


def check_names(query: Query) -> None:
    for table in query.tree.find_all(exp.Table):
        # The local engine binds such a name to the data. BigQuery would read the table itself.
        if table.db and (name := query.bound_name(table)):
            raise InputError(
                f"source.query names `{full_name(table)}`, which would be read in place of the "
                f"data given. Write FROM {name}, and give the table's name in source.bigquery_table"
                " or source.tables."
            )


def over(tables: Mapping[str, str], query: str) -> str:
    """The query, with each name bound to the SQL that gives its rows."""
    return f"{_with(tables)}SELECT * FROM {_clause(query, 'source.query')}"


def numbered(rows: str) -> str:
    return f"SELECT *, ROW_NUMBER() OVER () AS {ROW_ID} FROM ({rows})"


def with_computed(
    tables: Mapping[str, str], main: str, query: RowQuery, given: Iterable[str]
) -> str:
    """The main table's `given` columns, and beside them the query's results.

    BigQuery numbers rows differently at each read. So a row's id is its values in the columns that
    the query needs, and each different one is computed once.
    """
    parents = dict.fromkeys(name.partition(".")[0] for name in query.sources)
    values = ", ".join(f"_rows.{quoted(name)} AS _{at}" for at, name in enumerate(parents))
    identified = f"SELECT *, TO_JSON_STRING(STRUCT({values or '0 AS _0'})) AS {ROW_ID}"
    once = f"SELECT * FROM _input WHERE TRUE QUALIFY ROW_NUMBER() OVER (PARTITION BY {ROW_ID}) = 1"
    bound = {"_input": f"{identified} FROM ({tables[main]}) AS _rows", **tables, main: once}
    columns = [
        *(f"_input.{quoted(name)}" for name in given),
        *(f"_computed.{result_name(place)}" for place in range(len(query.names))),
        f"_computed.{ROW_ID} IS NOT NULL AS {MATCHED}",
    ]
    return (
        f"{_with(bound)}SELECT {', '.join(columns)} "
        f"FROM _input LEFT JOIN ({query.text}) AS _computed USING ({ROW_ID})"
    )


def select(columns: Iterable[str], query: str, limit: int | None = None) -> str:
    """BigQuery bills by column, so only those that are used are named."""
    # Qualified, since a bare name could also be that of the subquery.
    names = ", ".join(f"_rows.{quoted(name)}" for name in columns)
    return f"SELECT {names} FROM ({query}) AS _rows{f' LIMIT {limit}' if limit else ''}"


def count(query: str) -> str:
    return f"SELECT COUNT(*) AS n FROM ({query})"


def repeatable_tables(sql: str) -> set[str] | None:
    """The tables that the SQL names; None unless their content alone decides its result."""
    tree = _parse(sql)
    if tree is None or _VOLATILE.search(sql):
        return None
    return _qualified_tables(tree)


def mentioned_columns(query: str, columns: Iterable[str]) -> list[str]:
    """Those of the columns that the query may read."""
    tree = _parse(query)
    if tree is None or any(select.is_star for select in tree.find_all(exp.Select)):
        return list(columns)
    names = {identifier.name.casefold() for identifier in tree.find_all(exp.Identifier)}
    return [name for name in columns if name.casefold() in names]


def _qualified_tables(tree: exp.Expr | None) -> set[str]:
    tables = tree.find_all(exp.Table) if tree else ()
    return {full_name(table) for table in tables if table.db}


def _parse(sql: str) -> exp.Expr | None:
    try:
        return sqlglot.parse_one(sql, "bigquery")
    except SqlglotError:  # BigQuery, not sqlglot, judges whether it is valid.
        return None


def quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("bigquery")


def _with(tables: Mapping[str, str]) -> str:
    return f"WITH {', '.join(f'{quoted(name)} AS ({rows})' for name, rows in tables.items())}\n"


def _clause(text: str, subject: str) -> str:
    """In brackets, without its final semicolon and comment."""
    try:
        tokens = sqlglot.tokenize(text, "bigquery")
    except SqlglotError:
        raise InputError(f"{subject} has a quote or comment that is not closed.") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens or any(token.token_type == TokenType.SEMICOLON for token in tokens):
        raise InputError(f"{subject} must be one statement. Remove the others.")
    return f"(\n{text[: tokens[-1].end + 1]}\n)"
