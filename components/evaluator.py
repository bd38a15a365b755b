"""Evaluator: scores the candidate and the served model on rows that neither saw, and judges."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
from tfx import components as stock
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.types import standard_artifacts
from tfx.utils import path_utils

from components.artifacts import examples, periods, splitting, versions
from components.artifacts.seen import RowSet
from components.artifacts.split_record import SplitRecord
from components.artifacts.training_record import EXTRA_FOLDER
from components.base import storage
from components.base.beam_setup import EachShard, computed
from components.base.step import Call, Step, StepExecutor, step_spec
from components.evaluation import gate, rivals, scoring, tally, tfma_files
from components.evaluation.rivals import Best, Overlap, Rival
from components.evaluation.tally import (
    BEST,
    CANDIDATE,
    KNOWN_FILE,
    NEW_FILE,
    SERVED,
    SliceKey,
    Tally,
)
from components.evaluation.verdict import Verdict
from components.prediction.predictor import Predictor, candidate
from components.trainer import HISTORY_FILE
from modules.errors import InputError
from modules.task import Task

_BASE = "base"


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        task, uri, examples_uri = (
            call.task,
            call.outputs["evaluation"].uri,
            call.inputs["examples"].uri,
        )
        serving_dir = call.parameters["serving_dir"]
        served_key = versions.served_key(serving_dir)
        served = None if task.gate.replace_served else versions.served_dir(serving_dir)
        model_dir = path_utils.serving_model_dir(call.inputs["model"].uri)
        record = SplitRecord.read(examples_uri)
        assert record is not None
        task = task.model_copy(update={"split": record.split})
        card, shards = versions.read_card(model_dir), examples.shards(examples_uri, "eval")

        held: dict[str, Rival] = {}
        incomparable = facts = best = None
        if served:
            rival = Rival.of(served, task, call.parameters.get("earlier_split", ""))
            incomparable = rivals.difference(card, versions.read_card(served)) or rival.obstacle(
                task.training_columns
            )
            if not incomparable:
                held[SERVED] = rival
                if found := rivals.best_rival(served, serving_dir, card):
                    best, held[BEST] = found[0], Rival.of(found[1], task)
                facts = _served_facts(call, served, best)
        if base := _base_dir(call):
            held[_BASE] = Rival.of(base, task)
        held = {name: _knowing_overlap(call, rival, shards, record) for name, rival in held.items()}

        files = _file_keys(examples_uri, held[SERVED].folder) if SERVED in held else {}
        judged = task, model_dir, held, record, files
        scores: Tally = computed(
            lambda root: root | EachShard(shards, _TallyShard, *judged, merge=tally.merge),
            call.beam_flags,
            call.temp_dir,
        )
        if not scores:
            raise InputError(
                "The model continues from one that was trained on all of the evaluation rows. Run"
                " once with --set train.warm_start=false."
            )
        verdict = gate.judge(scores, card.target, task.gate, facts, task.split.method == "time")
        findings = {
            "gated_against": served_key,
            "incomparable": incomparable or verdict.incomparable,
        }
        verdict = verdict.model_copy(update=findings)
        verdict.write(uri)
        compared = {SERVED: served} if served and SERVED in verdict.slices[0].models else {}
        tfma_files.write(uri, verdict, task, {CANDIDATE: model_dir, **compared})

        records = storage.join(uri, versions.RECORDS_FOLDER)
        record.write(records)
        RowSet.read(examples_uri).including(held[_BASE].seen_rows if base else None).write(records)
        if served and not verdict.is_best:
            number, _, model_id = served_key.partition(":")
            (best or Best(version=int(number), model_id=model_id)).write(records)
        _bless(call, verdict)


class Evaluator(Step, stock.Evaluator):
    """It compares with what the serving folder holds, so a lost database cannot open the gate."""

    SPEC_CLASS = step_spec(
        stock.Evaluator.SPEC_CLASS,
        inputs={"model": standard_artifacts.Model, "model_run": standard_artifacts.ModelRun},
        optional_inputs={"base_model": standard_artifacts.Model},
        parameters=("serving_dir", "served_key", "earlier_split"),
    )
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    SECTIONS = ("source", "key", "label", "features", "split", "evaluation", "gate")


class _TallyShard:
    def __init__(
        self,
        task: Task,
        model_dir: str,
        held: Mapping[str, Rival],
        record: SplitRecord,
        files: Mapping[periods.Stretch, SliceKey],
    ) -> None:
        self._task, self._record = task, record
        self._rivals = {name: rival for name, rival in held.items() if name != _BASE}
        self._base, self._files = held.get(_BASE), files
        self._predictors = {name: Predictor(rival.folder) for name, rival in self._rivals.items()}
        self._predictors[CANDIDATE] = candidate(model_dir)

    def __call__(self, shard: str) -> Tally:
        stretches = periods.stretches_of(shard, self._files)
        return tally.merge(found for stretch in stretches for found in self._tallies(*stretch))

    def _tallies(self, rows: pa.RecordBatch, file: SliceKey | None) -> Iterator[Tally]:
        if self._base and (new := self._base.unseen(rows)) is not None:
            rows = rows.filter(pa.array(new))
        unseen = {name: rival.unseen(rows) for name, rival in self._rivals.items()}
        units = splitting.units(self._task, rows, self._record.separate_eval_data)
        for found in scoring.tallies(self._task, self._predictors, rows, unseen, units):
            yield found | ({file: found[()]} if file else {})


def _file_keys(examples_uri: str, served: str) -> dict[periods.Stretch, SliceKey]:
    """Among all the others, a broken file would not show."""
    record = SplitRecord.read(storage.join(served, EXTRA_FOLDER))
    known, new = periods.Files.of(examples_uri, record, "eval") if record else ({}, {})
    return {
        stretch: ((kind, path),)
        for kind, files in ((KNOWN_FILE, known), (NEW_FILE, new))
        for path, stretches in files.items()
        for stretch in stretches
    }


def _base_dir(call: Call) -> str | None:
    """The version that the candidate continues from. What that one saw, the candidate has too."""
    history = storage.read_json(storage.join(call.inputs["model_run"].uri, HISTORY_FILE))
    if not history.get("warm_start"):
        return None
    return str(path_utils.serving_model_dir(call.inputs["base_model"].uri))


def _knowing_overlap(call: Call, rival: Rival, shards: list[str], record: SplitRecord) -> Rival:
    if rival.seen_rows is None:
        # No hash put separate evaluation rows on their side, so none says that they were seen.
        return rival.with_no_split() if record.separate_eval_data else rival
    overlaps = EachShard(
        shards, lambda shard: rival.overlap_with(examples.read_rows(shard)), merge=Overlap.total
    )
    overlap = computed(lambda root: root | overlaps, call.beam_flags, call.temp_dir)
    return rival.knowing(overlap)


def _served_facts(call: Call, served: str, best: Best | None) -> gate.Served:
    provenance = versions.read_provenance(served)
    version = call.inputs["examples"].get_string_custom_property("data_version")
    return gate.Served(
        # Real data is expected to differ from a bundled sample.
        recorded={} if provenance.on_sample else provenance.metrics,
        target=versions.read_card(served).target,
        same_data=version == provenance.data_version and version not in ("", "unknown"),
        best_version=best.version if best else None,
    )


def _bless(call: Call, verdict: Verdict) -> None:
    blessing, model = call.outputs["blessing"], call.inputs["model"]
    marker = "BLESSED" if verdict.blessed else "NOT_BLESSED"
    storage.write_bytes(storage.join(blessing.uri, marker), b"")
    blessing.set_int_custom_property("blessed", int(verdict.blessed))
    blessing.set_string_custom_property("current_model", model.uri)
    blessing.set_int_custom_property("current_model_id", model.id)
