"""ExampleValidator holds the data to the reviewed schema and measures drift; DataGate stops.

They are two steps because TFX deletes the outputs of a step that fails. Nothing runs after a
refusal, so ExampleValidator also writes that run's report.
"""

from tfx import components as stock
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import standard_artifacts
from tfx.types.experimental import simple_artifacts

from components.artifacts import drift, schema, statistics, versions
from components.artifacts.data_check import DataCheck
from components.artifacts.examples import SPLITS
from components.artifacts.served_data import served_statistics
from components.artifacts.statistics import StatisticsList
from components.base import storage
from components.base.step import Call, Step, StepExecutor, step_spec
from components.reporting import data_facts, page, plan
from modules.errors import RefusalError
from modules.task import Task


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        task, serving_dir = call.task, call.parameters["serving_dir"]
        described = {
            split: statistics.read(statistics.path(call.inputs["statistics"].uri, split))
            for split in SPLITS
        }
        faults, drifts = _validate(call, described), []
        version = max(versions.list_versions(serving_dir), default=None)
        if version is not None and not task.gate.replace_served:
            served = versions.version_dir(serving_dir, version)
            described["served"] = served_statistics(served)
            drifts = _drift(task, described, versions.read_provenance(served).on_sample)
        check = DataCheck(anomalies=faults, drift=drifts)
        check.write(call.outputs["anomalies"].uri)

        report_uri = call.outputs["data_report"].uri
        facts = data_facts.gather(task, call.inputs["examples"], described, check, version)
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
    SECTIONS = ("name", "label", "features", "split", "gate", "drift")


class GateExecutor(StepExecutor):
    def run(self, call: Call) -> None:
        check = DataCheck.of(call.inputs["anomalies"].uri)
        if not check.passed:
            raise RefusalError(check.refusal())


class DataGate(Step):
    SPEC_CLASS = step_spec(inputs={"anomalies": standard_artifacts.ExampleAnomalies})
    EXECUTOR_SPEC = ExecutorClassSpec(GateExecutor)


def _validate(call: Call, described: dict[str, StatisticsList]) -> dict[str, str]:
    """Writes TFDV's anomalies, and returns the broken rule of each column at fault."""
    artifact = call.outputs["anomalies"]
    rules = schema.in_force(
        reviewed=schema.parse(call.parameters.get("reviewed_schema", "")),
        proposed=schema.read_proposed(call.inputs["schema"].uri),
    )
    faults: dict[str, str] = {}
    for split in SPLITS:
        anomalies = schema.validate(described[split], rules)
        path = storage.join(artifact.uri, f"Split-{split}", "SchemaDiff.pb")
        storage.write_bytes(path, anomalies.SerializeToString())
        faults = schema.describe(anomalies, described[split], rules) | faults
    artifact.split_names = call.inputs["statistics"].split_names
    return dict(sorted(faults.items()))


def _drift(
    task: Task, described: dict[str, StatisticsList], served_on_sample: bool
) -> list[drift.ColumnDrift]:
    found = drift.measure(task, described["train"], described["served"])
    if served_on_sample:
        # Real data is expected to differ from a bundled sample.
        return [column.model_copy(update={"stops_run": False}) for column in found]
    return found
