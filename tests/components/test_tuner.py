"""The search, on made-up losses; then the step, in a real run."""

import itertools
import json
import math

import numpy as np
import pytest

from components.artifacts import trials
from components.tuner import search
from modules.errors import InputError
from modules.task.tune import Tune
from tests.pipeline.test_vertex import IMAGE
from tfxpress import running, vertex

TASK = """
module = "mine.py"
[source]
data = "rows.csv"
[label]
column = "y"
type = "number"
[features.columns]
x = "number"
[train]
max_steps = 150
[tune]
trials = 4
"""
MODULE = """
import keras, tensorflow as tf

def build_model(blueprint):
    inputs = blueprint.inputs
    numbers = keras.layers.Reshape([1])(inputs["x"])
    hidden = keras.layers.Dense(16, blueprint.hyperparameters["activation"])(numbers)
    return keras.Model(inputs, keras.layers.Dense(blueprint.outputs)(hidden))

def preprocess_fn(inputs):
    return {"x": tf.where(tf.math.is_finite(inputs["x"]), inputs["x"], 0.0)}

def search_space(trial):
    trial.suggest_categorical("activation", ["linear", "relu"])
"""


def space(trial):
    trial.suggest_float("x", -10, 10)


def bowl(values):
    return (values.get("x", 0) - 3) ** 2


def chosen(found):
    (best,) = (trial for trial in found if trial.chosen)
    return best


def test_the_search_is_seeded_and_closes_in_on_the_least_loss():
    first, second = (search(bowl, space, Tune(trials=30), 0, True) for _ in range(2))
    assert [trial.hyperparameters for trial in first] == [trial.hyperparameters for trial in second]
    assert (len(first), first[0].hyperparameters) == (30, {})
    assert chosen(first).hyperparameters["x"] == pytest.approx(3, abs=0.3)


def test_the_tasks_own_settings_stay_when_no_trial_beats_them():
    assert (
        chosen(search(lambda values: float(bool(values)), space, Tune(trials=3), 0, True)).trial_id
        == 1
    )


@pytest.mark.parametrize(("true_gain", "changes"), [(0, range(8)), (0.5, range(18, 21))])
def test_the_tasks_own_settings_give_way_to_a_gain_and_seldom_to_luck(true_gain, changes):
    def changed(seed):
        generator = np.random.default_rng(seed)

        def losses(values):
            return 5 + generator.normal(-true_gain, 1, 80) * bool(values)

        return chosen(search(losses, space, Tune(trials=8), seed, True)).trial_id != 1

    assert sum(map(changed, range(20))) in changes


def test_no_trial_starts_that_would_overrun_the_budget():
    minutes = []

    def slow(values):
        minutes.append(4)
        return bowl(values)

    found = search(slow, space, Tune(trials=30, max_minutes=10), 0, True, lambda: sum(minutes) * 60)
    assert [trial.seconds for trial in found] == [240, 240]


def test_a_failed_trial_is_recorded_and_passed_over():
    def diverge(values):
        raise InputError("Training diverged.")

    losses = itertools.cycle([diverge, lambda values: math.nan, bowl])
    found = search(lambda values: next(losses)(values), space, Tune(trials=12), 0, True)
    assert (found[0].error, found[1].score) == ("Training diverged.", None)
    assert chosen(found).trial_id % 3 == 0
    with pytest.raises(InputError, match=r"Every trial .* diverged"):
        search(diverge, space, Tune(trials=2), 0, True)


@pytest.fixture
def task(tmp_path):
    rows = "".join(f"{x:.3f},{abs(x):.3f}\n" for x in np.random.default_rng(0).normal(size=800))
    for name, text in {"t.toml": TASK, "mine.py": MODULE, "rows.csv": f"x,y\n{rows}"}.items():
        (tmp_path / name).write_text(text)
    return tmp_path / "t.toml"


@pytest.mark.end_to_end
def test_a_users_space_is_searched_and_its_best_is_trained(task, tmp_path):
    def executed():
        result = running.run(task, work_dir=tmp_path)
        return result, [step.name for step in result.steps if not step.cached]

    result, _ = executed()
    (folder,) = tmp_path.glob("t/artifacts/Tuner/tuner_results/*")
    found = trials.read(str(folder))
    assert {trial.hyperparameters["activation"] for trial in found} == {"linear", "relu"}
    assert chosen(found).hyperparameters == {"activation": "relu"}
    assert result.pushed and result.metrics["r2"] > 0.8
    assert "activation" in result._repr_html_()
    assert executed()[1] == []
    (tmp_path / "mine.py").write_text(MODULE.replace('["linear", "relu"]', "[]"))
    with pytest.raises(InputError, match=r"mine\.py, line 14, in search_space"):
        executed()
    assert len(list(tmp_path.glob("t/artifacts/Transform/transform_graph/*"))) == 1


def test_the_tuner_compiles_for_vertex_with_a_machine_of_its_own(task):
    cloud = {"project": "my-project", "region": "us-central1", "pipeline_root": "gs://b-1/r"}
    cloud |= {"image": IMAGE, "machines": {"Tuner": {"cpus": 16, "memory_gb": 32}}}
    spec = vertex.compile(task, settings={"cloud": cloud}).job["pipelineSpec"]
    assert "Tuner" in spec["root"]["dag"]["tasks"]["Trainer"]["dependentTasks"]
    assert '"cpuLimit": 16' in json.dumps(spec["deploymentSpec"]["executors"]["Tuner_executor"])
