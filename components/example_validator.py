"""ExampleValidator holds the data to the reviewed schema and measures drift; DataGate stops.

They are two steps because TFX deletes the outputs of a step that fails. Nothing runs after a
refusal, so ExampleValidator also writes that run's report.
"""

from collections.abc import Mapping

import pyarrow as pa
from tfx import components as stock
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import standard_artifacts
from tfx.types.experimental import simple_artifacts

from components.artifacts import drift, histograms, periods, sampling, schema, statistics, versions
from components.artifacts.data_check import DataCheck
from components.artifacts.examples import SPLITS, RowCounts
from components.artifacts.histograms import Histogram
from components.artifacts.leaks import find_leaks
from components.artifacts.split_record import SplitRecord
from components.artifacts.statistics import StatisticsList
from components.artifacts.training_record import EXTRA_FOLDER, TrainingRecord
from components.base import storage
from components.base.step import Call, Step, StepExecutor, step_spec
from components.reporting import data_facts, page, plan
from components.sources.record_formats import record_format
from modules.errors import RefusalError
from modules.task import Task


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        task, serving_dir = call.task, call.parameters["serving_dir"]
        described = {
            split: statistics.read(statistics.path(call.inputs["statistics"].uri, split))
            for split in SPLITS
        }
        samples = {split: sampling.read(call.inputs["statistics"].uri, split) for split in SPLITS}
        rules = schema.in_force(
            reviewed=schema.parse(call.parameters.get("reviewed_schema", "")),
            proposed=schema.read_proposed(call.inputs["schema"].uri),
        )
        faults, kinds = _validate(call, described, rules), task.learning_columns
        record = TrainingRecord(
            histograms.private_statistics(described["train"], samples["train"], kinds),
            schema.private(rules, list(described.values()), kinds),
        )
        record.write(call.outputs["anomalies"].uri)

        version = max(versions.folder_numbers(serving_dir), default=None)
        served = None if task.gate.replace_served else versions.served_dir(serving_dir)
        drifts = _drift_of_newest(
            call, histograms.stored(record.statistics, kinds), samples, served
        )
        if served:
            described["served"] = TrainingRecord.of_version(served).statistics
            drifts = drift.with_periods(task, _drift(task, described["served"], samples), drifts)
            if versions.read_provenance(served).on_sample:
                # Real data is expected to differ from a bundled sample.
                drifts = [
                    found.model_copy(update={"stops_run": found.stops_run and bool(found.period)})
                    for found in drifts
                ]
        check = DataCheck(anomalies=faults, drift=drifts, leaks=_leaks(task, samples["train"]))
        check.write(call.outputs["anomalies"].uri)

        report_uri = call.outputs["data_report"].uri
        facts = data_facts.gather(task, call.inputs["examples"], described, samples, check, version)
        facts.write(report_uri)
        if not check.passed:
            page.write(report_uri, plan.from_parameter(call.parameters["plan"]), facts)


class ExampleValidator(Step, stock.ExampleValidator):
    SPEC_CLASS = step_spec(
        stock.ExampleValidator.SPEC_CLASS,
        inputs={"examples": standard_artifacts.Examples},
        outputs={"data_report": simple_artifacts.File},
        parameters=("reviewed_schema", "serving_dir", "served_key", "plan", "assets"),
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
    SECTIONS = ("name", "source", "label", "features", "split", "gate", "drift")


class GateExecutor(StepExecutor):
    def run(self, call: Call) -> None:
        check = DataCheck.of(call.inputs["anomalies"].uri)
        if not check.passed:
            raise RefusalError(check.refusal())


class DataGate(Step):
    SPEC_CLASS = step_spec(inputs={"anomalies": standard_artifacts.ExampleAnomalies})
    EXECUTOR_SPEC = ExecutorClassSpec(GateExecutor)


def _validate(
    call: Call, described: dict[str, StatisticsList], rules: schema.Schema
) -> dict[str, str]:
    """Writes TFDV's anomalies, and returns the broken rule of each column at fault."""
    artifact = call.outputs["anomalies"]
    faults: dict[str, str] = {}
    for split in SPLITS:
        anomalies = schema.validate(described[split], rules)
        path = storage.join(artifact.uri, f"Split-{split}", "SchemaDiff.pb")
        storage.write_bytes(path, anomalies.SerializeToString())
        faults = schema.describe(anomalies, described[split], rules) | faults
    artifact.split_names = call.inputs["statistics"].split_names
    return dict(sorted(faults.items()))


def _leaks(task: Task, rows: pa.RecordBatch) -> list[str]:
    """What is worked out from a molecule's structure cannot hold its label."""
    records = record_format(task.source)
    computed = set(records.computed(task.features.kinds) if records else ())
    return [str(leak) for leak in find_leaks(task, rows) if not set(leak.columns) <= computed]


def _drift(
    task: Task, served: StatisticsList, samples: Mapping[str, pa.RecordBatch]
) -> list[drift.ColumnDrift]:
    before = histograms.stored(served, task.learning_columns)
    return drift.measure(task, histograms.counted(samples["train"], before), before)


def _drift_of_newest(
    call: Call,
    bins: Mapping[str, Histogram],
    samples: Mapping[str, pa.RecordBatch],
    served: str | None,
) -> list[drift.ColumnDrift]:
    task, uri, found = call.task, call.inputs["examples"].uri, []
    if served and (record := SplitRecord.read(storage.join(served, EXTRA_FOLDER))):
        found.append(periods.by_file(uri, record))
    if task.split.method == "time":
        rows = RowCounts.of(uri)
        found.append(periods.by_time(task, samples, rows.eval / (rows.eval + rows.train)))
    drifts = [
        column
        for newest, earlier in found
        if newest
        for column in drift.measure_periods(
            task,
            {name: histograms.counted(rows, bins) for name, rows in newest.items()},
            [histograms.counted(rows, bins) for rows in earlier],
        )
    ]
    return drift.largest(task, drifts)
