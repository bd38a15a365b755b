"""The local engine gives BigQuery's result, or refuses the function by name."""

import datetime
import decimal
import json
import re
from pathlib import Path

import pyarrow as pa
import pytest

from components.sources.sql import functions
from components.sources.sql.query import Query
from components.sources.sql.session import Session, open_session
from components.sources.sql.translation import AGGREGATES
from components.sources.values.engine import connect
from modules.errors import InputError
from tests.support.runs import ROOT

TABLE = Path(__file__).with_name("bigquery_expressions.txt").read_text(encoding="utf-8")
SECTIONS = {
    title.removeprefix("# "): dict(line.split("  =>  ") for line in lines)
    for title, *lines in map(str.splitlines, TABLE.split("\n\n")[1:])
}
FUNCTIONS = [*(name.upper() for name in functions.MACROS if name[0] != "_"), *AGGREGATES]


def evaluate(expression):
    with connect() as connection:
        session = Session(Query(f"SELECT {expression} AS result", [], "The query"), connection)
        with session.explaining_faults():
            return session.result().read_all()["result"][0].as_py()


def outcome(expression):
    try:
        return literal(evaluate(expression))
    except InputError:
        return "ERROR"


def literal(value):
    """As BigQuery's FORMAT('%T') writes it, which shows the type too."""
    match value:
        case None:
            return "NULL"
        case bool() | int() | str():
            return json.dumps(value, ensure_ascii=False)
        case float():
            digits = f"{value:.15g}" if float(f"{value:.15g}") == value else f"{value:.17g}"
            if "n" in digits:
                return f'CAST("{digits}" AS FLOAT64)'
            return f"{digits}.0" if digits.lstrip("-").isdecimal() else digits
        case decimal.Decimal():
            return f'NUMERIC "{value.normalize():f}"'
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case datetime.datetime():
            kind, zone = ("TIMESTAMP", "+00") if value.tzinfo else ("DATETIME", "")
            text = f"{value:%Y-%m-%d %H:%M:%S.%f}".removesuffix("000").removesuffix(".000")
            return f'{kind} "{text}{zone}"'
    return f'{type(value).__name__.upper()} "{value}"'


@pytest.mark.parametrize("section", SECTIONS)
def test_expressions_give_bigquerys_results(section):
    assert {expression: outcome(expression) for expression in SECTIONS[section]} == SECTIONS[
        section
    ]


def test_a_query_that_is_cut_down_for_prediction_keeps_its_meaning():
    """It is parsed and written out again, and sqlglot words some calls differently."""
    expected = {text: result for table in SECTIONS.values() for text, result in table.items()}
    again = {
        text: Query(f"SELECT {text}", [], "").tree.selects[0].sql("bigquery") for text in expected
    }

    def calls(text):
        return re.findall(r"\w+\(|%\w", text.replace("CAST(", ""))

    reworded = [text for text in expected if calls(again[text]) != calls(text)]
    assert len(reworded) > 10
    assert {text: outcome(again[text]) for text in reworded} == {t: expected[t] for t in reworded}


def test_every_function_that_runs_is_in_the_table_and_in_the_manual():
    manual = (ROOT / "docs/sql.md").read_text(encoding="utf-8")
    assert sum(map(len, SECTIONS.values())) > 500
    assert [name for name in FUNCTIONS if not re.search(rf"\b{name}\b", TABLE)] == []
    assert [name for name in FUNCTIONS if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1 / 0", "division by zero: 1 / 0. SAFE_DIVIDE"),
        ("CAST('1.5' AS INT64)", "CAST cannot convert '1.5' to INT64. SAFE_CAST"),
        ("SUBSTR(1, 1)", "SUBSTR does not take arguments of this number or type"),
        ("DATE '2020-01-02' - DATE '2020-01-01'", "the operator - does not take"),
        ("INITCAP('a')", "the function INITCAP runs only on BigQuery"),
        ("ST_GEOGPOINT(1, 2)", "the function ST_GEOGPOINT runs only on BigQuery"),
        ("APPROX_COUNT_DISTINCT(1)", "APPROX_COUNT_DISTINCT runs only on BigQuery"),
        ("NET.HOST('a')", r"NET.HOST\('a'\) runs only on BigQuery"),
        ("strftime(DATE '2020-01-01', '%Y')", "the function STRFTIME"),
        ("bq__check(1, 2, 3)", "the function BQ__CHECK"),
        ("5 % 2", "runs only on BigQuery"),
        ("CAST(1 AS BIGNUMERIC)", "CAST to BIGNUMERIC"),
        ("CAST(1 AS STRING FORMAT '9')", "CAST to STRING with FORMAT"),
        ("FORMAT('%t', 1)", "FORMAT with '%t'"),
        ("FORMAT_DATE('%c', CURRENT_DATE())", "FORMAT_DATE with '%c'"),
        ("DATE_TRUNC(CURRENT_DATE(), DECADE)", "DATE_TRUNC with DECADE"),
        ("CAST('nan' AS FLOAT64) > 0", "NaN runs only on BigQuery"),
        ("ABS(" * 2000 + "1" + ")" * 2000, "nested too deep|not valid"),
    ],
    ids=lambda text: text[:30],
)
def test_a_failure_or_refusal_names_its_function(expression, message):
    with pytest.raises(InputError, match=message):
        evaluate(expression)


def test_a_random_argument_is_drawn_once():
    sql = "SELECT AVG(IF(GREATEST(NULLIF(CAST(FLOOR(RAND() * 2) AS INT64), 0), 0) = 0, 1, 0))"
    assert evaluate(f"({sql} FROM UNNEST(GENERATE_ARRAY(1, 200)))") == 0


def test_long_and_deep_expressions_run_over_columns():
    deep = "x"
    for _ in range(25):
        deep = f"ABS({deep} * 1 + 1)"
    sql = f"SELECT {deep} AS deep, {' + '.join(['x'] * 300)} AS long FROM data WHERE 6 / x > 2"
    with open_session(Query(sql, ["data"], "The query")) as session:
        session.bind("data", {"x": pa.array([1, 2, 3, None])})
        assert session.result().read_all().to_pydict() == {"deep": [26, 27], "long": [300, 600]}
