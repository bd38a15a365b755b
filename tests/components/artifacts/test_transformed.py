from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import schema_utils

from components.artifacts import examples, feature_shards, transformed
from modules.model.rows import as_input
from modules.task import Task

SPECS = {
    "number": tf.io.FixedLenFeature([], tf.int64),
    "list": tf.io.VarLenFeature(tf.int64),
    "words": tf.io.FixedLenFeature([2], tf.string),
    "sparse": tf.io.SparseFeature("sparse$sparse_indices_0", "sparse$sparse_values", tf.int64, 3),
    "ragged": tf.io.RaggedFeature(tf.int64, "ragged$ragged_values", row_splits_dtype=tf.int64),
}
# One file for each class.
SHARDS = [("fit", "common", 1800), ("fit", "rare", 200), ("validation", "common", 90)]
SHARDS += [("validation", "rare", 10)]


def write(folder, part, label, numbers):
    """A raw shard, and the transformed one as Transform orders it."""
    raw = examples.shard_path(f"{folder}/raw", part, f"{label}.parquet")
    columns = {"y": [label] * len(numbers), "w": numbers + 2.0**40}
    examples.write_shard(raw, pa.RecordBatch.from_pydict(columns))
    numbers = numbers[examples.shuffled_order(raw, len(numbers))]
    layout = feature_shards.Layout(transform_of(SPECS))
    batches = [layout.encoded(tensors_of(piece)) for piece in np.array_split(numbers, 3)]
    feature_shards.write(feature_shards.named_after(raw, str(folder)), batches)


def write_classes(folder):
    for part, label, count in SHARDS:
        write(folder, part, label, np.arange(count) + 10_000 * (label == "rare"))
    counts = examples.RowCounts(fit=2000, validation=100)
    (folder / "raw" / examples.ROWS_FILE).write_text(counts.model_dump_json())


def tensors_of(numbers):
    ragged = tf.ragged.range(numbers % 4)
    lists = ragged.to_sparse()
    sparse = tf.SparseTensor(lists.indices, lists.values, [len(numbers), 3])
    return {
        "number": tf.constant(numbers),
        "words": tf.strings.as_string(numbers[:, None] + [0, 1]),
        "list": lists,
        "sparse": sparse,
        "ragged": ragged,
    }


def transform_of(specs, domains=None):
    schema = schema_utils.schema_from_feature_spec(specs, domains)
    return SimpleNamespace(
        transformed_feature_spec=specs.copy, transformed_metadata=SimpleNamespace(schema=schema)
    )


@pytest.mark.parametrize(("largest", "bits"), [(2**31 - 1, 32), (2**31, 64)])
def test_ids_that_fit_are_stored_in_32_bits_and_given_out_in_64(largest, bits):
    domains = {"list": schema_pb2.IntDomain(min=-1, max=largest, is_categorical=True)}
    layout = feature_shards.Layout(transform_of({"list": SPECS["list"]}, domains))
    ids = [[-1, largest], [], [7]]
    stored = layout.encoded({"list": tf.ragged.constant(ids, tf.int64).to_sparse()})
    assert stored.column(0).type.value_type.bit_width == bits
    given = as_input(layout.decoded(stored, "list"))
    assert (given.dtype, tf.RaggedTensor.from_sparse(given).to_list()) == (tf.int64, ids)
    assert feature_shards.as_lists(stored).column(0).type.value_type == pa.int64()


@pytest.mark.parametrize(("most_rows", "expected"), [(None, 2000), (500, 500)])
def test_files_are_mixed_by_their_rows(tmp_path, monkeypatch, most_rows, expected):
    monkeypatch.setattr(transformed, "SAMPLE_ROWS", 100)
    monkeypatch.setattr(transformed, "_VALIDATION_ROWS", 50)
    write_classes(tmp_path)
    task = Task(
        name="t",
        label={"column": "y", "type": "class"},
        features={"columns": {"w": "number"}},
        split={"method": "time", "columns": ["w"]},
    )
    transform = transform_of(SPECS)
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
        assert np.array_equal(features["words"][:, 1], (numbers + 1).astype(bytes))
        for name in ("list", "sparse", "ragged"):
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
    transform = transform_of({"number": SPECS["number"]})
    uris = str(tmp_path), f"{tmp_path}/raw"
    data = transformed.Reader(task, *uris, transform, ["common", "rare"], 1.0).training_data(None)
    for rows, size in ((data.fit.first, 1800), (data.validation, 200)):
        assert (rows.size, rows.labels.numpy().mean()) == (size, pytest.approx(0.1))
    assert not set(data.fit.first.places.numpy()) & set(data.validation.places.numpy())


def test_a_large_table_is_read_only_as_far_as_training_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(transformed, "SAMPLE_ROWS", 100)
    monkeypatch.setattr(transformed, "WINDOW_BYTES", 40_000)
    write_classes(tmp_path)
    task = Task(
        name="t", label={"column": "y", "type": "class"}, features={"columns": {"w": "number"}}
    )
    uris = str(tmp_path), f"{tmp_path}/raw"
    reader = transformed.Reader(task, *uris, transform_of(SPECS), ["common", "rare"], 1.0)
    data = reader.training_data(None)
    assert data.rows == 2000 and 100 < data.fit.size < 400

    seen, batches = [], data.fit.batches(10)
    while len(seen) < 2000:
        rows, _ = next(batches)
        assert rows.labels.numpy().mean() == pytest.approx(0.1, abs=0.01)
        seen += rows.columns["number"].numpy().tolist()
    assert sorted(seen) == [*range(1800), *range(10_000, 10_200)]
    assert next(batches)[0].size == 2000, "the second epoch has every row again"
