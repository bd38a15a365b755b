"""What a released tfxpress stored opens, whole. scripts/keep_release.py made the archives."""

import importlib.metadata
import json
import statistics
import tarfile
from pathlib import Path

import pytest

from tests.support.prediction import json_lines, roughly
from tests.support.reports import command
from tests.support.runs import ROOT

pytestmark = pytest.mark.end_to_end

TFX = importlib.metadata.version("tfx").rpartition(".")[0]
INPUTS = {
    "regression.toml": "houses.csv",
    "text.toml": "tickets.csv",
    "module.toml": "houses.csv",
    "molecules": "molecules.sdf.gz",
}


def holds(now, then):
    """Later releases may add fields, and change none."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("task", INPUTS)
@pytest.mark.parametrize(
    "archive",
    sorted((ROOT / "tests/released").glob(f"*-tfx-{TFX}.tar.xz")),
    ids=lambda path: path.name.partition("-")[0],
)
def test_a_released_work_directory_opens(archive, task, tmp_path, monkeypatch, capfd, run):
    with tarfile.open(archive) as kept:
        kept.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    name = task.removesuffix(".toml")

    def assert_predicts_as(version, served_as):
        done = command(capfd, "predict", task, INPUTS[task], "--output", "now.jsonl")
        assert done.status == 0, done.err
        then = json_lines(Path(f"expected/{name}-{version}.jsonl").read_text())
        scale = statistics.median(abs(row.get("energy", 1)) for row in then)
        assert json_lines(Path("now.jsonl").read_text()) == [
            roughly(row | {"model_version": served_as}, scale) for row in then
        ]

    assert_predicts_as(2, served_as=2)
    listed = json.loads(Path(f"expected/{name}-runs.json").read_text())
    assert holds(json.loads(command(capfd, "runs", task, "--json").out), listed)
    for past in listed["runs"]:
        page = Path(command(capfd, "report", task, past["id"]).out.strip())
        assert past["id"] in page.read_text()

    worse = run(task, "tfxpress-work", "--set", "train.max_steps=3")
    assert worse.status == 3
    assert "FAIL  no worse than the served model" in worse.messages

    assert command(capfd, "rollback", task).status == 0
    assert_predicts_as(1, served_as=3)
    fresh = run(task, "tfxpress-work")
    (check,) = (c for c in fresh.result["checks"] if c["name"] == "no worse than the served model")
    recorded = listed["versions"][0]["provenance"]["metrics"][check["metric"]]
    assert f"its {recorded:.4g}," in check["basis"]
    assert fresh.result["served_version"] == (4 if check["value"] <= recorded else 3)
