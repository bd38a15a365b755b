"""The HTML report, as a browser shows it."""

import csv
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import tomlkit

from components.prediction.predictor import Predictor
from pipeline.store import history
from pipeline.store.workdir import WorkDir
from runners.cli import run_command
from tests.support.reports import chromium, drawn_kinds, opened
from tests.support.runs import TFXPRESS, Trained

SIGNAL = "<script>document.title='name'</script>"
NOISE = "'\"><img src=x onerror=alert(1)><!--steps-->"
VALUES = ["</script><script>document.title='value'</script>", "it's $(touch made) `touch made`"]
CLASSES = ["<b>no</b>", "{{ 7 * 7 }}<script>yes</script>"]


def write_table(folder, data, columns, rows, **sections):
    """A synthetic table, whose last column is the label, and its task file."""
    data.parent.mkdir(parents=True, exist_ok=True)
    with open(data, "w", newline="") as file:
        csv.writer(file).writerows([[*columns, "y"], *rows])
    task = {"label": {"column": "y", "type": "class"}, "features": {"columns": columns}}
    (folder / "table.toml").write_text(tomlkit.dumps(task | sections))
    return str(folder / "table.toml")


def write_marked_up(folder, data, scale=1):
    generator, rows = random.Random(0), []
    for row in range(600):
        signal = generator.gauss(0, 1)
        noise = VALUES[0] if row == 5 else generator.gauss(0, 1)
        label = CLASSES[signal + generator.gauss(0, 0.5) > 0]
        rows.append([signal * scale, noise, VALUES[row % 2], VALUES[1], label])
    columns = {SIGNAL: "number", NOISE: "number", "candidate": "category", "note": "text"}
    sections = {"evaluation": {"slices": [["candidate"]]}, "train": {"max_steps": 150}}
    return write_table(folder, data, columns, rows, **sections)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    """Two classes, with markup in names and values. The data is in the work directory."""
    folder = tmp_path_factory.mktemp("marked-up")
    work_dir = WorkDir(folder / "work" / "table")
    task = write_marked_up(folder, work_dir.data / "rows.csv")
    arguments = ["--work-dir", str(folder / "work"), "--data", str(work_dir.data)]
    assert run_command(["run", task, *arguments]) == 0
    report = history.report_path(work_dir, history.read(work_dir)[0].id)
    return Trained(task, folder / "work", {"version": 1, "report": report})


def column_names(page):
    return page.locator(".column:visible h3 > span").all_inner_texts()


def assert_markup_is_text(page):
    assert page.locator("script").count() == 1
    assert page.locator("img").count() == 0
    assert page.title() == "table: tfxpress report"
    assert {SIGNAL, NOISE} <= set(column_names(page))


@pytest.mark.parametrize("width", [1200, 360])
def test_a_regression_report_opens_with_the_verdict_and_draws_everything(browser, trained, width):
    result = trained("natality").result
    with opened(browser, result["report"], width) as page:
        assert page.inner_text("main").startswith("Accepted as version 1")
        assert drawn_kinds(page) == {"histogram", "categories", "learning", "scatter", "residuals"}
        assert re.search(
            rf"RMSE\s+{result['metrics']['rmse']:.3f}\s+± 0\.", page.inner_text("#metrics")
        )
        assert re.search(rf"Evaluation\s+{result['rows']['eval']}\s", page.inner_text("#rows"))
        assert page.locator("#importance th").first.inner_text() == "gestation_weeks"
        assert "plurality = 2" in "".join(page.locator("#slices .faint").all_inner_texts())
        errors = page.locator("#slices tbody tr:not(.faint) td:nth-of-type(2)").all_inner_texts()
        assert errors[1:] == sorted(errors[1:], reverse=True)
        assert (
            f"tfxpress serve natality --work-dir {trained('natality').work_dir}"
            in page.inner_text("#serving")
        )
        assert page.locator("#steps .ran").count() == len(result["steps"])
        assert result["run"] in page.inner_text("#steps")


def test_many_classes_get_a_confusion_matrix_that_holds_every_row(browser, trained):
    result = trained("own").result
    with opened(browser, result["report"], 360) as page:
        assert drawn_kinds(page) == {"histogram", "categories", "learning", "calibration"}
        counts = page.locator(".confusion tbody td").all_inner_texts()
        assert (len(counts), sum(map(int, counts))) == (9, result["rows"]["eval"])
        assert set(page.locator("#importance th").all_inner_texts()[:3]) == {"région", "z", "a"}
        assert re.search(
            r"price_unit price / unit\s+input\s+float32", page.inner_text("#signature")
        )


def test_markup_in_names_and_values_stays_text(browser, marked_up):
    with opened(browser, marked_up.result["report"], 360) as page:
        assert_markup_is_text(page)
        assert drawn_kinds(page) == {
            "histogram",
            "categories",
            "learning",
            "roc",
            "precision",
            "calibration",
        }
        assert f"candidate = {VALUES[0]}" in page.inner_text("#slices")
        assert "</script><script>" in page.inner_text(".rejects")
        assert f"“Positive” is {CLASSES[1]}, predicted above" in page.inner_text("#metrics")
        labels = (
            "Chart.getChart(document.querySelector('[data-name=candidate] canvas')).data.labels"
        )
        assert sorted(page.evaluate(labels)) == [f"{value[:17]}…" for value in VALUES]
        assert page.locator("#importance th").first.inner_text() == SIGNAL
        # A constant column cannot matter.
        assert re.search(r"note\s+0\.000\s", page.inner_text("#importance") + " ")


def test_the_request_works_when_pasted_into_a_shell(browser, marked_up, tmp_path):
    if not shutil.which("curl"):
        pytest.skip("needs curl on PATH")
    with opened(browser, marked_up.result["report"]) as page:
        request = page.text_content("#request")
    serve = [*TFXPRESS, "serve", marked_up.task, "--work-dir", marked_up.work_dir, "--port", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", server.stdout.readline().decode())[0]
            pasted = request.replace("127.0.0.1:8501", address)
            reply = subprocess.check_output(["sh", "-c", pasted], cwd=tmp_path, timeout=60)
        finally:
            server.terminate()
    predictor = Predictor(str(marked_up.model_dir))
    expected = predictor.predict(predictor.example_rows()).to_pylist()[0]
    [answer] = json.loads(reply)["predictions"]
    assert answer["prediction"] == expected["prediction"]
    assert answer["probability"] == pytest.approx(expected["probability"], abs=1e-5)
    assert "$(touch made)" in request
    assert not (tmp_path / "made").exists()


@pytest.mark.end_to_end
def test_a_moved_work_directory_is_all_cached_and_the_report_says_so(marked_up, tmp_path, run):
    moved = marked_up.copy(tmp_path / "it's moved é?")
    again = run(moved.task, moved.work_dir, "--data", moved.root / "data")
    assert (again.status, again.executed) == (0, [])
    assert Path(again.result["report"]).parent == moved.root / "reports"
    assert [found.status for found in history.read(WorkDir(moved.root))] == ["pushed", "unchanged"]
    page = Path(again.result["report"]).read_text()
    artifact = (moved.artifact("Report", "report") / "report.html").read_text()
    assert page.count('<li class="cached"') == len(again.result["steps"])
    assert "Accepted as version 1" in page and "Accepted as version 1" in artifact


def test_a_refused_model_has_a_report_that_compares_it_with_the_served_one(
    browser, marked_up, tmp_path, run
):
    copy = marked_up.copy(tmp_path)
    strict = ("--set", "gate.at_least.accuracy=0.999")
    refused = run(copy.task, copy.work_dir, "--data", copy.root / "data", *strict)
    assert refused.status == 3
    with opened(browser, refused.result["report"]) as page:
        assert page.inner_text("h1") == "Refused by the gate"
        assert "Version 1 stayed in service." in page.inner_text("#verdict")
        assert "must be ≥ 0.9990" in page.inner_text(".reasons li:has(.fail)")
        assert "Served model" in page.inner_text("#metrics")


def test_refused_data_has_a_report_in_an_artifact(browser, marked_up, tmp_path, run):
    copy = marked_up.copy(tmp_path)
    write_marked_up(tmp_path, tmp_path / "grams.csv", scale=1000)
    stopped = run(copy.task, copy.work_dir, "--data", tmp_path / "grams.csv")
    assert stopped.status == 3
    assert history.read(WorkDir(copy.root))[-1].status == "stopped"
    artifact = copy.artifact("ExampleValidator", "data_report") / "report.html"
    for path in (artifact, stopped.result["report"]):
        with opened(browser, path, 360) as page:
            assert page.inner_text("h1") == "Stopped before training"
            assert f"{SIGNAL} must be from" in page.inner_text("#verdict")
            assert f"{SIGNAL} has drifted" in page.inner_text("#verdict")
            assert page.locator(".fault h3 > span").all_inner_texts() == [SIGNAL]
            assert_markup_is_text(page)
    with opened(browser, stopped.result["report"]) as page:
        assert re.search(r"DataGate\s+stopped\s+Transform\s+not run", page.inner_text("#steps"))


def test_an_edit_to_the_written_schema_is_enforced_on_the_same_data(marked_up, tmp_path, run):
    copy, edited = marked_up.copy(tmp_path), tmp_path / "edited.pbtxt"
    written = Path(copy.task).with_suffix(".schema.pbtxt").read_text()
    edited.write_text(re.sub(r"max: \S+", "max: 0", written))
    arguments = ("--data", copy.root / "data", "--set", f"schema_file={edited}")
    assert SIGNAL in run(copy.task, copy.work_dir, *arguments).result["anomalies"]


def test_two_hundred_features_are_folded_with_the_faulty_one_first(browser, tmp_path, run):
    generator = random.Random(0)
    columns = {f"reading_{index}_of_a_sensor_with_a_long_name": "number" for index in range(200)}
    rows = [[*(generator.random() for _ in columns), row % 2] for row in range(40)]
    task, faulty = write_table(tmp_path, tmp_path / "wide.csv", columns, rows), list(columns)[150]
    rule = f'feature {{ name: "{faulty}" type: FLOAT float_domain {{ min: 5 }} }}'
    (tmp_path / "table.schema.pbtxt").write_text(rule)
    stopped = run(task, tmp_path / "work", "--data", tmp_path / "wide.csv")
    with opened(browser, stopped.result["report"], 360) as page:
        assert column_names(page)[:2] == ["y", faulty]
        assert len(column_names(page)) == 12
        page.fill("#find", "READING_199")
        assert column_names(page) == [list(columns)[199]]
        page.click("#unfold")
        assert len(column_names(page)) == 201
        assert page.evaluate("Object.keys(Chart.instances).length") < 30
