"""The bytes of one file, with its compression undone."""

import contextlib
import functools
import io
import lzma
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import pyarrow as pa

from components.sources.files import best_ranked, compression, is_stray, suffix
from modules.errors import InputError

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
    """`name` is the file as the user knows it, and `path` is where it can be read.

    Temporary files last as long as `stack`.
    """

    def __init__(self, name: str, path: str, stack: contextlib.ExitStack) -> None:
        self.name = name
        self.path = path
        self.suffix = suffix(name)
        self._compression = compression(name)
        self._stack = stack
        self._member: tuple[zipfile.ZipFile, str] | None = None

    def enter_archive(self, ranks: Sequence[Sequence[str]]) -> None:
        """Stands from now on for the one table in a zip file."""
        archive = self._stack.enter_context(zipfile.ZipFile(self.path))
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
        stream: Any
        if self._member:
            stream = self._member[0].open(self._member[1])
        elif self._compression == ".xz":
            stream = lzma.open(self.path)  # noqa: SIM115
        elif self._compression == ".bz2":
            stream = io.BufferedReader(_Bzip2(self.path))
        else:
            stream = pa.input_stream(self.path, _ARROW_CODECS.get(self._compression or ""))
        return stream

    def open_for_arrow(self) -> pa.NativeFile:
        """Arrow reads ahead in threads, which can deadlock on a stream that needs Python."""
        if self._member or self._compression in (".xz", ".bz2"):
            return pa.input_stream(self._unpacked, None)
        return self.open()

    @property
    def seekable_path(self) -> str:
        """For formats that compress themselves, as `a.parquet.gz` usually does."""
        return self._unpacked if self._member else self.path

    def check_growth(self, size: int) -> None:
        if size > MAX_UNPACKED_BYTES and size > MAX_EXPANSION * os.path.getsize(self.path):
            raise InputError(
                f"{self.name}: it unpacks to over {MAX_UNPACKED_BYTES:,} bytes and over "
                f"{MAX_EXPANSION} times its own size. If that is intended, save it uncompressed."
            )

    def rewritten(self, blocks: Iterable[bytes]) -> "Content":
        """Other bytes under the same name."""
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="tfxpress-table-"))
        other = Content(self.name, os.path.join(folder, "table"), self._stack)
        other._compression = None
        with open(other.path, "wb") as file:
            for block in blocks:
                file.write(block)
                self.check_growth(file.tell())
        return other

    def blocks(self) -> Iterator[bytes]:
        with self.open() as stream:
            yield from iter(lambda: stream.read(2**22), b"")

    @functools.cached_property
    def _unpacked(self) -> str:
        return self.rewritten(self.blocks()).path
