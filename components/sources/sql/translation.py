"""BigQuery SQL as DuckDB SQL with the same result. What is not known to have it is refused."""

import hashlib
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.dialects.bigquery import BigQuery

from components.sources.sql import functions
from components.sources.sql.functions import casts, dates, strings
from components.sources.sql.query import Query, definition, expand_aliases, parse
from modules.errors import InputError

AGGREGATES = (
    *("COUNT", "COUNTIF", "SUM", "AVG", "MIN", "MAX", "ANY_VALUE", "MAX_BY", "MIN_BY"),
    *("LOGICAL_AND", "LOGICAL_OR", "STRING_AGG", "ARRAY_AGG", "CORR", "COVAR_POP", "COVAR_SAMP"),
    *("STDDEV", "STDDEV_POP", "STDDEV_SAMP", "VARIANCE", "VAR_POP", "VAR_SAMP"),
    *("ROW_NUMBER", "RANK", "DENSE_RANK", "PERCENT_RANK", "CUME_DIST", "NTILE", "LAG", "LEAD"),
    *("FIRST_VALUE", "LAST_VALUE", "NTH_VALUE", "PERCENTILE_CONT", "PERCENTILE_DISC"),
)
_BY_SQLGLOT = (*AGGREGATES, "CAST", "SAFE_CAST", "EXTRACT", "ARRAY", "STRUCT")
# The syntax that means the same in both engines, once sqlglot has written it.
_SAME = (
    *(exp.Select, exp.From, exp.Where, exp.Group, exp.Having, exp.Qualify, exp.Order),
    *(exp.Ordered, exp.Limit, exp.Offset, exp.Distinct, exp.With, exp.CTE, exp.Subquery, exp.Table),
    *(exp.TableAlias, exp.TableSample, exp.Union, exp.Intersect, exp.Except, exp.Rollup, exp.Cube),
    *(exp.GroupingSets, exp.Window, exp.WindowSpec, exp.RespectNulls, exp.AggFunc),
    *(exp.RowNumber, exp.Column, exp.TableColumn, exp.Identifier, exp.Star, exp.Alias, exp.Dot),
    *(exp.Var, exp.Paren, exp.Tuple, exp.Null, exp.Boolean, exp.RawString, exp.ByteString, exp.Neg),
    *(exp.And, exp.Or, exp.Not, exp.Is, exp.Exists, exp.Array, exp.Struct),
    *(exp.PropertyEQ, exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseXor, exp.BitwiseNot, exp.ColumnDef),
)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between, exp.In)
_COMPARISONS += (exp.NullSafeEQ, exp.NullSafeNEQ)  # type: ignore[assignment]
OPERATORS: dict[type, str] = {
    exp.Add: "_add",
    exp.Sub: "_subtract",
    exp.Mul: "_multiply",
    exp.Div: "_divide",
}
_CLOCKS = (exp.CurrentDate, exp.CurrentDatetime, exp.CurrentTime, exp.CurrentTimestamp)
_TYPE_NAMES = {"BOOLEAN": "bool", "INT": "int64", "DECIMAL": "numeric"}
# A sum of more terms than this is left to DuckDB's own operators, which nest without limit.
_MAX_CHAIN = 20
_IS_COSTLY = "is_costly"


class _ByName(BigQuery):
    """Leaves a call as its name and arguments, where sqlglot would rewrite it."""

    class Parser(BigQuery.Parser):  # type: ignore[valid-type,misc]
        FUNCTIONS = {n: f for n, f in BigQuery.Parser.FUNCTIONS.items() if n in _BY_SQLGLOT}
        FUNCTION_PARSERS = {
            n: f for n, f in BigQuery.Parser.FUNCTION_PARSERS.items() if n in _BY_SQLGLOT
        }


class Translation(NamedTuple):
    sql: str
    # With one more result, if the query is row-wise.
    extended_sql: str
    # The entries of `functions` that it calls, and macros made for its own formats.
    calls: Sequence[str]
    own_macros: dict[str, str]


def translate(query: Query, extra_result: exp.Expr) -> Translation:
    tree = parse(query.text, query.origin, _ByName)
    # Headings show a result's SQL as it was written, not its translation.
    for result, written in zip(tree.selects, query.tree.selects, strict=False):
        if not (result.is_star or isinstance(result, exp.Alias | exp.Column | exp.Dot)):
            result.replace(result.as_(written.sql("bigquery", comments=False), quoted=True))
    for table in tree.find_all(exp.Table):
        if not definition(table):
            table.set("db", None)
            table.set("catalog", None)
    for call in list(tree.find_all(exp.Anonymous)):
        # In DATE_TRUNC(day, MONTH), MONTH is no column, whatever else has that name.
        if "PART" in functions.MACROS.get(name := call.name.lower(), ""):
            for part in call.expressions[_values_before_part(name) :][:1]:
                part.replace(part if isinstance(part, exp.Interval) else exp.var(part.sql()))
    for select in list(tree.find_all(exp.Select)):
        expand_aliases(select)
    for column in tree.find_all(exp.Column):
        column.meta[_IS_COSTLY] = _may_be_outer(column)
    translator = _Translator(query.origin, tree)
    try:
        translator.rewritten(tree)
        sql, extended = _written(tree), ""
        if query.is_row_wise:
            tree.append("expressions", extra_result)
            extended = _written(tree)
    except sqlglot.errors.SqlglotError as error:
        raise translator.refusal(str(error)) from None
    except RecursionError:
        raise InputError(f"{query.origin}: it is nested too deep. Split it with WITH.") from None
    return Translation(sql, extended, translator.calls, translator.own_macros)


def _written(tree: exp.Expr) -> str:
    return tree.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE, comments=False)


class _Translator:
    def __init__(self, origin: str, tree: exp.Expr) -> None:
        self._origin = origin
        self.calls: list[str] = []
        self.own_macros: dict[str, str] = {}
        # Columns never hold NaN, so only what the query makes of them can.
        aliases = (
            [*tree.find_all(exp.Alias), *tree.find_all(exp.Unnest)] if _makes_nan(tree) else []
        )
        names = [name for alias in aliases for name in (alias.alias, *alias.alias_column_names)]
        self._maybe_nan = set(map(str.casefold, names))

    def refusal(self, what: str, remedy: str = "docs/sql.md lists what runs here") -> InputError:
        return InputError(
            f"{self._origin}: {what[:200]} runs only on BigQuery, since its result might differ "
            f"on this machine. {remedy}."
        )

    def rewritten(self, node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Anonymous):
            return self._function(node)
        if isinstance(node, exp.SafeFunc) and isinstance(node.this, exp.Anonymous):
            return self._function(node.this, is_safe=True)
        if isinstance(node, exp.Literal | exp.HexString) or (
            isinstance(node, exp.Neg) and node.is_int
        ):
            return _literal(node)
        if type(node) in OPERATORS:
            return self._arithmetic(node)
        if isinstance(node, _CLOCKS):
            return self._call(node.sql_name().lower(), *node.iter_expressions())
        special: Callable[[exp.Expr], exp.Expr] | None = getattr(self, f"_of_{node.key}", None)
        if special:
            return special(node)
        if isinstance(node, _COMPARISONS):
            return self._comparison(node)
        if not isinstance(node, _SAME):
            raise self.refusal(node.sql("bigquery"))
        return self._with_children(node)

    def _with_children(
        self, node: exp.Expr, each: Callable[[exp.Expr], exp.Expr] | None = None
    ) -> exp.Expr:
        exp.replace_children(node, each or self.rewritten)
        return node

    def _call(self, name: str, *arguments: exp.Expr) -> exp.Expr:
        return self._macro(name, [self.rewritten(argument) for argument in arguments])

    def _macro(self, name: str, arguments: Sequence[exp.Expr]) -> exp.Expr:
        return _once(arguments, lambda values: self._named(name, *values))

    def _named(self, name: str, *values: exp.Expr) -> exp.Expr:
        self.calls.append(name)
        return exp.Anonymous(this=functions.PREFIX + name, expressions=list(values))

    def _ordered(self, node: exp.Expr) -> exp.Expr:
        names = {column.name.casefold() for column in node.find_all(exp.Column)}
        is_value = (
            not isinstance(node, exp.Distinct | exp.Tuple | exp.Unnest) and node.arg_key != "query"
        )
        if is_value and (_makes_nan(node) or names & self._maybe_nan):
            return self._call("_ordered", node)
        return self.rewritten(node)

    def _function(self, node: exp.Anonymous, is_safe: bool = False) -> exp.Expr:
        name, arguments = node.name.lower(), list(node.expressions)
        build = self._builder(name, arguments)
        each = (
            self._ordered
            if name in ("greatest", "least", "nullif", "range_bucket")
            else self.rewritten
        )
        values = [each(argument) for argument in arguments]
        if name in ("coalesce", "ifnull", "concat", "array_concat", "format") and not is_safe:
            return build(values)  # These use each argument once, and COALESCE only if it must.
        if is_safe:
            return _once(values, lambda bound: self._safely(build(bound)), always=True)
        return _once(values, build)

    def _safely(self, call: exp.Expr) -> exp.Expr:
        for inner in call.find_all(exp.Anonymous):
            if inner.name.startswith(functions.PREFIX):
                self.calls.append(functions.safely(inner.name.removeprefix(functions.PREFIX)))
                inner.set("this", functions.PREFIX + self.calls[-1])
        return exp.Try(this=call)

    def _builder(
        self, name: str, arguments: list[exp.Expr]
    ) -> Callable[[Sequence[exp.Expr]], exp.Expr]:
        """How to call the function. Takes from `arguments` those that are not values."""
        kind, _, action = name.partition("_")
        if name in ("coalesce", "ifnull"):
            self._check_constants(name.upper(), arguments)
            return lambda values: exp.Anonymous(this=name, expressions=list(values))
        if name in ("greatest", "least"):
            return lambda values: _extreme(name, values)
        if name in ("concat", "array_concat"):
            return self._concatenation
        if name == "format":
            self._literal_text(name, arguments[:1], strings.FORMAT)
            return lambda values: exp.Anonymous(
                this="printf",
                expressions=[values[0], *(self._macro("_printed", [one]) for one in values[1:])],
            )
        if name in ("json_value", "json_extract_scalar") and arguments[1:]:
            self._literal_text(name, arguments[1:], strings.JSON_PATH)
        if kind in ("format", "parse") and action in ("date", "datetime", "timestamp"):
            return self._formatted(kind, action, arguments)
        entry = name
        if "PART" in functions.MACROS.get(name, ""):
            entry = self._for_part(name, self._take_part(name, arguments))
        elif name.startswith("_") or name not in functions.MACROS:
            raise self.refusal(f"the function {name.upper()}")
        if kind == "unix" and arguments and arguments[0].is_string:
            arguments[0] = exp.cast(arguments[0], "DATE" if action == "date" else "TIMESTAMPTZ")
        return lambda values: self._named(entry, *values)

    def _take_part(self, name: str, arguments: list[exp.Expr]) -> exp.Expr:
        """Also gives a date written as a string its type."""
        kind, _, action = name.partition("_")
        count = _values_before_part(name)
        for place, argument in enumerate(arguments[:count]):
            if argument.is_string:
                arguments[place] = exp.cast(
                    argument, exp.DataType.build(kind.replace("last", "date"), "bigquery")
                )
        if len(arguments) <= count:
            return exp.var("month" if name == "last_day" else "nothing")
        if action in ("add", "sub") and isinstance(interval := arguments[1], exp.Interval):
            amount = interval.this
            arguments[1] = exp.Literal.number(amount.name) if amount.is_string else amount
            return interval.unit or exp.var("nothing")
        return arguments.pop(count)

    def _for_part(self, name: str, part: exp.Expr) -> str:
        written = part.sql("bigquery")
        entry = f"{name}__{'_'.join(re.findall('[a-z]+', written.lower()))}"
        if not functions.body(entry):
            raise self.refusal(f"{name.upper().lstrip('_')} with {written}")
        return entry

    def _literal_text(
        self, name: str, given: Sequence[exp.Expr], allowed: re.Pattern[str] | None = None
    ) -> str:
        if not given or not (given[0].is_string or isinstance(given[0], exp.RawString)):
            raise self.refusal(f"{name.upper()} with a format or path that is not written out")
        if allowed and not allowed.fullmatch(given[0].name):
            raise self.refusal(f"{name.upper()} with '{given[0].name}'")
        return given[0].name

    def _formatted(
        self, action: str, kind: str, arguments: list[exp.Expr]
    ) -> Callable[[Sequence[exp.Expr]], exp.Expr]:
        name = f"{action}_{kind}"
        text = self._literal_text(name, arguments[:1])
        try:
            make = dates.formatting if action == "format" else dates.parsing
            macro = make(text, kind == "date")
        except KeyError as element:
            raise self.refusal(f"{name.upper()} with {element}") from None
        entry = f"_{name}_{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        self.own_macros[entry] = macro
        del arguments[0]

        def build(values: Sequence[exp.Expr]) -> exp.Expr:
            if not 0 < len(values) <= 1 + (kind == "timestamp"):
                raise self.refusal(f"{name.upper()} with {len(values) + 1} arguments")
            value, *zone = values
            if action == "format":
                civil = self._named("datetime", self._named("_timestamp", value), *zone)
                return self._named(entry, civil)
            failure = exp.Literal.string(f"{name.upper()} cannot read as '{text}': ")
            civil = self._named("_parsed", value, self._named(entry, value.copy()), failure)
            return self._named(kind, civil, *zone)

        return build

    def _concatenation(self, values: Sequence[exp.Expr]) -> exp.Expr:
        joined, *others = (self._macro("_text", [value]) for value in values or [exp.null()])
        for other in others:
            joined = exp.DPipe(this=joined, expression=other)
        return exp.Paren(this=joined)

    def _arithmetic(self, node: exp.Expr) -> exp.Expr:
        chain = [node]
        while isinstance(chain[-1].this, exp.Add | exp.Sub):
            chain.append(chain[-1].this)
        if len(chain) > _MAX_CHAIN and isinstance(node, exp.Add | exp.Sub):
            chain[-1].set("this", self.rewritten(chain[-1].this))
            for link in chain:
                link.set("expression", self.rewritten(link.expression))
            return self._macro("_finite", [node.copy()])
        if isinstance(node.expression, exp.Interval) and isinstance(node, exp.Add | exp.Sub):
            return self._shifted(node)
        sides = [node.this, node.expression]
        written = [side.name if side.is_number and not side.is_int else "" for side in sides]

        def build(values: Sequence[exp.Expr]) -> exp.Expr:
            typed = [
                self._named("_literal", other.copy(), exp.Literal.string(digits))
                if re.fullmatch(r"\d*\.\d{0,9}", digits) and isinstance(side, exp.Literal)
                else value
                for side, digits, value, other in zip(
                    sides, written, values, values[::-1], strict=True
                )
            ]
            return self._named(OPERATORS[type(node)], *(values if all(written) else typed))

        return _once([self.rewritten(side.copy()) for side in sides], build)

    def _shifted(self, node: exp.Expr) -> exp.Expr:
        """With an interval, a DATE becomes a DATETIME."""
        name = "datetime_add" if isinstance(node, exp.Add) else "datetime_sub"
        arguments = [node.this, node.expression]
        entry = self._for_part(name, self._take_part(name, arguments))
        moment, amount = map(self.rewritten, arguments)
        return self._macro(entry, [self._macro("_not_date", [moment]), amount])

    def _comparison(self, node: exp.Expr) -> exp.Expr:
        if unnest := node.args.get("unnest"):
            values = [self._ordered(node.this), self.rewritten(unnest.expressions[0])]
            return exp.Paren(this=self._macro("_in_array", values))
        sides = list(node.iter_expressions())
        self._check_constants("a comparison", sides)
        return self._with_children(node, self._ordered)

    def _check_constants(self, user: str, values: Sequence[exp.Expr | None]) -> None:
        """A file's column has only a guessed type, so a quoted number may meet one of numbers."""
        constants = [one for one in values if isinstance(one, exp.Literal | exp.Boolean)]
        if len({(type(one), one.is_string) for one in constants}) > 1:
            raise InputError(
                f"{self._origin}: {user} takes values of one type, and not "
                f"{' and '.join(one.sql() for one in constants[:5])}. Convert one with CAST."
            )

    def _of_if(self, node: exp.If) -> exp.Expr:
        self._check_constants("IF", [node.args.get("true"), node.args.get("false")])
        if not isinstance(node.parent, exp.Case) or node.arg_key != "ifs":
            self._check_constants("IF's condition", [node.this, exp.true()])
        return self._with_children(node)

    def _of_case(self, node: exp.Case) -> exp.Expr:
        results = [one.args["true"] for one in node.args["ifs"]]
        self._check_constants("CASE", [*results, node.args.get("default")])
        return self._with_children(node, self._ordered if node.this else None)

    def _of_join(self, node: exp.Join) -> exp.Expr:
        if node.side and not (node.args.get("on") or node.args.get("using")):
            node.set("on", exp.true())
        return self._with_children(node)

    def _of_arrayagg(self, node: exp.ArrayAgg, ignores_nulls: bool = False) -> exp.Expr:
        limit = node.this if isinstance(node.this, exp.Limit) else None
        inner = self.rewritten(limit.this if limit else node.this)
        items: exp.Expr = exp.AnonymousAggFunc(this="list", expressions=[inner])
        if not (ignores_nulls or limit):
            return items
        if node.find_ancestor(exp.Window, exp.Select).key == "window":  # type: ignore[union-attr]
            raise self.refusal("ARRAY_AGG with IGNORE NULLS or LIMIT over a window")
        items = self._macro("_known_items", [items]) if ignores_nulls else items
        return self._macro("_first_items", [items, limit.expression]) if limit else items

    def _of_ignorenulls(self, node: exp.IgnoreNulls) -> exp.Expr:
        if isinstance(node.this, exp.ArrayAgg):
            return self._of_arrayagg(node.this, ignores_nulls=True)
        return self._with_children(node)

    def _of_groupconcat(self, node: exp.GroupConcat) -> exp.Expr:
        if isinstance(node.this, exp.Limit):
            raise self.refusal("STRING_AGG with LIMIT")
        value: exp.Expr = node.this
        while isinstance(value, exp.Order | exp.Distinct):
            value = value.this or value.expressions[0]
        # DuckDB would turn numbers into text. A distinct value must stay the one ordered by.
        if not node.find(exp.Distinct):
            value.replace(
                exp.Anonymous(this="substr", expressions=[value.copy(), exp.Literal.number(1)])
            )
        return self._with_children(node)

    def _of_argmax(self, node: exp.Expr) -> exp.Expr:
        """DuckDB's own passes over a row whose value is NULL."""
        values = [self.rewritten(node.this), self._ordered(node.expression)]
        return exp.AnonymousAggFunc(this=f"arg_{node.key[3:]}_null", expressions=values)

    _of_argmin = _of_argmax

    def _of_cast(self, node: exp.Cast, prefix: str = "_") -> exp.Expr:
        written = node.to.sql("bigquery")
        kind = _TYPE_NAMES.get(written, written.lower())
        target = exp.DataType.build(casts.NUMERIC) if kind == "numeric" else node.to
        is_built = isinstance(node.this, exp.Null) or (
            isinstance(node.this, exp.Array | exp.Struct) and node.to.is_type("array", "struct")
        )
        if is_built and not re.search("NUMERIC.|BIG|JSON|GEOGRAPHY|INTERVAL", written):
            return exp.Cast(this=self.rewritten(node.this), to=target)
        if kind not in casts.TYPES or node.args.get("format"):
            raise self.refusal(f"CAST to {written}{' with FORMAT' * bool(node.args.get('format'))}")
        if kind == "numeric" and node.this.is_number:
            return self._call(prefix + kind, exp.Literal.string(node.this.sql()))
        return self._call(prefix + kind, node.this)

    def _of_trycast(self, node: exp.TryCast) -> exp.Expr:
        return self._of_cast(node, "_safe_")

    def _of_extract(self, node: exp.Extract) -> exp.Expr:
        moment = node.expression
        arguments = (
            [moment.this, moment.args["zone"]] if isinstance(moment, exp.AtTimeZone) else [moment]
        )
        return self._call(self._for_part("_extract", node.this), *arguments)

    def _of_dayofweek(self, node: exp.DayOfWeek) -> exp.Expr:
        """sqlglot makes this of one EXTRACT."""
        return self._of_extract(exp.Extract(this=exp.var("dayofweek"), expression=node.this))

    def _of_dpipe(self, node: exp.DPipe) -> exp.Expr:
        return self._concatenation([self.rewritten(part) for part in node.flatten(unnest=False)])

    def _of_like(self, node: exp.Like) -> exp.Expr:
        matches = exp.Paren(this=self._call("_like", node.this, node.expression))
        return exp.Paren(this=exp.Not(this=matches)) if node.args.get("negate") else matches

    def _of_bracket(self, node: exp.Bracket) -> exp.Expr:
        place = self.rewritten(node.expressions[0])
        if not node.args.get("offset"):
            place = exp.Add(this=exp.Paren(this=place), expression=exp.Literal.number(1))
        name = "_safe_item" if node.args.get("safe") else "_item"
        return exp.Paren(this=self._macro(name, [self.rewritten(node.this), place]))

    def _of_unnest(self, node: exp.Unnest) -> exp.Expr:
        """As a subquery, whose columns are the element and its offset."""
        items, offset = self.rewritten(node.expressions[0]), node.args.get("offset")
        elements = exp.Anonymous(this="unnest", expressions=[items])
        if names := node.alias_column_names:
            results = [elements.as_(names[0], quoted=True)]
        else:  # Without a name, the fields of structs are the columns.
            elements.append("expressions", exp.var("max_depth := 2"))
            results = [elements]
        if offset:
            places = exp.Anonymous(
                this="generate_subscripts", expressions=[items.copy(), exp.Literal.number(1)]
            )
            results.append(
                (places - 1).as_(
                    offset.name if isinstance(offset, exp.Expr) else "offset", quoted=True
                )
            )
        return exp.Subquery(this=exp.Select(expressions=results))

    def _of_select(self, node: exp.Select) -> exp.Expr:
        if node.args.get("kind"):
            raise self.refusal(f"SELECT AS {node.args['kind']}", "Select STRUCT(...) instead")
        _using_columns_first(node)
        for ordered in node.args["order"].expressions if node.args.get("order") else ():
            key = ordered.this
            named = [item for item in node.expressions if item.alias and item.alias == key.name]
            results = node.expressions[key.to_py() - 1 :][:1] if key.is_int else named
            if self._maybe_nan and results and not results[0].is_star:
                ordered.set("this", exp.paren(results[0].unalias()))
        return self._with_children(node)

    def _of_ordered(self, node: exp.Ordered) -> exp.Expr:
        return self._with_children(node, self._ordered)

    def _of_min(self, node: exp.Min) -> exp.Expr:
        return self._with_children(node, self._ordered)

    def _of_countif(self, node: exp.CountIf) -> exp.Expr:
        """DuckDB's gives NULL for no rows."""
        return exp.Count(
            this=exp.Case(ifs=[exp.If(this=self.rewritten(node.this), true=exp.true())])
        )

    def _of_sum(self, node: exp.Expr) -> exp.Expr:
        return self._totalled(node, node)

    _of_avg = _of_corr = _of_sum

    def _of_window(self, node: exp.Window) -> exp.Expr:
        if isinstance(node.this, exp.Sum | exp.Avg | exp.Corr):
            return self._totalled(node, node.this)
        return self._with_children(node)

    def _totalled(self, whole: exp.Expr, function: exp.Expr) -> exp.Expr:
        """SUM, AVG or CORR, with or without a window. A second aggregate mends the last two."""
        self._with_children(function)
        if whole is not function:
            self._with_children(
                whole, lambda child: child if child is function else self.rewritten(child)
            )
        if isinstance(function, exp.Sum):
            return self._macro("_sum", [whole.copy()])
        values = [value.copy() for value in function.iter_expressions()]
        is_average = isinstance(function, exp.Avg)
        one: exp.Expr = exp.AnonymousAggFunc(
            this="max" if is_average else "covar_samp", expressions=values
        )
        if whole is not function:
            one, window = whole.copy(), one
            one.set("this", window)
        return self._macro("_average" if is_average else "_correlation", [whole.copy(), one])


def _using_columns_first(select: exp.Select) -> None:
    """In BigQuery a star begins with them."""
    joins = reversed(select.args.get("joins") or [])
    keys = {key.name.casefold(): key for join in joins for key in join.args.get("using") or ()}
    items = []
    for item in select.expressions:
        if isinstance(item, exp.Star):
            named = [*(item.args.get("except_") or ()), *(item.args.get("replace") or ())]
            changed = {one.alias_or_name.casefold() for one in named}
            for key in [key for name, key in keys.items() if name not in changed]:
                items.append(exp.column(key))
                item.append("except_", exp.column(key))
        items.append(item)
    select.set("expressions", items)


def _values_before_part(function: str) -> int:
    return 2 if function.endswith("_diff") else 1


def _literal(node: exp.Expr) -> exp.Expr:
    """DuckDB would take 1 for a 32-bit integer, and 0.1 for a decimal."""
    parent = node.parent
    is_place = isinstance(parent, exp.Group) or (
        isinstance(parent, exp.Ordered)
        and isinstance(parent.parent and parent.parent.parent, exp.Query)
    )
    if (
        node.is_string
        or is_place
        or isinstance(parent, exp.Limit | exp.Offset | exp.WindowSpec | exp.TableSample)
    ):
        return node
    if isinstance(node, exp.HexString):
        node = exp.Literal.number(int(node.name, 16))
    kind = "BIGINT" if node.is_int else "DOUBLE"
    return exp.Cast(this=exp.Literal.string(node.sql()), to=exp.DataType.build(kind))


def _once(
    values: Sequence[exp.Expr],
    build: Callable[[Sequence[exp.Expr]], exp.Expr],
    always: bool = False,
) -> exp.Expr:
    """Builds a call that evaluates each value once.

    A macro copies an argument to wherever it is used. That is wrong for RAND, fails for aggregates,
    subqueries and an outer query's columns, and multiplies with each level of nesting. So such
    values go through a lambda.
    """
    if not any(_is_costly(value) or (always and not _is_constant(value)) for value in values):
        return build(values)
    fields = {f"v{at}": value for at, value in enumerate(values) if not _is_constant(value)}
    bound = [
        exp.column(f"v{at}", "bound") if f"v{at}" in fields else value
        for at, value in enumerate(values)
    ]
    packed = [
        exp.PropertyEQ(this=exp.to_identifier(name), expression=value)
        for name, value in fields.items()
    ]
    function = exp.Lambda(this=build(bound), expressions=[exp.to_identifier("bound")], colon=True)
    rows = exp.Array(expressions=[exp.Struct(expressions=packed)])
    results = exp.Anonymous(this="list_transform", expressions=[rows, function])
    call = exp.Var(this=f"{_written(results)}[1]")  # As text, so that the tree gets no deeper.
    call.meta[_IS_COSTLY] = True
    return call


def _is_constant(value: exp.Expr) -> bool:
    value = value.this if isinstance(value, exp.Cast) else value
    return isinstance(value, exp.Literal | exp.RawString | exp.Null | exp.Boolean)


def _is_costly(value: exp.Expr) -> bool:
    if value.find(exp.AggFunc, exp.Window, exp.Query):
        return True
    if any(node.meta.get(_IS_COSTLY) for node in value.find_all(exp.Column, exp.Var)):
        return True
    calls = [
        call for call in value.find_all(exp.Anonymous) if call.name.startswith(functions.PREFIX)
    ]
    return len(calls) > 2 or any(call.name.endswith(("_rand", "_uuid")) for call in calls)


def _may_be_outer(column: exp.Column) -> bool:
    """Whether it stands in a subquery that can see the columns of the query around it."""
    node: exp.Expr = column
    while (found := node.find_ancestor(exp.Select, exp.Unnest)) is not None:
        node = found
        while isinstance(node.parent, exp.Subquery | exp.SetOperation):
            node = node.parent
        if isinstance(found, exp.Unnest) or not isinstance(
            node.parent, exp.From | exp.Join | exp.CTE | None
        ):
            return True
    return False


def _extreme(name: str, values: Sequence[exp.Expr]) -> exp.Expr:
    """NULL if any value is."""
    known = exp.and_(*(exp.paren(value).is_(exp.null()).not_() for value in values))
    return exp.Case(
        ifs=[exp.If(this=known, true=exp.Anonymous(this=name, expressions=list(values)))]
    )


def _makes_nan(node: exp.Expr) -> bool:
    return (
        bool(node.find(exp.Corr))
        or any(
            cast.to.is_type("double") and not cast.this.is_number
            for cast in node.find_all(exp.Cast)
        )
        or any(call.name.lower() == "ieee_divide" for call in node.find_all(exp.Anonymous))
    )
