"""Each private name of a library that we use. A failure here names what an upgrade has changed."""

import contextlib
import inspect
import pickle
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pytest
import tensorflow as tf
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.runners.worker.statesampler import StateSampler
from apache_beam.transforms import core
from ml_metadata import MetadataStore
from ml_metadata.proto import metadata_store_pb2
from tensorflow_transform import graph_tools
from tensorflow_transform.tf_metadata import schema_utils
from tfx.dsl.component.experimental.annotations import OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.metadata import sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline
from tfx.types.standard_artifacts import Model

from components.base.private import (
    beam_internals,
    mlmd_internals,
    tensorflow_internals,
    tfdv_internals,
    tft_internals,
    tfx_internals,
)


def test_tensorflow_shares_tables_by_their_initializers_shared_name(tmp_path):
    (path := tmp_path / "vocabulary").write_text("7\n")
    places = tf.lookup.TextFileIndex
    with tensorflow_internals.tables_named_by_type():
        for key in (tf.constant("7"), tf.constant(7, tf.int64)):
            lines = tf.lookup.TextFileInitializer(
                str(path), key.dtype, places.WHOLE_LINE, tf.int64, places.LINE_NUMBER
            )
            assert tf.lookup.StaticHashTable(lines, -1).lookup(key) == 0


def test_beams_options_keep_their_values_in_all_options():
    options = beam_internals.Options(["--runner=A"])
    view = options.view_as(StandardOptions)
    assert options.view_as(StandardOptions) is view
    view.runner = "B"
    assert options.get_all_options()["runner"] == "B"


def test_beams_options_declare_their_flags_by_add_argparse_args():
    assert beam_internals.unknown_flags(["--runner=A", "--runer=A"]) == ["--runer=A"]


def test_beam_reads_signatures_by_get_function_args_defaults():
    class Double(beam.DoFn):
        def process(self, element, factor=2):
            yield element * factor

    beam_internals.trim_overheads()
    assert "get_function_args_defaults(" in inspect.getsource(core.get_function_arguments)
    assert core.get_function_arguments(Double(), "process") == (["element", "factor"], [2])


def test_the_one_default_of_beams_state_sampler_is_its_period():
    *_, last = inspect.signature(StateSampler.__init__).parameters
    assert last == "sampling_period_ms" and len(StateSampler.__init__.__defaults__) == 1


def test_tf_transform_converts_tensors_to_arrow_by_impl_helper():
    schema = schema_utils.schema_from_feature_spec({"x": tf.io.FixedLenFeature([], tf.int64)})
    converted = tfx_internals.tensor_to_arrow_converter(schema).convert(
        {"x": tf.constant([1], tf.int64)}
    )
    assert converted.to_pydict() == {"x": [[1]]}


def test_tf_transform_finds_an_analyzers_inputs_by_retrieve_source_keys():
    tft_internals.trim_overheads()
    assert "_retrieve_source_keys(" in inspect.getsource(graph_tools.get_analyzers_fingerprint)
    with tf.Graph().as_default():
        inputs = {name: tf.compat.v1.placeholder(tf.float32) for name in "ab"}
        inputs["c"] = tf.compat.v1.sparse_placeholder(tf.float32)
        analysed = [inputs["a"] + inputs["c"].values]
        assert graph_tools._retrieve_source_keys(analysed, inputs) == {"a", "c"}


def test_ml_metadata_numbers_executions_by_an_sqlite_sequence(tmp_path):
    database = str(tmp_path / "metadata.sqlite")
    store = MetadataStore(sqlite_metadata_connection_config(database))
    kind = store.put_execution_type(metadata_store_pb2.ExecutionType(name="step"))
    for number, expected in ((40, 41), (7, 42)):
        mlmd_internals.number_executions_above(database, number)
        assert store.put_executions([metadata_store_pb2.Execution(type_id=kind)]) == [expected]


@component
def step(model: OutputArtifact[Model], size: Parameter[int]):
    Path(model.uri, "weights").write_text("w" * size)


@pytest.mark.parametrize("reusable", [True, False])
def test_tfxs_launcher_can_be_followed_and_its_cache_overruled(tmp_path, reusable):
    launched, executions = [], []

    class Observer:
        def launching(self, name, has_cache):
            return contextlib.nullcontext(launched.append((name, has_cache)))

        def executing(self, execution):
            assert all(Path(folder).is_dir() for folder in execution.scratch_folders)
            return contextlib.nullcontext(executions.append(execution))

        def may_reuse(self, uris):
            assert uris == executions[0].output_uris
            return reusable

    database = sqlite_metadata_connection_config(str(tmp_path / "metadata.sqlite"))
    with tfx_internals.observed_launches(Observer()):
        for _ in range(2):
            LocalDagRunner().run(Pipeline("p", str(tmp_path), database, [step(size=2)], True))
    assert launched == [("step", True)] * 2
    assert len(executions) == (1 if reusable else 2)
    first = executions[0]
    assert first.output_uris == [f"{tmp_path}/step/model/{first.id}"]
    assert first.scratch_folders[0] == f"{tmp_path}/step/.system/executor_execution/{first.id}"
    assert first.parameters == {"size": 2}


def test_tfdvs_partial_statistics_survive_pickling_and_add_up():
    halves = [
        pa.RecordBatch.from_pydict({"x": values}) for values in ([[1.0], None], [[3.0], [8.0]])
    ]
    partials = [pickle.loads(pickle.dumps(tfdv_internals.partial_statistics(h))) for h in halves]
    (feature,) = tfdv_internals.finished(tfdv_internals.merged(partials)).datasets[0].features
    assert (feature.num_stats.mean, feature.num_stats.common_stats.num_missing) == (4, 1)
