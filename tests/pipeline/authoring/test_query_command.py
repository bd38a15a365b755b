"""`tfxpress query`."""

import json

import pandas as pd
import pyarrow as pa
import pytest

from runners.cli import run_command
from tests.support.tables import write
from tfxpress import querying

INSPECTIONS = """Inspection ID,DBA Name,Results,Violations,Zip
1,A,Pass,,02134
2,B,Pass w/ Conditions,rats,02134
3,\x1b[2JC,Fail,"flies,\nrats",60601
4,D,Pass,,60601
5,E,No Entry,,60601
"""


@pytest.fixture
def query(capfd):
    def run(*arguments, status=0):
        assert run_command(["query", *map(str, arguments)]) == status
        return capfd.readouterr()

    return run


@pytest.fixture
def data(tmp_path):
    return write(tmp_path / "a.csv", INSPECTIONS)


def test_without_sql_it_shows_the_first_rows_as_text(query, data):
    lines = query("inspections", "--data", data).out.splitlines()
    assert lines[0].split() == ["id", "DBA", "Name", "results", "violations", "Zip"]
    assert lines[2].split() == ["1", "A", "Pass", "NULL", "02134"]
    assert lines[4].split() == ["3", "\\x1b[2JC", "Fail", "flies,", "rats", "60601"]


def test_a_chart_shows_shares_of_all_rows_even_those_not_shown(query, data):
    sql = "SELECT results, COUNT(*) n FROM inspections GROUP BY 1 ORDER BY n DESC, 1"
    printed = query("inspections", sql, "--data", data, "--chart", "--max-rows", 2)
    assert [line.split() for line in printed.out.splitlines()[1:]] == [
        ["Pass", "2", "40.0%", "█" * 40],
        ["Fail", "1", "20.0%", "█" * 20],
    ]
    assert "The first 2 of 4 rows" in printed.err


def test_examples_are_the_rows_after_the_tasks_query(query, data):
    sql = """SELECT name, result FROM examples JOIN data USING (id) WHERE result = 'Pass'
        ORDER BY name"""
    lines = query("inspections", sql, "--data", data, "--json").out.splitlines()
    assert [json.loads(line)["name"] for line in lines] == ["A", "B", "D"]


def test_a_source_that_is_no_table_is_queried_by_its_columns(query):
    printed = query("molecules", "SELECT MIN(TotalC) >= 0 AS ok FROM data", "--json")
    assert json.loads(printed.out) == {"ok": True}
    assert "bundled sample" in printed.err


def test_a_prediction_file_needs_no_task(query, tmp_path):
    rows = [{"id": 2**53 + 1, "probability": 9}, {"id": 2, "probability": 10.5}]
    path = write(tmp_path / "p.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows) + "{")
    printed = query(path, "SELECT MAX(id) AS i, MAX(probability) AS p FROM data", "--json")
    assert json.loads(printed.out) == {"i": 2**53 + 1, "p": 10.5}
    assert "line 3: the line is not a JSON object" in printed.err
    counts = query(path, "SELECT COUNT(*), COUNTIF(id > 2) FROM data", "--json").out
    assert json.loads(counts) == {"COUNT(*)": 2, "COUNTIF(id > 2)": 1}
    assert query(path, "SELECT id FROM data WHERE FALSE").out.split() == ["id", "──"]


def test_wide_rows_are_shown_one_field_to_a_line(query, tmp_path):
    names = [f"a_long_column_name_{number}" for number in range(20)]
    path = write(tmp_path / "a.csv", ",".join(names) + "\n" + ",".join("x" * 20))
    assert [line.split() for line in query(path).out.splitlines()] == [[n, "x"] for n in names]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["SELECT result FROM data"], "Did you mean 'Results'"),
        (["SELECT results FROM data", "--chart"], "must hold numbers"),
        (["--set", "train.seed=1"], "only source.* keys"),
    ],
)
def test_mistakes_are_explained(query, data, arguments, message):
    assert message in query(data, *arguments, status=2).err


def rows_of(printed):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in printed.out.splitlines()]


def test_a_star_is_every_column(query, data, tmp_path):
    path = write(tmp_path / "b.csv", "k,v,day\na,10,01/02/2024\nb,30,03/04/2024\n")
    last = {"k": "b", "v": 30, "day": "03/04/2024"}
    assert rows_of(query(path, "--json"))[1:] == [last]
    assert rows_of(query(path, "SELECT * FROM data WHERE v > 20", "--json")) == [last]
    of_task = query("inspections", "SELECT * FROM data WHERE id = 1", "--data", data, "--json")
    assert [len(row) for row in rows_of(of_task)] == [5]


def test_a_slip_in_a_column_that_is_only_shown_costs_no_row(query, tmp_path):
    path = write(tmp_path / "a.csv", "v,share\n" + "".join(f"{n},{n}%\n" for n in range(41)))
    assert rows_of(query(path, "SELECT SUM(share) > 0 AS ok FROM data", "--json")) == [{"ok": True}]
    write(path, path.read_text() + "x,1%\n")
    assert len(rows_of(query(path, "--json"))) == 42


def test_the_header_does_not_depend_on_the_query(query, tmp_path):
    path = write(tmp_path / "a.csv", "id,flag\n1,Y\n2,Y\n3,N\n4,Y\n5,Y\n")
    assert rows_of(query(path, "SELECT COUNT(*) AS n FROM data ORDER BY n", "--json")) == [{"n": 5}]


def test_json_is_valid_and_whole(query, data):
    sql = """SELECT IEEE_DIVIDE(-1, 0) AS a, [IEEE_DIVIDE(0, 0)] AS a, 'NaN' AS s, b'a' AS b,
        NUMERIC '1.5' AS n, DATE '2020-01-31' AS d"""
    assert rows_of(query(data, sql, "--json")) == [
        {"a": "-Infinity", "a_1": ["NaN"], "s": "NaN", "b": "YQ==", "n": 1.5, "d": "2020-01-31"}
    ]


def test_further_tables_join(query, data, tmp_path):
    cities = write(tmp_path / "cities.csv", "zip,city\n02134,Boston\n")
    sql = "SELECT COUNT(*) AS n FROM data JOIN cities USING (zip)"
    for start in ([data], ["inspections", "--data", data]):
        printed = query(
            start[0], sql, *start[1:], "--set", f"source.tables.cities={cities}", "--json"
        )
        assert rows_of(printed) == [{"n": 2}]
    sql = "SELECT * FROM data JOIN cities USING (zip)"
    row, _ = rows_of(query(data, sql, "--set", f"source.tables.cities={cities}", "--json"))
    assert list(row) == ["zip", "Inspection ID", "DBA Name", "Results", "Violations", "city"]


def test_python_gets_back_the_kind_of_table_that_it_gave():
    orders = pd.DataFrame({"shop": ["007", "12"], "at": pd.to_datetime(["2021-01-01", None])})
    shops = pa.table({"shop": ["007"], "owner": [{"id": 2**53 + 1}]})
    sql = """SELECT shop, owner.id, EXTRACT(WEEK FROM `at`) AS week
        FROM data LEFT JOIN shops USING (shop) ORDER BY shop"""
    frame = querying.query(orders, sql, tables={"shops": shops})
    assert list(frame.iloc[0]) == ["007", 2**53 + 1, 0]
    assert frame.iloc[1].isna().tolist() == [False, True, True]
    assert querying.query(shops).to_pydict() == {"shop": ["007"], "owner.id": [2**53 + 1]}
    assert querying.query("natality", "SELECT COUNT(*) AS n FROM examples")["n"][0] == 1450
