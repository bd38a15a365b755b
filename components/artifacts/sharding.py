"""From a source's chunks to the shards of the Examples artifact.

The source is read once. What can only be known of all rows together (a time split's cutoffs, and
which rows have a copy on the other side) is then settled by passes over the shards.
"""

import functools
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
from tensorflow.io import gfile

from components.artifacts import examples, seen, splitting
from components.artifacts.examples import Part, RowCounts
from components.artifacts.seen import RowSet
from components.artifacts.split_record import SplitRecord, file_mark
from components.base import storage
from components.base.beam_setup import EachShard, computed
from components.base.memo import Memo, file_checksum, file_key
from components.base.threads import in_threads
from components.sources.base import Chunk, Source, reject_lines
from components.sources.values.records import batched
from modules.task import Task

# The `Runs` of each shard of the training data, by its file name.
FILES_FILE = "files.json"

Masks = Mapping[Part, np.ndarray]
# The input files that some rows came from, in order, each with its number of rows.
Runs = Sequence[tuple[str, int]]


@dataclass(frozen=True)
class _Written:
    """What some shards hold."""

    counts: RowCounts
    # Of the "train" and "eval" rows, and of "decoys" made from the latter.
    rows: Mapping[str, RowSet]
    files: Mapping[str, Runs] = field(default_factory=dict)
    times: Sequence[splitting.TimeSample] = ()

    @classmethod
    def total(cls, parts: Iterable["_Written"]) -> "_Written":
        parts = list(parts)
        times = [sample for part in parts for sample in part.times]
        return cls(
            RowCounts.total(part.counts for part in parts),
            {
                side: RowSet.union(part.rows[side] for part in parts if side in part.rows)
                for side in ("train", "eval", "decoys")
            },
            dict(sorted(item for part in parts for item in part.files.items())),
            [splitting.merge_time_samples(times)] if times else (),
        )


class _Encoded(NamedTuple):
    """The files of a chunk, or of several small ones, before they are given a name."""

    shards: Mapping[Part, bytes]
    written: _Written
    runs: Mapping[Part, Runs]
    rejects: bytes = b""


@dataclass(frozen=True)
class Sharding:
    task: Task
    uri: str
    beam_flags: Sequence[str]
    temp_dir: str
    memo: Memo = field(default_factory=Memo)

    def write(self, sources: Mapping[str | None, Source], recipe: str) -> None:
        """`sources` are by the one split that each holds; None holds both.

        `recipe` changes with the code and the settings, so that each file's result can be kept.
        """
        parts = {only: source.file_parts() for only, source in sources.items()}
        with Memo.beside(self.uri, recipe, any(parts.values())) as memo:
            replace(self, memo=memo)._write(sources, parts if memo.folder else {})

    def _write(
        self, sources: Mapping[str | None, Source], parts: Mapping[str | None, Sequence[Any]]
    ) -> None:
        task, separate, cutoffs = self.task, None not in sources, splitting.Cutoffs()
        declared = splitting.declared_cutoff(task) if task.split.method == "time" else None

        def read_into_shards(root: beam.Pipeline, only: str | None) -> beam.PCollection:
            source, read, write = sources[only], f"Read[{only}]", f"Write[{only}]"
            if files := parts.get(only):
                return root | read >> EachShard([*enumerate(files)], self._write_kept, source, only)
            if spread := source.spread():
                return root | read >> spread | write >> beam.FlatMap(self._write_part, source, only)
            return root | read >> source.read() | write >> beam.Map(self._write_chunk, only)

        read = written = self._total(
            lambda root: [read_into_shards(root, only) for only in sources] | beam.Flatten()
        )
        if read.times:
            declared = np.inf if separate else declared
            cutoffs = splitting.sampled_cutoffs(read.times[0], task.split, declared)
            written = self._rewrite(written, self._by_time, cutoffs)
        if self._has_copies(written, separate):
            by_values = task.split.method == "hash" and not separate
            written = self._rewrite(
                written, self._keeping_copies_together, self._straddlers(), by_values
            )

        moved = written.counts.model_dump(include={*examples.PARTS, "copies"})
        counts = read.counts.model_copy(update=moved).model_dump_json()
        storage.write_bytes(storage.join(self.uri, examples.ROWS_FILE), counts.encode())
        storage.write_json(storage.join(self.uri, FILES_FILE), written.files)
        written.rows["train"].write(self.uri)
        SplitRecord(
            split=task.split,
            separate_eval_data=separate,
            cutoff=cutoffs.eval if np.isfinite(cutoffs.eval) else None,
            eval_rows=written.counts.eval,
            files=sorted(
                map(file_mark, {file for runs in read.files.values() for file, _ in runs})
            ),
        ).write(self.uri)

    def _has_copies(self, written: _Written, separate: bool) -> bool:
        trained, evaluated = written.rows["train"], written.rows["eval"]
        if separate or self.task.split.method != "hash":
            return trained.has_copies_in(evaluated)
        # Both sides are drawn from one table, so its own repeats say nothing about chance.
        return trained.repeats_records(evaluated, written.rows["decoys"])

    def _write_kept(
        self, numbered: tuple[int, tuple[Sequence[str], Any]], source: Source, only: str | None
    ) -> _Written:
        number, (paths, part) = numbered

        def read() -> Iterator[tuple[str, _Encoded]]:
            for name, encoded in self._encode_part(part, source, only):
                yield name.partition("-")[2], encoded

        # A part's place changes as the window moves, so that is left out of what is kept.
        key = ([(path, file_key(path)) for path in paths], source.recipe_of(part), only)
        written = _Written.total([])
        for name, encoded in self.memo.each(key, read):
            written = _Written.total([written, self._keep(encoded, f"{number:06}-{name}", only)])
        return written

    def _write_part(self, part: Any, source: Source, only: str | None) -> Iterator[_Written]:
        for name, encoded in self._encode_part(part, source, only):
            yield self._keep(encoded, name, only)

    def _write_chunk(self, chunk: Chunk, only: str | None) -> _Written:
        return self._keep(self._encode_chunks([chunk], only), chunk.id, only)

    def _encode_part(
        self, part: Any, source: Source, only: str | None
    ) -> Iterator[tuple[str, _Encoded]]:
        def encode(chunks: Sequence[Chunk]) -> tuple[str, _Encoded]:
            return chunks[0].id, self._encode_chunks(chunks, only)

        def extent(chunk: Chunk) -> tuple[int, int]:
            return len(chunk.rows) + len(chunk.rejects), chunk.rows.nbytes

        return in_threads(encode, batched(source.read_part(part), extent))

    def _encode_chunks(self, chunks: Sequence[Chunk], only: str | None) -> _Encoded:
        task, pieces = self.task, [examples.labelled(chunk, self.task) for chunk in chunks]
        rows = (pa.Table.from_batches(pieces).combine_chunks().to_batches() or pieces)[0]
        trains, by_time = only != "eval" and rows.num_rows, task.split.method == "time"
        hashed = splitting.prehashed(task, rows)
        # A time split's rows all wait in one part, until its cutoffs are known.
        masks = splitting.assign(task, hashed, only, splitting.Cutoffs(np.inf, np.inf))
        runs = [(chunk.file, len(piece)) for chunk, piece in zip(chunks, pieces, strict=True)]
        encoded = self._encode(rows, hashed, masks, runs if trains else [])
        written = _Written(
            RowCounts.total([encoded.written.counts, *map(RowCounts.of_dropped, chunks, pieces)]),
            encoded.written.rows,
            times=[splitting.time_sample(task, hashed)] if trains and by_time else (),
        )
        rejects = b"".join(reject_lines(chunk.rejects) for chunk in chunks)
        return encoded._replace(written=written, rejects=rejects)

    def _encode(
        self, rows: pa.RecordBatch, hashed: pa.RecordBatch, masks: Masks, runs: Runs
    ) -> _Encoded:
        names = sorted(self.task.training_columns)
        kept = pa.RecordBatch.from_arrays([rows.column(column) for column in names], names)
        parts = {part: kept.filter(pa.array(mask)) for part, mask in masks.items() if mask.any()}
        hashes = seen.fingerprints(self.task, hashed)
        sets = {"train": RowSet.of(hashes[masks["fit"] | masks["validation"]])}
        if "eval" in parts:
            sets["eval"] = RowSet.of(hashes[masks["eval"]])
            evaluated = hashed.filter(pa.array(masks["eval"]))
            sets["decoys"] = RowSet.of(seen.decoy_fingerprints(self.task, evaluated))
        sizes = {str(part): members.num_rows for part, members in parts.items()}
        counts = RowCounts.model_validate({**sizes, "copies": rows.num_rows - sum(sizes.values())})
        shards = {part: examples.encoded(members) for part, members in parts.items()}
        own = {part: _runs_among(runs, masks[part]) for part in parts if runs}
        return _Encoded(shards, _Written(counts, sets), own)

    def _keep(self, encoded: _Encoded, name: str, only: str | None = None) -> _Written:
        """File names follow from the chunk, so a retried bundle overwrites and never repeats."""
        for part, content in encoded.shards.items():
            storage.write_bytes(examples.shard_path(self.uri, part, f"{name}.parquet"), content)
        if encoded.rejects:
            path = storage.join(self.uri, examples.REJECTS_FOLDER, f"{only or 'data'}-{name}.jsonl")
            storage.write_bytes(path, encoded.rejects)
        files = {f"{part}-{name}.parquet": runs for part, runs in encoded.runs.items()}
        return replace(encoded.written, files=files)

    def _rewrite(
        self, before: _Written, divide: Callable[..., _Encoded], *arguments: Any
    ) -> _Written:
        """Under new names, and the old ones go only at the end, so a bundle can be retried."""
        shards = [
            (part, path, before.files.get(posixpath.basename(path), []))
            for part in examples.PARTS
            for path in examples.shards(self.uri, part)
        ]

        def rewrite(shard: tuple[Part, str, Runs]) -> _Written:
            part, path, runs = shard
            name = posixpath.basename(path).removeprefix(f"{part}-").removesuffix(".parquet")
            return self._keep(divide(path, part, runs, *arguments), f"{name}-{part[0]}")

        written = self._total(lambda root: root | EachShard(shards, rewrite))
        list(in_threads(gfile.remove, [path for _, path, _ in shards]))
        return written

    def _by_time(self, path: str, part: Part, runs: Runs, cutoffs: splitting.Cutoffs) -> _Encoded:
        read = functools.cache(lambda: examples.read_rows(path))
        content, only = file_checksum(path) if self.memo.folder else "", "eval" * (part == "eval")

        def span() -> tuple[float, float]:
            moments = splitting.times(self.task, read())
            known = moments[~np.isnan(moments)]
            return known.min(initial=np.inf), known.max(initial=-np.inf)

        # Most shards lie on one side of a cutoff, wherever exactly that has moved to.
        own = cutoffs.within(*self.memo.one(content, span))

        def divided() -> _Encoded:
            hashed = splitting.prehashed(self.task, read())
            masks = splitting.assign(self.task, hashed, only, own)
            return self._encode(read(), hashed, masks, runs)

        return self.memo.one((content, only, own, runs), divided)

    def _keeping_copies_together(
        self, path: str, part: Part, runs: Runs, straddlers: np.ndarray, by_values: bool
    ) -> _Encoded:
        """Copies take the side that their values give them, or else are left out of training."""
        rows = examples.read_rows(path)
        hashed = splitting.prehashed(self.task, rows)
        hashes = seen.fingerprints(self.task, hashed)
        copied = seen.among(hashes, straddlers)
        moved = splitting.parts_by_hash(self.task.split, hashes).masks()
        if not by_values:
            moved = {other: np.full(len(hashes), other == part == "eval") for other in moved}
        masks = {other: np.where(copied, moved[other], other == part) for other in moved}
        return self._encode(rows, hashed, masks, runs)

    def _straddlers(self) -> np.ndarray:
        """Every fingerprint that both splits have, which a RowSet's sample cannot say."""

        def hashes(root: beam.Pipeline, split: str) -> beam.PCollection:
            shards = examples.shards(self.uri, *examples.SPLITS[split])
            return root | f"Hash[{split}]" >> EachShard(
                shards, lambda path: seen.fingerprints(self.task, examples.read_rows(path))
            )

        def build(root: beam.Pipeline) -> beam.PCollection:
            evaluated = hashes(root, "eval") | "JoinEval" >> beam.CombineGlobally(seen.joined)
            return (
                hashes(root, "train")
                | beam.Map(
                    lambda own, others: own[seen.among(own, others)],
                    beam.pvalue.AsSingleton(evaluated),
                )
                | beam.CombineGlobally(seen.joined)
            )

        return np.asarray(computed(build, self.beam_flags, self.temp_dir))

    def _total(self, build: Callable[[beam.Pipeline], beam.PCollection]) -> _Written:
        # Each merge copies half a million fingerprints, so it takes many chunks at once.
        merge = beam.transforms.core.CallableWrapperCombineFn(_Written.total, buffer_size=32)
        written: _Written = computed(
            lambda root: build(root) | beam.CombineGlobally(merge),
            self.beam_flags,
            self.temp_dir,
        )
        return written


def _runs_among(runs: Runs, mask: np.ndarray) -> Runs:
    kept = np.split(mask, np.cumsum([rows for _, rows in runs]))
    counts = zip(runs, map(np.count_nonzero, kept), strict=False)
    return [(file, int(count)) for (file, _), count in counts if count]
