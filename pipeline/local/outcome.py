"""What came of a run, gathered from its artifacts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from components.artifacts import examples, versions
from components.artifacts.data_check import DataCheck
from components.base import storage
from components.evaluation.verdict import Verdict
from components.pusher import HELD_BACK_BY, NOT_TO_PUSH
from pipeline.local.progress import StepRun
from pipeline.store.history import RunRecord
from pipeline.store.lineage import Artifact
from pipeline.store.workdir import SERVING


@dataclass(frozen=True)
class Outcome:
    steps: Sequence[StepRun]
    rows: examples.RowCounts
    rejects_folder: str
    data_check: DataCheck
    # None if the data check stopped the run.
    verdict: Verdict | None
    pushed: bool
    # The version that is served now, whether or not this run pushed it.
    served_version: int | None
    # The model passed, and waits for a run that may push.
    not_to_push: bool = False
    # The added steps that withheld their blessing.
    held_back_by: Sequence[str] = ()
    report: str | None = None
    schema_written: str | None = None

    @classmethod
    def read(cls, steps: Sequence[StepRun], outputs: Mapping[str, Artifact]) -> "Outcome":
        examples_uri, evaluation = outputs["examples"].uri, outputs.get("evaluation")
        pusher_ran = any(step.name == "Pusher" and not step.cached for step in steps)
        push = outputs["pushed_model"].custom_properties if evaluation else {}
        return cls(
            steps=steps,
            rows=examples.RowCounts.of(examples_uri),
            rejects_folder=storage.shown(storage.join(examples_uri, examples.REJECTS_FOLDER)),
            data_check=DataCheck.of(outputs["anomalies"].uri),
            verdict=Verdict.of(evaluation.uri) if evaluation else None,
            pushed=pusher_ran and push["pushed"].int_value == 1,
            served_version=versions.served_version(SERVING),
            not_to_push=NOT_TO_PUSH in push,
            held_back_by=json.loads(push[HELD_BACK_BY].string_value)
            if HELD_BACK_BY in push
            else (),
        )

    @property
    def accepted(self) -> bool:
        return self.verdict is not None and self.verdict.blessed and not self.held_back_by

    @property
    def status(self) -> str:
        """As in history."""
        if not self.accepted:
            return "refused" if self.verdict else "stopped"
        return "pushed" if self.pushed else "accepted" if self.not_to_push else "unchanged"

    def recorded(self, record: RunRecord) -> RunRecord:
        """The run's record, completed."""
        verdict, check = self.verdict, self.data_check
        if verdict is None:
            reasons = [f"{column} {rule}" for column, rule in check.anomalies.items()]
            reasons += [f"{found.column} has drifted" for found in check.drift if found.stops_run]
        else:
            reasons = [f"failed '{found.name}'" for found in verdict.checks if not found.passed]
            reasons += [f"{step} withheld its blessing" for step in self.held_back_by]
            if verdict.incomparable:
                reasons.append(f"the served model can't be compared: {verdict.incomparable}")
        result = self.as_json()
        facts = {name: result[name] for name in ("version", "rows", "metrics")}
        return record.model_copy(update={"status": self.status, "reasons": reasons, **facts})

    def as_json(self) -> dict[str, Any]:
        checks = self.verdict.checks if self.verdict else []
        return {
            "status": self.status,
            "pushed": self.pushed,
            "accepted": self.accepted,
            "version": self.served_version if self.accepted and not self.not_to_push else None,
            "served_version": self.served_version,
            "metrics": self.verdict.metrics if self.verdict else {},
            "checks": [check.model_dump() | {"passed": check.passed} for check in checks],
            "held_back_by": list(self.held_back_by),
            "anomalies": self.data_check.anomalies,
            "leaks": self.data_check.leaks,
            "drift": {column.column: column.drift for column in self.data_check.drift},
            "rows": self.rows.summary(),
            "steps": [asdict(step) for step in self.steps],
            "report": self.report,
        }
