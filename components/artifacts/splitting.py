"""Which part each row belongs to. It depends on the row alone, never on order or engine."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from components.artifacts.examples import Part
from components.sources.base import ROW_NUMBER
from modules.errors import InputError
from modules.task import Task
from modules.task.columns import Split

_TIME_SAMPLE_ROWS = 200_000
# Hashes and their rows' times.
TimeSample = tuple[np.ndarray, np.ndarray]


class Cutoffs(NamedTuple):
    """The first moments of a time split's parts."""

    eval: float = np.inf
    # None if the training rows have too few moments, and are then divided by their hashes.
    validation: float | None = None

    def within(self, first: float, last: float) -> "Cutoffs":
        """The simplest cutoffs that divide the moments of this span in the same way."""

        def simplest(cutoff: float) -> float:
            return -np.inf if cutoff <= first else np.inf if cutoff > last else cutoff

        validation = None if self.validation is None else simplest(self.validation)
        return Cutoffs(simplest(self.eval), validation)


def assign(
    task: Task, rows: pa.RecordBatch, only: str | None = None, cutoffs: Cutoffs | None = None
) -> dict[Part, np.ndarray]:
    """A mask for each part. `only` names the split of a file that holds just one."""
    parts = parts_by_hash(task.split, row_hashes(task, rows))
    evaluated, validating = parts.evaluated, parts.validating
    if task.split.method == "time":
        moments, cutoffs = times(task, rows), cutoffs or Cutoffs()
        evaluated = moments >= cutoffs.eval  # A row without a time is trained on.
        if cutoffs.validation is not None:
            validating = moments >= cutoffs.validation
    if only:
        evaluated = np.full(rows.num_rows, only == "eval")
    return Sides(evaluated, validating).masks()


class Sides(NamedTuple):
    evaluated: np.ndarray
    validating: np.ndarray

    def masks(self) -> dict[Part, np.ndarray]:
        trained = ~self.evaluated
        return {
            "fit": trained & ~self.validating,
            "validation": trained & self.validating,
            "eval": self.evaluated,
        }


def parts_by_hash(split: Split, hashes: np.ndarray) -> Sides:
    return Sides(
        (hashes >> np.uint64(32)) < split.eval_share * 2**32,
        (hashes & np.uint64(2**32 - 1)) < split.validation_share * 2**32,
    )


def keeping_together(task: Task, row_columns: Sequence[str] | None) -> Split:
    """The task's split, unless that would part the copies that a join makes of one row.

    `row_columns` are those that the copies share, or None if the query makes no copies.
    """
    split = task.split
    if row_columns is None or split.method in ("time", "group"):
        return split
    if split.method == "hash" and set(split.columns or [task.key.column]) <= set(row_columns):
        return split
    columns = [task.key.column] if task.key.column in row_columns else sorted(row_columns)
    return split.model_copy(update={"method": "hash", "columns": columns})


def units(task: Task, rows: pa.RecordBatch, separate_eval_data: bool) -> np.ndarray | None:
    """A hash that evaluation rows share if they came as one. None where each came by itself."""
    by_hash = task.split.method == "hash" and not separate_eval_data
    return row_hashes(task, rows) if by_hash or task.split.method == "group" else None


def row_hashes(task: Task, rows: pa.RecordBatch) -> np.ndarray:
    """Of the split's columns or the key. A row that has neither is known by its values."""
    split = task.split
    if split.method == "position":
        return fingerprint(rows, [ROW_NUMBER], split.seed)
    names = (split.method != "time" and split.columns) or [task.key.column]
    hashes = fingerprint(rows, names, split.seed)
    if split.method == "hash" and split.columns:
        return hashes
    named = np.any([rows.column(n).is_valid().to_numpy(zero_copy_only=False) for n in names], 0)
    if named.all():
        return hashes
    by_values = fingerprint(rows, [*task.features.columns, task.label.column], split.seed)
    return np.where(named, hashes, by_values)


def times(task: Task, rows: pa.RecordBatch) -> np.ndarray:
    """The time column as numbers; NaN where it is missing."""
    column = rows.column(task.split.columns[0])
    if not pa.types.is_floating(column.type):
        microseconds = column.cast(pa.timestamp("us")).cast(pa.int64())
        return microseconds.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / 1e6
    return column.cast(pa.float64()).to_numpy(zero_copy_only=False)


def declared_cutoff(task: Task) -> float | None:
    cutoff, name = task.split.cutoff, task.split.columns[0]
    kind = task.training_columns[name]
    if kind not in ("number", "date", "timestamp"):
        raise InputError(f"A time split needs a date or a number, and '{name}' is a {kind}.")
    if cutoff is None:
        return None
    try:
        if kind == "number":
            return float(cutoff)
        return float(pa.scalar(str(cutoff)).cast(pa.timestamp("us")).value / 1e6)
    except ValueError:
        example = "2020" if kind == "number" else '"2020-01-31"'
        raise InputError(
            f"split.cutoff = {cutoff!r} is no {kind}. Write it as {example}."
        ) from None


def time_sample(task: Task, rows: pa.RecordBatch) -> TimeSample:
    moments = times(task, rows)
    known = ~np.isnan(moments)
    return row_hashes(task, rows)[known], moments[known]


def merge_time_samples(samples: Iterable[TimeSample]) -> TimeSample:
    """Keeps the lowest hashes: a uniform sample that does not depend on the workers' order."""
    pairs = [(np.empty(0, np.uint64), np.empty(0)), *samples]
    hashes, moments = (np.concatenate(arrays) for arrays in zip(*pairs, strict=True))
    kept = np.lexsort((moments, hashes))[:_TIME_SAMPLE_ROWS]
    return hashes[kept], moments[kept]


def sampled_cutoffs(sample: TimeSample, split: Split, declared: float | None) -> Cutoffs:
    """Validation takes the latest training rows, so that it too asks about the future."""

    def start_of_last(share: float, moments: np.ndarray) -> float:
        return float(moments[int(len(moments) * (1 - share))]) if len(moments) else np.inf

    moments = np.sort(sample[1])
    cutoff = start_of_last(split.eval_share, moments) if declared is None else declared
    trained = moments[moments < cutoff]
    validation = start_of_last(split.validation_share, trained)
    leaves_enough = len(trained) and np.mean(trained < validation) >= 0.5
    return Cutoffs(cutoff, validation if leaves_enough else None)


def fingerprint(rows: pa.RecordBatch, names: Sequence[str], seed: int) -> np.ndarray:
    words = [_words(rows.column(name)) for name in sorted(names)]
    return _farm_fingerprint(np.stack([*words, np.full(rows.num_rows, seed, np.int64)], axis=1))


def prehashed(task: Task, rows: pa.RecordBatch) -> pa.RecordBatch:
    """Rows with the same fingerprints and parts, from which several are quick to take."""
    # Of these, the split asks which are missing, or what time they hold.
    asked = {task.key.column, *(task.split.columns if task.split.method != "hash" else ())}
    names = set(task.learning_columns) - asked
    return pa.RecordBatch.from_pydict(
        {
            name: _words(column).view(np.uint64) if name in names else column
            for name, column in zip(rows.schema.names, rows.columns, strict=True)
        }
    )


def _words(column: pa.Array) -> np.ndarray:
    """Eight bytes for each value, so that no number has to be written out as text."""
    if column.type == pa.uint64():  # Only `prehashed` makes these.
        return np.asarray(column.to_numpy().view(np.int64))
    if pa.types.is_string(column.type):
        encoded = column.fill_null("").dictionary_encode()
        distinct = pc.utf8_lower(encoded.dictionary).to_numpy(zero_copy_only=False)
        return _farm_fingerprint(distinct).view(np.int64)[encoded.indices.to_numpy()]
    if pa.types.is_nested(column.type):
        mixed = _farm_fingerprint(_words(column.flatten())[:, None])
        ends = np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy())
        totals = np.append(np.uint64(0), np.cumsum(mixed, dtype=np.uint64))[np.append(0, ends)]
        return np.diff(totals).view(np.int64)
    numbers = column.cast(pa.float64()).fill_null(np.inf).to_numpy()
    if pa.types.is_floating(column.type):
        # A number hashes alike whether a file holds it in 32 or 64 bits, as far as both can.
        with np.errstate(over="ignore"):
            numbers = np.where(np.abs(numbers) < 2**24, numbers.astype(np.float32), numbers)
    return (numbers + 0.0).view(np.int64)  # Adding zero turns -0.0 into 0.0.


def _farm_fingerprint(values: np.ndarray) -> np.ndarray:
    if not len(values):
        return np.empty(0, np.uint64)
    return tf.fingerprint(values).numpy().view("<u8")[:, 0]
