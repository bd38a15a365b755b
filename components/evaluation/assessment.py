"""A pushed version's score on labelled rows from anywhere, some of which it may have trained on."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from components.artifacts import seen
from components.artifacts.seen import RowSet
from components.artifacts.split_record import SplitRecord
from components.artifacts.training_record import EXTRA_FOLDER
from components.base import storage
from components.evaluation import scoring, tally
from components.evaluation.tally import CANDIDATE, Tally
from components.prediction.predictor import Predictor
from modules.task import Task


@dataclass(frozen=True)
class Assessment:
    """Adds up across batches."""

    rows: RowSet
    # Of the rows that equal none of the version's training rows, and of the others.
    new: Tally
    familiar: Tally

    @classmethod
    def total(cls, parts: Iterable["Assessment"]) -> "Assessment":
        parts = list(parts)
        return cls(
            RowSet.union(part.rows for part in parts),
            tally.merge(part.new for part in parts),
            tally.merge(part.familiar for part in parts),
        )

    @property
    def whole(self) -> Tally:
        return tally.merge([self.new, self.familiar])


class Assessor:
    def __init__(self, predictor: Predictor, version_dir: str, task: Task) -> None:
        self._predictor, self._task = predictor, task
        folder = storage.join(version_dir, EXTRA_FOLDER)
        self.record = SplitRecord.read(folder)
        self._seen = RowSet.read(folder) if self.record else RowSet.union([])

    def assess(self, rows: pa.RecordBatch) -> Assessment:
        """`rows` are canonical, and all have a label."""
        hashes = seen.fingerprints(self._task, rows)
        new = self._seen.lacks(hashes)
        halves = (
            scoring.tallies(self._task, {CANDIDATE: self._predictor}, rows.filter(pa.array(mask)))
            for mask in (new, ~new)
        )
        return Assessment(RowSet.of(hashes), *map(tally.merge, halves))

    def trained_share(self, found: Assessment) -> float:
        """Of the rows, those that the version was trained on, and not those merely alike."""
        if not self._seen.has_copies_in(found.rows):
            return 0.0
        shared, rows = self._seen.shared_with(found.rows)
        return shared / rows

    def honest(self, found: Assessment) -> Tally:
        """Empty if the version was trained on every row."""
        return found.new if self.trained_share(found) else found.whole
