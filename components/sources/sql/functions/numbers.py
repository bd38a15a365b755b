"""Arithmetic and mathematical functions."""

import decimal

_EXACT = decimal.Context(prec=80, rounding=decimal.ROUND_HALF_UP)


def _numeric_quotient(a: decimal.Decimal, b: decimal.Decimal) -> decimal.Decimal:
    return _EXACT.quantize(_EXACT.divide(a, b), decimal.Decimal("1e-9"))


PYTHON = {"_numeric_quotient": (_numeric_quotient, ["DECIMAL(38, 9)"] * 2, "DECIMAL(38, 9)")}


def _operator(sign: str, *others: str) -> str:
    floats = f"""(a DOUBLE, b DOUBLE) AS
        $_check(isinf(a {sign} b) AND isfinite(a) AND isfinite(b),
            '{sign} overflows', a {sign} b)"""
    exact = f"(a NUMERIC_TYPE, b NUMERIC_TYPE) AS CAST(a {sign} b AS NUMERIC_TYPE)"
    return ", ".join([f"(a BIGINT, b BIGINT) AS a {sign} b", floats, exact, *others])


def _of_floats(name: str, value: str, undefined: str = "FALSE") -> str:
    """For NUMERIC, BigQuery gives a NUMERIC."""
    checked = f"$_check({undefined}, '{name} is undefined or overflows for ' || x, {value})"
    as_float = checked.replace("(x)", "(CAST(x AS DOUBLE))")
    return f"(x DOUBLE) AS {checked}, (x NUMERIC_TYPE) AS $_numeric({as_float})"


def _rounding(function: str) -> str:
    return f"(x DOUBLE) AS {function}(x), (x NUMERIC_TYPE) AS CAST({function}(x) AS NUMERIC_TYPE)"


def _to_digits(function: str) -> str:
    return f"""{_rounding(function)},
        (x DOUBLE, digits BIGINT) AS $_exact_{function}(x, digits),
        (x NUMERIC_TYPE, digits BIGINT) AS CAST($_{function}(x, digits) AS NUMERIC_TYPE)"""


def _ranged(function: str, outside: str) -> str:
    return f"""(x DOUBLE) AS
        $_check({outside}, '{function.upper()} is undefined for ' || x, {function}(x))"""


_NOT_POSITIVE = "x <= 0 AND isfinite(x)"
MACROS = {
    "_add": _operator(
        "+", "(a DATE, b BIGINT) AS $_shift(a, b)", "(a BIGINT, b DATE) AS $_shift(b, a)"
    ),
    "_subtract": _operator("-", "(a DATE, b BIGINT) AS $_shift(a, -b)"),
    "_multiply": _operator("*"),
    "_divide": """
        (a DOUBLE, b DOUBLE) AS $_check(
            (b = 0 AND a IS NOT NULL) OR (isinf(a / b) AND isfinite(a)),
            IF(b = 0, 'division by zero: ' || $_string(a) || ' / 0. SAFE_DIVIDE gives NULL instead',
                '/ overflows'),
            a / b),
        (a NUMERIC_TYPE, b NUMERIC_TYPE) AS
            $_check(b = 0 AND a IS NOT NULL, 'division by zero', $_numeric_quotient(a, b))""",
    "_finite": """(x BIGINT) AS x, (x NUMERIC_TYPE) AS x,
        (x DOUBLE) AS $_check(isinf(x), 'the arithmetic overflows', x)""",
    # A number that is written with a point takes the type of a NUMERIC beside it.
    "_literal": """(other NUMERIC_TYPE, digits) AS CAST(digits AS NUMERIC_TYPE),
        (other DOUBLE, digits) AS CAST(digits AS DOUBLE)""",
    # DuckDB sums integers into 128 bits, and averages NUMERIC as floats.
    "_sum": "(x HUGEINT) AS CAST(x AS BIGINT), (x DOUBLE) AS x, (x NUMERIC_TYPE) AS x",
    "_average": """(mean DOUBLE, one DOUBLE) AS mean,
        (mean DOUBLE, one NUMERIC_TYPE) AS $_numeric(mean)""",
    "_correlation": "(r, covariance) AS CASE WHEN covariance IS NOT NULL THEN r END",
    "nullif": "(a, b) AS CASE WHEN a = b THEN NULL WHEN TRUE THEN a ELSE b END",
    # DuckDB orders NaN as the greatest number, and BigQuery as the least or not at all.
    "_ordered": """(x BIGINT) AS x, (x NUMERIC_TYPE) AS x, (x) AS x,
        (x DOUBLE) AS $_check(isnan(x),
            'comparing or ordering NaN runs only on BigQuery. Leave it out with IS_NAN', x)""",
    "safe_add": "(a, b) AS TRY($_add(a, b))",
    "safe_subtract": "(a, b) AS TRY($_subtract(a, b))",
    "safe_multiply": "(a, b) AS TRY($_multiply(a, b))",
    "safe_negate": "(x) AS TRY(-x)",
    "safe_divide": """
        (a DOUBLE, b DOUBLE) AS
            CASE WHEN b <> 0 AND NOT (isinf(a / b) AND isfinite(a)) THEN a / b END,
        (a NUMERIC_TYPE, b NUMERIC_TYPE) AS CASE WHEN b <> 0 THEN $_numeric_quotient(a, b) END""",
    "ieee_divide": "(a DOUBLE, b DOUBLE) AS a / b",
    # A file's column that is declared a number is FLOAT64 here, where a table may have INT64.
    "_whole": """(x BIGINT) AS x,
        (x DOUBLE) AS
            $_check(x <> trunc(x), 'DIV and MOD take whole numbers, not ' || x, x::BIGINT)""",
    "div": """(a, b) AS
        $_check(b = 0 AND a IS NOT NULL, 'division by zero in DIV', $_whole(a) // $_whole(b))""",
    "mod": """
        (a BIGINT, b BIGINT) AS $_check(b = 0 AND a IS NOT NULL, 'division by zero in MOD', a % b),
        (a NUMERIC_TYPE, b NUMERIC_TYPE) AS
            $_check(b = 0 AND a IS NOT NULL, 'division by zero in MOD', a % b),
        (a DOUBLE, b DOUBLE) AS
            $_check(b = 0 AND a IS NOT NULL, 'division by zero in MOD', $_whole(a) % $_whole(b))""",
    "abs": "(x BIGINT) AS abs(x), (x DOUBLE) AS abs(x), (x NUMERIC_TYPE) AS abs(x)",
    "sign": """(x BIGINT) AS sign(x)::BIGINT, (x NUMERIC_TYPE) AS sign(x)::NUMERIC_TYPE,
        (x DOUBLE) AS IF(isnan(x), x, sign(x))""",
    "is_inf": "(x DOUBLE) AS isinf(x)",
    "is_nan": "(x DOUBLE) AS isnan(x)",
    "rand": "() AS random()",
    "sqrt": _of_floats("SQRT", "sqrt(x)", "x < 0"),
    "cbrt": _of_floats("CBRT", "$_cube_root(x)"),
    "_cube_root": "(x) AS IF(round(cbrt(x)) ** 3 = x, round(cbrt(x)), cbrt(x))",
    "exp": _of_floats("EXP", "exp(x)", "isinf(exp(x)) AND isfinite(x)"),
    "ln": _of_floats("LN", "ln(x)", _NOT_POSITIVE),
    "log10": _of_floats("LOG10", "log10(x)", _NOT_POSITIVE),
    "log": f"""{_of_floats("LOG", "ln(x)", _NOT_POSITIVE)},
        (x DOUBLE, base DOUBLE) AS
            $_check(x <= 0 OR base <= 0 OR base = 1, 'LOG is undefined for ' || x || ', ' || base,
                ln(x) / ln(base))""",
    "_power": """(x DOUBLE, y DOUBLE) AS $_check(
        NOT isfinite(pow(x, y)) AND isfinite(x) AND isfinite(y),
        'POW is undefined or overflows for ' || x || ', ' || y, pow(x, y))""",
    **dict.fromkeys(
        ("pow", "power"),
        """(x DOUBLE, y DOUBLE) AS $_power(x, y),
        (x NUMERIC_TYPE, y NUMERIC_TYPE) AS $_numeric($_power(x, y))""",
    ),
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "ceiling": _rounding("ceil"),
    "round": _to_digits("round"),
    "trunc": _to_digits("trunc"),
    "_round": "(x, digits) AS round(x, digits::INTEGER)",
    "_trunc": "(x, digits) AS trunc(x, digits::INTEGER)",
    # The float 2.675 is a little less than that, which BigQuery sees and 2.675 * 100 hides.
    # Dekker's split of a float in two halves gives the product's error.
    "_high": "(x) AS x * 134217729 - (x * 134217729 - x)",
    "_is_short": """(x, digits) AS digits BETWEEN 1 AND 11 AND abs(x) * 10 ** digits < 1e15
        AND sign(x) * (($_high(x) * 10 ** digits - x * 10 ** digits)
            + (x - $_high(x)) * 10 ** digits) < 0""",
    "_exact_round": """(x, digits) AS IF(abs(x * 10 ** digits) % 1 = 0.5 AND $_is_short(x, digits),
        trunc(x * 10 ** digits) / 10 ** digits, $_round(x, digits))""",
    "_exact_trunc": """(x, digits) AS IF((x * 10 ** digits) % 1 = 0 AND $_is_short(x, digits),
        (x * 10 ** digits - sign(x)) / 10 ** digits, $_trunc(x, digits))""",
    **{name: f"(x DOUBLE) AS {name}(x)" for name in ("sin", "cos", "tan", "atan", "tanh", "asinh")},
    **{name: _ranged(name, "abs(x) > 1 AND NOT isnan(x)") for name in ("asin", "acos")},
    **{name: _ranged(name, f"isinf({name}(x)) AND isfinite(x)") for name in ("sinh", "cosh")},
    "atan2": "(y DOUBLE, x DOUBLE) AS atan2(y, x)",
    "range_bucket": """(point, bounds) AS CASE WHEN point IS NOT NULL THEN $_check(
        bounds <> list_sort(bounds) OR list_count(bounds) < len(bounds),
        'RANGE_BUCKET takes bounds in ascending order, without NULL',
        len(list_filter(bounds, lambda bound: bound <= point))) END""",
}
