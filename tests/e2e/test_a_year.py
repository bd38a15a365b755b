"""A year of monthly runs on synthetic sales, with the default checks and nobody watching."""

import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd

import tfxpress
from tests.support.runs import TFXPRESS

TASK = """
[source]
data = "months"
window = 4
[key]
column = "id"
[label]
column = "sales"
type = "number"
[features.columns]
price = "number"
visits = "number"
shop = "category"
"""


def month(number, rows=800, seed=0):
    """Prices creep up from the start, and a fourth shop opens in May."""
    generator = np.random.default_rng([number, seed])
    price, visits = generator.normal(20 + 0.3 * number, 4, rows), generator.gamma(9, 5, rows)
    shop = generator.choice(
        4, rows, p=[0.3, 0.3, 0.25, 0.15] if number >= 5 else [0.35, 0.35, 0.3, 0]
    )
    expected = 80 - 2 * price + visits / 2 + np.array([0, 6, -6, 12])[shop]
    return pd.DataFrame(
        {
            "id": [f"{number}-{row}" for row in range(rows)],
            "price": price.round(2),
            "visits": visits.round(),
            "shop": np.array(["north", "south", "east", "harbour"])[shop],
            "sales": (expected + generator.normal(0, 4, rows)).round(2),
        }
    )


def arrives(number, **broken):
    month(number).assign(**broken).to_csv(f"months/2024-{number:02}.csv", index=False)


def assert_good(number):
    """The noise alone gives an RMSE of 4, which no fresh model could beat."""
    result = tfxpress.run("shop.toml")
    assert result.pushed, (number, result.anomalies, result.drift, result.checks)
    rmse = tfxpress.evaluate("shop.toml", month(number, 4000, seed=1)).metrics["rmse"]
    assert rmse < 4 * 1.07, number


def stopped_for(column):
    """The file that the run says to correct or remove."""
    served = tfxpress.load("shop.toml").version
    result = tfxpress.run("shop.toml")
    assert (result.status, result.served_version) == ("stopped", served)
    refusal = result.outcome.data_check.refusal()
    assert f"  {column}: " in refusal
    return Path(re.search(r"Correct or remove (\S+) or,", refusal)[1])


def killed_while_training():
    with subprocess.Popen(
        [*TFXPRESS, "run", "shop.toml"], stderr=subprocess.PIPE, text=True
    ) as run:
        next(line for line in run.stderr if "Transform" in line)
        time.sleep(0.3)
        run.kill()
    assert run.returncode == -signal.SIGKILL


def test_a_year_goes_by(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("months").mkdir()
    Path("shop.toml").write_text(TASK)
    for number in (1, 2, 3):
        arrives(number)
        assert_good(number)

    assert tfxpress.run("shop.toml").status == "unchanged"  # April's file is late.
    arrives(5)
    assert_good(5)
    arrives(4)
    arrives(6)
    assert_good(6)

    arrives(7, visits=0)
    assert stopped_for("visits").name == "2024-07.csv"
    arrives(8)
    stopped_for("visits").unlink()
    assert_good(8)

    arrives(9)
    killed_while_training()
    assert_good(9)

    arrives(10, price=lambda rows: rows.price * 100)
    assert stopped_for("price").name == "2024-10.csv"
    arrives(11)
    assert stopped_for("price").name == "2024-10.csv"
    arrives(10)
    assert_good(11)
    arrives(12, sales=lambda rows: rows.sales.to_numpy()[::-1])
    failed = [check["name"] for check in tfxpress.run("shop.toml").checks if not check["passed"]]
    assert failed[-1].endswith("2024-12.csv")
    arrives(12)
    assert_good(12)
