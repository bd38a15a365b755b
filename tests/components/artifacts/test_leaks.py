"""What is made from the label is found, and an honest predictor is not. All data is synthetic."""

import numpy as np
import pyarrow as pa
import pytest

from components.artifacts.leaks import find_leaks
from tests.support.tables import make_task

SEEDS = range(5)


def leaks_of(y, **features):
    arrays = {name: pa.array(values, from_pandas=True) for name, values in features.items()}
    kinds = {name: "category" if a.type == pa.string() else "number" for name, a in arrays.items()}
    arrays = {n: a.cast(pa.float64()) if kinds[n] == "number" else a for n, a in arrays.items()}
    is_class = y.dtype.kind == "U"
    rows = pa.RecordBatch.from_pydict({**arrays, "y": y if is_class else y.astype(float)})
    return find_leaks(make_task(kinds, {"type": "class" if is_class else "number"}), rows)


def certain(y, **features):
    return {name for leak in leaks_of(y, **features) if leak.certain for name in leak.columns}


@pytest.mark.parametrize("rows", [300, 3000])
@pytest.mark.parametrize(
    "made",
    [
        lambda y: y,
        lambda y: np.where(np.arange(len(y)) % 3, y, np.nan),
        lambda y: np.where(np.arange(len(y)) % 50, y, 7),
        lambda y: y * 100,
        lambda y: (32 - 1.8 * y).round(2),
        lambda y: (y / 7).round(1),
        lambda y: (y - y.mean()) / y.std(),
        lambda y: y.round(),
        lambda y: np.log(y),
        lambda y: np.log(y).round(3),
        lambda y: y.argsort().argsort(),
        lambda y: y > 60,
        lambda y: np.array(["low", "mid", "high"])[np.digitize(y, [45, 65])],
    ],
)
def test_a_number_made_from_the_label_is_a_leak(made, rows):
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        y = random.lognormal(4, 0.3, rows).round(2)
        assert certain(y, x=random.normal(size=rows), made=made(y)) == {"made"}


@pytest.mark.parametrize("share", [0.5, 0.03])
@pytest.mark.parametrize(
    "made",
    [
        lambda event, noise: event,
        lambda event, noise: np.where(event, "gone", "active"),
        lambda event, noise: np.where(event, noise, np.nan),
        lambda event, noise: np.where(event, np.nan, noise),
        lambda event, noise: np.where(event & (noise > 0.3), "moved", None),
        lambda event, noise: np.where(event, noise, 0),
        lambda event, noise: np.where(event, np.char.mod("r%d", noise * 5), "none"),
    ],
)
def test_a_column_made_from_the_class_is_a_leak(made, share):
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        event, (x, noise) = random.random(1000) < share, random.random((2, 1000))
        assert certain(np.where(event, "yes", "no"), x=x, made=made(event, noise)) == {"made"}


def test_parts_of_the_label_are_leaks_and_what_is_subtracted_is_not():
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        x, a, b, c = random.gamma(2, [[1], [50], [10], [0.5]], (4, 500))
        a += 40 * x
        parts = {"x": x, "a": a.round(2), "b": b.round(2), "c": c.round(2)}
        assert certain((a + b + c).round(2), **parts) == {"a", "b", "c"}
        assert certain((a + b + c) / 3, **parts) == {"a", "b", "c"}
        assert certain(b, x=x, fare=a, total=a + b) == {"total"}
        assert certain(a + b * (x > 1), x=x, a=a, b=np.where(x > 1, b, np.nan)) == {"a", "b"}


@pytest.mark.parametrize("rows", [40, 300, 3000])
@pytest.mark.parametrize("noise", [0.05, 0.3, 1])
def test_a_strong_honest_predictor_is_only_named(rows, noise):
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        other, error = random.normal(size=(2, rows))
        for x in (random.uniform(0, 100, rows).round(2), random.integers(0, 100, rows)):
            y = (2 * x + noise * error).round(2)
            assert [(leak.columns, leak.certain) for leak in leaks_of(y, x=x, other=other)] == [
                (("x",), False)
            ]
        rooms = random.integers(1, 6, rows)
        assert not certain(30 * rooms + noise * error, rooms=rooms, other=other)
        assert not certain(x + other + noise * error, x=x, other=other)
        assert not certain(2 * x + 3 * other, x=x, other=other)


def test_classes_that_lie_apart_are_honest():
    from sklearn.datasets import load_iris

    iris = load_iris()
    features = {f"x{place}": column for place, column in enumerate(iris.data.T)}
    assert not certain(iris.target.astype(str), **features)
    assert not certain((iris.target == 0).astype(str), **features)


def test_what_the_label_was_cut_from_stays_if_nothing_else_tells_of_it():
    hours, luck, noise = np.random.default_rng(0).normal(size=(3, 600))
    score = hours + luck
    passed = (score > 0).astype(str)
    assert certain(passed, score=score, hours=hours) == {"score"}
    assert [leak.certain for leak in leaks_of(passed, score=score, noise=noise)] == [False]


def test_chance_finds_nothing_among_many_sparse_columns_and_a_rare_class():
    random = np.random.default_rng(0)
    cells = random.poisson(random.uniform(0.01, 2, (2000, 1)), (2000, 500)).astype(float)
    cells[random.random(cells.shape) < random.random((2000, 1))] = np.nan
    features = {f"x{place}": column for place, column in enumerate(cells)}
    assert not leaks_of((random.random(500) < 0.02).astype(str), **features)
    assert not leaks_of(random.poisson(0.3, 500), **features)


def test_the_input_of_a_formula_stays_if_nothing_else_tells_of_the_label():
    x, z = np.random.default_rng(0).uniform(0, 9, (2, 300)).round(2)
    assert [(leak.columns, leak.certain) for leak in leaks_of(2 * x, x=x, z=z)] == [(("x",), False)]
    assert certain(2 * x, x=x, z=z + x) == {"x"}


def test_a_ratio_made_from_the_label_is_a_leak_and_a_noisy_factor_is_not():
    random = np.random.default_rng(0)
    area, level = random.integers(30, 200, 800).astype(float), random.lognormal(8, 0.4, 800)
    price = (area * level * random.lognormal(0, 0.05, 800)).round()
    assert certain(price, area=area, per_metre=(price / area).round()) == {"per_metre"}
    assert certain(price, area=area, per_dollar=area / price) == {"per_dollar"}
    assert certain(price, area=area, level=level) == set()
