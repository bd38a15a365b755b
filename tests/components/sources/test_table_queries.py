"""The task's BigQuery SQL on the embedded engine."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from components.sources.base import ROW_NUMBER
from components.sources.table.source import TableSource
from components.sources.values import records
from modules.errors import InputError
from modules.task.loading import load_task
from tests.support.tables import make_task, read, read_source, write


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Two files and chunks of two rows, so that a query run on each batch apart would show."""
    monkeypatch.setattr(records, "CHUNK_ROWS", 2)
    write(
        tmp_path / "a.csv", "x,y,Shop Name,year\n1,10,a,999\n2,20,b,2001\nbad,0,a,1\n3,30,a,2002\n"
    )
    write(tmp_path / "b.csv", "year,y,x,Shop Name\n2003,40,4,b\n2004,50,5,a\n")

    def run_query(query, features=None, **settings):
        return read(tmp_path, features or {"f": "number"}, "training", query=query, **settings)

    return run_query


@pytest.mark.parametrize(
    ("query", "parts", "expected"),
    [
        ("SELECT *, x AS f FROM data WHERE year > 2000; -- recent", 2, [2, 3, 4, 5]),
        ("SELECT d.x * 2 AS F, y FROM `p.d.data` d WHERE shop_name = 'b'", 2, [4, 8]),
        ("SELECT * EXCEPT (x), SAFE_DIVIDE(y, x) AS f FROM data", 2, [10] * 5),
        ("SELECT SUM(x) f, MAX(y) y FROM data GROUP BY shop_name ORDER BY f", 1, [6, 9]),
        ("SELECT SUM(x) OVER (ORDER BY y) f, y FROM data ORDER BY y", 1, [1, 3, 6, 10, 15]),
        ("SELECT x f, y FROM data LIMIT 3", 1, [1, 2, 3]),
        ("SELECT x f, y FROM data ORDER BY year DESC LIMIT 1", 1, [5]),
        ("SELECT x f, y FROM data WHERE x > (SELECT AVG(x) FROM data)", 1, [4, 5]),
        ("SELECT DISTINCT SIGN(x) AS f, 1 AS y FROM data", 1, [1]),
        ("WITH t AS (SELECT * FROM data) SELECT x f, y FROM t WHERE x < 2", 1, [1]),
        ("SELECT a.x f, b.y FROM data a JOIN data b USING (year) WHERE a.x = 4", 1, [4]),
        ("SELECT x f, y FROM data WHERE FALSE LIMIT 1", 1, []),
    ],
)
def test_a_query_sees_the_whole_table_and_accounts_for_each_row(
    run, tmp_path, query, parts, expected
):
    found = run(query, types={"x": "number"})
    assert found["f"] == expected
    assert found.reasons == [("line 4", "x = 'bad' is not a number")]
    assert len(found.rows) + found.filtered + len(found.rejects) == 6
    task = make_task({"f": "number"}, query=query)
    assert len(TableSource(task, str(tmp_path), "training").parts()) == parts


def test_the_limit_counts_kept_rows_and_nothing_past_them(run):
    query, x = "SELECT x, y FROM data WHERE x > 1", {"x": "number"}
    first, three = run(query, x, limit=1), run(query, x, limit=3)
    assert (first["x"], first.filtered, first.rejects) == ([2], 1, [])
    assert (three["x"], three[ROW_NUMBER], len(three.rejects)) == ([2, 3, 4], [2, 4, 1], 1)
    assert run(None, x, limit=1)["x"] == [1]


def test_a_result_that_does_not_convert_names_the_line_it_came_from(run):
    found = run("SELECT IF(x = 3, 1e39, x) AS f, y FROM data", types={"x": "number"})
    assert ("line 5", "f = '1e+39' is too large for a 32-bit float") in found.reasons


def test_farm_fingerprint_gives_bigquerys_documented_values(tmp_path):
    path = write(tmp_path / "a.csv", "y,word,flag\n1,foo,true\n2,apple,false\n3,,true\n")
    query = """
        SELECT y, FARM_FINGERPRINT(CONCAT(CAST(y AS STRING), word, CAST(flag AS STRING))) AS x
        FROM data"""
    found = read(path, {"x": "category"}, "training", query=query)
    assert found["x"] == ["-1541654101129638711", "2794438866806483259", None]


def test_typed_results_convert(run):
    query = """SELECT DATE '2020-01-01' AS d, NUMERIC '1.03125' AS y, TRUE AS b, [1, 2] AS r,
        TIMESTAMP '2020-01-01 01:00:00+01' AS t; -- one row"""
    (row,) = run(query, {"d": "date", "b": "boolean", "t": "timestamp"}).rows
    assert [row[name] for name in "dybt"] == ["2020-01-01", 1.03125, "true", "2020-01-01 00:00:00"]


def test_parquet_enters_a_query_with_its_own_types(tmp_path):
    rows = {"x": [1.0, float("nan"), 3.0], "y": [1, 2, 3], "tags": [[7], [8], [9]]}
    pq.write_table(pa.table(rows), tmp_path / "a.parquet")
    query = "SELECT tags[OFFSET(0)] AS f, y FROM data WHERE x > 0"
    assert read(tmp_path, {"f": "category"}, "training", query=query)["f"] == ["7", "9"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT [1, 2] AS f, y FROM data", "column 'f' has the type list.*SAFE_OFFSET"),
        ("SELECT [SUM(y)] AS f, 1 AS y FROM data", "column 'f' has the type list"),
        ("SELECT x + 1 AS g, g * 2 AS f, y FROM data", "'g' is a result of the SELECT"),
        ("SELECT y FROM data", "no column 'f'"),
        ("SELECT x f, y FROM data WHERE yaer > 1", "no column 'yaer'. Did you mean 'year'"),
        ("SELECT x f, y FROM date", "no table 'date'. Did you mean 'data'"),
        ("SELECT x, y\nFROM data WHERE (", "line 2: the SQL is not valid"),
        ("SELECT x f, y FROM data WHERE shop_name > 1", "source.types"),
        ("SELECT CAST(shop_name AS INT64) AS f, y FROM data", "cannot convert 'a'"),
        ("SELECT CAST(shop_name AS INT64) AS f, y FROM data LIMIT 9", "cannot convert 'a'"),
        ("SELECT x f, y, 1 AS f FROM data", "named 'f'"),
        ("SELECT x f, y, 1 AS f FROM data LIMIT 9", "named 'f'"),
        ("SELECT * FROM read_csv('b.csv')", "no table"),
        ("DROP TABLE data", "one SELECT"),
        ("SELECT 1; SELECT 2", "one SELECT"),
    ],
)
def test_a_wrong_query_is_explained(run, query, message):
    with pytest.raises(InputError, match=message):
        run(query)


def test_natality_filters_for_training_and_not_for_prediction(tmp_path):
    header = "weight_pounds,is_male,mother_race,mother_age,plurality,gestation_weeks\n"
    path = write(tmp_path / "a.csv", header + "7,True,White,30,1,99\n0,false,,20,1,40\n")
    task = load_task("natality", ["source.limit=5"])
    training = read_source(TableSource(task, str(path), "training"))
    assert (training["mother_age"], training.filtered) == ([30], 1)
    assert read_source(TableSource(task, str(path), "prediction"))["is_male"] == ["true", "false"]


@pytest.mark.parametrize(
    ("condition", "versions"),
    [("x > 0", 1), ("RAND() < 0.5", 2), ("x < EXTRACT(YEAR FROM CURRENT_DATE)", 2)],
)
def test_a_query_that_reads_the_clock_is_never_cached(tmp_path, condition, versions):
    task = make_task({"x": "number"}, query=f"SELECT * FROM data WHERE {condition}")
    source = TableSource(task, str(write(tmp_path / "a.csv", "x,y\n1,2\n")), "training")
    assert len({source.version(), source.version()}) == versions


def test_files_that_store_a_column_differently_lose_nothing(tmp_path):
    for name, value in (("a", 1), ("b", 2.5), ("c", 3)):
        pq.write_table(pa.table({"x": [value], "y": [0]}), tmp_path / f"{name}.parquet")
    found = read(tmp_path, {"x": "number"}, "training", query="SELECT * FROM data LIMIT 9")
    assert found["x"] == [1, 2.5, 3]
