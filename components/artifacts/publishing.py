"""Adding a version: it appears whole or not at all, and only over the version that was expected."""

import errno
import os
import tempfile
from collections.abc import Mapping

from tensorflow.io import gfile

from components.artifacts import versions
from components.artifacts.versions import CHECKSUMS_FILE, GRAPH_FILE, PUSHED_MARK
from components.base import storage
from components.base.locations import is_remote
from modules.errors import RefusalError

STAGING_PREFIX = ".pushing-"


class OvertakenError(RefusalError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "Another push or rollback changed the served version meanwhile, so nothing was pushed."
            " Run the command again, to judge against the version that is served now."
        )


def publish(
    model_dir: str, serving_dir: str, extra_files: Mapping[str, bytes], over: str | None = None
) -> int:
    """Copies the model to the next number, provided that `over` is still the `served_key`."""
    served = versions.served_version(serving_dir)
    if over not in (None, versions.key_of(serving_dir, served)):
        raise OvertakenError
    names = set(storage.walk_files(model_dir)) - {CHECKSUMS_FILE, PUSHED_MARK}
    files = {
        name: storage.read_bytes(storage.join(model_dir, name))
        for name in sorted(names)
        if "/." not in f"/{name}"
    }
    files |= extra_files
    checksums = {name: versions.checksum(content) for name, content in files.items()}
    files[CHECKSUMS_FILE] = versions.CHECKSUMS.dump_json(checksums, indent=1)
    return (_upload if is_remote(serving_dir) else _move_in)(files, serving_dir, served or 0)


def _move_in(files: Mapping[str, bytes], serving_dir: str, served: int) -> int:
    """Two pushes over one version want the same number, and only one rename can succeed."""
    version = served + 1
    os.makedirs(serving_dir, exist_ok=True)
    # Beside the serving folder, where TF Serving does not look.
    parent = os.path.dirname(os.path.realpath(serving_dir))
    while os.path.isfile(versions.version_dir(serving_dir, version)):
        version += 1
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=parent) as staging:
        for name, content in files.items():
            storage.write_bytes(storage.join(staging, "model", name), content)
        try:
            os.rename(storage.join(staging, "model"), versions.version_dir(serving_dir, version))
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                raise OvertakenError from None
            raise
    return version


def _upload(files: Mapping[str, bytes], serving_dir: str, served: int) -> int:
    """An object store has no rename, but can create an object only if there is none.

    Creating the checksums takes a number, and creating the graph commits the version. In between,
    each unfinished push below it gets a false graph, so that at most one of them can ever commit.
    """
    from components.cloud.objects import create_if_absent

    def path(version: int, name: str) -> str:
        return storage.join(versions.version_dir(serving_dir, version), name)

    def stays_unfinished(version: int) -> bool:
        create_if_absent(path(version, GRAPH_FILE), versions.ABANDONED)
        return not versions.was_pushed(serving_dir, version)

    version = max(versions.folder_numbers(serving_dir), default=0) + 1
    while not create_if_absent(path(version, CHECKSUMS_FILE), files[CHECKSUMS_FILE]):
        version += 1
    others = sorted(set(files) - {CHECKSUMS_FILE, GRAPH_FILE})
    for name in others:
        storage.write_bytes(path(version, name), files[name])
    below = [number for number in versions.folder_numbers(serving_dir) if served < number < version]
    if all(map(stays_unfinished, below)) and create_if_absent(
        path(version, GRAPH_FILE), files[GRAPH_FILE]
    ):
        storage.write_bytes(path(version, PUSHED_MARK), b"")
        return version
    # TF Serving would wait for this folder, and not load the winner below it.
    for name in (*others, CHECKSUMS_FILE):
        gfile.remove(path(version, name))
    raise OvertakenError
