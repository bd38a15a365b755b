"""Times each local command and Python call, on a small and a large table of synthetic orders.

    python -m benchmarks.commands [ROWS ...]

A command is a whole process. A call is made in a process that has the libraries loaded.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import tfxpress
from benchmarks.common import TFXPRESS, timed

_EXPLAINED_ROWS = 1000
_SQL = "SELECT shop, AVG(price) AS price FROM data GROUP BY shop"
_CLOUD = "--region us-central1 --pipeline-root gs://example/runs --image example/image:1"


def orders(rows: int) -> pd.DataFrame:
    draw = np.random.default_rng(3)
    shop, item = draw.integers(40, size=rows), (2000 * draw.random(rows) ** 3).astype(int)
    price, quantity = np.exp(draw.normal(3, 1, rows)).round(2), draw.poisson(2, rows) + 1
    words = np.array(["gift", "urgent", "wrong size", "call first", "leave at the door"])
    first, second = draw.integers(len(words), size=(2, rows))
    odds = np.log(price) - 4 + np.sin(shop) + np.cos(item) / 2 + 1.5 * (first == 2)
    return pd.DataFrame(
        {
            "order_id": [f"A{number:08}" for number in range(rows)],
            "birthday": np.datetime64("1960-01-01") + draw.integers(15_000, size=rows),
            "shop": [f"shop {code}" for code in shop],
            "item": [f"i{code}" for code in item],
            "price": np.where(draw.random(rows) < 0.03, np.nan, price),
            "quantity": quantity,
            "express": draw.random(rows) < 0.2,
            "note": pd.Series(words[first]) + ", " + words[second],
            "returned": np.where(draw.logistic(size=rows) < odds, "yes", "no"),
        }
    )


def commands(folder: Path) -> Iterator[tuple[str, float]]:
    for name, words in {
        "--help": "run --help",
        "init": "init rows.csv --label returned --output t.toml",
        "run": "run t.toml",
        "run, nothing changed": "run t.toml",
        "predict": "predict t.toml rows.csv --output out.csv",
        "predict --explain": "predict t.toml few.csv --explain --output out.jsonl",
        "evaluate": "evaluate t.toml rows.csv",
        "monitor": "monitor t.toml rows.csv",
        "query": "query rows.csv",
        "schema": "schema t.toml",
        "runs": "runs t.toml",
        "report": "report t.toml",
        "compile": f"compile natality --sample --project example-1 --output job.json {_CLOUD}",
        "clean": "clean t.toml",
        "doctor": "doctor",
    }.items():
        command = [*TFXPRESS, *words.split(), *([_SQL] if name == "query" else [])]
        yield name, timed(command, cwd=folder).seconds


def calls(folder: Path, frame: pd.DataFrame) -> Iterator[tuple[str, float]]:
    task, place = folder / "t.toml", {"work_dir": folder / "tfxpress-work"}
    model = tfxpress.load(task, **place)
    timed_calls: dict[str, Callable[[], object]] = {
        "init": lambda: tfxpress.init(frame, label="returned", output=folder / "again.toml"),
        "load": lambda: tfxpress.load(task, **place),
        "predict": lambda: model.predict(frame),
        "predict, one row": lambda: model.predict(frame[:1]),
        "predict --explain": lambda: model.predict(frame[:_EXPLAINED_ROWS], explain=True),
        "evaluate": lambda: model.evaluate(frame),
        "monitor": lambda: tfxpress.monitor(task, frame, **place),
        "preprocess": lambda: tfxpress.preprocess(task, frame),
        "query": lambda: tfxpress.query(frame, _SQL),
        "runs": lambda: tfxpress.runs(task, **place),
        "trace": lambda: tfxpress.trace(task, **place),
    }
    for name, call in timed_calls.items():
        started = time.perf_counter()
        call()
        yield name, time.perf_counter() - started


def main() -> None:
    for rows in map(int, sys.argv[1:] or (2000, 500_000)):
        with tempfile.TemporaryDirectory() as name:
            folder, frame = Path(name), orders(rows)
            frame.to_csv(folder / "rows.csv", index=False)
            frame[:_EXPLAINED_ROWS].to_csv(folder / "few.csv", index=False)
            for kind, timings in (("command", commands(folder)), ("call", calls(folder, frame))):
                for operation, seconds in timings:
                    print(f"{rows:>9,} rows  {kind:<8}{operation:<22}{seconds:>7.2f} s", flush=True)


if __name__ == "__main__":
    main()
