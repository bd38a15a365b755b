"""The timed jobs. Their rows are synthetic, but for the molecules, which are repeated."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import sdf_parsing
from benchmarks.common import ROOT, natality_csv, write_csv
from components.sources import open_source
from modules.task.loading import load_task


@dataclass(frozen=True)
class Job:
    task: str
    data: Path
    # The same rows, where stock TFX needs them prepared.
    stock_data: Path


@dataclass(frozen=True)
class Workload:
    rows: int
    make: Callable[[Path, int], Job]
    rival: Literal["stock", "0.1.0", "CatBoost"] | None = None
    # How many times as long the rival should take.
    target: float | None = None
    # None is default training.
    steps: int | None = None


def natality(folder: Path, rows: int) -> Job:
    data = natality_csv(folder / "data" / "births.csv", rows).parent
    return Job("natality", data, data)


def molecules(folder: Path, rows: int) -> Job:
    original = _real_or_sample("molecules", "molecules.sdf.gz")
    data = sdf_parsing.write_files(original, folder / "data", rows, ".sdf")
    return Job("molecules", data, data)


def inspections(folder: Path, rows: int) -> Job:
    """Each joins real violations, drawn from the inspections of one result. A twentieth of the
    results are then swapped. Stock TFX is spared the label rule, and line breaks inside fields.
    """
    original = _real_or_sample("inspections", "inspections.csv.gz")
    chunks = open_source(load_task("inspections"), original, "training").chunks()
    table = pa.Table.from_batches(chunk.rows for chunk in chunks)
    table = table.select(["result", "violations"]).drop_null()
    items = pc.split_pattern(pc.replace_substring_regex(table["violations"], r"[\r\n]+", " "), "|")
    items, draw = items.combine_chunks(), np.random.default_rng(0)
    real_failed = pc.equal(table["result"], "Fail").to_numpy()
    like = draw.integers(len(items), size=rows)
    sizes = pc.list_value_length(items).to_numpy()[like]
    of_failed = real_failed[pc.list_parent_indices(items).to_numpy()]
    pools = [draw.choice(np.flatnonzero(of_failed == side), sizes.sum()) for side in (True, False)]
    chosen = items.flatten().take(np.where(np.repeat(real_failed[like], sizes), *pools))
    text = pc.binary_join(pa.ListArray.from_arrays(np.append(0, sizes.cumsum()), chosen), "|")
    failed = (real_failed[like] ^ (draw.random(rows) < 0.05)).astype(np.int8)
    results = np.array(["Pass", "Fail"])[failed]
    ours = pa.table({"id": np.arange(rows), "results": results, "violations": text})
    return Job(
        "inspections",
        write_csv(folder / "data" / "rows.csv", ours).parent,
        write_csv(
            folder / "stock-data" / "rows.csv", pa.table({"result": failed, "violations": text})
        ).parent,
    )


def wide(folder: Path, rows: int, count: int = 200) -> Job:
    """A fifth of the columns are categories."""
    generator = np.random.default_rng(0)
    numbers = generator.normal(size=(count * 4 // 5, rows))
    codes = generator.integers(10, size=(count // 5, rows))
    label = numbers[:10].sum(axis=0) + numbers[10] * numbers[11] + (codes[:5] < 3).sum(axis=0)
    columns = {f"n{index}": values.round(4) for index, values in enumerate(numbers)}
    columns |= {f"c{index}": _words(values) for index, values in enumerate(codes)}
    return _own_table(folder, columns, label + generator.normal(size=rows))


def categories(folder: Path, rows: int) -> Job:
    """One column has a distinct value in every row."""
    generator = np.random.default_rng(0)
    number, group = generator.normal(size=rows), generator.integers(1000, size=rows)
    columns = {
        "n": number.round(4),
        "group": _words(group),
        "item": _words(generator.permutation(rows)),
    }
    return _own_table(folder, columns, number + np.sin(group) + generator.normal(size=rows))


def mixed_table(rows: int, seed: int) -> pa.Table:
    """20 numbers, 8 categories and 2 flags. The label's noise has a deviation of 1."""
    truth, draw = np.random.default_rng(7), np.random.default_rng(seed)
    n = draw.normal(size=(20, rows))
    levels = (3, 5, 8, 12, 40, 200, 1000, 5000)
    codes = [(size * draw.random(rows) ** 2).astype(int) for size in levels]
    effects = [truth.normal(size=size)[code] for size, code in zip(levels, codes, strict=True)]
    flags = draw.random((2, rows)) < [[0.5], [0.1]]
    label = n[0] + np.sin(2 * n[1]) + n[2] * n[3] + 1.5 * (n[4] > 0.7) * (n[5] < 0) + np.abs(n[6])
    label += np.floor(1.5 * n[12]) % 2 + 0.5 * n[16] * flags[0] + flags[1] + 0.2 * n[7:10].sum(0)
    label += (
        0.4 * np.sum(effects[2:], axis=0) + 0.6 * effects[0] * n[10] + 0.4 * effects[1] * effects[4]
    )
    shown = [*n[:12].round(4), *np.exp(n[12:16] + 3).round(2), *(n[16:] * 10 + 50).round()]
    columns = {
        f"n{at}": pa.array(values, mask=draw.random(rows) < 0.05 * (at % 5 == 4))
        for at, values in enumerate(shown)
    }
    columns |= {f"c{at}": _words(code) for at, code in enumerate(codes)}
    columns |= {f"f{at}": values for at, values in enumerate(flags)}
    return pa.table(columns | {"y": (label + draw.normal(size=rows)).round(4)})


def mixed(folder: Path, rows: int) -> Job:
    table = mixed_table(rows, seed=0)
    features = {name: table[name] for name in table.column_names[:-1]}
    return _own_table(folder, features, table["y"].to_numpy())


def columns(folder: Path, rows: int) -> Job:
    return wide(folder, rows, count=2000)


def small_files(folder: Path, rows: int) -> Job:
    """Of 200 births each."""
    header, *lines = natality_csv(folder / "births.csv", rows).read_text().splitlines(keepends=True)
    (data := folder / "data").mkdir()
    for start in range(0, rows, 200):
        (data / f"{start:07}.csv").write_text("".join([header, *lines[start : start + 200]]))
    return Job("natality", data, data)


WORKLOADS = {
    "natality": Workload(1_000_000, natality, "stock", 15, steps=1300),
    "natality-4m": Workload(4_000_000, natality, "stock", 40, steps=1300),
    "natality-default": Workload(1_000_000, natality),
    "natality-10m": Workload(10_000_000, natality, "0.1.0", 3),
    "mixed": Workload(2_000_000, mixed, "CatBoost", 1),
    "columns": Workload(500, columns, "0.1.0", 3),
    "small-files": Workload(1_000_000, small_files, "0.1.0", 3),
    "inspections": Workload(200_000, inspections, "0.1.0", 1.5),
}
# These run only when they are named.
FURTHER_WORKLOADS = {
    "natality-small": Workload(10_000, natality, "stock", 2.5, steps=1300),
    "molecules": Workload(125_000, molecules, "stock", 3, steps=1000),
    "text": Workload(200_000, inspections, "stock", 3, steps=300),
    "wide": Workload(50_000, wide, "stock", 3, steps=300),
    "categories": Workload(1_000_000, categories, "stock", 3, steps=1300),
}


def _real_or_sample(task: str, name: str) -> str:
    real = ROOT.parent / "shared" / "data" / name
    return str(real if real.exists() else load_task(task).source.sample)


def _words(codes: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise("v", pa.array(codes).cast(pa.string()), "")


def _own_table(folder: Path, columns: dict, label: np.ndarray) -> Job:
    data = write_csv(folder / "data" / "rows.csv", pa.table(columns | {"y": label.round(4)})).parent
    kinds = {name: {"n": "number", "f": "boolean"}.get(name[0], "category") for name in columns}
    features = "".join(f'{name} = "{kind}"\n' for name, kind in kinds.items())
    task = folder / "table.toml"
    task.write_text(f'[label]\ncolumn = "y"\ntype = "number"\n[features.columns]\n{features}')
    return Job(str(task), data, data)
