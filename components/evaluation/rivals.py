"""The earlier versions that a candidate is held against, and the rows that they never saw."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from components.artifacts import seen, splitting, versions
from components.artifacts.seen import RowSet
from components.artifacts.split_record import SplitRecord
from components.artifacts.training_record import EXTRA_FOLDER
from components.base import storage
from modules.errors import InputError
from modules.model.card import ModelCard
from modules.task import Task
from modules.task.columns import Split

_BEST_FILE = "best.json"


class Best(BaseModel, frozen=True):
    """An earlier version that did better. Held against it too, small losses cannot add up."""

    version: int
    model_id: str

    @classmethod
    def before(cls, version_dir: str) -> "Best | None":
        folder = storage.join(version_dir, EXTRA_FOLDER)
        if _BEST_FILE not in storage.list_names(folder):
            return None
        return cls.model_validate_json(storage.read_bytes(storage.join(folder, _BEST_FILE)))

    def write(self, folder: str) -> None:
        storage.write_bytes(storage.join(folder, _BEST_FILE), self.model_dump_json().encode())

    def folder_in(self, serving_dir: str) -> str | None:
        """None once it has been deleted, damaged or replaced."""
        folder = versions.version_dir(serving_dir, self.version)
        is_there = versions.model_id(folder) == self.model_id and versions.is_whole(folder)
        return folder if is_there else None


def difference(candidate: ModelCard, served: ModelCard) -> str | None:
    """Why callers could not use one in the other's place, nor the gate compare them."""
    new, old = candidate.task, served.task
    if (old.label.column, old.label.type) != (new.label.column, new.label.type):
        return f"it predicts the {old.label.type} '{old.label.column}'"
    for name, kind in old.features.kinds.items():
        if new.features.kinds.get(name) != kind:
            return f"it takes the {kind} '{name}', which the task no longer has"
    for role, was, now in (
        ("prediction", old.label.output, new.label.output),
        ("key", old.key.column, new.key.column),
    ):
        if was != now:
            return f"callers find its {role} under '{was}', and not '{now}'"
    was, now = _meaning(served), _meaning(candidate)
    return None if was == now else f"it gives {was}, and the new model {now}"


def _meaning(card: ModelCard) -> str:
    target = card.target
    if target.binary:
        return f"the probability of '{target.classes[1]}' against '{target.classes[0]}'"
    if target.classes:
        return "the probability of whichever class it predicts"
    if target.loss in ("squared", "poisson"):
        return "the mean"
    return f"the {target.quantile or 0.5:g} quantile"


@dataclass(frozen=True)
class Overlap:
    """What some evaluation rows have in common with a version's training rows."""

    rows: RowSet
    # The groups of those that it was trained on.
    groups: np.ndarray

    @classmethod
    def total(cls, parts: Iterable["Overlap"]) -> "Overlap":
        parts = list(parts)
        groups = seen.joined([part.groups for part in parts])
        return cls(RowSet.union(part.rows for part in parts), groups)


@dataclass(frozen=True)
class Rival:
    folder: str
    # The version's own task, and today's.
    trained: Task
    task: Task
    seen_rows: RowSet | None
    # In place of `seen_rows`, for a version of release 0.1.0: a split by a hash of its own.
    earlier_split: Split | None = None
    overlap: Overlap | None = None

    @classmethod
    def of(cls, folder: str, task: Task, earlier_split: str = "") -> "Rival":
        trained, extra = versions.read_card(folder).task, storage.join(folder, EXTRA_FOLDER)
        if SplitRecord.read(extra):
            return cls(folder, trained, task, RowSet.read(extra))
        split = task.split
        with contextlib.suppress(ValidationError):
            split = Split.model_validate_json(earlier_split)
        return cls(folder, trained, task, None, split)

    def obstacle(self, columns: Iterable[str]) -> str | None:
        """Why it cannot be told which of the evaluation rows, of these columns, the version saw."""
        split = self.earlier_split
        if split is None or split == self.task.split:
            return None
        if split.method in ("hash", "group") and set(split.columns) <= set(columns):
            return None
        return "its rows were split in another way, and it did not record which it was trained on"

    def with_no_split(self) -> "Rival":
        return replace(self, earlier_split=None)

    def overlap_with(self, rows: pa.RecordBatch) -> Overlap:
        assert self.seen_rows is not None
        hashes = seen.fingerprints(self.trained, rows)
        groups = np.empty(0, np.uint64)
        if self.task.split.method == "group":
            groups = splitting.row_hashes(self.task, rows)[self.seen_rows.holds(hashes)]
        return Overlap(RowSet.of(hashes), np.unique(groups))

    def knowing(self, overlap: Overlap) -> "Rival":
        """Rows that are merely alike take nothing away."""
        assert self.seen_rows is not None
        return replace(
            self, overlap=overlap if self.seen_rows.has_copies_in(overlap.rows) else None
        )

    def unseen(self, rows: pa.RecordBatch) -> np.ndarray | None:
        """A mask, or None for all of the rows."""
        if self.earlier_split and self.earlier_split.method in ("hash", "group"):
            then = self.task.model_copy(
                update={"split": self.earlier_split, "features": self.trained.features}
            )
            return splitting.assign(then, rows)["eval"]
        if self.overlap is None or self.seen_rows is None:
            return None
        new = self.seen_rows.lacks(seen.fingerprints(self.trained, rows))
        if len(self.overlap.groups):
            new &= ~seen.among(splitting.row_hashes(self.task, rows), self.overlap.groups)
        return new


def best_rival(served_dir: str, serving_dir: str, candidate: ModelCard) -> tuple[Best, str] | None:
    best = Best.before(served_dir)
    folder = best and best.folder_in(serving_dir)
    with contextlib.suppress(InputError):
        if best and folder and not difference(candidate, versions.read_card(folder)):
            return best, folder
    return None
