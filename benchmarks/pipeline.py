"""tfxpress against stock TFX, release 0.1.0 and CatBoost: whole processes, one after the other.

    python -m benchmarks.pipeline [NAME ...] [--scale 0.01] [--output results.json]

A run of under two minutes is made three times, and the median counts.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.common import ROOT, TFXPRESS, Timing, timed
from benchmarks.workloads import FURTHER_WORKLOADS, WORKLOADS, Workload

IMPORT_TFX = "import os, tfx.components, tfx.orchestration.local.local_dag_runner; os._exit(0)"
RELEASED_COMMIT = "6dc7edc"
REPEATS, LONG_SECONDS = 3, 120


def median(run: Callable[[Path], Timing], work_dir: Path) -> dict[str, Any]:
    """Each run has an empty work directory, and no schema from an earlier one."""
    timings: list[Timing] = []
    while len(timings) < (1 if timings and timings[0].seconds > LONG_SECONDS else REPEATS):
        shutil.rmtree(work_dir, ignore_errors=True)
        for schema in work_dir.parent.glob("*.pbtxt"):
            schema.unlink()
        timings.append(run(work_dir))
    middle = sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]
    told = json.loads(middle.output.splitlines()[-1])
    metrics = told.get("metrics", {})
    return {
        # CatBoost tells the time of its fit alone.
        "seconds": round(told.get("fit_seconds", middle.seconds), 1),
        "runs": [round(timing.seconds, 1) for timing in timings],
        "peak_megabytes": round(max(timing.peak_megabytes for timing in timings)),
        "metrics": {name: metrics[name] for name in ("rmse", "auc") if name in metrics},
        "steps": {step["name"]: step["seconds"] for step in told.get("steps", [])},
    }


def side_by_side(workload: Workload, folder: Path, scale: float) -> dict[str, Any]:
    rows, steps = round(workload.rows * scale), workload.steps
    job = workload.make(folder, rows)
    fixed = ["--set", f"train.max_steps={steps}", "--set", "train.batch_size=512"] * bool(steps)
    words = ["run", job.task, "--data", job.data, "--json", *fixed, "--work-dir"]
    own = median(lambda work: timed([*TFXPRESS, *words, work]), folder / "ours")
    if workload.rival is None:
        return {"rows": rows, "tfxpress": own}
    command: list[object] = [sys.executable]
    if workload.rival == "0.1.0":
        command += ["-c", "from runners.cli import main; main()", *words]
    elif workload.rival == "CatBoost":
        command += ["-m", "benchmarks.catboost_fit", folder / "ours"]
    else:
        # A second Beam process pays for its start only on a large table.
        command += ["-m", "benchmarks.stock.run", job.task, "--data", job.stock_data, *fixed]
        command += ["--rows", rows, "--processes", 1 + (rows > 20_000), "--work-dir"]
    cwd = _released(folder / "released") if workload.rival == "0.1.0" else ROOT
    rival = median(lambda work: timed([*command, work], cwd=cwd), folder / "rival")
    ratio = round(rival["seconds"] / own["seconds"], 1)
    return {
        "rows": rows,
        "tfxpress": own,
        "rival": {"name": workload.rival, **rival},
        "ratio": ratio,
        "target": workload.target,
    }


def _released(folder: Path) -> Path:
    archive = folder.with_suffix(".tar")
    subprocess.run(["git", "archive", "--output", archive, RELEASED_COMMIT], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, folder)
    return folder


def main() -> None:
    known = WORKLOADS | FURTHER_WORKLOADS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    parser.add_argument("--scale", type=float, default=1.0, help="of the number of rows")
    parser.add_argument("--output", type=Path, help="a JSON file, kept by TFX release and name")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    timed([sys.executable, "-c", IMPORT_TFX])  # So that neither side reads the libraries from disk.
    for name in arguments.names or WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            result = side_by_side(known[name], Path(folder), arguments.scale)
        print(name, json.dumps(result), flush=True)
        if output := arguments.output:
            results = json.loads(output.read_text()) if output.exists() else {}
            results.setdefault(f"TFX {version('tfx')}", {})[name] = result
            output.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
