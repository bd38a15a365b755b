"""Features that a query computes or joins: no skew, the same at prediction, no split copies.

Most cases run twice, on files and through the BigQuery client.
"""

import os

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from components.sources import open_source, training_sources, training_version
from components.sources.table.computed import Computer
from modules.errors import InputError
from modules.task import Task
from pipeline.vertex.data import cloud_data
from tests.fakes import bigquery as fake_bigquery
from tests.support.tables import read_source, write

SALES = "id,amount,Rate,shop,y\n1,100,0.5,a,1\n2,200,1.5,b,2\n3,300,2.5,a,3\n4,-999,3.5,z,4\n"
NEW = "id,amount,Rate,shop\n7,700,0.5,b\n8,-800,0.5,z\n9,900,0.5,a\n"
SHOPS = "shop,size,city\na,10,Paris\nb,20,Rome\n"
VISITS = "shop,day,spent\na,1,5\na,2,7\nb,1,11\n"
JOIN = "FROM data d LEFT JOIN shops s USING (shop)"


class Place:
    def __init__(self, folder, bigquery):
        self.folder, self.bigquery = folder, bigquery
        self.sales = self.put("sales", SALES)
        self.tables = {"shops": self.put("shops", SHOPS), "visits": self.put("visits", VISITS)}

    def put(self, name, text):
        path = write(self.folder / f"{name}.csv", text)
        if self.bigquery:
            return self.bigquery.put(f"my-project.shop.{name}", pyarrow.csv.read_csv(path))
        return str(path)

    def task(self, query, features, key="id", **source):
        kinds = (
            features if isinstance(features, dict) else dict.fromkeys(features.split(), "number")
        )
        return Task.model_validate(
            {
                "name": "sales",
                "source": {"data": self.sales, "query": query, "tables": self.tables, **source},
                "key": {"column": key},
                "label": {"column": "y", "type": "number"},
                "features": {"columns": kinds},
                "cloud": {"project": "my-project"},
            }
        )

    def training(self, *arguments, **source):
        return open_source(self.task(*arguments, **source), self.sales, "training")

    def predict(self, query, features, rows=NEW, **source):
        found = read_source(
            open_source(self.task(query, features, **source), self.put("new", rows), "prediction")
        )
        found.rows.sort(key=lambda row: row["id"] or "")
        return found


@pytest.fixture(params=["files", "bigquery"])
def place(request, tmp_path, monkeypatch):
    if request.param == "files":
        yield Place(tmp_path, None)
    else:
        with fake_bigquery.running(monkeypatch) as fake:
            yield Place(tmp_path, fake)


@pytest.fixture
def files(tmp_path):
    return Place(tmp_path, None)


SKEWED = [
    ("SELECT amount / 100 AS amount, y FROM data", "amount"),
    ("SELECT NULLIF(d.AMOUNT, -999) Amount, y FROM data d", "amount"),
    ("SELECT * REPLACE (amount / 100 AS amount) FROM data", "amount"),
    ("SELECT * EXCEPT (amount), rate * 2 AS amount FROM data", "amount"),
    ("SELECT amount AS rate, rate AS amount, y FROM data", "amount rate"),
    ("WITH t AS (SELECT amount / 100 AS a, y FROM data) SELECT a AS amount, y FROM t", "amount"),
    ("WITH t AS (SELECT * FROM data) SELECT * FROM (SELECT -amount amount, y FROM t)", "amount"),
    ("SELECT SUM(amount) AS amount, MAX(y) AS y FROM data GROUP BY shop", "amount"),
    ("SELECT amount, y FROM data UNION ALL SELECT amount + 1, y FROM data", "amount"),
    ("SELECT amount / 2 AS _amount, y FROM data", "_amount"),
    (f"SELECT s.size * 2 AS size, y {JOIN}", "size"),
    (f"SELECT s.size AS amount, y {JOIN} WHERE d.amount > 0", "amount"),
]


@pytest.mark.parametrize(
    ("query", "features"),
    [
        *SKEWED,
        ("SELECT rate * 2 AS amount, y FROM data", "amount"),
        ("SELECT CAST(rate AS INT64) AS rate, y FROM data", "rate"),
        ("SELECT UPPER(shop) AS shop, y FROM data", {"shop": "category"}),
    ],
)
def test_a_feature_computed_under_an_inputs_name_is_refused(place, query, features):
    source = place.training(query, features)
    for step in (source.version, source.parts):
        with pytest.raises(InputError, match=r"new name.*source\.nulls.*preprocess_fn"):
            step()


@pytest.mark.parametrize(("query", "features"), SKEWED)
def test_compiling_refuses_it_without_the_data(files, query, features):
    with pytest.raises(InputError, match="computed under the name of the input column"):
        cloud_data(files.task(query, features), use_sample=False)


def test_an_alias_is_a_name_of_the_input(files):
    query, aliases = "SELECT amount / 100 AS total, y FROM data", {"total": ["amount"]}
    with pytest.raises(InputError, match="'total' is computed under the name"):
        files.training(query, "total", aliases=aliases).version()


@pytest.mark.parametrize(
    ("query", "features"),
    [
        ("SELECT amount / 100 AS dollars, amount, LN(y) AS y FROM data", "dollars amount"),
        ("SELECT amount AS total, (d.RATE) AS rate, y FROM data d", "total rate"),
        (
            "SELECT CAST(amount AS INT64) amount, CAST(rate AS FLOAT64) rate, y FROM data",
            "amount rate",
        ),
        ("SELECT TRIM(CAST(shop AS STRING)) AS shop, y FROM data", {"shop": "category"}),
        ("WITH t AS (SELECT amount AS a, y FROM data) SELECT a AS amount, y FROM t", "amount"),
        ("WITH t AS (SELECT *, amount / 2 AS half FROM data) SELECT half, y FROM t", "half"),
        ("SELECT * REPLACE (y * 2 AS y) FROM data", "amount"),
        ("SELECT * FROM data WHERE y < 2 UNION ALL SELECT * FROM data WHERE y > 2", "amount"),
        ("SELECT amount, AVG(y) AS y FROM data GROUP BY 1", "amount"),
        (f"SELECT * {JOIN}", {"amount": "number", "size": "number", "shop": "category"}),
        ("SELECT s.shop, y FROM data d JOIN shops s ON s.shop = d.shop", {"shop": "category"}),
    ],
)
def test_harmless_forms_are_not_refused(place, query, features):
    assert read_source(place.training(query, features)).rows
    cloud_data(place.task(query, features, tables={"shops": "gs://b/shops.csv"}), use_sample=False)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT id, amount / 100 AS f, y FROM data WHERE y > 0 AND amount > 0", [7, -8, 9]),
        ("WITH t AS (SELECT *, amount * rate AS g FROM data WHERE y > 1) SELECT id, g + 1 AS f, y"
         " FROM t ORDER BY y LIMIT 1", [351, -399, 451]),
        ("SELECT amount AS f, y FROM data QUALIFY ROW_NUMBER() OVER (PARTITION BY rate) = 1",
         [700, -800, 900]),
        (f"SELECT id, size + rate AS f, y {JOIN}", [20.5, None, 10.5]),
        ("SELECT size AS f, y FROM shops RIGHT JOIN data USING (shop)", [20, None, 10]),
        ("SELECT d.rate * 2 AS f, s.size AS y FROM data d JOIN shops s USING (shop)", [1, 1, 1]),
        ("WITH v AS (SELECT shop, SUM(spent) AS f FROM visits WHERE day < 2 GROUP BY shop)"
         " SELECT * FROM data LEFT JOIN v USING (shop)", [11, None, 5]),
        ("SELECT (SELECT MAX(spent) FROM visits v WHERE v.shop = d.shop) AS f, y FROM data d",
         [11, None, 7]),
        ("SELECT id, y, COUNT(spent) AS f FROM data LEFT JOIN visits USING (shop) GROUP BY 1, 2",
         [1, 0, 2]),
        ("SELECT spent AS f, y FROM data LEFT JOIN visits USING (shop)"
         " QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY day DESC) = 1", [11, None, 7]),
    ],
)  # fmt: skip
def test_prediction_computes_a_feature_for_every_row(place, query, expected):
    found = place.predict(query, "f")
    assert (found["id"], found["f"], found.rejects) == (["7", "8", "9"], expected, [])


@pytest.mark.parametrize(
    "join", ["data JOIN shops USING (shop)", "data, shops WHERE data.shop = shops.shop AND y > 0"]
)
def test_a_row_that_a_join_does_not_match_is_a_reject(place, join):
    found = place.predict(f"SELECT id, size, y FROM {join}", "size")
    assert (found["id"], found["size"]) == (["7", "9"], [20, 10])
    assert ["no match" in reject.reason for reject in found.rejects] == [True]


def test_a_feature_that_the_input_has_is_read_by_name(place):
    query = "SELECT amount / 100 AS f, amount * 2 AS g, AVG(y) OVER () AS h, y FROM data"
    found = place.predict(query, "f g h", "id,amount,f,h\n1,100,5,6\n")
    assert (found["f"], found["g"], found["h"]) == ([5], [200], [6])


def test_a_model_that_computed_under_an_inputs_name_still_reads_it_by_name(files):
    found = files.predict("SELECT NULLIF(amount, 700) AS amount, y FROM data", "amount")
    assert found["amount"] == [700, -800, 900]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT amount - AVG(amount) OVER () AS f, y FROM data", "a window function"),
        ("SELECT SUM(amount) AS f, MAX(y) AS y FROM data GROUP BY shop", "an aggregate"),
        ("SELECT amount / (SELECT MAX(amount) FROM data) AS f, y FROM data", "a second read"),
        ("WITH n AS (SELECT shop, COUNT(*) AS f FROM data GROUP BY 1)"
         " SELECT * FROM data JOIN n USING (shop)", "a second read"),
        ("SELECT rate, SUM(size) f, MAX(y) y FROM data JOIN shops USING (shop) GROUP BY 1",
         "several input rows fall into one group"),
        ("SELECT amount * y AS f, y FROM data", "no column 'f', nor 'y'"),
    ],
)  # fmt: skip
def test_a_feature_that_one_row_does_not_decide_must_be_given(place, query, message):
    with pytest.raises(InputError, match=message):
        place.predict(query, "f")


def test_sources_are_read_as_the_kinds_that_training_found(place):
    query, features = "SELECT CONCAT(shop, '!') AS f, rate + 1 AS g, y FROM data", {"f": "category"}
    kinds = place.training(query, features | {"g": "number"}).query_kinds()
    assert {name.lower(): kind for name, kind in kinds.items() if name != "y"} == {
        "shop": "category",
        "rate": "number",
    }
    task = place.task(query, features | {"g": "number"}, types=kinds)
    new = write(place.folder / "one.csv", "shop,rate\n1.50,\n")
    found = read_source(open_source(task, str(new), "prediction"))
    assert (found["f"], found["g"]) == (["1.50!"], [None])


def test_a_code_is_text_in_every_format(files):
    task = files.task(
        "SELECT shop || '!' AS f, y FROM data", {"f": "category"}, types={"shop": "category"}
    )
    pyarrow.parquet.write_table(pa.table({"shop": [34.0]}), typed := files.folder / "new.parquet")
    for new in (typed, write(files.folder / "new.csv", "shop\n34\n")):
        assert read_source(open_source(task, str(new), "prediction"))["f"] == ["34!"]


def test_nulls_apply_before_the_query(place):
    query = "SELECT id, amount / 100 AS f, y FROM data ORDER BY id"
    source = place.training(query, "f", nulls={"amount": ["-999"]})
    assert sorted(read_source(source)["f"], key=str) == [1, 2, 3, None]
    assert place.predict(query, "f", nulls=["700"])["f"] == [None, -8, 9]


def test_requests_fail_one_by_one(files):
    query = f"SELECT CAST(shop AS INT64) + amount AS f, size, y {JOIN}"
    computer = Computer(files.task(query, "f size", types={"shop": "category", "amount": "number"}))
    assert computer.sources == {"f": ["amount", "shop"], "size": ["shop"]}
    given = {"shop": pa.array(["1", "a", "3", "4"]), "amount": pa.array(["10", "20", "x", "0.5"])}
    columns, reasons = computer.for_requests(given)
    assert (columns["f"].to_pylist(), sorted(reasons)) == ([11, None, None, 4.5], [1, 2])


def test_the_version_follows_the_joined_tables(place):
    source = place.training(f"SELECT size, y {JOIN}", "size")
    before = source.version()
    assert source.version() == before
    place.put("shops", SHOPS.replace("10", "11"))
    assert source.version() != before


def test_files_join_a_bigquery_table_but_not_the_reverse(files, monkeypatch):
    with fake_bigquery.running(monkeypatch) as fake:
        remote, query = Place(files.folder, fake), f"SELECT size, y {JOIN} ORDER BY y"
        mixed = files.training(query, "size", tables=remote.tables)
        assert read_source(mixed)["size"] == [10, 20, 10, None]
        assert mixed.version() == mixed.version()
        with pytest.raises(InputError, match="Load it into BigQuery"):
            remote.training(query, "size", tables=files.tables).version()


def test_codes_join_although_one_side_holds_only_digits(files):
    files.put("sales", "shop,y\n1,1\nA7,2\n")
    files.put("shops", "shop,size\n1,10\n")
    assert read_source(files.training(f"SELECT size, y {JOIN}", "size"))["size"] == [10, None]


def test_vertex_must_reach_the_joined_tables(files):
    with pytest.raises(InputError, match=r"cannot read source\.tables\.shops"):
        cloud_data(files.task(f"SELECT size, y {JOIN}", "size"), use_sample=False)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT amount, rate AS f, y FROM data", None),
        (f"SELECT amount, size AS f, y {JOIN}", None),
        ("SELECT amount, spent AS f, y FROM data JOIN visits USING (shop)", ["amount", "y"]),
        ("SELECT d.*, v.spent f FROM visits v JOIN data d USING (shop)", ["amount", "id", "y"]),
        ("SELECT amount, n + rate AS f, y FROM data, UNNEST([1, 2]) AS n", ["amount", "y"]),
        ("SELECT amount, 1 AS f, y FROM data UNION ALL SELECT amount, 2, y FROM data",
         ["amount", "y"]),
        ("SELECT amount, y, SUM(spent) f FROM data JOIN visits USING (shop) GROUP BY id, 1, 2",
         None),
    ],
)  # fmt: skip
def test_the_columns_that_copies_of_a_row_share(place, query, expected):
    found = place.training(query, "amount f").row_columns()
    assert (found and sorted(found)) == expected


def test_copies_that_share_no_column_are_refused(files):
    with pytest.raises(InputError, match=r"name it in key\.column"):
        files.training(
            "SELECT day, spent AS y FROM data JOIN visits USING (shop)", "day"
        ).row_columns()


@pytest.mark.parametrize("data", ["data", "data/*.csv"])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_training_leaves_out_the_evaluation_file_and_joined_tables(files, tmp_path, data, link):
    write(tmp_path / "data/train.csv", "x,y\n1,1\n")
    evaluation = write(tmp_path / "data/test.csv", "x,y\n2,2\n")
    tables = {"shops": str(write(tmp_path / "data/shops.csv", SHOPS))}
    if link:
        link(evaluation, evaluation := tmp_path / "elsewhere.csv")
    task = files.task(None, "x", tables=tables)
    sources = training_sources(task, str(tmp_path / data), str(evaluation))
    assert [read_source(source)["x"] for source in sources] == [[1], [2]]
    with pytest.raises(InputError, match="is the training data"):
        training_version(task, [str(evaluation), str(tmp_path / data)], print)
