"""The newest rows, in periods of their own: among all the others, a broken month would not show."""

import functools
import itertools
import posixpath
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from components.artifacts import examples, sampling, splitting
from components.artifacts.sharding import FILES_FILE, Runs
from components.artifacts.split_record import SplitRecord, file_mark
from components.base import storage
from modules.task import Task

# A time split's rows are cut into periods of about this share.
_PERIOD_SHARE = 0.05
# Of the new files and of the earlier ones, this many of each are read.
_FILES_READ = 24
Name = TypeVar("Name")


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


class Stretch(NamedTuple):
    """Rows of one input file. Small files share a shard."""

    shard: str
    start: int
    stop: int


class Files(NamedTuple):
    """The first rows of the last files, by path: of those that a version was trained on, or not."""

    known: dict[str, list[Stretch]]
    new: dict[str, list[Stretch]]

    @classmethod
    def of(cls, examples_uri: str, served: SplitRecord, *parts: examples.Part) -> "Files":
        """Empty unless there are files of both kinds."""
        runs: dict[str, Runs] = storage.read_json(storage.join(examples_uri, FILES_FILE))
        names = sorted(runs, key=_chunk_name, reverse=True)
        firsts = {path: _chunk_name(name) for name in names for path, _ in runs[name]}
        marks = set(served.files)
        known = sorted(path for path in firsts if file_mark(path) in marks)
        new = sorted(firsts.keys() - set(known))
        if not known or not new:
            return cls({}, {})
        known, new = known[-_FILES_READ:], new[-_FILES_READ:]
        found: dict[str, list[Stretch]] = {path: [] for path in (*known, *new)}
        for shard in examples.shards(examples_uri, *parts):
            name, start = posixpath.basename(shard), 0
            for path, rows in runs.get(name, ()):
                if path in found and firsts[path] == _chunk_name(name):
                    found[path].append(Stretch(shard, start, start + rows))
                start += rows
        return cls(*({storage.shown(path): found[path] for path in own} for own in (known, new)))


def by_file(examples_uri: str, served: SplitRecord) -> Periods:
    """The files that the served model was not trained on, beside those that it was."""
    read = functools.lru_cache(len(examples.PARTS))(examples.read_rows)

    def rows(stretches: list[Stretch]) -> pa.RecordBatch:
        found = sampling.joined(read(shard)[start:stop] for shard, start, stop in stretches)
        return sampling.drawn(found, sampling.sample_size(found.num_columns) // 4)

    known, new = Files.of(examples_uri, served, *examples.PARTS)
    return Periods({path: rows(new[path]) for path in new}, list(map(rows, known.values())))


def stretches_of(
    shard: str, named: Mapping[Stretch, Name]
) -> Iterator[tuple[pa.RecordBatch, Name | None]]:
    """All its rows, cut where a named stretch starts or stops."""
    rows = examples.read_rows(shard)
    edges = {edge for found in named if found.shard == shard for edge in found[1:]}
    for start, stop in itertools.pairwise(sorted({0, *edges, len(rows)})):
        yield rows[start:stop], named.get(Stretch(shard, start, stop))


def _chunk_name(shard_name: str) -> str:
    """Without the letters that rewriting a shard adds."""
    return shard_name.partition("-")[2].removesuffix(".parquet").rstrip("-fve")


def _shown(moment: pa.Scalar) -> str:
    value = moment.as_py()
    return value.removesuffix(" 00:00:00") if isinstance(value, str) else f"{value:.15g}"
