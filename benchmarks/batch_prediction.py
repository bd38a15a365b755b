"""`tfxpress predict` against stock CsvExampleGen and BulkInferrer, on synthetic births."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.common import TFXPRESS, Timing, natality_csv, timed
from benchmarks.prediction.setup import add_model_dir, natality_model

STOCK = [sys.executable, "-m", "benchmarks.prediction.stock_batch"]
FRAME = [sys.executable, "-m", "benchmarks.prediction.frame"]


def ours(model: Path, data: Path, rows: int) -> Timing:
    output = data.parent.with_suffix(".jsonl")
    command = ["predict", "natality", data, "--output", output, "--model-dir", model, "--json"]
    timing = timed([*TFXPRESS, *command])
    assert json.loads(timing.output)["rows"]["predicted"] == rows
    return timing


def in_memory(model: Path, data: Path) -> float:
    """Seconds that a loaded model takes for the same rows as a DataFrame."""
    return float(timed([*FRAME, model, data]).output)


def stock(model: Path, data: Path, folder: Path, workers: int) -> Timing:
    timed([*STOCK, "adapt", model, folder / "adapted" / "Format-Serving"])
    timing = timed([*STOCK, "run", folder / "adapted", data.parent, folder / "stock", workers])
    assert any(path.stat().st_size > 100 for path in folder.glob("stock/**/prediction_logs*"))
    return timing


def show(name: str, rows: int, timing: Timing) -> None:
    figures = f"{timing.seconds:>9.1f}{rows / timing.seconds:>10,.0f}{timing.peak_megabytes:>9,.0f}"
    print(f"{name:<30}{rows:>12,}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--scale", type=int, default=10, help="for the memory run; 1 skips it")
    parser.add_argument("--stock-workers", type=int, default=os.cpu_count())
    add_model_dir(parser)
    arguments = parser.parse_args()
    rows, many = arguments.rows, arguments.rows * arguments.scale
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = natality_model(arguments, folder)
        data = natality_csv(folder / "small" / "births.csv", rows)
        print(f"{'Whole process':<30}{'rows':>12}{'seconds':>9}{'rows/s':>10}{'peak MB':>9}")
        show("tfxpress predict", rows, fast := ours(model, data, rows))
        seconds = in_memory(model, data)
        print(f"{'model.predict alone':<30}{rows:>12,}{seconds:>9.1f}{rows / seconds:>10,.0f}")
        if many > rows:
            # Repeated, not generated: a child's peak memory starts from its parent's.
            header, _, body = data.read_bytes().partition(b"\n")
            large = folder / "large" / "births.csv"
            large.parent.mkdir()
            with large.open("wb") as file:
                file.writelines([header + b"\n", *[body] * arguments.scale])
            show("tfxpress predict", many, ours(model, large, many))
        slow = stock(model, data, folder, arguments.stock_workers)
        show(f"stock, {arguments.stock_workers} worker(s)", rows, slow)
    print(f"Speed-up: {slow.seconds / fast.seconds:.1f}x")


if __name__ == "__main__":
    main()
