import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics as sklearn_metrics

from components.evaluation.gate import judge
from components.evaluation.tally import CANDIDATE, SERVED, merge, tally_batch
from modules.errors import InputError
from modules.model.target import Target
from modules.task.checks import Gate

NUMBER = Target(mean=0.0, deviation=1.0)
BINARY = Target(classes=["no", "yes"], shares=[0.5, 0.5])


def verdict(labels, scores, target=NUMBER, groups=None, **gate):
    rows = pa.RecordBatch.from_pydict({"y": labels, "g": groups or ["a"] * len(labels)})
    halves = [slice(0, len(labels) // 2), slice(len(labels) // 2, None)]
    tallies = [
        tally_batch(
            rows[half], "y", {m: np.array(s)[half] for m, s in scores.items()}, target, [["g"]]
        )
        for half in halves
    ]
    return judge(merge(tallies), target, Gate(**gate))


def failed(found):
    return [check.name for check in found.checks if not check.passed]


@pytest.fixture
def noise():
    generator = np.random.default_rng(0)
    return lambda size=2000: generator.normal(size=size)


def test_regression_metrics_by_hand():
    found = verdict([1.0, 2.0, 3.0, 6.0], {CANDIDATE: [1.0, 3.0, 3.0, 3.0]}).metrics
    expected = {"mse": 2.5, "rmse": 2.5**0.5, "mae": 1, "r2": 1 - 2.5 / 3.5}
    assert found == pytest.approx(expected | {"mean_label": 3, "mean_prediction": 2.5})


def test_class_metrics_match_scikit_learn(noise):
    truth = noise() > 0.5
    probability = 1 / (1 + np.exp(1 - 2 * truth - noise()))
    scores = {CANDIDATE: np.stack([1 - probability, probability], axis=1)}
    found = verdict(np.where(truth, "yes", "no"), scores, BINARY)
    assert found.metrics == pytest.approx(
        {
            "accuracy": sklearn_metrics.accuracy_score(truth, probability > 0.5),
            "precision": sklearn_metrics.precision_score(truth, probability > 0.5),
            "recall": sklearn_metrics.recall_score(truth, probability > 0.5),
            "auc": sklearn_metrics.roc_auc_score(truth, probability),
            "log_loss": sklearn_metrics.log_loss(truth, probability),
            "brier": sklearn_metrics.brier_score_loss(truth, probability),
        },
        abs=1e-4,
    )
    assert (
        found.charts["confusion"][:2]
        == sklearn_metrics.confusion_matrix(truth, probability > 0.5).tolist()
    )


def test_a_class_that_training_never_saw_counts_as_wrong():
    found = verdict(["yes", "maybe"], {CANDIDATE: [[0.0, 1.0], [0.0, 1.0]]}, BINARY)
    assert (found.metrics["accuracy"], found.metrics["brier"]) == (0.5, 0.5)


def test_a_model_must_beat_the_trivial_guess_by_more_than_noise(noise):
    labels = noise()
    assert verdict(labels, {CANDIDATE: labels / 2}).blessed
    assert not verdict(labels, {CANDIDATE: labels * 0}).blessed
    assert not verdict(labels, {CANDIDATE: labels * 0.001}).blessed
    lucky = verdict([1.0, 1.0, -1.0, 2.0], {CANDIDATE: [1.0, 1.0, 1.0, 1.0]})
    assert lucky.metrics["mse"] < 1.75
    assert failed(lucky) == ["beats the trivial guess"]


def test_thresholds_and_the_served_model_are_held(noise):
    labels = noise()
    good, twin, worse = (labels + scale * noise() for scale in (0.3, 0.3, 0.4))
    assert failed(verdict(labels, {CANDIDATE: good}, at_most={"rmse": 0.1})) == [
        "meets the threshold"
    ]
    assert verdict(labels, {CANDIDATE: twin, SERVED: good}).blessed
    assert verdict(labels, {CANDIDATE: good, SERVED: good}).blessed
    assert "no worse than the served model" in failed(
        verdict(labels, {CANDIDATE: worse, SERVED: good})
    )


@pytest.mark.parametrize(("rows", "expected"), [(2, []), (300, ["no worse where g = rare"])])
def test_only_a_large_slice_decides_the_gate(noise, rows, expected):
    labels = noise()
    candidate = labels + np.where(np.arange(2000) < rows, 0.6, 0.1) * noise()
    groups = ["rare"] * rows + ["usual"] * (2000 - rows)
    found = verdict(labels, {CANDIDATE: candidate, SERVED: labels + 0.3 * noise()}, groups=groups)
    assert failed(found) == expected


def test_a_slice_of_one_class_has_no_auc():
    scores = {CANDIDATE: [[0.1, 0.9], [0.2, 0.8], [0.7, 0.3], [0.4, 0.6]]}
    found = verdict(["yes", "yes", "no", "yes"], scores, BINARY, groups=["a", "a", "b", "b"])
    assert [part.values()["auc"] for part in found.slices] == [1, None, 1]


def test_too_many_slices_are_refused(noise):
    with pytest.raises(InputError, match="Slicing by g gives more than 1,000 slices"):
        verdict(noise(), {CANDIDATE: noise()}, groups=list(map(str, range(2000))))
