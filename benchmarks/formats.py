"""Seconds, and CPU seconds, to read the same synthetic rows from each format, beside CSV.

python -m benchmarks.formats [--rows 200000] [--only NAME ...]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from components.sources import open_source
from modules.task import Task

_KINDS = {
    **dict.fromkeys(("price", "count", "score"), "number"),
    "region": "category",
    "member": "boolean",
    "day": "date",
}


def _table(rows: int) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    days = np.datetime64("2020-01-01") + generator.integers(0, 1500, rows)
    return pd.DataFrame(
        {
            "key": np.arange(rows),
            "price": generator.lognormal(3, 1, rows).round(2),
            "count": generator.integers(0, 100, rows),
            "score": generator.normal(size=rows).round(4),
            "region": generator.choice(["north", "south", "east", "west"], rows),
            "member": generator.random(rows) < 0.5,
            "day": days.astype(str),
            "y": generator.normal(size=rows).round(3),
        }
    )


def _csv(table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path, index=False)


def _zstd(table: pd.DataFrame, path: Path) -> None:
    path.write_bytes(pa.compress(table.to_csv(index=False).encode(), "zstd", asbytes=True))


def _sparse_json(table: pd.DataFrame, path: Path) -> None:
    """Objects whose keys differ."""
    path.write_text(table.to_json(orient="records", lines=True).replace('"count":7,', ""))


def _aligned(table: pd.DataFrame, path: Path) -> None:
    np.savetxt(path, table.to_numpy(), "%10s", header=" ".join(table), comments="")


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    **dict.fromkeys(("a.csv", "a.csv.gz", "a.csv.zip", "a.csv.bz2", "a.csv.xz"), _csv),
    "a.csv.zst": _zstd,
    "aligned.data": _aligned,
    "r.txt": lambda table, path: table.to_csv(path, sep=" ", quoting=2, index_label=False),
    "a.parquet": pd.DataFrame.to_parquet,
    "hive": lambda table, path: table.to_parquet(path, partition_cols=["region"]),
    "a.feather": pd.DataFrame.to_feather,
    "a.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "sparse.jsonl": _sparse_json,
    "array.json": lambda table, path: table.to_json(path, orient="records"),
    "split.json": lambda table, path: table.to_json(path, orient="split"),
    "index.json": lambda table, path: table.to_json(path, orient="index"),
    "table.json": lambda table, path: table.to_json(path, orient="table"),
    "columns.json": pd.DataFrame.to_json,
    "a.xlsx": lambda table, path: table.to_excel(path, index=False),
}


def _seconds(path: Path, rows: int) -> tuple[float, float]:
    label, features = {"column": "y", "type": "number"}, {"columns": _KINDS}
    task = Task.model_validate({"name": "formats", "label": label, "features": features})
    wall, cpu = time.perf_counter(), time.process_time()
    read = sum(chunk.rows.num_rows for chunk in open_source(task, str(path), "training").chunks())
    if read != rows:
        raise RuntimeError(f"{path.name} gave {read:,} of {rows:,} rows")
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--only", nargs="+", choices=list(_WRITERS), default=list(_WRITERS))
    arguments = parser.parse_args()
    table, seconds = _table(arguments.rows), {}
    with tempfile.TemporaryDirectory() as folder:
        for name in dict.fromkeys(["a.csv", *arguments.only]):
            path = Path(folder, name)
            _WRITERS[name](table, path)
            seconds[name] = min(_seconds(path, len(table)) for _ in range(2))
            pairs = zip(("wall", "CPU"), seconds[name], seconds["a.csv"], strict=True)
            shown = (f"{what} {own:6.2f} s,{own / csv:5.1f} times CSV" for what, own, csv in pairs)
            print(f"{name:14}", *shown, sep="  ", flush=True)


if __name__ == "__main__":
    main()
