"""What TensorFlow's file layer cannot do on Cloud Storage."""

import collections
import functools
import io
import itertools
import os
import re
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

from google.api_core.exceptions import NotFound, PreconditionFailed

from components.cloud.clients import STORAGE_EMULATOR, storage_client
from components.cloud.errors import STORAGE, explained
from modules.errors import InputError

SCHEME = "gs://"
# A file's name, and the `name=value` folders around it.
_WITHIN_TABLE = re.compile(r"([^/=]+=[^/]*/)*[^/]*$")
# A stream's first request, which holds most headers and small files, and its largest.
HEAD_BYTES, _MOST_AHEAD = 2**18, 2**24


class Stamp(NamedTuple):
    # Changes with every write.
    generation: int
    # Equal only for equal content.
    content: str
    size: int


class StoredObject:
    """One generation of an object, read by ranges. TensorFlow would fetch 64 MiB for any read."""

    def __init__(self, url: str) -> None:
        self._url, self._head = url, b""
        if (blob := _blob(url)) is None:
            raise InputError(f"{url}: there is no such file or folder. Check the path.")
        self._blob, self.size, self.generation = blob, int(blob.size), int(blob.generation)
        # As `gcloud storage cp --gzip-local` leaves it.
        self.is_gzip = blob.content_encoding == "gzip"

    def open(self, reads_ahead: bool = True) -> IO[bytes]:
        stream: Any = _Ranges(self, HEAD_BYTES if reads_ahead else 0)
        return stream

    def read(self, start: int, stop: int) -> bytes:
        stop = min(stop, self.size)
        if start >= stop:
            return b""
        if stop > HEAD_BYTES:
            return self._fetch(start, stop)
        self._head = self._head or self._fetch(0, min(self.size, HEAD_BYTES))
        return self._head[start:stop]

    def _fetch(self, start: int, stop: int) -> bytes:
        with explained(STORAGE):
            try:
                return bytes(
                    self._blob.download_as_bytes(
                        start=start,
                        end=stop - 1,
                        raw_download=True,
                        checksum=None,
                        if_generation_match=self.generation,
                    )
                )
            except (NotFound, PreconditionFailed):
                raise InputError(
                    f"{self._url} changed while it was being read. Run again when it is complete."
                ) from None


class _Ranges(io.BufferedIOBase):
    """Each request that follows on from the last one is larger."""

    def __init__(self, stored: StoredObject, ahead: int) -> None:
        self._stored, self._least, self._ahead = stored, ahead, ahead
        self._place, self._start, self._held = 0, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = max(0, offset + (0, self._place, self._stored.size)[whence])
        return self._place

    def read(self, size: int | None = -1) -> bytes:
        size = self._stored.size if size is None or size < 0 else size
        skipped = self._place - self._start
        follows = 0 <= skipped <= len(self._held)
        data = self._held[skipped : skipped + size] if follows else b""
        if lacking := size - len(data):
            self._ahead = self._ahead if follows else self._least
            self._start = self._place + len(data)
            self._held = self._stored.read(self._start, self._start + max(lacking, self._ahead))
            self._ahead = min(4 * self._ahead, _MOST_AHEAD)
            data += self._held[:lacking]
        self._place += len(data)
        return data

    read1 = read


def exists(url: str) -> bool:
    return _blob(url) is not None


def with_prefix(prefix: str) -> list[str]:
    """Every object whose URL starts so, at any depth, by one listing."""
    bucket, _, start = prefix.removeprefix(SCHEME).partition("/")
    with explained(STORAGE):
        blobs = _reader().list_blobs(bucket, prefix=start, fields="items(name),nextPageToken")
        return [f"{SCHEME}{bucket}/{blob.name}" for blob in blobs]


def create_if_absent(url: str, content: bytes) -> bool:
    """Atomic. False if another object has the name."""
    bucket, _, name = url.removeprefix(SCHEME).partition("/")
    with explained(STORAGE):
        try:
            blob = storage_client().bucket(bucket).blob(name)
            blob.upload_from_string(content, "application/octet-stream", if_generation_match=0)
        except PreconditionFailed:
            return False
    return True


def stamps(paths: Iterable[str]) -> dict[str, Stamp]:
    """Of those paths that are objects on Cloud Storage, by one listing for each table's folder."""
    folders = collections.defaultdict(set)
    for path in paths:
        if path.startswith(SCHEME):
            bucket, _, name = path.removeprefix(SCHEME).partition("/")
            folders[bucket, _WITHIN_TABLE.sub("", name, count=1)].add(name)
    if not folders:
        return {}
    with explained(STORAGE):
        client = _reader()
        return {
            # An object that was uploaded in parts has no MD5.
            f"{SCHEME}{bucket}/{blob.name}": Stamp(
                blob.generation, blob.md5_hash or str(blob.generation), blob.size
            )
            for (bucket, folder), names in folders.items()
            for blob in _described(client.bucket(bucket), folder, sorted(names))
            if blob and blob.name in names
        }


def _blob(url: str) -> Any:
    bucket, _, name = url.removeprefix(SCHEME).partition("/")
    with explained(STORAGE):
        return _reader().bucket(bucket).get_blob(name) if name and name[-1] != "/" else None


def _reader() -> Any:
    return _reader_of(os.getpid(), os.environ.get(STORAGE_EMULATOR))


@functools.lru_cache(maxsize=1)
def _reader_of(process: int, emulator: str | None) -> Any:
    """Kept, since a new client would fetch a token and make a connection for every file."""
    return storage_client(may_be_anonymous=True)


def _described(bucket: Any, folder: str, names: list[str]) -> Iterable[Any]:
    if len(names) == 1:  # Whoever may read an object need not be allowed to list its bucket.
        return [bucket.get_blob(names[0])]
    listed = bucket.list_blobs(prefix=folder, start_offset=names[0])
    return itertools.takewhile(lambda blob: blob.name <= names[-1], listed)
