"""The newest rows, in periods of their own: among all the others, a broken month would not show."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from components.artifacts import examples, sampling, splitting
from components.artifacts.sharding import FILES_FILE
from components.artifacts.split_record import SplitRecord, file_mark
from components.base import storage
from modules.task import Task

# A time split's rows are cut into periods of about this share.
_PERIOD_SHARE = 0.05
# Of the new files and of the earlier ones, this many of each are read.
_FILES_READ = 24


class Periods(NamedTuple):
    # By the name that a person would look for.
    newest: dict[str, pa.RecordBatch]
    earlier: list[pa.RecordBatch]


def by_time(task: Task, samples: Mapping[str, pa.RecordBatch], eval_share: float) -> Periods:
    """The evaluation rows of a time split, beside the training rows."""
    column = task.split.columns[0]

    def cut(rows: pa.RecordBatch, share: float) -> dict[str, pa.RecordBatch]:
        moments = splitting.times(task, rows)
        order = np.argsort(moments, kind="stable")[: np.count_nonzero(~np.isnan(moments))]
        count = max(1, round(share / _PERIOD_SHARE)) if len(order) else 0
        # Rows of one moment stay together.
        firsts = moments[order][np.arange(count) * len(order) // max(count, 1)]
        starts = [*np.unique(np.searchsorted(moments[order], firsts)), len(order)]
        periods = [rows.take(order[start:end]) for start, end in itertools.pairwise(starts)]
        return {
            f"the rows with {column} from {_shown(part.column(column)[0])} to"
            f" {_shown(part.column(column)[-1])}": part
            for part in periods
        }

    earlier = list(cut(samples["train"], 1 - eval_share).values())
    return Periods(cut(samples["eval"], eval_share) if earlier[1:] else {}, earlier)


class Files(NamedTuple):
    """The shards of the last files, by path: of those that a version was trained on, and not."""

    known: dict[str, list[str]]
    new: dict[str, list[str]]

    @classmethod
    def of(cls, examples_uri: str, served: SplitRecord, *parts: examples.Part) -> "Files":
        """Empty unless there are files of both kinds."""
        files: dict[str, str] = storage.read_json(storage.join(examples_uri, FILES_FILE))
        marks = set(served.files)
        known = sorted(path for path in files if file_mark(path) in marks)
        new = sorted(files.keys() - set(known))
        if not known or not new:
            return cls({}, {})
        shards = examples.shards(examples_uri, *parts)

        def of_last(paths: list[str]) -> dict[str, list[str]]:
            return {
                storage.shown(path): [s for s in shards if _chunk_name(s).startswith(files[path])]
                for path in paths[-_FILES_READ:]
            }

        return cls(of_last(known), of_last(new))


def by_file(examples_uri: str, served: SplitRecord) -> Periods:
    """The files that the served model was not trained on, beside those that it was."""

    def rows(shards: list[str]) -> pa.RecordBatch:
        found = sampling.joined(map(examples.read_rows, shards))
        return sampling.drawn(found, sampling.sample_size(found.num_columns) // 4)

    known, new = Files.of(examples_uri, served, *examples.PARTS)
    return Periods({path: rows(new[path]) for path in new}, list(map(rows, known.values())))


def _chunk_name(shard: str) -> str:
    return shard.rpartition("/")[2].partition("-")[2]


def _shown(moment: pa.Scalar) -> str:
    value = moment.as_py()
    return value.removesuffix(" 00:00:00") if isinstance(value, str) else f"{value:.15g}"
