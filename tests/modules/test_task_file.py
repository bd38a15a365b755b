import subprocess
import sys

import pytest

from modules.errors import InputError
from modules.task import Task, code
from modules.task.code import UserCode
from modules.task.loading import load_task
from runners.cli import COMMANDS, run_command

MINIMAL = '[label]\ncolumn = "y"\ntype = "number"\n[features.columns]\nx = "number"\n'


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (
            "train.maxsteps=3",
            "command line: unknown key 'train.maxsteps'. Did you mean 'train.max_steps'?",
        ),
        ("trian.seed=1", "unknown key 'trian'. Did you mean 'train'?"),
        ("train.max_steps=true", "train.max_steps = True: it should be a valid integer."),
        ("split.eval_share=1.5", "split.eval_share = 1.5: it should be less than 1."),
        ("split.method=time", "a time split needs one column"),
        ("gate.at_least.auc=0.9", "'auc' does not apply to a number label"),
        ("features.set=structure", "there is no set 'structure'"),
        ('features.crosses=[["is_male", "age"]]', "the crossed column 'age' is not a feature"),
        ("features.columns.weight_pounds=number", "is both the label and a feature"),
        ("label.output=uid", "two fields named 'uid'"),
        ("key.column=model_version", "two fields named 'model_version'"),
        ('split.columns=["Plurality"]', "write 'Plurality' as 'plurality'"),
        ("split.columns=plurality", "it should be a list"),
        ("name=../up", "name = '../up'"),
        ("format=2", "format = 2"),
        ("train", "write KEY=VALUE"),
        ("name.first=x", "'name' is a value"),
        ("module=absent.py", "the task's module does not exist"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(InputError) as refused:
        load_task("natality", [override])
    assert message in str(refused.value)


def test_a_misspelt_key_is_blamed_rather_than_the_one_it_leaves_missing(tmp_path):
    (tmp_path / "t.toml").write_text(MINIMAL.replace("column =", "colum ="))
    with pytest.raises(InputError, match=r"t.toml: unknown key 'label.colum'.*'label.column'"):
        load_task(str(tmp_path / "t.toml"))


def test_broken_toml_names_the_line(tmp_path):
    (tmp_path / "t.toml").write_text(MINIMAL + "oops\n")
    with pytest.raises(InputError, match="line 6"):
        load_task(str(tmp_path / "t.toml"))


def test_overrides_are_typed_by_their_key():
    task = load_task("natality", ["name=2020", "train.seed=7", "model.hidden_units=[4, 2]"])
    assert (task.name, task.train.seed, task.model.hidden_units) == ("2020", 7, [4, 2])


def test_paths_are_relative_to_where_they_were_written(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/my task.toml").write_text('[source]\ndata = "a.csv"\n' + MINIMAL)
    monkeypatch.chdir(tmp_path)
    task = load_task("sub/my task.toml", ["source.eval_data=b.csv"])
    assert task.name == "my-task"
    assert task.source.data == str(tmp_path / "sub/a.csv")
    assert task.source.eval_data == str(tmp_path / "b.csv")


def test_a_step_cannot_read_a_section_that_is_not_in_its_cache_key():
    task = Task.from_sections(load_task("natality").only("label"))
    assert task.label.output == "weight"
    with pytest.raises(AttributeError):
        _ = task.train


def test_a_module_carries_the_helpers_that_it_imports(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "main.py").write_text("import json\nfrom lib import first\nVALUE = first.VALUE\n")
    (tmp_path / "lib/first.py").write_text("from .second import VALUE\n")
    (tmp_path / "lib/second.py").write_text("VALUE = 3\n")
    (tmp_path / "unrelated.py").write_text("")
    module = UserCode.read(tmp_path / "main.py")
    assert list(module.files) == ["lib/first.py", "lib/second.py", "main.py"]
    assert module.load().VALUE == 3


def test_libraries_installed_beside_our_code_are_not_read_as_ours(tmp_path, monkeypatch):
    monkeypatch.setattr(code, "PROJECT_ROOT", tmp_path)
    (tmp_path / "components").mkdir()
    (tmp_path / "components/a.py").write_text("import library\nfrom components import b\n")
    (tmp_path / "components/b.py").write_text("")
    (tmp_path / "library.py").write_text("")
    assert list(code.own_sources(tmp_path / "components/a.py")) == [
        "components/a.py",
        "components/b.py",
    ]


@pytest.mark.parametrize(
    "arguments", [[name, "--help"] for name in COMMANDS] + [["run", "--set", "train.sed=1"]]
)
def test_help_and_settings_errors_import_nothing_heavy(arguments):
    script = (
        "import contextlib, sys; from runners.cli import run_command\n"
        "with contextlib.suppress(SystemExit): run_command(sys.argv[1:])\n"
        "assert not {'tensorflow', 'apache_beam', 'tfx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)


def test_a_misspelt_flag_is_not_handed_to_beam(tmp_path, capfd):
    assert run_command(["run", "--work-dir", str(tmp_path), "--eval-dat", "x.csv"]) == 2
    assert "Did you mean '--eval-data'?" in capfd.readouterr().err
