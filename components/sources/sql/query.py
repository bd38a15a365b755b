"""One SELECT in BigQuery's dialect, parsed, and what shows without knowing its tables' columns."""

from collections.abc import Collection

import sqlglot
from sqlglot import exp
from sqlglot.dialects.bigquery import BigQuery
from sqlglot.dialects.dialect import DialectType

from modules.errors import InputError, suggestion
from modules.task.source import SourceSection

TASK_QUERY = "source.query"


class _Traced(BigQuery):
    """Parts of a query are written out again, and LOG(x, 10) is not LOG10(x) to the last digit."""

    class Parser(BigQuery.Parser):  # type: ignore[valid-type,misc]
        FUNCTIONS = {
            name: one for name, one in BigQuery.Parser.FUNCTIONS.items() if name != "LOG10"
        }


class Query:
    """`tables` are the names that are bound to data, the main one first; `origin` names it."""

    def __init__(self, text: str, tables: Collection[str], origin: str) -> None:
        self.text, self.origin = text, origin
        self.tree = parse(text, origin)
        self._bound = {name.casefold(): name for name in tables}
        self.tables = {name for node in self._reads() if (name := self.bound_name(node))}
        columns = list(self.tree.find_all(exp.Column, exp.TableColumn))
        joined = [
            key for join in self.tree.find_all(exp.Join) for key in join.args.get("using") or ()
        ]
        replaced = [
            item.alias
            for star in self.tree.find_all(exp.Star)
            for item in star.args.get("replace") or ()
        ]
        # A struct's field is written as `column.field`, which parses like `table.column`.
        prefixes = {column.text(part) for column in columns for part in ("table", "db", "catalog")}
        names = [*(node.name for node in (*columns, *joined)), *replaced, *sorted(prefixes)]
        self.mentioned = list({name.casefold(): name for name in names if name not in "*"}.values())
        sources = self.tree.find_all(exp.Table, exp.Subquery)
        aliases = {source.alias_or_name.casefold() for source in sources}
        self._takes_rows = any(column.name.casefold() in aliases for column in columns)
        stars = self.tree.find_all(exp.Star)
        self.has_star = any(not isinstance(star.parent, exp.Count) for star in stars)

    @classmethod
    def of_task(cls, settings: SourceSection) -> "Query":
        if settings.table.casefold() in map(str.casefold, settings.tables):
            raise InputError(
                f"source.tables: '{settings.table}' already names the data. Choose another name."
            )
        return cls(settings.query or "", [settings.table, *settings.tables], TASK_QUERY)

    def bound_name(self, table: exp.Table) -> str | None:
        """Of `project.dataset.name`, the last part counts."""
        return self._bound.get(table.name.casefold())

    @property
    def other_tables(self) -> set[str]:
        """The tables that are not bound, which only BigQuery could find."""
        return {full_name(node) for node in self._reads() if not self.bound_name(node)}

    def require_bound_tables(self) -> None:
        for name in sorted(self.other_tables):
            raise InputError(
                f"{self.origin}: there is no table '{name}'. "
                f"{suggestion(name, self._bound.values())} Name further ones in source.tables."
            )

    @property
    def is_row_wise(self) -> bool:
        """Whether it gives the same result on each batch apart as on the whole table."""
        clauses = {name.rstrip("_") for name, value in self.tree.args.items() if value}
        nested = (exp.AggFunc, exp.Window, exp.Subquery, exp.Unnest, exp.Explode, exp.Rand)
        return (
            isinstance(self.tree, exp.Select)
            and clauses <= {"expressions", "from", "where"}
            and len(list(self.tree.find_all(exp.Select, exp.Table))) == 2
            and next(iter(self._bound.values()), None) in self.tables
            and not self.tree.find(*nested, exp.TableSample, exp.Pivot)
            and not self._takes_rows
        )

    @property
    def is_volatile(self) -> bool:
        """Whether it can give another result on the same data."""
        clocks = (exp.CurrentDate, exp.CurrentDatetime, exp.CurrentTime, exp.CurrentTimestamp)
        return bool(self.tree.find(*clocks, exp.Rand, exp.Uuid, exp.TableSample))

    @property
    def needs_every_column(self) -> bool:
        return self._takes_rows or (self.has_star and not self.is_row_wise)

    def _reads(self) -> list[exp.Table]:
        return [node for node in self.tree.find_all(exp.Table) if not definition(node)]


def parse(text: str, origin: str, dialect: DialectType = _Traced) -> exp.Query:
    try:
        statements = sqlglot.parse(text, read=dialect)
    except sqlglot.errors.ParseError as error:
        found = error.errors[0] if error.errors else {}
        raise InputError(
            f"{origin}, line {found.get('line', 1)}: the SQL is not valid near "
            f"'{found.get('highlight', '')}'. Write it in BigQuery's dialect."
        ) from None
    except (sqlglot.errors.TokenError, RecursionError):
        raise InputError(
            f"{origin}: a quote, comment or bracket is left open, or nested too deep."
        ) from None
    statements = [found for found in statements if found and not isinstance(found, exp.Semicolon)]
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise InputError(f"{origin}: write one SELECT statement.")
    return statements[0]


def full_name(table: exp.Table) -> str:
    return ".".join(part.name for part in table.parts)


def definition(table: exp.Table) -> exp.CTE | None:
    """The WITH query that the name stands for. Each sees only those before it."""
    if table.db:
        return None
    node: exp.Expr = table
    while parent := node.parent:
        visible: list[exp.CTE] = []
        if isinstance(parent, exp.With):
            visible = parent.expressions[: None if parent.recursive else node.index]
        elif isinstance(parent, exp.Query) and not isinstance(node, exp.With):
            visible = parent.ctes
        for cte in visible:
            if cte.alias.casefold() == table.name.casefold():
                return cte
        node = parent
    return None


def expand_aliases(select: exp.Select) -> None:
    """After the SELECT list, BigQuery takes a name for a result before it takes it for a column."""
    results = {item.alias.casefold(): item.this for item in select.expressions if item.alias}
    for clause in filter(None, map(select.args.get, ("group", "having", "qualify", "order"))):
        for column in list(clause.find_all(exp.Column)):
            result = None if column.table else results.get(column.name.casefold())
            within = column.find_ancestor(exp.Select, exp.AggFunc)
            is_key = isinstance(column.parent, exp.Group | exp.Ordered)
            if result is None or (is_key and column.parent.parent is select.args.get("order")):
                continue
            if within is select:
                column.replace(exp.paren(result))
