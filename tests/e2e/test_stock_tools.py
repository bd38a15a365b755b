"""Stock TFX, TFDV and TFMA open our artifacts, and find our numbers in them."""

import json

import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_data_validation as tfdv
import tensorflow_model_analysis as tfma
import tensorflow_transform as tft
from tfx import components as stock
from tfx.dsl.components.common.importer import Importer
from tfx.orchestration import metadata
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.pipeline import Pipeline
from tfx.types import standard_artifacts
from tfx_bsl.coders.example_coder import RecordBatchToExamples
from tfx_bsl.public import tfxio

from components.artifacts import examples, feature_shards, statistics
from components.artifacts.tf_examples import storable
from components.base.beam_setup import beam_pipeline
from components.prediction.predictor import Predictor
from modules.model.card import EXAMPLES_SIGNATURE

pytestmark = pytest.mark.end_to_end


def raw_shards(run, *parts):
    return examples.shards(str(run.artifact("BigQueryExampleGen", "examples")), *parts)


def as_examples(shards):
    return [r for s in shards for r in RecordBatchToExamples(storable(examples.read_lists(s)))]


def test_stock_statistics_gen_reads_our_examples_and_agrees(trained, tmp_path):
    run = trained("natality")
    importer = Importer(
        str(run.artifact("BigQueryExampleGen", "examples")),
        standard_artifacts.Examples,
        properties={"split_names": json.dumps(["train", "eval"])},
        custom_properties={"payload_format": "FORMAT_PARQUET"},
    )
    LocalDagRunner().run(
        Pipeline(
            "stock",
            str(tmp_path),
            metadata.sqlite_metadata_connection_config(str(tmp_path / "metadata.sqlite")),
            [importer, stock.StatisticsGen(importer.outputs["result"])],
            beam_pipeline_args=["--runner=FnApiRunner", "--sdk_container_image=unused"],
        )
    )
    folders = (
        next(tmp_path.glob("StatisticsGen/statistics/*")),
        run.artifact("StatisticsGen", "statistics"),
    )
    for split in examples.SPLITS:
        theirs, ours = (
            statistics.by_column(tfdv.load_stats_binary(statistics.path(str(folder), split)))
            for folder in folders
        )
        assert len(ours) == 6
        for name, feature in ours.items():
            assert statistics.rows(feature) == run.result["rows"][split]
            assert statistics.present(feature) == statistics.present(theirs[name])
            assert statistics.value_counts(feature) == statistics.value_counts(theirs[name])
            for figure in ("mean", "std_dev", "min", "max", "median"):
                expected = getattr(theirs[name].num_stats, figure)
                assert getattr(feature.num_stats, figure) == pytest.approx(expected)


def stock_metrics(run, records, label, output, metrics, slices, folder):
    config = tfma.EvalConfig(
        model_specs=[
            tfma.ModelSpec(
                signature_name=EXAMPLES_SIGNATURE, label_key=label, prediction_key=output
            )
        ],
        slicing_specs=[{"feature_keys": keys} for keys in [[], *slices]],
        metrics_specs=[
            {
                "metrics": [
                    {"class_name": kind, "config": json.dumps({"name": name})}
                    for name, kind in metrics.items()
                ]
            }
        ],
    )
    model = tfma.default_eval_shared_model(str(run.model_dir), eval_config=config)
    with beam_pipeline([]) as pipeline:
        _ = (
            pipeline
            | beam.Create(records)
            | tfxio.TFExampleBeamRecord(
                "inmem", ["test"], raw_record_column_name=tfma.ARROW_INPUT_COLUMN
            ).BeamSource()
            | tfma.ExtractEvaluateAndWriteResults(model, config, output_path=str(folder))
        )
    return by_slice(folder)


def by_slice(folder):
    result = tfma.load_eval_result(str(folder))
    return {
        key: {name: float(value["doubleValue"]) for name, value in metrics[""][""].items()}
        for key, metrics in result.slicing_metrics
    }


def assert_same(ours, theirs):
    assert set(ours) == set(theirs)
    for key, metrics in theirs.items():
        assert {name: ours[key][name] for name in metrics} == pytest.approx(metrics, abs=1e-5)


def test_stock_tfma_gives_our_regression_metrics_on_every_slice(trained, tmp_path):
    run = trained("natality")
    metrics = {
        "example_count": "ExampleCount",
        "mean_squared_error": "MeanSquaredError",
        "mean_absolute_error": "MeanAbsoluteError",
        "mean_label": "MeanLabel",
        "mean_prediction": "MeanPrediction",
    }
    records, slices = (
        as_examples(raw_shards(run, "eval")),
        [["is_male"], ["mother_race"], ["plurality"]],
    )
    theirs = stock_metrics(run, records, "weight_pounds", "weight", metrics, slices, tmp_path)
    evaluation = run.artifact("Evaluator", "evaluation")
    assert len(theirs) > 8
    assert_same(by_slice(evaluation), theirs)
    assert tfma.load_validation_result(str(evaluation)).validation_ok


def test_stock_tfma_gives_our_class_metrics(trained, tmp_path):
    run = trained("inspections")
    records = [
        tf.train.Example.FromString(record) for record in as_examples(raw_shards(run, "eval"))
    ]
    for record in records:
        features = record.features.feature
        features["failed"].int64_list.value.append(features["result"].bytes_list.value == [b"Fail"])
    metrics = {
        "accuracy": "BinaryAccuracy",
        "auc": "AUC",
        "precision": "Precision",
        "recall": "Recall",
    }
    records = [record.SerializeToString() for record in records]
    theirs = stock_metrics(run, records, "failed", "probability", metrics, [], tmp_path)
    ours = by_slice(run.artifact("Evaluator", "evaluation"))[()]
    # Both rank by bins, TFMA's of probability and ours of log-odds. One tie here is 0.00003.
    assert ours["auc"] == pytest.approx(theirs[()].pop("auc"), abs=1e-4)
    assert_same({(): ours}, theirs)


def test_served_features_equal_those_that_were_trained_on(trained):
    run = trained("natality")
    transform = tft.TFTransformOutput(str(run.artifact("Transform", "transform_graph")))
    (shard,) = run.artifact("Transform", "transformed_examples").glob("Split-train/fit-*")
    stored = RecordBatchToExamples(feature_shards.as_lists(feature_shards.read(str(shard))))
    trained_on = tf.io.parse_example(stored, transform.transformed_feature_spec())
    raw = tf.io.parse_example(as_examples(raw_shards(run, "fit")), transform.raw_feature_spec())

    # The graph inside the pushed model, not the Transform step's copy.
    served = tf.saved_model.load(str(run.model_dir)).transform.transform_fn(raw)

    def table(features):
        return sorted(zip(*(features[name].numpy() for name in sorted(trained_on)), strict=True))

    # Vector and scalar instructions may round a logarithm's last bit differently.
    np.testing.assert_allclose(table(served), table(trained_on), rtol=2e-7)


def test_both_signatures_and_every_spelling_predict_alike(trained):
    run = trained("natality")
    predictor = Predictor(str(run.model_dir))
    shard = raw_shards(run, "eval")[0]
    from_examples = predictor.signatures[EXAMPLES_SIGNATURE](
        examples=tf.constant(as_examples([shard]))
    )
    np.testing.assert_array_equal(
        from_examples["weight"], predictor.scores(examples.read_rows(shard))
    )

    answer = predictor.signatures["serving_default"](
        uid=tf.constant(["a", "b", "c", "d"]),
        is_male=tf.constant(["true", "True", "1", ""]),
        mother_race=tf.constant(["1", "1.0", "White", "Martian"]),
        mother_age=tf.constant([30, 30, 30, np.nan]),
        plurality=tf.constant([1, 1, 1, np.nan]),
        gestation_weeks=tf.constant([39, 39, 39, np.inf]),
    )
    assert set(answer) == {"uid", "weight"}
    assert answer["uid"].numpy().tolist() == [b"a", b"b", b"c", b"d"]
    np.testing.assert_allclose(answer["weight"][:3], answer["weight"][0], rtol=1e-6)
    assert 6.5 < answer["weight"][3] < 8
