"""The bytes of one file, with its compression undone."""

import bz2
import contextlib
import copy
import functools
import io
import lzma
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa

from components.base.locations import is_object, is_remote
from components.sources.files import best_ranked, compression, is_stray, local_copy, suffix
from modules.errors import InputError

if TYPE_CHECKING:
    from components.cloud.objects import StoredObject

# A compressed file may grow to the larger of this size and this multiple of its own.
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_EXPANSION = 200
_ARROW_CODECS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}


class _Bzip2(io.RawIOBase):
    """A decoder five times as fast as libbz2, made to raise OSError as the other codecs do."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._decoder: Any = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        import indexed_bzip2

        try:
            self._decoder = self._decoder or indexed_bzip2.open(self._path, parallelization=1)
            return int(self._decoder.readinto(buffer))
        except (RuntimeError, ValueError) as error:
            raise OSError(str(error)) from None

    def close(self) -> None:
        if self._decoder:
            self._decoder.close()
        super().close()


class Content:
    """`name` is the file as the user knows it. One on Cloud Storage is read from there.

    Temporary files last as long as `stack`.
    """

    def __init__(self, name: str, stack: contextlib.ExitStack) -> None:
        self.name = name
        self.suffix = suffix(name)
        self._compression = compression(name)
        self._stack = stack
        self._member: tuple[zipfile.ZipFile, str] | None = None
        self._stored: str | bytes | StoredObject
        if is_object(name):
            from components.cloud import objects  # Google's client is slow to load.

            self._stored = found = objects.StoredObject(name)
            self.size, self.version = found.size, found.generation
            self._compression = self._compression or (".gz" if found.is_gzip else None)
        else:
            self._stored = stack.enter_context(local_copy(name))
            status = os.stat(self._stored)
            self.size, self.version = status.st_size, status.st_mtime_ns

    @property
    def is_plain(self) -> bool:
        """Whether reading can start at any byte."""
        return not (
            self._member or self._compression or is_remote(self.name) != is_object(self.name)
        )

    def enter_archive(self, ranks: Sequence[Sequence[str]]) -> None:
        """Stands from now on for the one table in a zip file."""
        archive = self._stack.enter_context(
            zipfile.ZipFile(self._stack.enter_context(self._open_stored()))
        )
        names = [name for name in archive.namelist() if not is_stray(name)]
        tables = best_ranked(names, ranks) or names
        if len(tables) != 1 or compression(tables[0]):
            raise InputError(
                f"{self.name}: a zip file must hold one table, and this holds "
                f"{', '.join(tables[:5]) or 'none'}. Unzip it, and name a file or the folder."
            )
        if archive.getinfo(tables[0]).flag_bits & 1:
            raise InputError(f"{self.name}: it needs a password. Unzip it first.")
        self._member, self.suffix = (archive, tables[0]), suffix(tables[0])

    def open(self) -> IO[bytes]:
        if self._member:
            return self._member[0].open(self._member[1])
        is_path = isinstance(self._stored, str)
        if not (self._compression or is_path):
            return self._open_stored()
        stream: Any
        stored: Any = self._stored if is_path else self._open_stored()
        if self._compression == ".xz":
            stream = lzma.open(stored)  # noqa: SIM115
        elif self._compression == ".bz2":
            stream = io.BufferedReader(_Bzip2(stored)) if is_path else bz2.open(stored)  # noqa: SIM115
        else:
            stored = stored if is_path else pa.PythonFile(stored, "r")
            stream = pa.input_stream(stored, _ARROW_CODECS.get(self._compression or ""))
        return stream

    def read(self, start: int, stop: int) -> bytes:
        with self._open_stored(reads_ahead=False) as stream:
            stream.seek(start)
            return stream.read(stop - start)

    def seekable(self) -> str | IO[bytes]:
        """For formats that compress themselves, as `a.parquet.gz` usually does."""
        if self._member or isinstance(self._stored, str):
            return self.local_path
        return self._open_stored(reads_ahead=False)

    @functools.cached_property
    def local_path(self) -> str:
        """As `seekable`, for readers that need a file on this machine."""
        if isinstance(self._stored, str) and not self._member:
            return self._stored
        with self.open() if self._member else self._open_stored() as stream:
            return str(self.rewritten(iter(lambda: stream.read(2**22), b""))._stored)

    def check_growth(self, size: int) -> None:
        if size > MAX_UNPACKED_BYTES and size > MAX_EXPANSION * self.size:
            raise InputError(
                f"{self.name}: it unpacks to over {MAX_UNPACKED_BYTES:,} bytes and over "
                f"{MAX_EXPANSION} times its own size. If that is intended, save it uncompressed."
            )

    def rewritten(self, blocks: Iterable[bytes]) -> "Content":
        """Other bytes under the same name."""
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="tfxpress-table-"))
        path = os.path.join(folder, f"table{self.suffix}")
        with open(path, "wb") as file:
            for block in blocks:
                file.write(block)
                self.check_growth(file.tell())
        return self.holding(path)

    def holding(self, stored: str | bytes) -> "Content":
        """These bytes, or those at this path, under the same name."""
        other = copy.copy(self)
        other._stored, other._compression, other._member = stored, None, None
        other.size = os.path.getsize(stored) if isinstance(stored, str) else len(stored)
        vars(other).pop("local_path", None)
        return other

    def blocks(self) -> Iterator[bytes]:
        with self.open() as stream:
            yield from iter(lambda: stream.read(2**22), b"")

    def _open_stored(self, reads_ahead: bool = True) -> IO[bytes]:
        if isinstance(self._stored, str):
            return open(self._stored, "rb")
        if isinstance(self._stored, bytes):
            return io.BytesIO(self._stored)
        return self._stored.open(reads_ahead)
