"""Helpers that many tests share."""

import csv
import json
import random
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[2]
TFXPRESS = [sys.executable, "-c", "from runners.cli import main; main()"]

OWN_TASK = """
[source]
data = "own.csv"

[key]
column = "0id"

[label]
column = "plan"
type = "class"

[features]
crosses = [["région", "z"]]

[features.columns]
z = "number"
a = "number"
"price / unit" = "number"
"région" = "category"
"Is New" = "boolean"
joined = "date"
note = "text"

[evaluation]
slices = [["région"]]
"""


def shared(relative):
    """A file of real data that the project may not contain."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}, which may not be distributed with the project")
    return path


def tfxpress(*arguments, **options):
    """The command line, in a process of its own."""
    command = [*TFXPRESS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)


@dataclass
class Run:
    status: int
    result: dict
    messages: str

    @property
    def executed(self):
        return [step["name"] for step in self.result["steps"] if not step["cached"]]


@dataclass
class Trained:
    task: str
    work_dir: Path
    result: dict

    @property
    def root(self):
        return self.work_dir / Path(self.task).stem

    @property
    def model_dir(self):
        return self.root / "serving" / str(self.result["version"])

    def artifact(self, step, output):
        """The newest artifact of a step."""
        made = (self.root / "artifacts" / step / output).iterdir()
        return max(made, key=lambda folder: int(folder.name))

    def copy(self, folder):
        """A work directory that a test may change, with every step cached."""
        return Trained(self.task, shutil.copytree(self.work_dir, folder / "work"), self.result)


def write_own_task(folder, rows=1500):
    """A synthetic three-class table with awkward column names, and its task file."""
    generator = random.Random(0)
    with open(folder / "own.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["0id", "z", "a", "price / unit", "région", "Is New", "joined", "note", "plan"]
        )
        for row in range(rows):
            z, a = generator.uniform(-1, 1), generator.uniform(-1, 1)
            region = generator.choice(["NA", "02134", "Île"])
            plan = "gold" if region == "NA" else "basic" if z * a > 0 else "plus"
            price = "" if row % 10 == 0 else round(generator.lognormvariate(0, 1), 2)
            joined = f"2020-{generator.randint(1, 12):02}-{generator.randint(1, 28):02}"
            note = " ".join(generator.choices(["late", "paid", "called", "twice"], k=3))
            is_new = generator.random() < 0.5
            writer.writerow([2**53 + row, z, a, price, region, is_new, joined, note, plan])
    (folder / "own.toml").write_text(OWN_TASK, encoding="utf-8")
    return str(folder / "own.toml")


def run_task(folder, name):
    task = write_own_task(folder) if name == "own" else name
    done = tfxpress("run", task, "--work-dir", folder / "work", "--json")
    assert done.returncode == 0, done.stderr
    return {"task": task, "result": json.loads(done.stdout)}


def shared_by_workers(folder, name, make):
    record = folder / "made.json"
    with FileLock(f"{folder}.lock"):
        if not record.exists():
            folder.mkdir(exist_ok=True)
            record.write_text(json.dumps(make(folder, name)))
    return Trained(work_dir=folder / "work", **json.loads(record.read_text()))
