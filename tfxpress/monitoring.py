"""`monitor`: whether the served model is still right."""

import tempfile
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfxpress import notebook
from tfxpress.calling import PathLike, Settings, Table, is_in_memory, location_of, operation
from tfxpress.failures import explained

if TYPE_CHECKING:
    from components.monitoring.findings import Findings


@dataclass(frozen=True)
class MonitorResult:
    """The fields of `tfxpress monitor --json`. In a notebook it shows its report."""

    version: int
    # False on drift or decay, where the command exits with 3.
    passed: bool
    drifted: bool
    decayed: bool
    rows: dict[str, int]
    # Of each feature, from 0 to 1.
    drift: dict[str, float]
    # On the labelled rows, and as recorded when the version was pushed.
    metrics: dict[str, float | None]
    recorded_metrics: dict[str, float | None] = field(repr=False)
    anomalies: dict[str, str] = field(repr=False)
    checks: list[dict[str, Any]] = field(repr=False)
    periods: list[dict[str, Any]] = field(repr=False)
    html: str = field(repr=False)
    findings: "Findings" = field(repr=False, compare=False)
    report: str | None = None

    def as_json(self) -> dict[str, Any]:
        names = (part.name for part in fields(self) if part.name not in ("html", "findings"))
        return {name: getattr(self, name) for name in names}

    def _repr_html_(self) -> str:
        return notebook.framed(self.html)


def monitor(
    task: PathLike,
    data: Table,
    *,
    labels: Table | None = None,
    work_dir: PathLike | None = None,
    version: int | None = None,
    model_dir: PathLike | None = None,
    settings: Settings | None = None,
    report: PathLike | None = None,
) -> MonitorResult:
    """Compares a prediction log, or any table, with the served version's training data.

    `labels` holds the key and the label of some rows, or is `data` itself. The error on those is
    compared with the score that the version was pushed with. `report` names an HTML file to write.
    """
    from components.prediction.settings import FOR_BATCHES
    from tfxpress.choosing import Choice

    with explained():
        choice = Choice(task, work_dir, version, model_dir, settings, FOR_BATCHES)
    with operation() as note, tempfile.TemporaryDirectory() as folder:
        from components.monitoring.watch import watch
        from components.reporting import page

        model, location = choice.load(note), location_of(data, Path(folder))
        found = watch(
            model, location, None if labels is None else location_of(labels, Path(folder))
        )
        html = page.render(
            "monitored.html",
            model.task.name,
            found=found,
            version=model.version,
            origin="the table" if is_in_memory(data) else location,
            threshold=model.task.drift.threshold,
        )
        labelled = found.measured.rows if found.measured else 0
        return MonitorResult(
            version=model.version,
            passed=not (found.has_drifted or found.has_decayed),
            drifted=found.has_drifted,
            decayed=found.has_decayed,
            rows={
                "read": found.rows + found.rejected,
                "rejected": found.rejected,
                "scored": labelled,
            },
            drift={column.column: column.drift for column in found.drift},
            metrics=found.measured.values() if found.measured else {},
            recorded_metrics=found.recorded,
            anomalies=found.anomalies,
            checks=[check.model_dump() | {"passed": check.passed} for check in found.checks],
            periods=[period.model_dump() for period in found.periods],
            html=html,
            findings=found,
            report=notebook.saved(html, report) if report else None,
        )
