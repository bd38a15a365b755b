"""The SQL that BigQuery is sent. The task's own query goes in as it was written."""

import re
from collections.abc import Iterable

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokens import TokenType

from modules.errors import InputError
from modules.task.cloud import PROJECT_PATTERN
from modules.task.source import SourceSection

SCHEME = "bq://"
_TABLE = re.compile(rf"{PROJECT_PATTERN}\.\w+\.[\w -]+\*?")
_VOLATILE = re.compile(
    r"\b(CURRENT_\w+|RAND|GENERATE_UUID|SESSION_USER|TABLESAMPLE|INFORMATION_SCHEMA)\b", re.I
)


def table_name(location: str, source: SourceSection) -> str:
    """`bq://` alone stands for the task's own table."""
    name = location.removeprefix(SCHEME) or source.bigquery_table or ""
    if not _TABLE.fullmatch(name):
        raise InputError(
            f"'{SCHEME}{name}' does not name a BigQuery table. Write {SCHEME}PROJECT.DATASET.TABLE."
        )
    return name


def whole_table(table: str) -> str:
    return f"SELECT * FROM `{table}`"


def bound_table(table: str, source: SourceSection) -> str:
    """The filter belongs to the task's own table: another may lack its columns."""
    if source.bigquery_filter and source.bigquery_table in (None, table):
        return f"{whole_table(table)} WHERE {_clause(source.bigquery_filter, 'bigquery_filter')}"
    return whole_table(table)


def task_query(table: str, source: SourceSection) -> str:
    if not source.query:
        return bound_table(table, source)
    for name in _qualified_tables(_parse(source.query)):
        # The local engine binds such a name to the data. BigQuery would read the table itself.
        if name.rpartition(".")[2].casefold() == source.table.casefold():
            raise InputError(
                f"source.query names `{name}`, which would be read in place of the data given. "
                f'Write FROM {source.table}, and set source.bigquery_table = "{name}".'
            )
    return (
        f"WITH {_quoted(source.table)} AS ({bound_table(table, source)})\n"
        f"SELECT * FROM {_clause(source.query, 'query')}"
    )


def select(columns: Iterable[str], query: str, limit: int | None = None) -> str:
    """BigQuery bills by column, so only those that are used are named."""
    # Qualified, since a bare name could also be that of the subquery.
    names = ", ".join(f"_rows.{_quoted(name)}" for name in columns)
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
    return {".".join(part.name for part in table.parts) for table in tables if table.db}


def _parse(sql: str) -> exp.Expr | None:
    try:
        return sqlglot.parse_one(sql, "bigquery")
    except SqlglotError:  # BigQuery, not sqlglot, judges whether it is valid.
        return None


def _quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("bigquery")


def _clause(text: str, key: str) -> str:
    """In brackets, without its final semicolon and comment."""
    try:
        tokens = sqlglot.tokenize(text, "bigquery")
    except SqlglotError:
        raise InputError(f"source.{key} has a quote or comment that is not closed.") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens or any(token.token_type == TokenType.SEMICOLON for token in tokens):
        raise InputError(f"source.{key} must be one statement. Remove the others.")
    return f"(\n{text[: tokens[-1].end + 1]}\n)"
