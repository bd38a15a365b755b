"""The API as a guest in someone else's process."""

import subprocess
import sys

import pytest

import tfxpress
from tests.support.reports import command

SESSION = """
import logging, os, random, sys, warnings

import tfxpress

assert not {"tensorflow", "apache_beam", "pandas", "pyarrow"} & set(sys.modules)

import pandas as pd

def state():
    root, streams = logging.getLogger(), [os.fstat(descriptor)[:2] for descriptor in (1, 2)]
    return (
        os.getcwd(), dict(os.environ), list(sys.path), list(root.handlers), root.level, streams,
        sys.stdout, sys.stderr, random.getstate(), list(warnings.filters),
    )

logging.basicConfig(level=logging.INFO)
frame = pd.DataFrame({"x": range(300), "kind": pd.Categorical(["a", "b", None] * 100)})
frame["x"] = (frame.x * 37 % 101).astype("Int64")
frame["y"] = frame.x * 2.0 + [row * 7 % 13 for row in range(300)]
before = state()
task = tfxpress.init(frame, label="y", output="t.toml")
for steps in (60, 80):
    result = tfxpress.run(task, settings={"train.max_steps": steps}, replace_served=True)
    assert state() == before, [pair for pair in zip(before, state()) if pair[0] != pair[1]]
model = tfxpress.load(task)
predictions = model.predict(frame)
assert state() == before
assert "<iframe" in result._repr_html_()
print(result.pushed, result.version, model.version, list(predictions), len(predictions))
"""


def python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


@pytest.mark.end_to_end
def test_a_session_is_quiet_and_leaves_the_process_as_it_was(tmp_path):
    done = python(SESSION, tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout == "True 2 2 ['key', 'prediction', 'model_version'] 300\n"
    assert not [
        word for word in ("WARNING", "INFO", "Exception", "tensorflow") if word in done.stderr
    ]


@pytest.mark.parametrize("name", ["pipeline/__init__.py", "modules.py"])
def test_a_package_of_the_users_that_hides_ours_is_named(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("raise SystemExit('not this one')")
    hidden = tmp_path / name.removesuffix("/__init__.py")
    assert f"ImportError: {hidden} hides" in python("import tfxpress", tmp_path).stderr


def test_bad_input_raises_the_command_lines_message(tmp_path, capfd):
    with pytest.raises(tfxpress.InputError) as raised:
        tfxpress.run("natality", settings={"train.max_step": 5}, work_dir=tmp_path)
    said = command(capfd, "run", "natality", "--set", "train.max_step=5", "--work-dir", tmp_path)
    assert said.err == f"tfxpress: {raised.value}\n"
    assert "Did you mean 'train.max_steps'?" in said.err
