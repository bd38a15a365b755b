"""The prediction log: rolling Parquet files, written behind the answers and never in their way."""

import contextlib
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from datetime import datetime, timezone

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tensorflow.errors import NotFoundError, OpError
from tensorflow.io import gfile

from components.base import storage
from components.base.locations import whole_file
from components.prediction.backlog import Backlog, Gathered
from components.prediction.log_settings import LogSettings
from components.prediction.version import ModelVersion
from modules.errors import InputError

PREDICTED_AT = "predicted_at"
WRITE_SECONDS = 2.0
_BACKLOG_BYTES = 128 * 2**20
# Parquet cannot be appended to, so a file is written anew as it grows, up to these limits.
_FILE_BYTES, _FILE_SECONDS = 2**20, 600
_STAMP = "%Y%m%dT%H%M%SZ"
_OUR_NAME = re.compile(r"(\d{8}T\d{6}Z)-v\d+-[0-9a-f]{8}\.parquet")


class _File:
    def __init__(self, folder: str, version: int, schema: pa.Schema) -> None:
        self.begun, self.rows = time.time(), schema.empty_table()
        name = f"{_stamp(self.begun)}-v{version}-{uuid.uuid4().hex[:8]}.parquet"
        self.path = storage.join(folder, name)

    @property
    def is_full(self) -> bool:
        return self.rows.nbytes > _FILE_BYTES or time.time() - self.begun > _FILE_SECONDS

    def append(self, rows: pa.Table) -> None:
        grown = pa.concat_tables([self.rows, rows]).combine_chunks()
        with whole_file(self.path) as partial:
            pq.write_table(grown, partial, use_compliant_nested_type=True)
        self.rows = grown


class PredictionLog:
    """Rows answered = written + dropped + those that the sample left out."""

    def __init__(self, settings: LogSettings, note: Callable[[str], None]) -> None:
        self._settings, self._note = settings, note
        self._backlog, self._lock, self._writing = Backlog(), threading.Lock(), threading.Lock()
        self._files: dict[int, _File] = {}
        self._random = np.random.default_rng()
        self._is_failing, self._cleaned_at = False, 0.0
        self.written = self.dropped = 0
        try:
            gfile.makedirs(settings.folder)
            with whole_file(
                probe := storage.join(settings.folder, f".{uuid.uuid4().hex}")
            ) as empty:
                empty.touch()
            gfile.remove(probe)
        except (OSError, OpError) as error:
            if "No space left" not in str(error):
                raise InputError(
                    f"--log {settings.folder}: {_cause(error)}. Name a folder that can be written."
                ) from None

    def add(self, model: ModelVersion, rows: pa.RecordBatch, results: pa.RecordBatch) -> None:
        if self._backlog.bytes < _BACKLOG_BYTES:
            self._backlog.add(model, rows, results)
        else:
            self._drop(int(self._sampled(len(rows)).sum()), "it cannot be written fast enough")

    def write_until(self, stop: threading.Event) -> None:
        while not stop.wait(WRITE_SECONDS):
            self.write()

    def write(self) -> None:
        with self._writing:
            self._remove_old_files()
            self._files = {key: file for key, file in self._files.items() if not file.is_full}
            for gathered in self._backlog.take():
                kept = self._sampled(len(gathered.times))
                try:
                    self._append(gathered.model.version, _logged(gathered).filter(pa.array(kept)))
                except Exception as error:  # Whatever the cause, the answers must go on.
                    self._drop(int(kept.sum()), _cause(error))

    def _append(self, version: int, rows: pa.Table) -> None:
        if not len(rows):
            return
        file = self._files.get(version)
        # Someone may have moved the file away, and its rows must not come back.
        if not (file and file.rows.schema == rows.schema and gfile.exists(file.path)):
            file = self._files[version] = _File(self._settings.folder, version, rows.schema)
        file.append(rows)
        self.written += len(rows)
        self._is_failing = False

    def _sampled(self, count: int) -> np.ndarray:
        return self._random.random(count) < self._settings.sample

    def _drop(self, count: int, cause: str) -> None:
        with self._lock:
            self.dropped += count
            is_news, self._is_failing = not self._is_failing, True
        if is_news:
            with contextlib.suppress(OSError):  # Standard error may be on the same full disk.
                self._note(f"The prediction log is dropping rows: {cause}.")

    def _remove_old_files(self) -> None:
        """By the time in the name, so that only our own files are ever removed."""
        now, folder = time.time(), self._settings.folder
        if now - self._cleaned_at < _FILE_SECONDS:
            return
        self._cleaned_at = now
        oldest = _stamp(max(0, now - self._settings.days * 86_400))
        try:
            for name in storage.list_names(folder):
                if (ours := _OUR_NAME.fullmatch(name)) and ours[1] < oldest:
                    with contextlib.suppress(NotFoundError):  # Another server shares the folder.
                        gfile.remove(storage.join(folder, name))
        except (OSError, OpError) as error:
            self._note(f"Old files of the prediction log cannot be removed: {_cause(error)}.")


@contextlib.contextmanager
def logging_to(
    settings: LogSettings | None, note: Callable[[str], None]
) -> Iterator[PredictionLog | None]:
    """Writes in the background, and what is left at the end."""
    if settings is None:
        yield None
        return
    log, stop = PredictionLog(settings, note), threading.Event()
    thread = threading.Thread(target=log.write_until, args=[stop], daemon=True)
    thread.start()
    try:
        yield log
    finally:
        stop.set()
        thread.join()
        log.write()
        note(f"The log in {settings.folder} took {log.written:,} rows and dropped {log.dropped:,}.")


def _logged(gathered: Gathered) -> pa.Table:
    """An output or the time gives way to an input of its name, so that inputs stay readable."""
    model, rows, results, times = gathered
    columns = {name: rows.column(name) for name in model.task.prediction_columns}
    outputs = {name: results.column(name) for name in model.output_names}
    outputs[PREDICTED_AT] = pa.array((times * 1e6).astype(np.int64), pa.timestamp("us", "UTC"))
    for name, column in outputs.items():
        columns[f"{name}_" if name in columns else name] = column
    return pa.table(columns)


def _stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime(_STAMP)


def _cause(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
