"""Runs the stock pipeline once, and prints each step's seconds as JSON.

Its settings are the fastest that keep the work equal: sketches in TFDV, no second round of
statistics in Transform, no source package for Beam, no wheel of the user's module, and
 50 Keras steps per call.
"""

import argparse
import contextlib
import json
import os
import time
from collections.abc import Iterator

import tensorflow_data_validation as tfdv
import tensorflow_model_analysis as tfma
from tfx import components as stock
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.orchestration import metadata
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.pipeline import Pipeline
from tfx.proto import example_gen_pb2, pusher_pb2, trainer_pb2

from benchmarks.stock import sdf_example_gen
from components.base.private.tfx_internals import observed_launches
from modules.task import Task
from modules.task.loading import load_task

_USER_CODE = "benchmarks.stock.user_code"


class Stopwatch:
    def __init__(self) -> None:
        self.steps: list[dict[str, object]] = []

    @contextlib.contextmanager
    def launching(self, step: str, has_cache: bool) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.steps.append({"name": step, "seconds": round(time.perf_counter() - started, 2)})

    def executing(self, execution: object) -> contextlib.AbstractContextManager:
        return contextlib.nullcontext()

    def may_reuse(self, output_uris: object) -> bool:
        return False


def build(task: Task, data_folder: str, root: str, rows: int, processes: int) -> Pipeline:
    tenths = round(task.split.eval_share * 10)
    splits = [
        {"name": "train", "hash_buckets": 10 - tenths},
        {"name": "eval", "hash_buckets": tenths},
    ]
    output = example_gen_pb2.Output(split_config={"splits": splits})
    if task.source.format == "sdf":
        reader = BeamExecutorSpec(sdf_example_gen.Executor)
        source = stock.FileBasedExampleGen(
            data_folder, output_config=output, custom_executor_spec=reader
        )
    else:
        source = stock.CsvExampleGen(data_folder, output_config=output)
    examples = source.outputs["examples"]
    config = {"task": task.model_dump_json(), "rows": rows}

    statistics = stock.StatisticsGen(
        examples, stats_options=tfdv.StatsOptions(use_sketch_based_topk_uniques=True)
    )
    schema = stock.SchemaGen(statistics.outputs["statistics"])
    validator = stock.ExampleValidator(statistics.outputs["statistics"], schema.outputs["schema"])
    transform = stock.Transform(
        examples,
        schema.outputs["schema"],
        preprocessing_fn=f"{_USER_CODE}.preprocessing_fn",
        custom_config=config,
        disable_statistics=True,
        disable_analyzer_cache=True,
    )
    trainer = stock.Trainer(
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        run_fn=f"{_USER_CODE}.run_fn",
        train_args=trainer_pb2.TrainArgs(num_steps=task.train.max_steps),
        eval_args=trainer_pb2.EvalArgs(num_steps=10),
        custom_config=config,
    )
    evaluator = stock.Evaluator(examples, trainer.outputs["model"], eval_config=_eval_config(task))
    pusher = stock.Pusher(
        trainer.outputs["model"],
        evaluator.outputs["blessing"],
        push_destination=pusher_pb2.PushDestination(
            filesystem={"base_directory": f"{root}/serving"}
        ),
    )
    beam_args = ["--runner=FnApiRunner", "--sdk_container_image=unused"]
    if processes > 1:
        beam_args += ["--direct_running_mode=multi_processing", f"--direct_num_workers={processes}"]
    return Pipeline(
        "stock",
        f"{root}/artifacts",
        metadata.sqlite_metadata_connection_config(f"{root}/metadata.sqlite"),
        [source, statistics, schema, validator, transform, trainer, evaluator, pusher],
        beam_pipeline_args=beam_args,
    )


def _eval_config(task: Task) -> tfma.EvalConfig:
    names = ["MeanSquaredError", "MeanAbsoluteError", "MeanLabel", "MeanPrediction"]
    if task.label.type == "class":
        names = ["BinaryAccuracy", "AUC", "Precision", "Recall"]
    any_rows = tfma.MetricThreshold(value_threshold={"lower_bound": {"value": 1}})
    metrics = [tfma.MetricConfig(class_name="ExampleCount", threshold=any_rows)]
    return tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(label_key=task.label.column)],
        slicing_specs=[{"feature_keys": keys} for keys in [[], *task.evaluation.slices]],
        metrics_specs=[{"metrics": metrics + [tfma.MetricConfig(class_name=n) for n in names]}],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--data", required=True, help="a folder; classes are written as 0 and 1")
    parser.add_argument("--work-dir", required=True)
    parser.add_argument("--rows", type=int, required=True)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    task = load_task(arguments.task, arguments.set)
    pipeline = build(task, arguments.data, arguments.work_dir, arguments.rows, arguments.processes)
    watch = Stopwatch()
    with observed_launches(watch):
        LocalDagRunner().run(pipeline)
    if not os.listdir(f"{arguments.work_dir}/serving"):
        raise SystemExit("The stock pipeline pushed no model.")
    print(json.dumps({"steps": watch.steps}), flush=True)
    os._exit(0)  # As tfxpress does, so that TensorFlow's slow exit counts for neither.


if __name__ == "__main__":
    main()
