"""After each fault the served model is whole, and the next run succeeds on what was finished."""

import gzip
import io
import json
import os
import shutil
import signal
import subprocess
import sys

import pyarrow.csv
import pyarrow.parquet
import pytest

import tfxpress
from components import example_gen
from components.artifacts.examples import RowCounts
from components.prediction.predictor import Predictor
from pipeline.store import history
from pipeline.store.workdir import WorkDir
from runners.cli import run_command
from tests.e2e.test_pipeline import QUICK, SAMPLE, write_small_task
from tests.support.reports import command
from tests.support.runs import TFXPRESS
from tfxpress import running

# Imports TFX once, then forks a run for each step, which is killed before that step is recorded.
KILL_EACH_STEP = """
import os, signal, sys, traceback
import pipeline.local.run
from components.base import step, storage
from runners.cli import run_command

def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)

for module in sys.argv[1].split(","):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == signal.SIGKILL, module
        print("versions after", module, sorted(os.listdir(sys.argv[2])), flush=True)
        continue
    do = step.StepExecutor.Do
    def dying(self, *arguments):
        name = f"{type(self).__module__}.{type(self).__name__}"
        if module in name and "pusher" in name:
            write = storage.write_bytes
            storage.write_bytes = lambda *file: (write(*file), die())
        do(self, *arguments)
        if module in name:
            die()
    step.StepExecutor.Do = dying
    os._exit(run_command(sys.argv[3:]))
"""
STEPS = (
    "example_gen,statistics_gen,schema_gen,example_validator.Executor,GateExecutor,transform,"
    "trainer,evaluator,pusher,report"
)
RETRAIN = ("--set", "train.max_steps=300", "--replace-served")


@pytest.fixture
def served(trained, tmp_path):
    copy = trained("natality").copy(tmp_path)
    yield copy
    Predictor(str(copy.model_dir))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def in_namespace(script, *arguments):
    """Mounts that only this process sees, which is how root too can meet a read-only folder."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs mount namespaces")
    words = ["unshare", "-rm", "bash", "-ec", script, "-", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True)


def test_sigkill_in_every_step(served, run, capfd):
    arguments = [*RETRAIN, "--set", "split.seed=1"]
    place = ["natality", "--work-dir", served.work_dir]
    killed = subprocess.run(
        [
            sys.executable,
            "-c",
            KILL_EACH_STEP,
            STEPS,
            served.root / "serving",
            "run",
            *place,
            *arguments,
        ],
        capture_output=True,
        text=True,
    )
    assert killed.returncode == 0, killed.stderr[-2000:]
    assert "versions after pusher ['1']" in killed.stdout
    assert "versions after report ['1', '2']" in killed.stdout
    *earlier, last = json.loads(command(capfd, "runs", *place, "--json").out)["runs"][1:]
    assert {record["status"] for record in earlier} == {"unfinished"}
    assert (last["status"], last["version"]) == ("pushed", 2)
    half_written = served.artifact("Trainer", "model").parent
    assert len(list(half_written.iterdir())) == 3
    assert command(capfd, "clean", *place).status == 0
    assert len(list(half_written.iterdir())) == 1
    assert not list(served.root.glob(".pushing-*"))
    resumed = run("natality", served.work_dir, *arguments)
    assert (resumed.status, resumed.executed, resumed.result["version"]) == (0, ["Report"], 2)
    Predictor(str(served.root / "serving/2"))


def test_ctrl_c(served, run):
    arguments = [*RETRAIN, "--set", "transform.write_text=true"]
    words = [*TFXPRESS, "run", "--work-dir", served.work_dir, *arguments]
    with subprocess.Popen(
        words,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "DataGate" in line)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert process.returncode == 130
    assert rest == "tfxpress: Interrupted. Nothing that was finished is lost.\n"
    assert run("natality", served.work_dir, *arguments).executed[0] == "Transform"


def test_a_full_disk(served, run, tmp_path):
    script = """
        mkdir "$1/small"; mount -t tmpfs -o size=20m tmpfs "$1/small"; cp -r "$1/work/." "$1/small"
        head -c 60k /dev/zero > "$1/small/spare"
        cat /dev/zero > "$1/small/fill" 2>/dev/null || true
        rm "$1/small/spare"; "${@:2}" --work-dir "$1/small" || echo "status $?"
        rm -r "$1/small/fill" "$1/work"; cp -r "$1/small" "$1/work"
    """
    done = in_namespace(script, tmp_path, *TFXPRESS, "run", *RETRAIN)
    assert done.stdout == "status 1\n"
    assert "The disk is full" in done.stderr
    assert "Traceback" not in done.stderr
    resumed = run("natality", served.work_dir, *RETRAIN)
    assert resumed.result["version"] == 2
    assert "Transform" not in resumed.executed


def test_a_read_only_work_directory(served):
    script = 'mount --bind "$1" "$1"; mount -o remount,ro,bind "$1"; "${@:2}" --work-dir "$1"'
    done = in_namespace(script, served.work_dir, *TFXPRESS, "run")
    assert done.returncode == 2
    assert str(served.work_dir) in done.stderr
    assert "Read-only" in done.stderr
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "damage",
    [shutil.rmtree, lambda model: flip_a_bit(model / "Format-Serving/saved_model.pb")],
)
def test_a_damaged_cached_artifact_is_made_again(served, run, damage):
    damage(served.artifact("Trainer", "model"))
    again = run("natality", served.work_dir)
    assert (again.status, again.executed[0]) == (0, "Trainer")


def test_a_corrupt_database_is_set_aside(served, run):
    with open(served.root / "metadata.sqlite", "r+b") as database:
        database.seek(5000)
        database.write(b"\xff" * 30_000)
    again = run("natality", served.work_dir)
    assert again.status == 0
    assert "pass  no worse than the served model" in again.messages


def test_a_damaged_served_model_is_named_and_can_be_replaced(trained, run, tmp_path):
    copy = trained("natality").copy(tmp_path)
    os.truncate(copy.model_dir / "saved_model.pb", 99)
    refused = run("natality", copy.work_dir, *QUICK)
    assert refused.status == 2
    assert f"{copy.model_dir}: the model is damaged" in refused.messages
    shutil.rmtree(copy.model_dir / "assets.extra")
    assert run("natality", copy.work_dir, *QUICK, "--replace-served").result["version"] == 2


def parquet_bytes():
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(SAMPLE), buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cut.csv.gz", gzip.compress(SAMPLE.read_bytes())[:-200]),
        ("cut.parquet", parquet_bytes()[:-200]),
        ("empty.csv", b""),
        ("header.csv", SAMPLE.read_bytes().splitlines(keepends=True)[0]),
    ],
    ids=["gzip", "parquet", "empty", "header"],
)
def test_a_file_that_is_cut_short(served, run, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    refused = run("natality", served.work_dir, "--data", tmp_path / name)
    assert refused.status == 2
    assert refused.messages.splitlines()[-1].startswith(f"tfxpress: {tmp_path / name}")
    assert run("natality", served.work_dir).executed == []


def test_a_second_run_at_once_is_turned_away(served, run):
    with WorkDir(served.root).entered():
        second = run("natality", served.work_dir)
    assert second.status == 1
    assert "Another run is using" in second.messages
    assert run("natality", served.work_dir).executed == []


def test_a_later_format_is_not_touched(served, run):
    def stored():
        paths = (path for path in served.root.rglob("*") if "logs" not in path.parts)
        return {path: path.is_file() and path.read_bytes() for path in paths}

    (served.root / "format").write_text("2\n")
    before = stored()
    assert "has format 2" in run("natality", served.work_dir).messages
    assert stored() == before


def test_an_emptied_serving_folder_is_pushed_to_again(served, run):
    shutil.rmtree(served.root / "serving")
    again = run("natality", served.work_dir)
    assert (again.result["pushed"], again.executed) == (True, ["Pusher", "Report"])


def test_input_that_is_cut_short_and_restored_during_a_run_is_not_kept(tmp_path):
    data, whole = tmp_path / "births.csv", SAMPLE.read_bytes()
    data.write_bytes(whole)
    stamps = data.stat()

    def cut_short_and_restore(*arguments):
        data.write_bytes(whole[: whole.index(b"\n", len(whole) // 2)])
        read(*arguments)
        data.write_bytes(whole)
        os.utime(data, ns=(stamps.st_atime_ns, stamps.st_mtime_ns))

    def stop_after_reading(step):
        if step.name == "StatisticsGen":
            raise tfxpress.TfxpressError("far enough")
        steps.append(step)

    read, steps = example_gen.Executor.run, []
    options = {"data": data, "work_dir": tmp_path, "on_step": stop_after_reading}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(example_gen.Executor, "run", cut_short_and_restore)
        with pytest.raises(tfxpress.InputError, match=r"births\.csv changed while"):
            running.run("natality", **options)
    with pytest.raises(tfxpress.TfxpressError, match="far enough"):
        running.run("natality", **options)
    assert steps[-1].finished and not steps[-1].cached
    (made,) = tmp_path.glob("natality/artifacts/*/examples/*")
    assert RowCounts.of(str(made)).read == 1450


@pytest.mark.parametrize(("settings", "status"), [([], 0), (["--set=gate.at_most.rmse=0.1"], 3)])
def test_a_closed_pipe_changes_neither_the_run_nor_its_status(served, settings, status):
    reader, writer = os.pipe()
    os.close(reader)
    kept = [os.dup(1), os.dup(2)]
    try:
        os.dup2(writer, 1), os.dup2(writer, 2)
        ended = run_command(["run", "natality", "--work-dir", str(served.work_dir), *settings])
    finally:
        os.dup2(kept[0], 1), os.dup2(kept[1], 2)
        for descriptor in (*kept, writer):
            os.close(descriptor)
    assert ended == status
    assert history.read(WorkDir(served.root))[-1].status == ("refused" if status else "unchanged")


def test_training_that_diverges(served, run):
    diverged = run("natality", served.work_dir, "--set", "train.learning_rate=1e30")
    assert diverged.status == 2
    assert "Training diverged" in diverged.messages
    assert run("natality", served.work_dir).executed == []


def test_a_fault_in_the_users_code_in_a_folder_with_an_awkward_name(run, tmp_path):
    folder = tmp_path / 'l\'été "2020" [a]*'
    folder.mkdir()
    task = write_small_task(folder)
    (folder / "helper.py").write_text("\nSCALE = 1 / 0\n")
    failed = run(task, folder / "wörk dir", *QUICK)
    assert failed.status == 2
    assert "helper.py, line 2, in <module>: ZeroDivisionError" in failed.messages
    (folder / "helper.py").write_text("SCALE = 100\n")
    mended = run(task, folder / "wörk dir", *QUICK)
    assert mended.result.get("pushed"), mended.messages
    assert mended.executed[0] == "Transform"
