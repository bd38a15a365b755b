"""The tutorial shows what the product prints, and its notebook runs."""

import re
import shlex
import subprocess
import tempfile

import nbformat
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

from runners.cli import run_command
from tests.support.runs import ROOT


def steps():
    """Each command before the server starts, and the lines shown for it."""
    page = (ROOT / "docs/tutorial.md").read_text().split("## 6. Serve")[0]
    for block in re.findall(r"```console\n(.*?)```", page, re.S):
        for step in block.split("$ ")[1:]:
            command, *shown = filter(None, step.splitlines())
            yield command, shown


def masked(text):
    """Without what differs between machines."""
    return re.sub(r"-?\d+\.\d+|\d{8}-\d{6}-\w{4}", "#", text)


def test_the_commands_print_what_the_tutorial_shows(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "modules").symlink_to(ROOT / "modules")
    statuses = []
    for command, shown in steps():
        if command.startswith("tfxpress"):
            statuses.append(run_command(shlex.split(command)[1:]))
        else:
            subprocess.run(["bash", "-c", command], check=True)
        printed = masked(capfd.readouterr().out.replace(f"{tmp_path}/", "")).splitlines()
        assert [line for line in shown if masked(line) not in printed] == [], printed
    assert statuses == [0, 0, 3, 3, 0]


@pytest.mark.end_to_end
def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", as_version=4)
    # Over TCP, Jupyter picks free ports and binds them later, when another test may hold one.
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
        config = Config({"KernelManager": {"transport": "ipc", "ip": f"{sockets}/kernel"}})
        resources = {"metadata": {"path": ROOT / "docs"}}
        NotebookClient(notebook, resources=resources, config=config).execute()
    outputs = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    _, _, pushed, stopped, refused, predicted, explained, _ = outputs
    assert any(output.get("text", "").startswith("pushed 1") for output in pushed)
    assert "Accepted as version 1" in pushed[-1].data["text/html"]
    assert stopped[-1].data["text/plain"] == "'stopped'"
    assert refused[-1].data["text/plain"] == "'refused'"
    assert "plurality" in explained[-1].data["text/plain"]
    # Only our own progress shows, and nothing of the libraries'.
    _, *progress = standard_error(pushed).splitlines()
    assert [line for line in progress if not re.match(r"  \w+ +[\d.]+ s", line)] == []
    assert (len(progress), standard_error(predicted + explained)) == (10, "")


def standard_error(outputs):
    return "".join(output.text for output in outputs if output.get("name") == "stderr")
