from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from components.artifacts import examples, transformed
from modules.task import Task

SPECS = {
    "number": tf.io.FixedLenFeature([], tf.int64),
    "list": tf.io.VarLenFeature(tf.int64),
    "sparse": tf.io.SparseFeature("at", "at", tf.int64, 3),
}
# One file for each class.
SHARDS = [("fit", "common", 1800), ("fit", "rare", 200), ("validation", "common", 90)]
SHARDS += [("validation", "rare", 10)]


def write(folder, part, label, numbers):
    """A raw shard, and the transformed one as Transform orders it."""
    raw = examples.shard_path(f"{folder}/raw", part, f"{label}.parquet")
    columns = {"y": [label] * len(numbers), "w": numbers + 2.0**40}
    examples.write_shard(raw, pa.RecordBatch.from_pydict(columns))
    (folder / "Split-train").mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(examples.shard_path(str(folder), part, f"{label}.gz"), "GZIP") as out:
        for number in numbers[examples.shuffled_order(raw, len(numbers))]:
            record = tf.train.Example()
            record.features.feature["number"].int64_list.value.append(number)
            for name in ("list", "at"):
                record.features.feature[name].int64_list.value.extend(range(number % 4))
            out.write(record.SerializeToString())


@pytest.mark.parametrize(("most_rows", "expected"), [(None, 2000), (500, 500)])
def test_files_are_mixed_by_their_rows(tmp_path, monkeypatch, most_rows, expected):
    monkeypatch.setattr(transformed, "SAMPLE_ROWS", 100)
    monkeypatch.setattr(transformed, "_VALIDATION_ROWS", 50)
    for part, label, count in SHARDS:
        write(tmp_path, part, label, np.arange(count) + 10_000 * (label == "rare"))
    counts = examples.RowCounts(fit=2000, validation=100)
    (tmp_path / "raw" / examples.ROWS_FILE).write_text(counts.model_dump_json())
    task = Task(
        name="t",
        label={"column": "y", "type": "class"},
        features={"columns": {"w": "number"}},
        split={"method": "time", "columns": ["w"]},
    )
    transform = SimpleNamespace(transformed_feature_spec=SPECS.copy)
    uris = str(tmp_path), f"{tmp_path}/raw"
    reader = transformed.Reader(task, *uris, transform, ["common", "rare"], 1.0)
    data = reader.training_data(most_rows)

    assert (data.fit.size, data.validation.size) == (expected, 50)
    assert data.everything().size == 2100
    for rows in (data.fit.first, data.validation):
        features, labels = rows.features, rows.labels.numpy()
        numbers = features["number"].numpy()
        assert labels.mean() == pytest.approx(0.1)
        # What comes from the raw shards belongs to the same rows, and has its full precision.
        assert np.array_equal(labels, numbers >= 10_000)
        assert np.array_equal(rows.places, numbers + 2.0**40)
        assert features["sparse"].shape == (rows.size, 3)
        for name in ("list", "sparse"):
            lengths = np.bincount(features[name].indices[:, 0], minlength=rows.size)
            assert np.array_equal(lengths, numbers % 4)


def test_few_kinds_of_row_are_dealt_anew_so_that_no_kind_is_missing_from_a_part(tmp_path):
    """As a hash of their values divides them: all rows of one kind went to validation."""
    write(tmp_path, "fit", "common", np.arange(1800) % 3)
    write(tmp_path, "validation", "rare", np.zeros(200, int))
    counts = examples.RowCounts(fit=1800, validation=200)
    (tmp_path / "raw" / examples.ROWS_FILE).write_text(counts.model_dump_json())
    task = Task(
        name="t", label={"column": "y", "type": "class"}, features={"columns": {"w": "number"}}
    )
    transform = SimpleNamespace(transformed_feature_spec=lambda: {"number": SPECS["number"]})
    uris = str(tmp_path), f"{tmp_path}/raw"
    data = transformed.Reader(task, *uris, transform, ["common", "rare"], 1.0).training_data(None)
    for rows, size in ((data.fit.first, 1800), (data.validation, 200)):
        assert (rows.size, rows.labels.numpy().mean()) == (size, pytest.approx(0.1))
    assert not set(data.fit.first.places.numpy()) & set(data.validation.places.numpy())
