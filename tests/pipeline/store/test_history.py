"""`runs`, `report`, `rollback` and `clean`."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from ml_metadata import MetadataStore
from tfx.orchestration.metadata import sqlite_metadata_connection_config

from components.artifacts import versions
from components.artifacts.publishing import publish
from runners.cli import run_command
from tests.fakes import storage
from tests.support.reports import command
from tests.support.runs import tfxpress
from tfxpress import keeping, running


@pytest.fixture(scope="module")
def two_runs(trained, tmp_path_factory):
    """Version 1 is trained. Version 2 is not, and was let past the gate by hand."""
    work = trained("natality").copy(tmp_path_factory.mktemp("two-runs"))
    untrained = ["--set", "train.max_steps=0", "--work-dir", str(work.work_dir)]
    assert run_command(["run", "natality", *untrained]) == 3
    model = work.artifact("Trainer", "model") / "Format-Serving"
    provenance = versions.read_provenance(str(work.model_dir)).model_copy(
        update={"run_id": "by-hand", "recipe": "another"}
    )
    records = {
        versions.PROVENANCE_FILE: provenance.model_dump_json().encode(),
        versions.STATISTICS_FILE: (work.model_dir / versions.STATISTICS_FILE).read_bytes(),
    }
    publish(str(model), str(work.root / "serving"), records)
    return work


@pytest.fixture
def work(two_runs, tmp_path):
    return two_runs.copy(tmp_path)


@pytest.fixture
def cli(work, capfd):
    return lambda name, *more: command(capfd, name, "natality", *more, "--work-dir", work.work_dir)


def push_again(work, version):
    serving = work.root / "serving"
    return publish(str(serving / str(version)), str(serving), {})


def restored_from(work):
    served = versions.served_dir(str(work.root / "serving"))
    return versions.read_provenance(served).restored_from


def files(folder):
    return {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}


@pytest.mark.end_to_end
def test_runs_and_versions_are_listed_under_the_ids_that_mlmd_has(work, cli):
    first, second = json.loads(cli("runs", "--json").out)["runs"]
    assert (first["id"], first["metrics"]) == (work.result["run"], work.result["metrics"])
    listed = cli("runs").out
    assert re.search(
        rf"{first['id']} +pushed \(1\) +\w+ +1,450 +{first['metrics']['rmse']:.3f}", listed
    )
    assert re.search(rf"{second['id']} +refused", listed)
    assert re.search(r"2 \(served\) +by-hand", listed)
    store = MetadataStore(sqlite_metadata_connection_config(str(work.root / "metadata.sqlite")))
    contexts = store.get_contexts_by_type("pipeline_run")
    assert sorted(context.name for context in contexts) == [first["id"], second["id"]]
    assert len(store.get_executions_by_context(contexts[0].id)) == len(work.result["steps"])


def test_a_comparison_shows_only_the_settings_that_differ(work, cli):
    compared = cli("runs", work.result["run"][-11:], "latest").out
    assert re.search(r"train\.max_steps +\(default\) +0\n", compared)
    assert "failed 'beats the constant baseline'" in compared
    assert "label.column" not in compared and "code of" not in compared
    assert re.search(r"label\.column +weight_pounds", cli("runs", "latest").out)


def test_a_version_is_traced_to_its_data_code_and_settings(work, cli):
    trace = json.loads(cli("runs", "--version", 1, "--json").out)
    assert trace["provenance"]["data"].endswith("sample.csv")
    assert "def preprocess_fn" in trace["settings"]["module"]["files"]["births.py"]
    assert any("Trainer/model/" in path for path in trace["artifacts"])
    assert all(Path(path).is_relative_to(work.root) for path in trace["artifacts"])
    assert re.search(r"Trainer +code [0-9a-f]{16}", cli("runs", "--version", 1).out)


@pytest.mark.parametrize("fault", [os.remove, lambda path: path.write_bytes(b"junk" * 4096)])
def test_versions_and_reports_outlive_the_database(work, cli, fault):
    latest = cli("report").out
    fault(work.root / "metadata.sqlite")
    traced = cli("runs", "--version", 1)
    assert traced.status == 0
    assert f"{work.result['run']} (no longer in the database)" in traced.out
    assert "sample.csv" in traced.out and "weight_pounds" in traced.out
    assert "2 (served)" in cli("runs").out
    assert cli("report").out == latest


def test_report_prints_the_path_and_opens_no_browser_in_a_pipe(work, cli, monkeypatch):
    monkeypatch.setattr("webbrowser.open", pytest.fail)
    assert "Refused by the gate" in Path(cli("report").out.strip()).read_text()
    assert (
        "Accepted as version 1" in Path(cli("report", work.result["run"]).out.strip()).read_text()
    )


def test_a_failed_run_is_listed_and_has_no_report(work, cli, run, tmp_path):
    (tmp_path / "bad.csv").write_text(
        "weight_pounds,is_male,mother_race,mother_age,plurality,gestation_weeks\n7,true,1,x,1,40\n"
    )
    assert run("natality", work.work_dir, "--data", tmp_path / "bad.csv").status == 2
    assert re.search(r"result +failed\nwhy +an error in \w+Gen", cli("runs", "latest").out)
    assert "has no report" in cli("report", "latest").err
    earlier = cli("report")
    assert "This is an earlier one" in earlier.err and Path(earlier.out.strip()).exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["runs", "nothing"], "There is no run 'nothing'"),
        (["runs", "-"], "matches 2 runs"),
        (["runs", "--version", "9"], "There is no version 9. The latest are 1, 2."),
        (["report", "../../elsewhere"], "There is no run"),
        (["rollback", "--to", "2"], "is the one being served"),
        (["rollback", "--to", "9"], "There is no version 9"),
        (["clean", "--keep", "0"], "at least 1"),
    ],
)
def test_mistakes_are_named_and_change_nothing(work, cli, arguments, message):
    before = files(work.root)
    done = cli(*arguments)
    assert done.status == 2 and message in done.err
    assert files(work.root) == before


@pytest.mark.parametrize(
    ("name", "status"), [("runs", 0), ("report", 2), ("rollback", 2), ("clean", 2)]
)
def test_a_misspelt_work_directory_is_not_created(tmp_path, capfd, name, status):
    assert command(capfd, name, "natality", "--work-dir", tmp_path / "typo").status == status
    assert not (tmp_path / "typo").exists()


def test_history_is_read_during_a_run_but_nothing_is_changed(work, cli):
    with FileLock(work.root / "lock"):
        assert [cli(name).status for name in ("runs", "report")] == [0, 0]
        for name in ("rollback", "clean"):
            assert "Another run is using" in cli(name).err


def test_later_runs_are_gated_against_the_restored_version(work, cli, run):
    assert "Version 3 is now served: a copy of version 1" in cli("rollback").out
    assert versions.model_id(str(work.root / "serving/3")) == versions.model_id(str(work.model_dir))
    # It equals version 2, and would pass this check against that.
    later = run("natality", work.work_dir, "--set", "train.max_steps=0")
    passed = {check["name"]: check["passed"] for check in later.result["checks"]}
    assert passed["no worse than the served model"] is False
    assert later.result["served_version"] == 3 and "Trainer" not in later.executed


def test_rollbacks_go_further_back_and_never_return_to_an_undone_push(work, cli):
    push_again(work, 2)
    assert (cli("rollback").status, restored_from(work)) == (0, 2)
    assert push_again(work, 1) == 5
    assert (cli("rollback").status, restored_from(work)) == (0, 4)
    assert (cli("rollback").status, restored_from(work)) == (0, 1)
    assert "No working version was served before version 7" in cli("rollback").err
    assert (cli("rollback", "--to", 3).status, restored_from(work)) == (0, 3)


@pytest.mark.parametrize("name", ["saved_model.pb", "assets.extra"])
def test_a_damaged_served_version_is_rolled_back(work, cli, name):
    path = work.root / "serving/2" / name
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert (
        "Version 3 is now served: a copy of version 1, in place of version 2" in cli("rollback").out
    )


@pytest.mark.parametrize("name", ["saved_model.pb", versions.STATISTICS_FILE])
def test_a_damaged_version_is_never_restored(work, cli, name):
    push_again(work, 2)
    (work.root / "serving/2" / name).write_bytes(b"")
    refused = cli("rollback", "--to", 2)
    assert refused.status == 2 and "damaged" in refused.err
    assert versions.list_versions(str(work.root / "serving")) == [1, 2, 3]
    assert "Version 2 is damaged" in cli("rollback").err
    assert restored_from(work) == 1


def test_rollback_on_cloud_storage(work, monkeypatch, tmp_path):
    with storage.running(monkeypatch, tmp_path) as bucket:
        for path in files(work.root / "serving"):
            bucket.put(path.relative_to(work.root).as_posix(), path.read_bytes())
        bucket.put("serving/3/assets.extra/card.json", b"a killed push")
        done = tfxpress("rollback", "natality", "--serving-dir", f"gs://{storage.BUCKET}/serving/")
    assert "Version 4 is now served: a copy of version 1, in place of version 2" in done.stdout
    for path in files(work.model_dir):
        name = path.relative_to(work.model_dir).as_posix()
        same = bucket.objects[f"serving/4/{name}"] == path.read_bytes()
        assert same == (name not in (versions.PROVENANCE_FILE, versions.CHECKSUMS_FILE))


def test_clean_frees_old_artifacts_and_keeps_versions_reports_and_the_cache(work, cli, run):
    old_model = min((work.root / "artifacts/Trainer/model").iterdir(), key=lambda p: int(p.name))
    leftovers = [work.root / ".pushing-abcd1234/model/x"]
    for path in leftovers:
        path.parent.mkdir(parents=True)
        path.write_text("half")
    starting = work.root / "logs/20990101-000000-abcd.log"
    starting.write_text("")
    old_log = work.root / "logs" / f"{work.result['run']}.log"
    os.utime(old_log, (0, 0))
    before = files(work.root)
    assert str(old_model.relative_to(work.root)) in cli("clean", "--dry-run").out
    assert str(old_model.relative_to(work.root)) not in cli("clean", "--dry-run", "--keep", 2).out
    assert files(work.root) == before

    assert "Freed" in cli("clean").out
    assert not any(path.exists() for path in (old_model, old_log, *leftovers))
    removed = {path.relative_to(work.root).parts[0] for path in before.keys() - files(work.root)}
    assert removed == {"artifacts", "logs", ".pushing-abcd1234"} and starting.exists()
    again = run("natality", work.work_dir, "--set", "train.max_steps=0")
    assert not {"BigQueryExampleGen", "Transform", "Trainer"} & set(again.executed)


def test_clean_keeps_the_run_behind_the_served_version_cached(work, cli, run):
    shutil.rmtree(work.root / "serving/2")
    assert cli("clean").status == 0
    assert run("natality", work.work_dir).executed == []


def test_clean_removes_nothing_when_it_cannot_read_the_database(work, cli):
    (work.root / "metadata.sqlite").write_bytes(b"junk" * 4096)
    before = files(work.root)
    assert "cannot be read" in cli("clean").err
    assert files(work.root) == before


@pytest.mark.parametrize("database", ["kept", "lost"])
def test_neither_run_nor_clean_removes_what_someone_else_put_there(
    work, cli, run, tmp_path, database
):
    outside = tmp_path / "outside"
    outside.mkdir()
    old_model = min((work.root / "artifacts/Trainer/model").iterdir(), key=lambda p: int(p.name))
    mine = [
        outside / "notes.txt",
        old_model / "Format-Serving/notes.txt",
        work.root / "artifacts/notes.txt",
        work.root / "artifacts/thesis/chapters/1/draft.txt",
        work.root / "logs/mine.log",
        work.root / ".pushing-mine/notes.txt",
        # Where later executions of a step that fails would write.
        *(work.root / f"artifacts/StatisticsGen/statistics/{n}/a.txt" for n in range(1, 60)),
    ]
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        os.utime(path, (0, 0))
    links = [old_model / "link", old_model.parent / "98"]
    for link in links:
        link.symlink_to(outside)
    if database == "lost":
        (work.root / "metadata.sqlite").unlink()
    (tmp_path / "bad.csv").write_text(
        "weight_pounds,is_male,mother_race,mother_age,plurality,gestation_weeks\n7,true,1,x,1,40\n"
    )
    assert run("natality", work.work_dir, "--data", tmp_path / "bad.csv").status == 2
    assert cli("clean").status == 0
    assert not (old_model / "Format-Serving/saved_model.pb").exists()
    assert {path.read_text() for path in mine} == {"mine"}
    assert all(link.is_symlink() for link in links)


def test_a_damaged_served_version_stops_a_run_that_is_all_cached(trained, run, tmp_path):
    copy = trained("natality").copy(tmp_path)
    (copy.model_dir / "saved_model.pb").unlink()
    refused = run("natality", copy.work_dir)
    assert refused.status == 2 and "saved_model.pb is missing" in refused.messages
    replaced = run("natality", copy.work_dir, "--replace-served")
    assert replaced.result["version"] == 2 and "Trainer" not in replaced.executed


def test_a_model_that_was_not_to_be_pushed_is_pushed_later_without_training(trained, run, tmp_path):
    copy = trained("natality").copy(tmp_path)
    shutil.rmtree(copy.root / "serving")
    tried = running.run("natality", work_dir=copy.work_dir, push=False)
    assert (tried.status, tried.pushed, tried.version) == ("accepted", False, None)
    assert not (copy.root / "serving").exists()
    assert run("natality", copy.work_dir, "--set", "train.max_steps=0").status == 3
    assert keeping.clean("natality", work_dir=copy.work_dir)
    later = run("natality", copy.work_dir)
    assert (later.result["version"], later.executed) == (1, ["Pusher", "Report"])
    listed = keeping.runs("natality", work_dir=copy.work_dir).runs
    assert [record.status for record in listed[1:]] == ["accepted", "refused", "pushed"]
