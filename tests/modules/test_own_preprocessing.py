"""A task's own `preprocess_fn` or stock `preprocessing_fn`, on a few synthetic rows."""

import re
import shutil
import textwrap

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tomlkit

import tfxpress
from components import transform
from modules.preprocessing import vocabularies
from modules.task.loading import load_task
from tests.support.runs import ROOT
from tfxpress import preprocess

IMPORTS = """
import tensorflow as tf
import tensorflow_transform as tft
from modules.preprocessing import scale_numbers
"""
TIMES = pd.DataFrame(
    {"start": 1.7e9 + np.arange(4), "stop": 1.7e9 + 3 * np.arange(4), "x": [0.5, 1, 2, 3], "y": 1.0}
)


def write_task(folder, code, kinds, label_type="number"):
    (folder / "mine.py").write_text(IMPORTS + textwrap.dedent(code))
    label = {"column": "y", "type": label_type}
    settings = {"module": "mine.py", "label": label, "features": {"columns": kinds}}
    (folder / "t.toml").write_text(tomlkit.dumps(settings))
    return folder / "t.toml"


def returning(folder, expression, hook="preprocess_fn"):
    code = f"def {hook}(inputs):\n    start, stop, x = map(inputs.get, ['start', 'stop', 'x'])\n"
    kinds = dict.fromkeys(["start", "stop", "x"], "number")
    return write_task(folder, f"{code}    return {expression}\n", kinds)


@pytest.mark.parametrize(
    ("hook", "expression", "expected"),
    [
        ("preprocess_fn", "tf.cast(stop - start, tf.float32) * x", [0, 2, 8, 18]),
        ("preprocess_fn", "(stop - start) * x", [0, 2, 8, 18]),
        ("preprocessing_fn", "tft.scale_to_z_score(start) * 1.25**0.5", [-1.5, -0.5, 0.5, 1.5]),
    ],
)
def test_a_module_gets_large_numbers_exactly(tmp_path, hook, expression, expected):
    features = preprocess(returning(tmp_path, f"{{'a': {expression}}}", hook), TIMES)
    assert features["a"].tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("rows", "expression"),
    [
        (TIMES, "start"),
        (TIMES, "tft.bucketize(start, 2)"),
        (
            TIMES.assign(start=TIMES.start + 1e7 * TIMES.x, stop=TIMES.stop + 1e7 * TIMES.x),
            "tf.cast(stop, tf.float32) - tf.cast(start, tf.float32)",
        ),
    ],
)
def test_a_module_that_would_round_them_is_refused(tmp_path, rows, expression):
    with pytest.raises(tfxpress.InputError, match=r"rounds 'start' to float32.* Subtract"):
        preprocess(returning(tmp_path, f"{{'a': {expression}}}"), rows)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def preprocessing_fn(inputs): ...\ndef run_fn(args): ...", "run_fn.*build_model"),
        ("def preprocessing_fn(inputs): ...\ndef preprocess_fn(inputs): ...", "Keep one"),
        ("def preprocess_fn(): ...", r"preprocess_fn\(inputs\)"),
        ("def preprocess(inputs): ...", "Did you mean 'preprocess'"),
        ("def preprocessing_fn(inputs): return [1]", "must return a dict"),
        ("def preprocessing_fn(inputs): return {'a': inputs['y']}", "Every output"),
        ("def preprocessing_fn(inputs): return inputs['z']", r"(?s)line 5.*gets x \(float32\)"),
    ],
)
def test_what_cannot_be_used_is_refused(tmp_path, code, message):
    with pytest.raises(tfxpress.InputError, match=message):
        preprocess(write_task(tmp_path, code, {"x": "number"}), TIMES)


def test_a_stock_function_gets_stock_tensors_and_nothing_of_the_label_is_kept(tmp_path):
    code = """
    def preprocessing_fn(inputs, custom_config):
        seen = {n: (type(t) is tf.SparseTensor, t.dtype.name) for n, t in inputs.items()}
        assert seen == {
            "age": (False, "int64"), "fare": (True, "float32"), "hour": (True, "int64"),
            "town": (False, "string"), "cash": (False, "int64"), "y": (False, "int64"),
        }, seen
        assert inputs["age"].shape.as_list() == inputs["y"].shape.as_list() == [None, 1]
        label, town = inputs["y"], inputs["town"]
        ordered = tft.vocabulary(town[:, 0], labels=label[:, 0])
        return {
            **inputs,
            "y_xf": tft.compute_and_apply_vocabulary(label),
            "sum": label + inputs["age"],
            "shifted": tf.cast(inputs["age"], tf.float32) - tft.mean(label),
            "ordered": tft.apply_vocabulary(town, ordered),
            "town": tft.compute_and_apply_vocabulary(town),
        }
    """
    rows = pd.DataFrame({"age": [30, 41, 5], "fare": [1.5, None, 2], "hour": ["07", "23", None]})
    rows = rows.assign(town=["a", "b", "b"], cash=["yes", "no", "no"], y=[0, 1, 1])
    kinds = {"age": "number", "fare": "number", "hour": "category", "town": "category"}
    features = preprocess(write_task(tmp_path, code, kinds | {"cash": "boolean"}, "class"), rows)
    assert features.to_dict("list") == {
        "age": [30, 41, 5],
        "cash": [1, 0, 0],
        "fare": [[1.5], [], [2]],
        "hour": [[7], [23], []],
        "town": [1, 0, 0],
    }


def test_every_kind_of_vocabulary_is_concealed_and_finds_the_same(tmp_path):
    code = """
    def preprocess_fn(inputs):
        name, number = inputs["name"], tf.cast(inputs["n"], tf.int64)
        word, index = tf.strings.regex_replace(name, " ", "_"), tft.compute_and_apply_vocabulary
        tft.vocabulary(name, vocab_filename="unused")
        fixed = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["kept"], [7]), 0)
        return {
            "plain": index(name, vocab_filename="plain"),
            "buckets": index(name, num_oov_buckets=3),
            "numbers": index(number),
            "counted": index(word, store_frequency=True),
            "records": index(name, file_format="tfrecord_gzip"),
            "both": index(name, file_format="tfrecord_gzip", store_frequency=True),
            "per_key": tft.scale_to_z_score_per_key(
                inputs["n"], word, key_vocabulary_filename="per_key"
            ),
            "fixed": fixed.lookup(name),
        }
    """
    task = load_task(str(write_task(tmp_path, code, {"name": "category", "n": "number"})))
    names, numbers = ["secret one", "secret one", "secret two", "kept"], [4711.0, 4713, 4712, 4712]
    rows = pa.RecordBatch.from_pydict({"name": names, "n": numbers, "y": numbers})
    transform.in_memory(task, rows, rows, str(tmp_path))
    plain = tmp_path / "transform_graph/transform_fn"
    vocabularies.conceal(shutil.copytree(plain, tmp_path / "concealed"))

    given = {
        "name": tf.constant([*names, "new"]),
        "n": tf.constant([*numbers, 1]),
        "y": tf.zeros(5),
    }
    before, after = (tf.saved_model.load(path) for path in (plain, tmp_path / "concealed"))
    np.testing.assert_equal(
        *(tf.nest.map_structure(np.array, graph.transform_fn(given)) for graph in (before, after))
    )
    for file in (tmp_path / "concealed/assets").iterdir():
        zipped = file.suffix == ".gz"
        lines = tf.data.TFRecordDataset(file, "GZIP") if zipped else tf.data.TextLineDataset(file)
        assert not re.search(rb"secret|\b471\d$", b"\n".join(lines.as_numpy_iterator()), re.M)
    assert b"kept\n" in (tmp_path / "concealed/assets/plain").read_bytes()


def code_blocks(page):
    """Each block that starts with a file's name, by that name."""
    return dict(re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", (ROOT / page).read_text(), re.S))


@pytest.mark.end_to_end
def test_the_port_from_tfx_runs_as_written(tmp_path, monkeypatch, capsys):
    generator, count = np.random.default_rng(0), 1500
    rides = pd.DataFrame({"miles": generator.uniform(1, 9, count).round(1)})
    rides["fare"] = (3 * rides.miles + generator.normal(size=count)).round(2)
    rides["seconds"] = pd.array(generator.integers(60, 3000, count), "Int64")
    rides["start_hour"] = generator.integers(0, 24, count)
    rides["payment"] = generator.choice(["card", "cash"], count)
    rides["company"] = generator.choice(["Blue", "Sun", None], count)
    odds = np.exp(rides.miles - 7 + 4 * (rides.payment == "card"))
    rides["tipped"] = (generator.random(count) < odds / (1 + odds)).astype(int)
    rides.loc[::9, ["fare", "seconds"]] = None
    rides.to_csv(tmp_path / "rides.csv", index=False)
    files = code_blocks("docs/coming-from-tfx.md")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)

    names = {}
    exec(files["train.py"], names)
    assert names["result"].pushed
    assert names["result"].metrics["auc"] > 0.85
    assert "tipped_xf" not in names["features"]
    likely, unlikely = names["answers"]["probability"]
    assert likely > 0.8 > 0.2 > unlikely


def test_the_module_in_the_features_page_passes_its_test(tmp_path, monkeypatch):
    files = code_blocks("docs/features.md")
    (tmp_path / "mine.py").write_text(files["mine.py"])
    kinds = {"price": "number", "area": "number", "city": "category"}
    label = {"column": "y", "type": "number"}
    settings = {"module": "mine.py", "label": label, "features": {"columns": kinds}}
    (tmp_path / "houses.toml").write_text(tomlkit.dumps(settings))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(files["test_mine.py"], names)
    names["test_a_city_is_the_same_in_any_case"]()


@pytest.mark.end_to_end
def test_analyzers_may_feed_analyzers_and_outputs_may_be_ragged_or_sparse(tmp_path):
    code = """
    def preprocess_fn(inputs):
        x, words = inputs["x"], tf.strings.split(inputs["note"])
        filled = tf.where(tf.math.is_nan(x), tft.mean(x[tf.math.is_finite(x)]), x)
        ids = tft.compute_and_apply_vocabulary(words.to_sparse(), num_oov_buckets=1)
        return {
            "scaled": tft.scale_to_z_score(filled),
            "ragged": tft.compute_and_apply_vocabulary(words, num_oov_buckets=1),
            "sparse": ids,
            # The name of a default output, and -1 for the rarest word.
            "words": tft.compute_and_apply_vocabulary(words.to_sparse(), top_k=3),
        }
    """
    task = write_task(tmp_path, code, {"x": "number", "note": "text"})
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({"x": generator.normal(size=600)})
    rows["note"] = generator.choice(["a good one", "bad", ""], 600)
    rows["y"] = rows.x + 3 * (rows.note == "bad")
    settings = {"train.max_steps": 200, "transform.write_tfrecord": True}
    result = tfxpress.run(task, data=rows, work_dir=tmp_path, settings=settings)
    assert result.pushed and result.metrics["r2"] > 0.9

    (graph,) = tmp_path.glob("*/artifacts/Transform/transform_graph/*")
    files = [str(file) for file in graph.parents[1].glob("transformed_examples/*/Split-*/*")]
    spec = tft.TFTransformOutput(str(graph)).transformed_feature_spec()
    parsed = tf.io.parse_example(list(tf.data.TFRecordDataset(files, "GZIP")), spec)
    words = rows.note.str.split().str.len().sum()
    assert len(parsed["ragged"].values) == len(parsed["sparse"].values) == words

    features = preprocess(task, pd.DataFrame({"x": [1, None, 3], "note": ["b a", "a", None]}))
    assert features["scaled"].tolist() == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])
    assert features["ragged"].tolist() == features["sparse"].tolist() == [[1, 0], [0], []]
