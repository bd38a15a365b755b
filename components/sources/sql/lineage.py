"""Which input columns each of a query's columns comes from, and by what means.

The *trunk* is the chain of SELECTs through which the main table's rows reach the result.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlglot import exp

from components.sources.sql.query import Query, definition, expand_aliases, full_name
from components.sources.values.records import match_names
from modules.errors import InputError
from modules.task.source import SourceSection

# A table's column names, or None where they cannot be looked up.
Headers = Callable[[str], Sequence[str] | None]
WINDOW = "a window function"
_MAX_EXPANSIONS = 2000
_PICKING = (exp.AnyValue, exp.Min, exp.Max)


class Input(NamedTuple):
    # Empty where it could be any of several tables.
    table: str
    column: str


@dataclass(frozen=True)
class Origin:
    inputs: frozenset[Input] = frozenset()
    # The inputs whose value it is, but for `conversions`. Empty if it is computed.
    copies: frozenset[Input] = frozenset()
    conversions: frozenset[str] = frozenset()
    # By id, what makes it differ between two results of one row: joined tables, mostly.
    joins: frozenset[int] = frozenset()
    # In words, how it depends on other rows of the main table.
    other_rows: frozenset[str] = frozenset()
    # The results that it passes through: a SELECT's id, and the name there.
    steps: frozenset[tuple[int, str]] = frozenset()

    @property
    def is_of_the_row(self) -> bool:
        return not (self.joins or self.other_rows)

    def plus(self, *others: "Origin") -> "Origin":
        """Still a copy of what this one is."""
        merged = {
            name: getattr(self, name).union(*(getattr(other, name) for other in others))
            for name in ("inputs", "conversions", "joins", "other_rows", "steps")
        }
        return replace(self, **merged)


class Lineage:
    def __init__(self, query: Query, settings: SourceSection, headers: Headers) -> None:
        self.query, self.main, self._aliases = query, settings.table, settings.aliases
        self.header = functools.cache(headers)
        self.tree = _self_contained(query)
        # Each SELECT of the trunk, outermost first, and the source that brings it the rows.
        self.trunk = list(self._trunk(self.tree))
        self._carriers = {id(select): source for select, source in self.trunk}
        self._results: dict[tuple[int, str], Origin | None] = {}

    def of(self, name: str) -> Origin | None:
        """Of the result that a task's column is read from; None if there is none."""
        names = [item.output_name for item in self.tree.selects]
        place = match_names([name], names, self._aliases, self.query.origin).get(name)
        if place is not None:
            return self._result(self.tree, names[place])
        # A struct's field is the column `parent.field`.
        parent, *fields = name.split(".")
        if fields and parent.casefold() in map(str.casefold, names):
            found = self._result(self.tree, parent)
            return found and self._field(found, fields)
        return self._result(self.tree, name)

    def result_name(self, name: str) -> str:
        names = [item.output_name for item in self.tree.selects]
        place = match_names([name], names, self._aliases, self.query.origin).get(name)
        return name if place is None else names[place]

    @property
    def may_multiply_rows(self) -> bool:
        tables = sum(isinstance(source, exp.Table) for _, source in self.trunk)
        return tables > 1 or any(
            select.args.get("joins") or source.args.get("pivots") for select, source in self.trunk
        )

    def named_inputs(self) -> set[Input]:
        """Every input column that the query names."""
        names = [column for column in self.tree.find_all(exp.Column) if not column.is_star]
        origins = [self.trace(column) for column in names]
        for star in self.tree.find_all(exp.Star):
            for item in star.args.get("replace") or ():
                origins.append(self._named(star.parent_select, [item.alias]) or Origin())
        return set(Origin().plus(*origins).inputs)

    def compared(self) -> Iterator[tuple[Input, Input]]:
        """The pairs of input columns that the query tests for equality, as joins do."""
        pairs: list[Iterator[Origin]] = [
            map(self.trace, test.iter_expressions()) for test in self.tree.find_all(exp.EQ)
        ]
        for join in self.tree.find_all(exp.Join):
            pairs += [self._sides(join, key.name) for key in join.args.get("using") or ()]
        for pair in pairs:
            sides = [min(side.copies) for side in pair if side.copies and not side.conversions]
            if len(sides) == 2:
                yield sides[0], sides[1]

    def trace(self, node: exp.Expr) -> Origin:
        """Of any expression in the tree."""
        if isinstance(node, exp.Paren | exp.Alias):
            return self.trace(node.this)
        if isinstance(node, exp.Column | exp.TableColumn) and not node.is_star:
            return self._column(node)
        if conversion := _conversion(node):
            return self.trace(node.this).plus(Origin(conversions=frozenset([conversion])))
        if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
            return self._field(self.trace(node.this), [node.expression.name])
        inner = (exp.Column, exp.TableColumn)
        parts = [self._effect(part) for part in node.walk(prune=lambda at: isinstance(at, inner))]
        return Origin().plus(*parts)

    def item(self, select: exp.Select, name: str) -> exp.Expr | None:
        """The expression behind a result, which a star may stand for."""
        for item in select.expressions:
            for named in _star(item).args.get("replace") or () if item.is_star else [item]:
                if named.output_name.casefold() == name.casefold():
                    return named.unalias()
        found = []
        for item in filter(lambda item: item.is_star, select.expressions):
            left_out = [column.name.casefold() for column in _star(item).args.get("except_") or ()]
            path = [part.name for part in item.parts[:-1]] if isinstance(item, exp.Column) else []
            if name.casefold() not in left_out and (origin := self._named(select, [*path, name])):
                is_guess = not all(table and self.header(table) for table, _ in origin.copies)
                found.append((is_guess, [*path, name]))
        if not found:
            return None
        column = exp.column(*reversed(min(found, key=lambda one: one[0])[1]), quoted=True)
        column.parent = select
        return column

    def condition(self, join: exp.Join) -> Origin:
        """Of all that decides which rows a join brings."""
        select, source = join.parent_select, join.this
        assert select is not None
        origins = [self.trace(on) for on in [join.args.get("on")] if on]
        origins += [self.trace(source)] if isinstance(source, exp.Unnest) else []
        for key in join.args.get("using") or ():
            origins += self._sides(join, key.name)
        return self._joining(select, source).plus(*origins)

    def _sides(self, join: exp.Join, key: str) -> Iterator[Origin]:
        """Of a column of USING."""
        select, source = join.parent_select, join.this
        assert select is not None
        sides = self._named(select, [key], source), self._in_source(select, source, key)
        return filter(None, sides)

    def _trunk(self, node: exp.Expr) -> Iterator[tuple[exp.Select, exp.Expr]]:
        if isinstance(node, exp.SetOperation):
            yield from (*self._trunk(node.left), *self._trunk(node.right))
        elif isinstance(node, exp.Subquery):
            yield from self._trunk(node.this)
        elif isinstance(node, exp.Select):
            readers = [source for source in sources_of(node) if self._reads_main(source)]
            # A summary of the table may stand before the table itself.
            for source in sorted(readers, key=lambda one: bool(one.find(exp.AggFunc)))[:1]:
                yield from ((node, source), *self._trunk(source))

    def _reads_main(self, node: exp.Expr) -> bool:
        return any(self.query.bound_name(table) == self.main for table in node.find_all(exp.Table))

    def _effect(self, node: exp.Expr) -> Origin:
        """What one node adds to the expression that it is part of."""
        if isinstance(node, exp.Column | exp.TableColumn):
            return Origin() if node.is_star else self._column(node)
        if isinstance(node, exp.Table) and self._reads_main(node):
            return self._second_read()
        if isinstance(node, exp.Rand | exp.Uuid):
            return Origin(joins=frozenset([id(node)]))
        if not isinstance(node, exp.Window | exp.AggFunc):
            return Origin()
        select = node.parent_select
        if select is None or id(select) not in self._carriers:
            return Origin()
        if isinstance(node, exp.Window):
            named = select.args.get("windows") or () if node.alias else ()
            columns = [column for window in named for column in window.find_all(exp.Column)]
            return Origin(other_rows=frozenset([WINDOW])).plus(*map(self._column, columns))
        if is_aggregate(node) and not self._is_over_joined_rows(node, select):
            return Origin(other_rows=frozenset(["an aggregate"]))
        return Origin()

    def _is_over_joined_rows(self, aggregate: exp.Expr, select: exp.Select) -> bool:
        """As in `FROM data JOIN orders ... GROUP BY data.id`."""
        group, columns = select.args.get("group"), list(aggregate.find_all(exp.Column))
        if not (group and select.args.get("joins")):
            return False
        if group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
            return False
        is_joined = any(self._column(column).joins for column in columns)
        return is_joined or not columns or isinstance(aggregate, _PICKING)

    def _second_read(self) -> Origin:
        return Origin(other_rows=frozenset([f"a second read of {self.main}"]))

    def _column(self, column: exp.Expr) -> Origin:
        parts = column.parts if isinstance(column, exp.Column) else [column]
        path, select = [part.name for part in parts], column.parent_select
        unnest = column.find_ancestor(exp.Unnest, exp.Select)
        # The fields of an array's structs need no prefix, and nothing here lists them.
        arrays = [
            self.trace(source).plus(self._joining(select, source))
            for source in (sources_of(select) if select and unnest is select else ())
            if select and isinstance(source, exp.Unnest)
            if not (source_name(source) and id(select) in self._carriers)
        ]
        found = None
        while select is not None and not (found := self._named(select, path, unnest)):
            select = select.parent_select
        if found and arrays and self._is_guess(found, path[0]):
            anywhere = frozenset([Input("", path[0])])
            return Origin(anywhere, anywhere, steps=found.steps).plus(*arrays)
        if not (found or arrays):
            self._refuse_a_result(column)
        return found or Origin().plus(*arrays)  # The engine names a column that is not there.

    def _refuse_a_result(self, column: exp.Expr) -> None:
        """DuckDB would take it."""
        select = column.parent_select
        if select is None or column.find_ancestor(exp.Order):
            return
        for item in select.expressions:
            is_inside = any(node is column for node in item.walk())
            if item.alias.casefold() == column.name.casefold() and not is_inside:
                raise InputError(
                    f"{self.query.origin}: '{column.name}' is a result of the SELECT that uses it, "
                    "which BigQuery does not allow. Repeat its expression, or compute it in WITH."
                )

    def _named(
        self, select: exp.Select | None, path: Sequence[str], before: exp.Expr | None = None
    ) -> Origin | None:
        """`table.column.field` or the end of it, among a SELECT's sources before one of them."""
        if select is None:
            return None
        sources = sources_of(select)
        sources = sources[: next((at for at, one in enumerate(sources) if one is before), None)]
        first, *rest = path
        tables = [one for one in sources if source_name(one).casefold() == first.casefold()]
        if tables and rest:
            found = self._in_source(select, tables[0], rest[0])
            return found and self._field(found, rest[1:])
        candidates = [found for one in sources if (found := self._in_source(select, one, first))]
        if not candidates:
            return self._whole_row(select, tables[0]) if tables else None
        keys = [
            key.name.casefold()
            for join in select.args.get("joins") or ()
            for key in join.args.get("using") or ()
        ]
        if first.casefold() in keys:
            candidates = sorted(candidates, key=lambda one: bool(one.joins))[:1]
        guesses = [one for one in candidates if self._is_guess(one, first)]
        chosen = next((one for one in candidates if one not in guesses), candidates[0])
        if len(guesses) > 1 and chosen in guesses:
            anywhere = frozenset([Input("", first)])
            chosen = replace(chosen.plus(*guesses), inputs=anywhere, copies=anywhere)
        return self._field(chosen, rest)

    def _is_guess(self, origin: Origin, name: str) -> bool:
        """Whether the name was only taken on trust, from a table whose columns are unknown."""
        return any(
            column.casefold() == name.casefold() and not (table and self.header(table))
            for table, column in origin.copies
        )

    def _in_source(self, select: exp.Select, source: exp.Expr, name: str) -> Origin | None:
        found = None
        if isinstance(source, exp.Table):
            table = self.query.bound_name(source) or full_name(source)
            if column := self._locate(table, name):
                itself = frozenset([Input(table, column)])
                found = Origin(itself, itself)
        elif isinstance(source, exp.Subquery):
            found = self._result(source.this, name)
        elif isinstance(source, exp.Unnest) and self._is_unnested(source, name):
            found = Origin().plus(*map(self.trace, source.expressions))
        for pivot in source.args.get("pivots") or ():
            made = {identifier.name.casefold() for identifier in pivot.find_all(exp.Identifier)}
            if not found or name.casefold() in made:
                found = Origin(joins=frozenset([id(pivot)]), other_rows=frozenset(["a pivot"]))
        if not found or self._carriers.get(id(select), source) is source:
            return found
        return self._equal_in_row(select, source, name) or found.plus(self._joining(select, source))

    def _is_unnested(self, unnest: exp.Unnest, name: str) -> bool:
        """Whether it is the element, its offset, or a field that is used as one of the element."""
        offset = unnest.args.get("offset")
        names = [source_name(unnest), offset.name if isinstance(offset, exp.Expr) else ""]
        if name.casefold() in map(str.casefold, names):
            return True
        return any(
            column.table.casefold() == names[0].casefold() != ""
            and column.name.casefold() in (name.casefold(), "*")
            for column in (unnest.parent_select or unnest).find_all(exp.Column)
        )

    def _equal_in_row(self, select: exp.Select, source: exp.Expr, name: str) -> Origin | None:
        """After `JOIN c ON c.id = data.id`, either is the main table's value."""
        join, carrier = source.parent, source_name(self._carriers[id(select)]).casefold()
        if not isinstance(join, exp.Join) or join.side:
            return None
        for test in conjuncts(join.args.get("on")):
            sides = test.iter_expressions() if isinstance(test, exp.EQ) else ()
            named = {one.table.casefold(): one for one in sides if isinstance(one, exp.Column)}
            if set(named) == {carrier, source_name(source).casefold()} and all(
                one.name.casefold() == name.casefold() for one in named.values()
            ):
                return self._column(named[carrier])
        return None

    def _joining(self, select: exp.Select, source: exp.Expr) -> Origin:
        if self._carriers.get(id(select), source) is source:
            return Origin()
        joined = Origin(joins=frozenset([id(source)]))
        return joined.plus(self._second_read()) if self._reads_main(source) else joined

    def _whole_row(self, select: exp.Select, source: exp.Expr) -> Origin:
        whole = Origin(other_rows=frozenset(["a whole row"] if self._reads_main(source) else []))
        return whole.plus(self._joining(select, source))

    def _result(self, query: exp.Expr, name: str) -> Origin | None:
        key = id(query), name.casefold()
        if key not in self._results:
            found = None
            if isinstance(query, exp.Subquery):
                found = self._result(query.this, name)
            elif isinstance(query, exp.SetOperation):
                found = self._united(query, name)
            elif isinstance(query, exp.Select) and (item := self.item(query, name)) is not None:
                found = self.trace(item).plus(Origin(steps=frozenset([(id(query), name)])))
            self._results[key] = found
        return self._results[key]

    def _united(self, union: exp.SetOperation, name: str) -> Origin | None:
        """Columns meet by place, or by name where a star hides their places."""
        left = self._result(union.left, name)
        if not left or not isinstance(union, exp.Union):
            return left
        names = [item.output_name.casefold() for item in union.left.selects]
        others = union.right.selects
        if union.is_star or union.args.get("by_name") or name.casefold() not in names:
            right = self._result(union.right, name) or Origin()
        else:
            place = names.index(name.casefold())
            right = self.trace(others[place]) if place < len(others) else Origin()
        copies = left.copies | right.copies if left.copies and right.copies else frozenset()
        both = replace(left.plus(right), copies=copies)
        if len(copies) == 1 or not self._reads_main(union):
            return both
        return both.plus(Origin(joins=frozenset([id(union)]), other_rows=frozenset(["a UNION"])))

    def _field(self, origin: Origin, fields: Sequence[str]) -> Origin:
        if not fields or len(origin.copies) != 1:
            return replace(origin, copies=frozenset()) if fields else origin
        ((table, column),) = origin.copies
        name = ".".join([column, *fields])
        field = frozenset([Input(table, self._locate(table, name) or name)])
        return replace(origin, inputs=field, copies=field)

    def _locate(self, table: str, name: str) -> str | None:
        """The table's own spelling of a column, or of a struct whose fields are columns."""
        header = self.header(table) if table else None
        if header is None or name in header:
            return name
        if (place := match_names([name], header, self._aliases, table).get(name)) is not None:
            return header[place]
        prefix = f"{name.casefold()}."
        return next((one[: len(name)] for one in header if one.casefold().startswith(prefix)), None)


def sources_of(select: exp.Select) -> list[exp.Expr]:
    clauses = [select.args.get("from_"), *(select.args.get("joins") or ())]
    return [clause.this for clause in clauses if clause]


def source_name(source: exp.Expr) -> str:
    if isinstance(source, exp.Unnest):
        return next(iter(source.alias_column_names), "")
    return source.alias_or_name


def conjuncts(condition: exp.Expr | None) -> Iterable[exp.Expr]:
    if condition is None:
        return []
    condition = condition.unnest() if isinstance(condition, exp.Paren) else condition
    if not isinstance(condition, exp.And):
        return [condition]
    return [one for part in condition.flatten(unnest=False) for one in conjuncts(part)]


def is_aggregate(node: exp.Expr) -> bool:
    """And not the function of a window."""
    outer = node.parent
    while isinstance(outer, exp.IgnoreNulls | exp.RespectNulls):
        outer = outer.parent
    return isinstance(node, exp.AggFunc) and not isinstance(outer, exp.Window)


def _star(item: exp.Expr) -> exp.Expr:
    return item if isinstance(item, exp.Star) else item.find(exp.Star) or item


def _conversion(node: exp.Expr) -> str | None:
    """The type or function, if the node does no more than convert one value."""
    given = {name for name, value in node.args.items() if isinstance(value, exp.Expr)}
    if isinstance(node, exp.Cast) and given == {"this", "to"}:
        return node.to.sql("bigquery")
    if isinstance(node, exp.Date | exp.Timestamp | exp.TsOrDsToDatetime | exp.Trim):
        return node.sql("bigquery").partition("(")[0] if given == {"this"} else None
    return None


def _self_contained(query: Query) -> exp.Query:
    """A copy with each WITH query in the places that use it, and each grouping key written out."""
    tree = query.tree.copy()

    def refusal(what: str) -> InputError:
        return InputError(
            f"{query.origin}: its columns cannot be traced through {what}. Write it without, or "
            "save that part's result as a table."
        )

    if any(clause.recursive for clause in tree.find_all(exp.With)):
        raise refusal("WITH RECURSIVE")
    expansions = 0
    # Innermost and earliest first, so that each definition is complete when it is copied.
    for clause in reversed(list(tree.find_all(exp.With))):
        for part in filter(None, (*clause.expressions, clause.parent)):
            for table in list(part.find_all(exp.Table)):
                if (cte := definition(table)) and cte.parent is clause:
                    expansions += sum(1 for _ in cte.find_all(exp.Select))
                    if expansions > _MAX_EXPANSIONS:
                        raise refusal(f"over {_MAX_EXPANSIONS:,} uses of WITH queries")
                    inlined = cte.this.subquery(exp.to_identifier(table.alias_or_name, quoted=True))
                    inlined.set("pivots", table.args.get("pivots"))
                    table.replace(inlined)
        clause.pop()
    if any(source.args.get("joins") for source in tree.find_all(exp.Table, exp.Subquery)):
        raise refusal("a join in brackets")
    for select in list(tree.find_all(exp.Select)):
        expand_aliases(select)
        if group := select.args.get("group"):
            items = [item.unalias() for item in select.expressions]
            keys = [
                items[key.to_py() - 1] if key.is_int and 0 < key.to_py() <= len(items) else key
                for key in group.expressions
            ]
            if group.args.get("all"):
                keys = [one for one in items if not one.find(exp.AggFunc, exp.Window)]
                keys = [key for key in keys if key.find(exp.Column)]
            group.set("all", None)
            group.set("expressions", [key.copy() for key in keys])
    while isinstance(tree, exp.Subquery):
        tree = tree.this
    return tree
