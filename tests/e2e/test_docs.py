"""The docs agree with the product."""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas
import pytest

from modules.task import Task
from modules.task.loading import load_task
from runners.cli import run_command
from tests.support.runs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_link_in_the_docs_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_setting_is_documented():
    text = "".join(page.read_text() for page in PAGES)

    def keys(section, prefix=""):
        for name, field in section.model_fields.items():
            inner = hasattr(field.annotation, "model_fields")
            yield from keys(field.annotation, f"{name}.") if inner else [(prefix, name)]

    def is_documented(prefix, name):
        """By its full name, or by its own under the heading of its section."""
        under_heading = "".join(
            re.findall(rf"^## [^\n]*`\[{prefix[:-1]}\]`.*?(?=^## )", text, re.M | re.S)
        )
        return re.search(rf"[`.]{prefix}{name}\b", text) or f"`{name}`" in under_heading

    assert [prefix + name for prefix, name in keys(Task) if not is_documented(prefix, name)] == []


def commands(page):
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S):
        yield from re.findall(r"^[^#\n].*", block.replace("\\\n", ""), re.M)


def is_local(command):
    """Not the cloud's, not a download, and not one that runs until it is stopped."""
    elsewhere = r"gcloud|bq://|gs://|\$|^\w+=|^(for|done)\b|curl|pytest|benchmarks"
    remote = r"tfxpress (serve|submit|compile|deploy|fetch)"
    return not re.search(f"{elsewhere}|{remote}", command)


@pytest.fixture(scope="module")
def readers_folder(trained, tmp_path_factory):
    """The files that the pages take their reader to have."""
    folder = tmp_path_factory.mktemp("reader")
    for name in ("natality", "molecules", "inspections"):
        shutil.copytree(trained(name).root, folder / "tfxpress-work" / name)
    (folder / "modules").symlink_to(ROOT / "modules")
    (folder / "pubchem").mkdir()
    molecules, inspections = (
        load_task(name).source.sample for name in ("molecules", "inspections")
    )
    for name in ("pubchem/a.sdf", "new.sdf", "molecules.sdf"):
        (folder / name).write_bytes(gzip.decompress(Path(molecules).read_bytes()))
    (folder / "assay.sdf").write_text(
        (folder / "new.sdf").read_text().replace("<Energy>", "<logP>")
    )
    chains = "".join(f"{'C' * n}{end},{end == 'O'}\n" for n in range(1, 30) for end in "ON")
    (folder / "assay.csv").write_text(f"smiles,active\n{chains}")
    shutil.copy(inspections, folder / "inspections.csv.gz")
    table = pandas.read_csv(inspections, dtype=str)
    table[:1000].to_csv(folder / "first.csv", index=False)
    table[1000:].to_csv(folder / "second.csv", index=False)
    rows = "".join(f"c{n},{n % 37},{'yes' if n % 37 > 20 else 'no'}\n" for n in range(400))
    for name in ("customers.csv", "new-customers.csv"):
        (folder / name).write_text(f"id,visits,churned\n{rows}")
    return folder


def test_the_local_commands_work_as_written(readers_folder, monkeypatch, capfd):
    monkeypatch.chdir(readers_folder)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    local = [command for page in PAGES for command in commands(page) if is_local(command)]
    assert len(local) > 20
    for written in local:
        # This environment is the one that `uv run` would make.
        command = written.removeprefix("uv run ").replace(
            "python runners/local_runner.py", "tfxpress run"
        )
        words = shlex.split(command, comments=True)
        if words[0] == "tfxpress" and not {"|", "<", ">"} & set(words):
            status = run_command(words[1:])
        else:
            status = subprocess.run(["bash", "-o", "pipefail", "-c", command]).returncode
        assert status == 0, f"{written}\n{capfd.readouterr()}"
