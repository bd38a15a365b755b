"""Features that are computed, by a query or from SMILES, reach the model alike on every route."""

import random

import pandas as pd
import pytest

from tests.support.prediction import command, give_input, http_server, json_lines, served
from tfxpress import InputError, run
from tfxpress.choosing import Choice
from tfxpress.prediction import load

pytestmark = pytest.mark.end_to_end

TASK = '''
key.column = "id"
label = { column = "y", type = "number" }
features.columns = { amount = "number", rate = "number", age = "number" }
train.max_steps = 100

[source]
data = "sales.csv"
tables = { shops = "shops.csv" }
query = """
SELECT s.id, IFNULL(s.cents, 0) / 100 AS amount, shops.rate, s.age, s.y
FROM data AS s JOIN shops ON s.shop = shops.shop
"""
'''
SMILES_TASK = """
source = { data = "molecules.csv", smiles = "smiles" }
label = { column = "y", type = "number" }
features.columns = { TotalC = "number", TotalO = "number" }
train.max_steps = 100
"""
RATES = {"a": 1.5, "b": 4.0, "c": 9.0}
SALES = [
    {"id": "1", "cents": 250, "shop": "a", "age": 3},
    {"id": "2", "cents": 900, "shop": "c", "age": 5},
    {"id": "3", "shop": "b", "age": 1},
]
FEATURES = [
    {"amount": sale.get("cents", 0) / 100, "rate": RATES[sale["shop"]], "age": sale["age"]}
    for sale in SALES
]


def test_computed_features_on_every_route(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    generator = random.Random(0)
    sales = pd.DataFrame(
        (row, generator.randrange(1000), generator.choice("abc"), generator.randrange(9))
        for row in range(1000)
    ).set_axis(list(SALES[0]), axis=1)
    sales["y"] = sales["cents"] / 100 + sales["shop"].map(RATES) + sales["age"]
    sales.to_csv("sales.csv", index=False)
    pd.DataFrame({"shop": list(RATES), "rate": list(RATES.values())}).to_csv(
        "shops.csv", index=False
    )
    (tmp_path / "t.toml").write_text(TASK)
    assert run("t.toml").pushed
    model, frame = load("t.toml"), pd.DataFrame(SALES)
    expected = pytest.approx(list(model.predict(pd.DataFrame(FEATURES))["prediction"]), rel=1e-5)

    frame.to_parquet("in.parquet")
    assert list(model.predict("in.parquet")["prediction"]) == expected
    assert list(model.predict(frame)["prediction"]) == expected
    with pytest.warns(UserWarning, match="no match"):
        found = model.predict(frame.assign(shop=["a", "new", "b"]))
    assert list(found["prediction"].isna()) == [False, True, False]
    with pytest.raises(InputError, match=r"^the table: there is no column 'amount', nor 'cents'"):
        model.predict(frame.drop(columns="cents"))

    capfd.readouterr()
    assert command("publish", "t.toml", "in.parquet") == 0
    give_input(monkeypatch, capfd.readouterr().out.encode())
    assert command("stream", "t.toml") == 0
    assert [row["prediction"] for row in json_lines(capfd.readouterr().out)] == expected

    def ask(*instances):
        reply = client.post("/v1/models/t:predict", json={"instances": instances}).json()
        return reply.get("error") or [row["prediction"] for row in reply["predictions"]]

    with http_server(Choice("t.toml", None, None, None, None, ()).follow(print)) as client:
        assert ask(*SALES) == expected and ask(*FEATURES) == expected
        assert ask(SALES[0], FEATURES[1], SALES[2] | {"rate": 4}) == expected
        assert ask({"amount": 2, "age": 1}) == ask({"amount": 2, "age": 1, "rate": None})
        assert "no match" in ask(SALES[0] | {"shop": "new"})
        assert "cents" in ask(SALES[0] | {"cents": "many"})
        assert "Did you mean 'cents'" in ask({"cnets": 5, "shop": "a"})
        schemas = client.get("/openapi.json").json()["components"]["schemas"]
        assert {"cents", "shop"} < set(schemas["Instance"]["properties"])

    # With no task file, as in a container, the joined table is out of reach.
    with http_server(Choice(None, None, None, model.folder, None, ()).follow(print)) as client:
        assert ask(*FEATURES) == expected
        assert "no table 'shops'" in ask(SALES[0])


def test_a_smiles_column_on_every_route(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    sizes = [(carbons, oxygens) for carbons in range(1, 40) for oxygens in range(12)]
    table = pd.DataFrame(
        {"smiles": "C" * carbons + "CO" * oxygens, "y": carbons + 3.0 * oxygens}
        for carbons, oxygens in sizes
    )
    table.to_csv("molecules.csv", index=False)
    (tmp_path / "t.toml").write_text(SMILES_TASK)
    assert run("t.toml").pushed
    model, given = load("t.toml"), [{"smiles": "OCCO"}, {"smiles": "c1ccccc1"}]
    counts = [{"TotalC": 2, "TotalO": 2}, {"TotalC": 6, "TotalO": 0}]
    expected = pytest.approx(list(model.predict(pd.DataFrame(counts))["prediction"]), rel=1e-5)

    pd.DataFrame(given).to_csv("in.csv", index=False)
    for data in ("in.csv", pd.DataFrame(given)):
        assert list(model.predict(data)["prediction"]) == expected
    capfd.readouterr()
    assert command("publish", "t.toml", "in.csv") == 0
    published = capfd.readouterr().out + '{"smiles": "OCCO"}\n{"smiles": "c1ccccc1"}\n'
    give_input(monkeypatch, published.encode() + b'{"smiles": "C(("}')
    assert command("stream", "t.toml") == 0
    out, err = capfd.readouterr()
    found = [row["prediction"] for row in json_lines(out)]
    assert found[:2] == expected and found[2:] == expected
    assert "smiles" in json_lines(err)[0]["error"]
    with http_server(served("tfxpress-work/t/serving")) as client:
        for instances in (given, counts, ["OCCO", "c1ccccc1"]):
            reply = client.post("/v1/models/t:predict", json={"instances": instances}).json()
            assert [row["prediction"] for row in reply["predictions"]] == expected
        schemas = client.get("/openapi.json").json()["components"]["schemas"]
        assert "smiles" in schemas["Instance"]["properties"]
