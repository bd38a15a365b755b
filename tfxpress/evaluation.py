"""`evaluate`: a version's score on labelled rows."""

import tempfile
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modules.errors import InputError
from tfxpress import notebook
from tfxpress.calling import Note, PathLike, Settings, Table, is_in_memory, location_of, operation
from tfxpress.failures import explained

if TYPE_CHECKING:
    from components.evaluation.assessment import Assessment, Assessor
    from components.evaluation.verdict import Verdict
    from components.prediction.version import ModelVersion
    from components.sources.base import Source


@dataclass(frozen=True)
class EvaluationResult:
    """The fields of `tfxpress evaluate --json`. In a notebook it shows its report."""

    version: int
    metrics: dict[str, float | None]
    # "read" = "scored" + "filtered" + "rejected"; "trained_on" is a part of "scored".
    rows: dict[str, int]
    # Where rows were trained on, `metrics` flatter the model. These are of the other rows.
    unseen_metrics: dict[str, float | None] = field(repr=False)
    # The 95% confidence interval of each metric that has one.
    intervals: dict[str, tuple[float, float]] = field(repr=False)
    # Each has a "name", its "rows" and its "metrics".
    slices: list[dict[str, Any]] = field(repr=False)
    html: str = field(repr=False)
    verdict: "Verdict" = field(repr=False, compare=False)
    report: str | None = None

    def as_json(self) -> dict[str, Any]:
        names = (part.name for part in fields(self) if part.name not in ("html", "verdict"))
        return {name: getattr(self, name) for name in names}

    def _repr_html_(self) -> str:
        return notebook.framed(self.html)


def evaluate(
    task: PathLike,
    data: Table,
    *,
    work_dir: PathLike | None = None,
    version: int | None = None,
    model_dir: PathLike | None = None,
    settings: Settings | None = None,
    report: PathLike | None = None,
) -> EvaluationResult:
    """Scores the served version, or another, on rows that are read as training reads them.

    `report` names an HTML file to write.
    """
    from components.prediction.settings import FOR_TABLES
    from tfxpress.choosing import Choice

    honoured = (*FOR_TABLES, "source.max_rejected_share", "evaluation", "gate.min_slice_rows")
    with explained():
        choice = Choice(task, work_dir, version, model_dir, settings, honoured)
    with operation() as note:
        result = evaluate_version(choice.load(note), data)
        return replace(result, report=notebook.saved(result.html, report)) if report else result


def evaluate_version(model: "ModelVersion", data: Table) -> EvaluationResult:
    with operation() as note, tempfile.TemporaryDirectory() as folder:
        from components.evaluation import gate, metrics
        from components.evaluation.assessment import Assessor
        from components.evaluation.tally import CANDIDATE
        from components.reporting import page
        from components.reporting.model_facts import ScoreFacts
        from components.sources import open_source
        from modules.task.columns import Split

        # The rows are not split, so the columns that a split takes need not be there.
        task = model.task.model_copy(update={"split": Split()})
        location, target = location_of(data, Path(folder)), model.predictor.card.target
        origin = "the table" if is_in_memory(data) else location
        assessor = Assessor(model.predictor, model.folder, task)
        unlimited = task.with_source(limit=None, window=None)
        found, rows = _assess(open_source(unlimited, location, "training"), assessor, note)
        rows["trained_on"] = round(assessor.trained_share(found) * rows["scored"])
        if rows["trained_on"]:
            note(
                f"Version {model.version} was trained on {rows['trained_on']:,} of these"
                f" {rows['scored']:,} rows, so the metrics of all of them flatter it."
            )
        verdict = gate.judge(found.whole, target, task.gate).model_copy(update={"checks": []})
        unseen = metrics.of_slices(assessor.honest(found), target)[:1]
        facts = ScoreFacts(model.predictor, verdict, task.gate.min_slice_rows)
        overall, *slices = facts.slices
        shown = {"origin": origin, "rows": rows, "unseen": unseen, "version": model.version}
        return EvaluationResult(
            version=model.version,
            metrics=verdict.metrics,
            rows=rows,
            unseen_metrics=unseen[0].values() if unseen else {},
            intervals={
                name: interval
                for name, estimate in overall.models[CANDIDATE].items()
                if (interval := estimate.interval)
            },
            slices=[{"name": s.name, "rows": s.rows, "metrics": s.values()} for s in slices],
            html=page.render("scored.html", task.name, model=facts, **shown),
            verdict=verdict,
        )


def _assess(
    source: "Source", assessor: "Assessor", note: Note
) -> tuple["Assessment", dict[str, int]]:
    from components.artifacts.examples import RowCounts, labelled
    from components.evaluation.assessment import Assessment

    source.announce(note)
    found, counts, label = Assessment.total([]), RowCounts(), source.task.label.column
    for chunk in source.chunks():
        rows = labelled(chunk, source.task)
        found = Assessment.total([found, assessor.assess(rows)])
        more = RowCounts.of_dropped(chunk, rows).model_copy(update={"eval": rows.num_rows})
        counts = RowCounts.total([counts, more])
    counts.require_few_rejects(source.task)
    if not found.whole:
        raise InputError(f"{source.location}: no row has a value for the label, '{label}'.")
    kept = {"scored": counts.eval, "filtered": counts.filtered, "rejected": counts.rejected}
    return found, {"read": counts.read, **kept}
