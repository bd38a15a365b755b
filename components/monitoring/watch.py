"""One pass over a prediction log, or any table, beside the version that should answer it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.artifacts import histograms, input_check, versions
from components.artifacts.training_record import TrainingRecord
from components.evaluation.assessment import Assessor
from components.monitoring.findings import Findings, Judge
from components.monitoring.timeline import Period, Timeline
from components.prediction.log import PREDICTED_AT
from components.prediction.version import ModelVersion
from components.sources import open_source
from components.sources.base import Source, arrow_type
from components.sources.values.canonical import match_classes
from modules.errors import InputError
from modules.task import Task
from modules.task.checks import Evaluation
from modules.task.columns import Features
from modules.task.section import Kind


def watch(model: ModelVersion, location: str, labels_location: str | None) -> Findings:
    """Labels are matched by key, unless they are in the table itself."""
    task = model.task.model_copy(update={"evaluation": Evaluation()})
    in_table = labels_location == location
    outcomes = _outcome_kinds(task)
    source = _source(task, location, {**task.features.kinds, **(outcomes if in_table else {})})
    classes = task.label.classes or model.predictor.card.target.classes
    unreadable: list[str] = []
    labels = None
    if labels_location and not in_table:
        labels = _late_labels(task, labels_location, unreadable)
    trained = histograms.stored(
        TrainingRecord.of_version(model.folder).statistics, task.features.kinds
    )
    assessor = Assessor(model.predictor, model.folder, task)

    timeline, counts, rejected, labelled = Timeline(), input_check.Tally(), 0, 0
    for chunk in source.chunks():
        rejected += len(chunk.rejects)
        columns = dict(zip(chunk.rows.schema.names, chunk.rows.columns, strict=True))
        if labels is not None:
            places = pc.index_in(columns[task.key.column], labels[task.key.column])
            columns |= {name: labels[name].take(places) for name in outcomes}
        elif not in_table:
            columns |= {
                name: pa.nulls(chunk.rows.num_rows, arrow_type(kind))
                for name, kind in outcomes.items()
            }
        if classes:
            name, reasons = task.label.column, dict[int, str]()
            columns[name] = match_classes(name, columns[name], classes, reasons)
            unreadable += reasons.values()
        rows = pa.RecordBatch.from_pydict(columns)
        counts = input_check.merge([counts, model.input_check.tally(rows)])
        starts = timeline.starts_of(_moments(task, rows))
        for start in np.unique(starts):
            part = known = rows.filter(pa.array(starts == start))
            for name in outcomes:
                known = known.filter(known.column(name).is_valid())
            labelled += known.num_rows
            counted = histograms.counted(part, trained)
            timeline.add(start, Period(part.num_rows, counted, assessor.assess(known)))

    if not timeline.periods:
        raise InputError(f"{location}: no row can be read. Try it with `tfxpress predict`.")
    given = labelled + len(unreadable)
    if len(unreadable) > task.source.max_rejected_share * given:
        raise InputError(
            f"{labels_location}: {len(unreadable):,} of {given:,} labels cannot be read. Correct"
            f" them, or leave them empty until they are known. The first: {unreadable[0]}"
        )
    if labels_location and not labelled:
        raise InputError(
            f"{labels_location}: no label belongs to a row of {location}. Check that both hold"
            f" the same values of the key, '{task.key.column}'."
        )
    anomalies = model.input_check.faults(counts)
    read = rejected + sum(period.rows for period in timeline.periods.values())
    if rejected > task.source.max_rejected_share * read:
        anomalies["(rows)"] = f"{rejected:,} of {read:,} cannot be read."
    recorded = versions.read_provenance(model.folder).metrics
    judge = Judge(task, model.predictor.card.target, trained, assessor, recorded)
    return judge.findings(timeline, anomalies, rejected + len(unreadable))


def _outcome_kinds(task: Task) -> dict[str, Kind]:
    weight: dict[str, Kind] = {task.label.weight: "number"} if task.label.weight else {}
    return {task.label.column: task.label.kind, **weight}


def _source(task: Task, location: str, kinds: dict[str, Kind]) -> Source:
    """Reads these columns as prediction does, with the key and the time of each prediction."""
    key = task.key.model_copy(update={"carry": [PREDICTED_AT]})
    reading = task.model_copy(update={"features": Features(columns=kinds), "key": key})
    return open_source(reading, location, "prediction")


def _late_labels(task: Task, location: str, unreadable: list[str]) -> dict[str, pa.Array]:
    """Last first, so that a corrected label is the one that is found."""
    chunks = list(_source(task, location, _outcome_kinds(task)).chunks())
    unreadable += (f"{bad.position}: {bad.reason}" for chunk in chunks for bad in chunk.rejects)
    table = pa.Table.from_batches([chunk.rows for chunk in chunks])
    keyed = np.flatnonzero(table[task.key.column].is_valid().to_numpy())[::-1]
    if not len(keyed):
        raise InputError(
            f"{location}: there is no key, '{task.key.column}', by which to match the labels to"
            " their rows. Add that column."
        )
    table = table.take(keyed)
    return {name: pa.concat_arrays(table[name].chunks) for name in table.column_names}


def _moments(task: Task, rows: pa.RecordBatch) -> np.ndarray:
    """When each row was predicted or, in another table, the date that it is split by."""
    dated = [name for name, kind in task.features.kinds.items() if kind in ("date", "timestamp")]
    names = [PREDICTED_AT, *(name for name in task.split.columns if name in dated)]
    column = next((rows.column(n) for n in names if rows.column(n).null_count < len(rows)), None)
    if column is None:
        return np.full(rows.num_rows, np.nan)
    padded = pc.binary_join_element_wise(pc.replace_substring(column, "T", " "), "00:00:00", " ")
    seconds = pc.utf8_slice_codeunits(padded, 0, 19)
    moments = pc.strptime(seconds, "%Y-%m-%d %H:%M:%S", "s", error_is_null=True)
    return np.asarray(moments.cast(pa.int64()).cast(pa.float64()).to_numpy(zero_copy_only=False))
