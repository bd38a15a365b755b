"""A step's requests and memory at 1,000 shards on gs://. Its process is its own, as a step's is."""

import collections
import json
import re
import subprocess
import sys
from pathlib import Path

from tests.fakes import storage as fake_storage
from tfxpress import process

ROOT = f"gs://{fake_storage.BUCKET}"
ROWS = 10


def work_on_shards(bucket, count, for_training):
    """The step's own figures, and its requests by kind."""
    import pyarrow as pa

    from components.artifacts import examples

    shard = examples.encoded(pa.RecordBatch.from_pydict({"y": [1.5] * ROWS}))
    for number in range(count):
        part = "fit" if number < for_training else "eval"
        bucket.put(examples.shard_path("raw", part, f"{number:06}.parquet"), shard)
    counts = examples.RowCounts(fit=for_training * ROWS).model_dump_json()
    bucket.put(f"raw/{examples.ROWS_FILE}", counts.encode())
    done = subprocess.run([sys.executable, "-m", __name__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), collections.Counter(map(kind_of, bucket.requests))


def kind_of(request):
    if request.startswith(("/upload/", "/resume/")):
        return "upload"
    return "other" if request.startswith("/storage/") else "download"


def test_a_thousand_shards_cost_their_reads_and_writes_and_little_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(fake_storage, "PAGE_SIZE", 1000)  # As on Cloud Storage.
    with fake_storage.running(monkeypatch, tmp_path) as bucket:
        figures, requests = work_on_shards(bucket, 1000, for_training=200)
    assert figures["rows"] == 200 * ROWS
    # TensorFlow begins an upload with one request, and sends the content with another.
    assert requests["upload"] <= 2 * 1000 + 10
    assert requests["download"] <= 2 * 200 + 10, "each shard has a raw and a transformed file"
    assert requests["other"] <= 30
    assert figures["most_open"] <= 8
    assert figures["added_mb"] < 100 + 32 * figures["most_open"]


def step():
    """Writes a transformed shard for each raw one, and reads them as the Trainer does."""
    from types import SimpleNamespace

    import numpy as np
    import pyarrow as pa
    import tensorflow as tf
    from tensorflow_transform.tf_metadata import schema_utils

    from components.artifacts import examples, feature_shards, transformed
    from components.base import storage
    from components.base.step import StepExecutor
    from modules.task import Task

    raw, uri, specs = f"{ROOT}/raw", f"{ROOT}/out", {"x": tf.io.FixedLenFeature([], tf.int64)}
    task = Task(
        name="t", label={"column": "y", "type": "number"}, features={"columns": {"x": "number"}}
    )

    class Writer(StepExecutor):
        def run(self, call):
            for number, shard in enumerate(examples.shards(raw, *examples.PARTS)):
                column = pa.FixedSizeListArray.from_arrays(number * ROWS + np.arange(ROWS), 1)
                path = feature_shards.named_after(shard, uri)
                feature_shards.write(path, [pa.RecordBatch.from_pydict({"x": column})])

    context = Writer.Context(tmp_dir=f"{ROOT}/temp", unique_id="1")
    Writer(context).Do({}, {}, {"settings": task.only("label", "features")})

    open_files, counts = set(), []

    class Counted(tf.io.gfile.GFile):
        def __enter__(self):
            open_files.add(self)
            counts.append(len(open_files))
            return self

        def __exit__(self, *error):
            self.close()
            open_files.remove(self)

    storage.gfile.GFile = Counted
    transform = SimpleNamespace(
        transformed_feature_spec=specs.copy,
        transformed_metadata=SimpleNamespace(schema=schema_utils.schema_from_feature_spec(specs)),
    )
    before = peak_mb()
    rows = transformed.Reader(task, uri, raw, transform, [], 1.0).training_data(None).fit.size
    peak = peak_mb()
    return {"rows": rows, "most_open": max(counts), "peak_mb": peak, "added_mb": peak - before}


def peak_mb():
    """Not `getrusage`, whose peak begins at the parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


if __name__ == "__main__":
    with process.restored():
        print(json.dumps(step()))
