"""`tfxpress fetch`, against publishers on loopback."""

import pyarrow.csv
import pytest

from components.sources.table.source import TableSource
from modules.task.loading import load_task
from pipeline.authoring.downloads import DOWNLOADS, chicago, pubchem, web
from runners.cli import run_command
from tests.fakes import bigquery as fake_bigquery
from tests.fakes.publishers import INSPECTIONS, SDF_FILES, publishers
from tests.support.runs import write_own_task
from tests.support.tables import read_source
from tfxpress.authoring import fetch


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(web, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr(web, "TRIES", 4)
    monkeypatch.setattr(chicago, "PAGE_ROWS", 10)
    with publishers() as running:
        monkeypatch.setattr(pubchem, "URL", f"{running.url}/SDF/")
        monkeypatch.setattr(chicago, "URL", f"{running.url}/resource/4ijn-s7e5.csv")
        yield running


def saved(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def inspection_rows(location):
    found = read_source(TableSource(load_task("inspections"), str(location), "prediction"))
    return list(zip(found["id"], found["name"], found["violations"], strict=True))


def test_molecules_arrive_whole_through_faults_and_only_once(server, tmp_path, capfd):
    server.faults += [503, None, "cut", "garbled", 429]
    assert run_command(["fetch", "molecules", "--files", "2"]) == 0
    folder = tmp_path / "tfxpress-work/molecules/data"
    assert saved(folder) == dict(list(SDF_FILES.items())[:2])
    printed = capfd.readouterr()
    assert "tfxpress run molecules --data tfxpress-work/molecules/data" in printed.out
    assert "[2/2]" in printed.err and printed.err.count("trying again") == 4

    server.requests.clear()
    assert run_command(["fetch", "molecules"]) == 0
    assert (saved(folder), len(server.requests)) == (SDF_FILES, 2)


def test_a_download_that_keeps_failing_leaves_no_file(server, tmp_path, capfd):
    server.faults += [None, None, *["cut"] * 4]
    assert run_command(["fetch", "molecules", "--output", "out"]) == 1
    assert saved(tmp_path / "out") == dict(list(SDF_FILES.items())[:1])
    assert "cut short" in capfd.readouterr().err


@pytest.mark.parametrize(("flags", "rows"), [([], 25), (["--rows", "12"], 12)])
def test_inspections_are_paged_into_one_file(server, tmp_path, flags, rows):
    server.faults += [None, "cut", 429]
    assert run_command(["fetch", "inspections", "--output", "out", *flags]) == 0
    expected = [(key, name, notes) for key, name, _, notes in INSPECTIONS[:rows]]
    assert inspection_rows(tmp_path / "out") == expected


def test_a_failed_refresh_keeps_the_earlier_file(server, tmp_path):
    assert run_command(["fetch", "inspections", "--output", "out"]) == 0
    before = saved(tmp_path / "out")
    server.faults += [None, *[500] * 4]
    assert run_command(["fetch", "inspections", "--output", "out"]) == 1
    assert saved(tmp_path / "out") == before


def test_a_remote_folder_gets_the_finished_files(server, tmp_path):
    (tmp_path / "bucket").mkdir()
    assert run_command(["fetch", "molecules", "--output", f"file://{tmp_path}/bucket/"]) == 0
    assert saved(tmp_path / "bucket") == SDF_FILES


def test_natality_comes_from_bigquery(server, tmp_path, monkeypatch, capfd):
    task = load_task("natality")
    rows = pyarrow.csv.read_csv(task.source.sample)
    for name, value in (("year", 2001), ("month", 1)):
        rows = rows.append_column(name, [[value] * len(rows)])
    with fake_bigquery.running(monkeypatch) as bigquery:
        bigquery.put(task.source.bigquery_table, rows, "US")
        flags = ["--rows", "100", "--output", "out", "--set", "cloud.project=my-project"]
        assert run_command(["fetch", "natality", *flags]) == 0
    assert list(saved(tmp_path / "out")) == ["natality.parquet"]
    assert len(read_source(TableSource(task, "out", "training")).rows) == 100
    assert "--data out/natality.parquet" in capfd.readouterr().out


def test_a_wrong_address_is_not_retried(server, capfd):
    assert run_command(["fetch", "molecules", "--from", f"{server.url}/gone"]) == 1
    assert "HTTP 404" in capfd.readouterr().err and len(server.requests) == 1


def test_a_task_without_a_publisher_says_so(server, tmp_path, capfd):
    assert run_command(["fetch", write_own_task(tmp_path, rows=1)]) == 2
    assert "no publisher" in capfd.readouterr().err


def test_a_further_download_needs_only_an_entry(server, tmp_path, monkeypatch):
    def download(order):
        listing = web.get(order.url, lambda response: response.text, order.note)
        (tmp_path / "listing.txt").write_text(listing[: order.rows])
        return f"{order.folder}/listing.txt"

    monkeypatch.setitem(DOWNLOADS, "mine", download)
    server.faults += [503]
    task, settings = write_own_task(tmp_path, rows=1), {"name": "mine"}
    saved_in = fetch(task, output=tmp_path, rows=7, url=pubchem.URL, settings=settings)
    assert saved_in == str(tmp_path / "listing.txt")
    assert len((tmp_path / "listing.txt").read_text()) == 7
