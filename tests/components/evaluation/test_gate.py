import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics as sklearn_metrics

from components.evaluation.gate import Served, judge
from components.evaluation.tally import (
    BEST,
    CANDIDATE,
    KNOWN_FILE,
    NEW_FILE,
    SERVED,
    Scores,
    merge,
    tally_batch,
)
from modules.errors import InputError
from modules.model.target import Target
from modules.task.checks import Gate

NUMBER = Target(mean=0.0, deviation=1.0)
BINARY = Target(classes=["no", "yes"], shares=[0.5, 0.5])


def verdict(
    labels, scores, target=NUMBER, groups=None, weights=None, units=None, served=None, **gate
):
    columns = {"y": labels, "g": groups or ["a"] * len(labels)}
    rows = pa.RecordBatch.from_pydict(columns | ({} if weights is None else {"w": weights}))
    scores = {m: s if isinstance(s, Scores) else Scores(np.array(s)) for m, s in scores.items()}
    tallies = [
        tally_batch(
            rows.take(half),
            "y",
            {model: found[half] for model, found in scores.items()},
            target,
            [["g"]],
            None if weights is None else "w",
            None if units is None else units[half],
        )
        for half in np.array_split(np.arange(len(labels)), 2)
    ]
    served = served or (Served({}, target) if SERVED in scores else None)
    return judge(merge(tallies), target, Gate(**gate), served)


def binary(probability):
    return np.stack([1 - probability, probability], axis=1)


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


@pytest.mark.parametrize("weighted", [False, True])
def test_class_metrics_match_scikit_learn(noise, weighted):
    truth, weights = noise() > 0.5, np.exp(noise()) if weighted else None
    probability = 1 / (1 + np.exp(1 - 2 * truth - noise()))
    scores, chosen = {CANDIDATE: Scores(binary(probability), threshold=0.3)}, probability > 0.3
    found = verdict(np.where(truth, "yes", "no"), scores, BINARY, weights=weights)
    expected = {
        "accuracy": (sklearn_metrics.accuracy_score, chosen),
        "precision": (sklearn_metrics.precision_score, chosen),
        "recall": (sklearn_metrics.recall_score, chosen),
        "f1": (sklearn_metrics.f1_score, chosen),
        "auc": (sklearn_metrics.roc_auc_score, probability),
        "pr_auc": (sklearn_metrics.average_precision_score, probability),
        "log_loss": (sklearn_metrics.log_loss, probability),
        "brier": (sklearn_metrics.brier_score_loss, probability),
    }
    assert found.metrics == pytest.approx(
        {name: score(truth, of, sample_weight=weights) for name, (score, of) in expected.items()},
        abs=3e-4,
    )
    assert found.charts["confusion"][:2] == sklearn_metrics.confusion_matrix(truth, chosen).tolist()


@pytest.mark.parametrize(
    ("settings", "metric", "score"),
    [
        ({"loss": "absolute"}, "mae", sklearn_metrics.mean_absolute_error),
        ({"loss": "poisson"}, "poisson_deviance", sklearn_metrics.mean_poisson_deviance),
        (
            {"loss": "quantile", "quantile": 0.9},
            "quantile_loss",
            lambda labels, predicted: sklearn_metrics.mean_pinball_loss(
                labels, predicted, alpha=0.9
            ),
        ),
    ],
)
def test_the_gate_judges_by_the_labels_loss(noise, settings, metric, score):
    rates = np.exp(1 + noise())
    labels, target = (
        np.random.default_rng(1).poisson(rates) * 1.0,
        Target(mean=40, deviation=5, **settings),
    )
    (check,) = verdict(labels, {CANDIDATE: rates}, target).checks
    assert (check.metric, check.passed) == (metric, True)
    assert check.value == pytest.approx(score(labels, rates))
    best = min(score(labels, np.full(2000, constant)) for constant in np.arange(0.5, 20, 0.1))
    assert check.bound == pytest.approx(best, rel=0.05)


def test_a_class_that_training_never_saw_counts_as_wrong():
    found = verdict(["yes", "maybe"], {CANDIDATE: [[0.0, 1.0], [0.0, 1.0]]}, BINARY)
    assert (found.metrics["accuracy"], found.metrics["brier"]) == (0.5, 0.5)


def test_a_model_must_beat_the_baseline_by_more_than_noise(noise):
    labels = noise()
    assert verdict(labels, {CANDIDATE: labels / 2}).blessed
    assert not verdict(labels, {CANDIDATE: labels * 0}).blessed
    assert not verdict(labels, {CANDIDATE: labels * 0.001}).blessed
    few = np.tile([1.0, -1.0], 10)
    lucky = verdict(few, {CANDIDATE: np.where(np.arange(20) < 13, few, -few) * 0.3})
    assert lucky.metrics["mse"] < 0.95
    assert failed(lucky) == ["beats the constant baseline"]


def test_a_model_that_is_worse_than_a_constant_on_these_rows_is_refused(noise):
    found = verdict(10 + noise(), {CANDIDATE: 8 + noise() / 10})
    assert found.metrics["r2"] < 0
    assert failed(found) == ["beats the constant baseline"]


def test_too_few_rows_are_a_refusal_however_well_they_are_predicted():
    found = verdict([1.0, 5.0, -3.0], {CANDIDATE: [1.0, 5.0, -3.0]})
    assert failed(found) == ["has enough evaluation rows"]
    assert "too few" in found.advice


def test_a_useful_model_of_a_rare_event_passes_and_noise_does_not():
    rare, passed = Target(classes=["no", "yes"], shares=[0.995, 0.005]), {True: 0, False: 0}
    for seed in range(20):
        generator = np.random.default_rng(seed)
        risk = 1 / (1 + np.exp(5.7 - 0.87 * generator.normal(size=12_000)))
        labels = np.where(generator.random(12_000) < risk, "yes", "no")
        for useful, scores in ((True, risk), (False, generator.permutation(risk) / 10 + 0.0045)):
            passed[useful] += verdict(labels, {CANDIDATE: binary(scores)}, rare).blessed
    assert passed == {True: 20, False: 0}


def test_rows_of_one_group_count_as_one_piece_of_evidence():
    passed = {True: 0, False: 0}
    for seed in range(40):
        generator = np.random.default_rng(seed)
        labels, own, others = np.repeat(generator.normal(size=(3, 20)), 100, axis=1)
        units = np.repeat(generator.integers(2**63, size=20, dtype=np.uint64), 100)
        for grouped in passed:
            scores = {
                CANDIDATE: labels + own / 3,
                SERVED: labels + others / 3,
            }
            passed[grouped] += verdict(labels, scores, units=units if grouped else None).blessed
    assert passed[True] >= 35 > 28 >= passed[False]


def test_a_few_heavy_rows_widen_the_noise(noise):
    labels, weights = noise(), np.where(np.arange(2000) < 5, 5000.0, 1.0)
    plain, heavy = (
        verdict(labels, {CANDIDATE: labels / 2}, weights=w).slices[0].models[CANDIDATE]["mse"]
        for w in (None, weights)
    )
    assert heavy.value == pytest.approx(np.average(labels**2 / 4, weights=weights))
    assert heavy.standard_error > 2 * plain.standard_error


def test_the_served_model_is_judged_only_on_rows_that_it_never_saw(noise):
    labels, unseen = noise(), np.arange(2000) % 5 == 0
    by_heart = np.where(unseen, labels + 0.6 * noise(), labels)
    better = labels + 0.5 * noise()
    assert not verdict(labels, {CANDIDATE: better, SERVED: by_heart}).blessed
    found = verdict(labels, {CANDIDATE: better, SERVED: Scores(by_heart, unseen=unseen)})
    assert (found.blessed, found.served_rows) == (True, 400)
    blind = verdict(labels, {CANDIDATE: better, SERVED: Scores(labels, unseen=unseen & False)})
    assert blind.incomparable == "it was trained on all of these rows"


def test_small_losses_do_not_add_up(noise):
    labels, error = noise(), noise() / 2
    scores = {
        BEST: labels + error,
        SERVED: labels + 1.004 * error,
        CANDIDATE: labels + 1.008 * error,
    }
    found = verdict(labels, scores, served=Served({}, NUMBER, best_version=1))
    assert failed(found) == ["no worse than version 1, the best so far"]
    del scores[BEST]
    on_new_data, on_same = (
        verdict(labels, scores, served=Served({}, NUMBER, s)) for s in (False, True)
    )
    assert (on_new_data.to_push, on_new_data.is_best) == (True, False)
    assert (on_same.blessed, on_same.to_push) == (True, False)


def test_a_collapse_of_the_served_model_stops_the_run(noise):
    signal = noise()
    labels, recorded = signal + 0.7 * noise(), Served({"r2": 0.67, "rmse": 0.7}, NUMBER)
    assert verdict(labels, {CANDIDATE: signal, SERVED: signal}, served=recorded).blessed
    found = verdict(labels, {CANDIDATE: signal / 10, SERVED: signal / 10}, served=recorded)
    assert failed(found) == ["the served model holds up on this data"]


def test_one_file_with_labels_on_the_wrong_rows_is_named(noise):
    def failures(served_share, candidate_share):
        """The shares of the last file's signal that the models find."""
        tallies = []
        for month in range(12):
            signal, other, is_new = noise(150), noise(150), month == 11
            rows = pa.RecordBatch.from_pydict({"y": signal + 0.5 * noise(150)})
            shares = {SERVED: served_share, CANDIDATE: candidate_share}
            scores = {
                model: Scores(share * signal + (1 - share) * other if is_new else signal)
                for model, share in shares.items()
            }
            found = tally_batch(rows, "y", scores, NUMBER)
            key = ((NEW_FILE if is_new else KNOWN_FILE, f"{month}.csv"),)
            tallies.append(found | {key: found[()]})
        return failed(judge(merge(tallies), NUMBER, Gate(), Served({}, NUMBER)))

    assert failures(0, 0) == ["holds up on 11.csv"]
    assert failures(0, 1) == failures(1, 1) == []


def test_residuals_are_binned_by_their_own_spread(noise):
    labels = 20 * noise()
    charts = verdict(labels, {CANDIDATE: labels + 0.7 * noise()}, Target(deviation=20)).charts
    assert 1.5 < charts["residual_edges"][-1] < 2.5
    assert sum(charts["residuals"]) == 2000
    assert 0 < min(charts["residuals"]) < max(charts["residuals"]) < 200


def test_slices_have_distinct_names_and_missing_values_their_own():
    groups = [10000011.0, 10000012.0, None, 0.5]
    found = verdict([1.0, 2.0, 3.0, 4.0], {CANDIDATE: [1.0, 2.0, 3.0, 4.0]}, groups=groups)
    names = ["all rows", "g = 0.5", "g = 10000011", "g = 10000012", "g is missing"]
    assert [part.name for part in found.slices] == names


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
