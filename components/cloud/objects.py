"""What TensorFlow's file layer cannot do on Cloud Storage."""

import collections
import itertools
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from google.api_core.exceptions import PreconditionFailed

from components.cloud.clients import storage_client
from components.cloud.errors import STORAGE, explained

SCHEME = "gs://"
# A file's name, and the `name=value` folders around it.
_WITHIN_TABLE = re.compile(r"([^/=]+=[^/]*/)*[^/]*$")


class Stamp(NamedTuple):
    # Changes with every write.
    generation: int
    # Equal only for equal content.
    content: str
    size: int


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
        client = storage_client(may_be_anonymous=True)
        return {
            # An object that was uploaded in parts has no MD5.
            f"{SCHEME}{bucket}/{blob.name}": Stamp(
                blob.generation, blob.md5_hash or str(blob.generation), blob.size
            )
            for (bucket, folder), names in folders.items()
            for blob in _described(client.bucket(bucket), folder, sorted(names))
            if blob and blob.name in names
        }


def _described(bucket: Any, folder: str, names: list[str]) -> Iterable[Any]:
    if len(names) == 1:  # Whoever may read an object need not be allowed to list its bucket.
        return [bucket.get_blob(names[0])]
    listed = bucket.list_blobs(prefix=folder, start_offset=names[0])
    return itertools.takewhile(lambda blob: blob.name <= names[-1], listed)
