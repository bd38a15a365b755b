"""The DAG, for every task and both runners."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfx.orchestration.data_types import RuntimeParameter
from tfx.orchestration.pipeline import Pipeline

from components.added import wiring
from components.added.hooks import ADD_COMPONENTS, without_hook
from components.base.step import code_fingerprint, fingerprint
from components.evaluator import Evaluator
from components.example_gen import BigQueryExampleGen, FileExampleGen
from components.example_validator import DataGate, ExampleValidator
from components.pusher import Pusher
from components.report import Report
from components.reporting import page, plan
from components.schema_gen import SchemaGen
from components.served_model import ServedModel
from components.sources.record_formats import file_format
from components.statistics_gen import StatisticsGen
from components.trainer import Trainer
from components.transform import Transform
from components.tuner import Tuner
from modules.task import Task
from modules.task.tune import SEARCH_SPACE


@dataclass(frozen=True)
class RunContext:
    """All that differs between runners, and between runs of one task."""

    pipeline_name: str
    pipeline_root: str
    serving_dir: str
    data: str | RuntimeParameter
    eval_data: str | RuntimeParameter = ""
    # Changes when the data does, and so keeps ExampleGen's cache true.
    data_version: str | RuntimeParameter = ""
    reviewed_schema: str = ""
    # Changes when the served model does, for the cache of the steps that read it.
    served_key: str = ""
    # The [split] of the run behind the served version as JSON, if the version does not say.
    earlier_split: str = ""
    # Recorded with a pushed version. The local runner tells each step its own.
    run_id: str = ""
    push: bool = True
    beam_args: Sequence[str] = ()
    register_model: bool = False
    metadata_config: Any = None


def recipe(task: Task, data_version: object) -> str:
    """Equal for two runs that learn from the same data, code and settings."""
    task = without_hook(task, ADD_COMPONENTS)
    steps = [BigQueryExampleGen, StatisticsGen, Transform, Trainer]
    steps += [Tuner] if task.tune.trials else []
    return fingerprint(
        [
            str(data_version),
            *((task.only(*step.SECTIONS), code_fingerprint(step)) for step in steps),
        ]
    )


def build_pipeline(whole_task: Task, context: RunContext) -> Pipeline:
    tuned_task = without_hook(whole_task, ADD_COMPONENTS)
    task = without_hook(tuned_task, SEARCH_SPACE)
    served = {"serving_dir": context.serving_dir, "served_key": context.served_key}
    run_recipe, assets = recipe(whole_task, context.data_version), page.assets_fingerprint()

    example_gen = (FileExampleGen if file_format(task.source) else BigQueryExampleGen)(
        task, data=context.data, eval_data=context.eval_data, data_version=context.data_version
    )
    examples = example_gen.outputs["examples"]

    statistics_gen = StatisticsGen(task, examples=examples)
    statistics = statistics_gen.outputs["statistics"]

    schema_gen = SchemaGen(task, statistics=statistics)
    schema = schema_gen.outputs["schema"]

    validator = ExampleValidator(
        task,
        examples=examples,
        statistics=statistics,
        schema=schema,
        reviewed_schema=context.reviewed_schema,
        plan=plan.to_parameter([example_gen, statistics_gen, schema_gen]),
        assets=assets,
        **served,
    )
    data_gate = DataGate(task, anomalies=validator.outputs["anomalies"])

    transform = Transform(task, examples=examples)
    # An order and not an input, so that checking the data again does not retrain.
    transform.add_upstream_node(data_gate)

    training_data = {
        "examples": transform.outputs["transformed_examples"],
        "transform_graph": transform.outputs["transform_graph"],
        "raw_examples": examples,
        "statistics": statistics,
    }
    tuner = Tuner(tuned_task, **training_data) if task.tune.trials else None
    tuned = tuner.outputs if tuner else {}

    base = ServedModel(task, **served) if task.train.warm_start else None
    if base:
        base.add_upstream_node(transform)
    warm = {"base_model": base.outputs["served_model"]} if base else {}

    trainer = Trainer(
        task, hyperparameters=tuned.get("best_hyperparameters"), **warm, **training_data
    )
    model = trainer.outputs["model"]

    evaluator = Evaluator(
        task,
        examples=examples,
        model=model,
        model_run=trainer.outputs["model_run"],
        earlier_split=context.earlier_split,
        **served,
        **warm,
    )

    pusher = Pusher(
        task,
        model=model,
        model_blessing=evaluator.outputs["blessing"],
        evaluation=evaluator.outputs["evaluation"],
        anomalies=validator.outputs["anomalies"],
        examples=examples,
        run_id=context.run_id,
        recipe=run_recipe,
        push=json.dumps(context.push),
        register_model=json.dumps(context.register_model),
        **served,
    )

    steps = [example_gen, statistics_gen, schema_gen, validator, data_gate]
    steps += [transform, *filter(None, [tuner, base]), trainer, evaluator, pusher]
    added = wiring.added_steps(whole_task, steps)
    pusher.require(wiring.blessings_of(added))

    report = Report(
        task,
        statistics=statistics,
        transform_graph=transform.outputs["transform_graph"],
        data_report=validator.outputs["data_report"],
        model=model,
        tuner_results=tuned.get("tuner_results"),
        model_run=trainer.outputs["model_run"],
        evaluation=evaluator.outputs["evaluation"],
        pushed_model=pusher.outputs["pushed_model"],
        plan=plan.to_parameter([*steps, *added]),
        recipe=run_recipe,
        assets=assets,
    )
    report.add_upstream_nodes(added)

    return Pipeline(
        pipeline_name=context.pipeline_name,
        pipeline_root=context.pipeline_root,
        components=[*steps, *added, report],
        enable_cache=True,
        metadata_connection_config=context.metadata_config,
        beam_pipeline_args=list(context.beam_args),
    )
