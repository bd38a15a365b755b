"""Records a second from SDF to features, on one core and on all, and a whole run's time.

    python -m benchmarks.sdf_parsing [--molecules 125000] [--no-run]

The input repeats ../shared/data/molecules.sdf.gz (real PubChem records), or without it the computed
sample, whose records are less than half as long. Each copy gets a key of its own.
"""

import argparse
import gzip
import itertools
import json
import re
import resource
import tempfile
import time
from pathlib import Path
from unittest import mock

from benchmarks.common import ROOT, TFXPRESS, timed
from components.sources import open_source
from components.sources.sdf import source as sdf
from components.sources.sdf.files import record_texts
from modules.molecules.workers import usable_cores
from modules.task.loading import load_task

FILES = 5
PUBCHEM = ROOT.parent / "shared" / "data" / "molecules.sdf.gz"
_KEY = re.compile(r"(<(?:PUBCHEM_COMPOUND_CID|ID)>\n).*")


def write_files(original: str, folder: Path, molecules: int, suffix: str) -> Path:
    records = itertools.cycle(list(record_texts(original)))
    folder.mkdir()
    for place in range(FILES):
        keys = range(place, molecules, FILES)
        content = "".join(_KEY.sub(rf"\g<1>{key}", next(records), 1) for key in keys).encode()
        (folder / f"{place}{suffix}").write_bytes(
            gzip.compress(content, 6) if suffix.endswith(".gz") else content
        )
    return folder


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def parsing(folder: Path, cores: int, *settings: str) -> dict[str, float]:
    source = open_source(load_task("molecules", settings), str(folder), "training")
    started, cpu = time.perf_counter(), cpu_seconds()
    with mock.patch.object(sdf, "usable_cores", lambda: cores):
        records = sum(chunk.rows.num_rows for chunk in source.chunks())
    seconds = time.perf_counter() - started
    return {
        "seconds": round(seconds, 2),
        "records_per_second": round(records / seconds),
        "records_per_cpu_second": round(records / (cpu_seconds() - cpu)),
    }


def run_seconds(work_dir: Path, *arguments: object) -> float:
    return round(
        timed([*TFXPRESS, "run", "molecules", "--work-dir", work_dir, *arguments]).seconds, 1
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--molecules", type=int, default=125_000)
    parser.add_argument("--no-run", action="store_true", help="time the parsing alone")
    arguments = parser.parse_args()
    original = str(PUBCHEM if PUBCHEM.exists() else load_task("molecules").source.sample)
    cores = usable_cores()
    results: dict[str, object] = {"repeated": Path(original).name, "cores": cores}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        plain = write_files(original, folder / "plain", arguments.molecules, ".sdf")
        zipped = write_files(original, folder / "gzip", arguments.molecules, ".sdf.gz")
        for data in (plain, zipped):
            results[f"{data.name}, one core"] = parsing(data, 1)
            results[f"{data.name}, all cores"] = parsing(data, cores)
        results["gzip, all cores, structure"] = parsing(zipped, cores, "features.set=structure")
        if not arguments.no_run:
            results["run on the sample, seconds"] = run_seconds(folder / "sample-work")
            results["run on the gzip files, seconds"] = run_seconds(
                folder / "work", "--data", zipped
            )
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
