"""The models of a long-running process, which follow pushes and rollbacks."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator

from tensorflow.errors import NotFoundError
from tensorflow.io import gfile

from components.artifacts.versions import list_versions, model_id, version_dir
from components.base import storage
from components.prediction.settings import Today
from components.prediction.version import ModelFolder, ModelVersion

POLL_SECONDS = 1.0
# A version that someone is still copying by hand is broken only for now.
RETRY_SECONDS = 10.0
_EARLIER_VERSIONS_KEPT = 2
_STAMPED = ("saved_model.pb", "variables/variables.index")


class ServedModels:
    """`current` is only ever replaced by a model that has loaded and predicted."""

    def __init__(
        self,
        first: ModelFolder,
        serving_dir: str | None,
        today: Today | None,
        note: Callable[[str], None],
    ) -> None:
        self._serving_dir = serving_dir
        self._note = note
        self._loading = threading.Lock()
        # When to try a broken version again, unless its stamp changes before.
        self._retry: dict[int, tuple[float, object]] = {}
        self._load = functools.lru_cache(_EARLIER_VERSIONS_KEPT + 1)(
            lambda folder, stamp: _ready(ModelVersion(folder, today, note))
        )
        # Why each version above the current one is not served.
        self.broken: dict[int, str] = {}
        self.current: ModelVersion = self._load(first, _stamp(first.path))

    def versions(self) -> list[int]:
        return list_versions(self._serving_dir) if self._serving_dir else [self.current.version]

    def get(self, version: int) -> ModelVersion | None:
        """Any version of the serving folder. It may have to be loaded, so this blocks."""
        current = self.current
        if version == current.version:
            return current
        if not self._serving_dir or version not in self.versions():
            return None
        return self._try(self._serving_dir, version)

    def refresh(self) -> None:
        if not self._serving_dir:
            return
        found = self._newest_that_loads(self._serving_dir, self.current)
        if found and found is not self.current:
            self.current = found
            self._note(f"Now serving version {found.version}.")

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Refreshes in the background."""
        stop = threading.Event()
        thread = threading.Thread(target=self._follow, args=[stop], daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _follow(self, stop: threading.Event) -> None:
        reported = None
        while not stop.wait(POLL_SECONDS):
            try:
                self.refresh()
                reported = None
            except Exception as error:  # The folder may be out of reach; the model is in memory.
                if str(error) != reported:
                    self._note(f"Cannot look for new versions: {error}")
                reported = str(error)

    def _newest_that_loads(self, serving_dir: str, current: ModelVersion) -> ModelVersion | None:
        versions = list_versions(serving_dir)
        self.broken = {version: why for version, why in self.broken.items() if version in versions}
        for version in reversed(versions):
            if model := self._try(serving_dir, version):
                return model
            if version == current.version:
                return current  # Whatever has become of its folder, it is whole in memory.
        return None

    def _try(self, serving_dir: str, version: int) -> ModelVersion | None:
        folder = ModelFolder(version_dir(serving_dir, version), version)
        stamp = _stamp(folder.path)
        with self._loading:
            retry_at, broken_stamp = self._retry.get(version, (0, None))
            if version in self.broken and stamp == broken_stamp and time.monotonic() < retry_at:
                return None
            try:
                model = self._load(folder, stamp)
            except Exception as error:  # Whatever is wrong with it, the old one still serves.
                if version not in self.broken:
                    self._note(f"Version {version} is not served: {error}")
                self._retry[version] = time.monotonic() + RETRY_SECONDS, stamp
                self.broken = {**self.broken, version: str(error)}
                return None
            self.broken = {other: why for other, why in self.broken.items() if other != version}
            return model


def _ready(model: ModelVersion) -> ModelVersion:
    """What a batch never needs is made on first use, which a request should not wait for."""
    _ = model.fields
    return model


def _stamp(folder: str) -> object:
    """Changes when the folder is refilled, as its number does not."""
    try:
        files = [gfile.stat(storage.join(folder, name)) for name in _STAMPED]
    except NotFoundError:
        return None
    return model_id(folder), *((file.length, file.mtime_nsec) for file in files)
