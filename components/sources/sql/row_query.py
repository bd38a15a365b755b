"""A task's query, cut down to what gives some of its columns for each row of the main table.

The main table brings a column ROW_ID, and the result carries it.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from sqlglot import exp

from components.sources.sql.lineage import (
    WINDOW,
    Lineage,
    Origin,
    conjuncts,
    is_aggregate,
    source_name,
    sources_of,
)
from components.sources.values.records import match_names
from modules.errors import InputError
from modules.task import Task

ROW_ID = "tfxpress_row_id"
UNMATCHED = "the join in source.query finds no match for the row, so it has no features"
_FILTERS = ("where", "having", "qualify")
_SHARED_GROUP = (
    "several input rows fall into one group of its GROUP BY, so it gives no features for each "
    "row. Predict on the result of the query"
)


@dataclass(frozen=True)
class RowQuery:
    # Its results are ROW_ID and, for each of `names`, `result_name` of its place there.
    text: str
    names: Sequence[str]
    # The columns of the main table that it reads, as the query spells them.
    sources: Sequence[str]
    is_grouped: bool


def result_name(place: int) -> str:
    return f"tfxpress_{place}"


def prediction_query(
    task: Task, lineage: Callable[[bool], Lineage], header: Sequence[str], origin: str
) -> RowQuery | None:
    """For the columns that an input lacks and the query computes. None if there are none.

    `lineage(True)` may open the joined tables.
    """
    aliases, features = task.source.aliases, task.features.kinds
    given = match_names(task.prediction_columns, header, aliases, origin)
    absent = [name for name in task.prediction_columns if name not in given]
    if not absent:
        return None
    traced = lineage(any(name in features for name in absent))

    def has(column: str) -> bool:
        is_struct = any(name.casefold().startswith(f"{column.casefold()}.") for name in header)
        return is_struct or bool(match_names([column], header, aliases, origin))

    def lacking(found: Origin) -> list[str]:
        return [column for column in _own_inputs(traced, found) if not has(column)]

    wanted: dict[str, Origin] = {}
    for name in filter(features.__contains__, absent):
        found = traced.of(name)
        if found is None or _is_input(task, traced, name, found):
            return None  # It is an ordinary column, and its absence is reported as such.
        whole = _Cut(traced, [found], has).needs
        if whole.other_rows:
            raise InputError(
                f"{origin}: there is no column '{name}'. source.query computes it with "
                f"{min(whole.other_rows)}, so its value would depend on which other rows are "
                "predicted. Compute it over the same history as in training, for example with "
                "`tfxpress query`, and give it as a column."
            )
        if columns := [one for one in lacking(whole) if (traced.main, one) in whole.inputs]:
            raise InputError(
                f"{origin}: there is no column '{name}', nor '{columns[0]}', from which "
                "source.query computes it. Add either."
            )
        wanted[name] = found
    joins = _Cut(traced, list(wanted.values()), has).needs.joins
    for name in absent:
        # A key is worth having, but not worth a join or an error.
        found = None if name in features else traced.of(name)
        if found and found.joins <= joins and not (found.other_rows or lacking(found)):
            wanted[name] = found
    return _Cut(traced, list(wanted.values()), has).query(list(wanted)) if wanted else None


def feature_sources(task: Task, lineage: Lineage) -> dict[str, list[str]]:
    origins = {name: lineage.of(name) for name in task.features.kinds}
    return {
        name: _own_inputs(lineage, _Cut(lineage, [found], lambda _: False).needs)
        for name, found in origins.items()
        if found and not _is_input(task, lineage, name, found)
    }


def row_columns(task: Task, lineage: Lineage, count: Callable[[str], int]) -> list[str] | None:
    """If the query multiplies rows, the task's columns that all copies of a row share.

    `count` runs SQL over the main table with ROW_ID, and gives the one number of its result.
    """
    if not lineage.may_multiply_rows:
        return None
    origins = {name: lineage.of(name) for name in task.training_columns}
    own = [name for name, found in origins.items() if found and found.is_of_the_row]
    if task.key.column in own:
        return own
    # Hashing fewer columns puts unrelated rows together, so it is done only where it must be.
    if _is_chain(lineage):
        joined = [source for select, _ in lineage.trunk for source in sources_of(select)]
        everything = Origin(joins=frozenset(map(id, joined)))
        rows = _Cut(lineage, [everything], lambda _: True, keeps_groups=True).query([]).text
        if not count(f"SELECT COUNT(*) - COUNT(DISTINCT {ROW_ID}) AS copies FROM ({rows})"):
            return None
    if not set(own) - ({task.label.column} if task.label.type == "class" else set()):
        raise InputError(
            f"source.query gives several rows for one row of {lineage.main}, and no column tells "
            f"which, so copies would be on both sides of the split. Select a column that "
            f"identifies a row of {lineage.main}, and name it in key.column."
        )
    return own


def _own_inputs(lineage: Lineage, origin: Origin) -> list[str]:
    return sorted({column for table, column in origin.inputs if table in (lineage.main, "")})


def _is_input(task: Task, lineage: Lineage, name: str, origin: Origin) -> bool:
    """Release 0.1.0 let a feature be computed under its input's name. It is read by that name."""
    columns = _own_inputs(lineage, origin)
    return any(match_names([name], [one], task.source.aliases, lineage.main) for one in columns)


def _is_chain(lineage: Lineage) -> bool:
    """Whether one row's way to the result is a plain chain of SELECTs."""
    return bool(lineage.trunk) and not any(
        select.find_ancestor(exp.SetOperation) or source.args.get("pivots")
        for select, source in lineage.trunk
    )


class _Cut:
    """The joins, conditions and groups that some results need. Other filters do not apply."""

    def __init__(
        self,
        lineage: Lineage,
        wanted: Sequence[Origin],
        has: Callable[[str], bool],
        keeps_groups: bool = False,
    ) -> None:
        self._lineage, self._has, self._keeps_groups = lineage, has, keeps_groups
        self._tests: set[int] = set()
        self._keys: dict[int, list[exp.Expr]] = {}
        self.needs = Origin().plus(*wanted)
        if not _is_chain(lineage):
            self.needs = self.needs.plus(Origin(other_rows=frozenset(["a UNION or a pivot"])))
        before = None
        while self.needs != before:
            before = self.needs
            for select, carrier in lineage.trunk:
                self._extend(select, carrier)

    def query(self, names: Sequence[str]) -> RowQuery:
        inner: exp.Select | None = None
        for select, carrier in reversed(self._lineage.trunk):
            inner = self._rebuilt(select, carrier, inner)
        assert inner is not None
        results = [
            exp.column(self._lineage.result_name(name), quoted=True).as_(result_name(place))
            for place, name in enumerate(names)
        ]
        tree = exp.select(ROW_ID, *results).from_(inner.subquery("tfxpress_rows"))
        text = tree.where(f"{ROW_ID} IS NOT NULL").sql("bigquery", comments=False)
        return RowQuery(text, names, _own_inputs(self._lineage, self.needs), bool(self._keys))

    def _extend(self, select: exp.Select, carrier: exp.Expr) -> None:
        lineage, more = self._lineage, []
        tests = [test for clause in _FILTERS for test in _tests_of(select, clause)]
        used = [*self._items(select).values(), *(one for one in tests if id(one) in self._tests)]
        if select.args.get("group") and (self._keeps_groups or _aggregates(used, select)):
            keys = [(key, lineage.trace(key)) for key in select.args["group"].expressions]
            # The label is often among the keys, and is not needed to tell the rows apart.
            keys = [(key, found) for key, found in keys if self._can_read(found)]
            self._keys[id(select)] = [key for key, _ in keys]
            more += [found for _, found in keys]
            more.append(Origin(joins=frozenset(map(id, sources_of(select)))))
        more += map(lineage.condition, self._joins(select, carrier))
        for test in tests:
            if (found := lineage.trace(test)).joins & self.needs.joins:
                # It chooses among a row's matches. Its windows will be cut to that row.
                self._tests.add(id(test))
                more.append(Origin(**{**vars(found), "other_rows": found.other_rows - {WINDOW}}))
        self.needs = self.needs.plus(*more)

    def _can_read(self, origin: Origin) -> bool:
        return all(self._has(one) for table, one in origin.inputs if table == self._lineage.main)

    def _items(self, select: exp.Select) -> dict[str, exp.Expr]:
        names = {name.casefold(): name for at, name in sorted(self.needs.steps) if at == id(select)}
        items = {name: self._lineage.item(select, name) for name in names.values()}
        return {name: item for name, item in items.items() if item is not None}

    def _joins(self, select: exp.Select, carrier: exp.Expr) -> list[exp.Join]:
        place = next(at for at, source in enumerate(sources_of(select)) if source is carrier)
        joins = select.args.get("joins") or []
        return [
            one for at, one in enumerate(joins) if at < place or id(one.this) in self.needs.joins
        ]

    def _rebuilt(
        self, select: exp.Select, carrier: exp.Expr, inner: exp.Select | None
    ) -> exp.Select:
        alias = exp.to_identifier(source_name(carrier) or "tfxpress_rows", quoted=True)
        rows = inner.subquery(alias) if inner else exp.table_(self._lineage.main, alias=alias)
        row_id: exp.Expr = exp.column(ROW_ID, alias)
        items = [item.copy().as_(name, quoted=True) for name, item in self._items(select).items()]
        built = exp.Select(windows=[window.copy() for window in select.args.get("windows") or ()])
        first = sources_of(select)[0]
        built.set("from_", exp.From(this=rows if first is carrier else first.copy()))
        for join in self._joins(select, carrier):
            kept = join.copy()
            if join.this is carrier:
                kept.set("this", rows)
            built.append("joins", kept)
        if (keys := self._keys.get(id(select))) is not None:
            built.set("group", exp.Group(expressions=[key.copy() for key in keys] or [row_id]))
            row_id = _only(row_id, strict=not self._keeps_groups)
        elif select.args.get("distinct") or select.args.get("group"):
            built.set("distinct", exp.Distinct())
        built.set("expressions", [*items, row_id.as_(ROW_ID)])
        for clause in _FILTERS:
            if tests := [one for one in _tests_of(select, clause) if id(one) in self._tests]:
                is_plain = clause == "having" and keys is None
                getattr(built, "where" if is_plain else clause)(*map(exp.paren, tests), copy=False)
        if built.args.get("qualify"):
            built.where("TRUE", copy=False)  # ZetaSQL takes no QUALIFY without it.
        used = {window.alias.casefold() for window in built.find_all(exp.Window)}
        built.set("windows", [one for one in built.args["windows"] if one.name.casefold() in used])
        for window in list(built.find_all(exp.Window)):
            if window.parent_select is built and not window.alias:
                window.append("partition_by", row_id.copy())
        return built


def _tests_of(select: exp.Select, clause: str) -> Collection[exp.Expr]:
    found = select.args.get(clause)
    return list(conjuncts(found.this)) if found else []


def _aggregates(expressions: Sequence[exp.Expr], select: exp.Select) -> bool:
    nodes = (node for expression in expressions for node in expression.find_all(exp.AggFunc))
    return any(is_aggregate(node) and node.parent_select is select for node in nodes)


def _only(row_id: exp.Expr, strict: bool) -> exp.Expr:
    """The one input row of a group."""
    first, last = exp.Min(this=row_id.copy()), exp.Max(this=row_id.copy())
    if not strict:
        return first
    failure = exp.Anonymous(this="ERROR", expressions=[exp.Literal.string(_SHARED_GROUP)])
    return exp.If(this=first.neq(last), true=failure, false=first.copy())
