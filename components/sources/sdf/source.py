"""Molecules from SDF files and molfiles, plain or gzip."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from components.base.locations import is_remote
from components.sources.base import ROW_NUMBER, Chunk, Reject, Source
from components.sources.files import fingerprint, is_gzip, latest, list_files
from components.sources.locations import files_without
from components.sources.sdf.files import SUFFIXES, Block, SdfFile, sdf_files
from components.sources.values.canonical import to_chunk
from components.sources.values.records import Records
from components.sources.values.spellings import Spellings
from modules.errors import InputError
from modules.molecules.features import Values
from modules.molecules.records import ends_mid_line
from modules.molecules.workers import parse_all, usable_cores

if TYPE_CHECKING:
    import apache_beam as beam

# About a second of parsing, below which starting processes gains nothing.
POOL_FROM_BYTES = 48 * 2**20
_GZIP_RATIO = 4
_SHOWN_BYTES = 300


class SdfSource(Source):
    # The evaluation data's files, which may lie among these.
    held_out: Sequence[str] = ()

    def files(self) -> Sequence[str]:
        if kept := files_without(list_files(self.location, SUFFIXES), self.held_out):
            return latest(kept, self.window)
        raise InputError(
            f"{self.held_out[0]} is the training data, so the gate would judge the model on rows "
            "that it has seen. Give other rows, or leave --eval-data out."
        )

    def version(self) -> str:
        return fingerprint([file.path for file in self._files()])

    def parts(self) -> Sequence[Sequence[SdfFile]]:
        """One for each file, unless the row limit or a pool of parsers must see them all."""
        files = self._files()
        return [files] if self._is_read_whole(files) else [[file] for file in files]

    def file_parts(self) -> Sequence[tuple[Sequence[str], Sequence[SdfFile]]]:
        """Without a window the files are seldom added to, and one pool parses them sooner."""
        if is_remote(self.location) or self.row_limit or not self.window:
            return []
        return [([file.path], [file]) for file in self._files()]

    def read_part(self, part: Sequence[SdfFile]) -> Iterator[Chunk]:
        blocks = ((file, block) for file in part for block in file.blocks())
        remaining = self.row_limit
        for chunk in self.parse(blocks, self._workers(part)):
            if remaining is not None:
                if chunk.rows.num_rows >= remaining:
                    yield _first_rows(chunk, remaining)
                    return
                remaining -= chunk.rows.num_rows
            yield chunk

    def read(self) -> "beam.PTransform":
        from components.sources.sdf.splittable import read_splittably  # Beam is slow to import.

        files = self._files()
        return super().read() if self._is_read_whole(files) else read_splittably(self, files)

    def parse(self, blocks: Iterable[tuple[SdfFile, Block]], workers: int = 1) -> Iterator[Chunk]:
        jobs = (((file, block), block.records) for file, block in blocks)
        parsed = parse_all(jobs, list(self.columns), self.task.source.encoding, workers)
        with contextlib.closing(parsed):
            for (file, block), values in parsed:
                yield self._chunk(file, block, values)

    def _files(self) -> list[SdfFile]:
        if self.for_training and self.task.source.query:
            raise InputError('source.query does not apply to format = "sdf". Remove it.')
        return sdf_files(self.files(), self.location)

    def _is_read_whole(self, files: Sequence[SdfFile]) -> bool:
        return self.row_limit is not None or self._workers(files) > 1

    def _workers(self, files: Sequence[SdfFile]) -> int:
        """Remote files are left to the Beam runner, which shares them among its own workers."""
        size = sum(file.size * (_GZIP_RATIO if is_gzip(file.path) else 1) for file in files)
        return usable_cores() if size >= POOL_FROM_BYTES and not is_remote(self.location) else 1

    def _chunk(self, file: SdfFile, block: Block, values: Values) -> Chunk:
        columns = {name: pa.array(counts, pa.int64()) for name, counts in values.counts.items()}
        columns |= {name: pa.array(texts, pa.string()) for name, texts in values.fields.items()}
        reasons, last = dict(values.reasons), len(block.records) - 1
        if self.for_training and ends_mid_line(block.records[last]):
            # What is left of a label would still be a number.
            reasons.setdefault(
                last, "the file ends in the middle of a line, so it may be cut short"
            )
        rejects = {
            block.first_number + index: Reject(
                file.path,
                f"record {block.first_number + index}",
                reason,
                block.records[index][:_SHOWN_BYTES].decode(self.task.source.encoding, "replace"),
            )
            for index, reason in reasons.items()
        }
        numbers = np.array(values.positions, np.int64) + block.first_number
        records = Records(file.path, columns, numbers, numbers, "record", rejects)
        whole = records.where(~np.isin(numbers, list(rejects)))
        chunk_id = f"{file.place:06}-{block.first_number:012}"
        return to_chunk(self, whole, Spellings(self.task.source), chunk_id)


def _first_rows(chunk: Chunk, count: int) -> Chunk:
    """Records past the last of them are not counted as rejects."""
    last = chunk.rows.column(ROW_NUMBER)[count - 1].as_py()
    rejects = [reject for reject in chunk.rejects if int(reject.position.split()[1]) < last]
    return replace(chunk, rows=chunk.rows[:count], rejects=rejects)
