"""What the benchmarks share: synthetic data and whole-process timing."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

TFXPRESS = [str(Path(sys.executable).with_name("tfxpress"))]
ROOT = Path(__file__).parents[1]
# A child inherits its parent's peak memory, so a small process in between does the measuring.
_MEASURE = """
import os, sys
_, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[2], sys.argv[2:]), 0)
with open(sys.argv[1], "w") as file:
    file.write(str(usage.ru_maxrss))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_megabytes: float
    output: str


def timed(
    command: Sequence[object], timeout: float | None = None, status: int = 0, cwd: Path = ROOT
) -> Timing:
    """Wall time, and the peak resident memory of the largest process."""
    words = [str(word) for word in command]
    os.sync()  # Otherwise the metadata database waits for the input that was just written.
    with tempfile.NamedTemporaryFile("r") as memory:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-S", "-c", _MEASURE, memory.name, *words],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"NO_GCE_CHECK": "true"},
            cwd=cwd,
            start_new_session=True,
        )
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        seconds = time.perf_counter() - started
        if process.returncode != status:
            raise RuntimeError(f"{words} failed:\n{errors[-3000:]}")
        return Timing(seconds, int(memory.read()) / 1024, output)


def natality_csv(path: Path, rows: int) -> Path:
    """Synthetic births, shaped like the natality table."""
    generator = np.random.default_rng(0)
    is_male = generator.random(rows) < 0.51
    race = generator.choice(
        [1, 2, 3, 4, 7, 18, 28, 48], rows, p=[0.74, 0.16, 0.03, 0.03] + [0.01] * 4
    )
    age = generator.normal(27.4, 6.1, rows).clip(13, 50).round()
    plurality = generator.choice([1, 2, 3], rows, p=[0.967, 0.031, 0.002])
    weeks = (42 - generator.gamma(2, 1.6, rows) - 3 * (plurality - 1)).clip(20, 46).round()
    weight = 7.9 / (1 + np.exp((30 - weeks) / 3.2)) + 0.25 * is_male - 0.3 * (race == 2)
    weight += 0.015 * (age - 27) - 0.9 * (plurality - 1) + generator.normal(0, 1, rows)
    columns = {
        "weight_pounds": weight.clip(0.5, 14).round(6),
        "is_male": is_male,
        "mother_race": pa.array(race, mask=generator.random(rows) < 0.3),
        "mother_age": age,
        "plurality": plurality,
        "gestation_weeks": weeks,
    }
    return write_csv(path, pa.table(columns))


def write_csv(path: Path, table: pa.Table) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        # Arrow would quote the header, which stock CsvExampleGen does not understand.
        file.write(f"{','.join(table.column_names)}\n".encode())
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
    return path
