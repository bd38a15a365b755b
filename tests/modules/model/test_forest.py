import lightgbm
import numpy as np
import pytest
import tensorflow as tf

from modules.model.forest import Forest


@pytest.mark.parametrize(("classes", "leaves"), [(1, 2), (1, 15), (1, 31), (3, 16)])
def test_the_graph_gives_what_lightgbm_gives(classes, leaves):
    random = np.random.default_rng(leaves)
    values = np.c_[random.normal(size=(1500, 3)), random.integers(-1, 3, (1500, 4))]
    values = values.astype(np.float32)
    values[random.random(1500) < 0.2, 0] = np.nan
    labels = np.nan_to_num(values, nan=3) @ random.normal(size=7) + values[:, 1] * values[:, 4]
    settings = {"num_leaves": leaves, "verbose": -1, "num_threads": 1, "min_data_in_leaf": 3}
    if classes > 1:
        settings |= {"objective": "multiclass", "num_class": classes}
        labels = np.digitize(labels, [-1, 1])
    booster = lightgbm.train(settings, lightgbm.Dataset(values[:900], labels[:900]), 25)
    forest = Forest(booster.dump_model()["tree_info"], classes)
    # Values that training never saw, and values that lie exactly on an edge.
    edges = [edge for edge in forest.edges.numpy()[:, 0] if abs(edge) > 1e-30]
    odd = random.choice([np.nan, 3e38, -3e38, 0, *edges], (200, 7))
    values = np.r_[values, odd.astype(np.float32)]
    graph = tf.function(forest.call, [tf.TensorSpec([None, 7])], autograph=False)
    expected = booster.predict(values, raw_score=True, num_threads=1).reshape(-1, classes)
    np.testing.assert_allclose(graph(values), expected, atol=1e-5)
    assert graph(values[:0]).shape == (0, classes)
