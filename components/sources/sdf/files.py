"""SDF files as numbered blocks of whole records, which any split into byte ranges shares out.

A file is always cut into the same blocks, and a range owns those that begin inside it. So each
record is read once, with its true number and in the same chunk, however a runner splits the work.
"""

import functools
import gzip
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from components.sources.files import is_gzip, list_files, open_stored, sizes
from modules.errors import InputError
from modules.molecules.records import UndelimitedError, split_records

SUFFIXES = (".sdf", ".sd", ".mol")
# A block ends at whichever comes first.
BLOCK_BYTES = 16 * 2**20
BLOCK_RECORDS = 20_000
_READ_BYTES = 2**20


class Block(NamedTuple):
    # The byte of the stored file at which reading it begins. In gzip, neighbours may share one.
    offset: int
    first_number: int
    records: list[bytes]


@dataclass(frozen=True)
class SdfFile:
    path: str
    place: int  # Among the files of one location.
    size: int
    # Offsets at which reading can begin, each with the number of the record there.
    entries: tuple[tuple[int, int], ...] = ((0, 1),)

    def indexed(self) -> "SdfFile":
        """With an entry at each block, found without parsing. Gzip can only be entered at 0."""
        if is_gzip(self.path) or self.size <= BLOCK_BYTES:
            return self
        entries = tuple((block.offset, block.first_number) for block in self.blocks())
        return replace(self, entries=entries or self.entries)

    def blocks(self, start: int = 0) -> Iterator[Block]:
        """Those that begin at or after `start`."""
        offset, number = max(entry for entry in self.entries if entry[0] <= start)
        compressed = is_gzip(self.path)
        with open_stored(self.path) as stored:
            stored.seek(offset)
            stream = gzip.GzipFile(fileobj=stored, mode="rb") if compressed else stored
            records = _records(stream.read, self.path, number)
            while block := _take_block(records):
                if offset >= start:
                    yield Block(offset, number, block)
                number += len(block)
                offset = stored.tell() if compressed else offset + sum(map(len, block))
                # Decompression reads ahead, and may have reached the end.
                offset = min(offset, self.size - 1)

    def claimed_blocks(self, start: int, claim: Callable[[int], bool]) -> Iterator[Block]:
        """The blocks from `start`, until `claim` refuses an offset. It is asked once for each."""
        for offset, blocks in itertools.groupby(self.blocks(start), lambda block: block.offset):
            if not claim(offset):
                return
            yield from blocks
        claim(self.size)


def sdf_files(paths: Sequence[str], location: str) -> list[SdfFile]:
    files = [SdfFile(paths[place], place, size) for place, size in enumerate(sizes(paths))]
    if not any(map(_has_records, paths)):
        raise InputError(f"{location}: there are no records to read. Export the data again.")
    return files


def record_texts(location: str, encoding: str = "utf-8") -> Iterator[str]:
    """Each record of a file, folder or glob, in order."""
    for file in sdf_files(list_files(location, SUFFIXES), location):
        for block in file.blocks():
            yield from (record.decode(encoding, "replace") for record in block.records)


def streamed_record_texts(stream: Any, name: str, encoding: str = "utf-8") -> Iterator[str]:
    """Each record of a buffered binary stream, such as standard input, as soon as it is whole."""
    return (record.decode(encoding, "replace") for record in _records(stream.read1, name))


def _records(read: Callable[[int], bytes], name: str, number: int = 1) -> Iterator[bytes]:
    try:
        for record in split_records(iter(functools.partial(read, _READ_BYTES), b"")):
            yield record
            number += 1
    except UndelimitedError as error:
        raise InputError(f"{name}, record {number}: {error}. Check that this is SDF.") from None
    except EOFError:
        raise InputError(
            f"{name}: the gzip file is cut short. Download or copy it again."
        ) from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{name}: it is damaged or is not gzip ({error}). Download it again, or rename it."
        ) from None


def _take_block(records: Iterator[bytes]) -> list[bytes]:
    block, size = [], 0
    for record in records:
        block.append(record)
        size += len(record)
        if size >= BLOCK_BYTES or len(block) >= BLOCK_RECORDS:
            break
    return block


def _has_records(path: str) -> bool:
    with open_stored(path) as stored:
        stream = gzip.GzipFile(fileobj=stored, mode="rb") if is_gzip(path) else stored
        return any(_records(stream.read, path))
