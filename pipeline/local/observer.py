"""Follows `LocalDagRunner` from step to step: times each, and keeps its cache honest."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from components.artifacts import versions
from components.base.private.tfx_internals import Execution
from components.sources import is_bigquery
from modules.task import Task
from pipeline.local.inputs import Data
from pipeline.local.progress import StepRun
from pipeline.store import manifests
from pipeline.store.workdir import ARTIFACTS, SERVING


class Observer:
    def __init__(self, data: Data, baseline_key: str, on_change: Callable[[StepRun], None]) -> None:
        """`on_change` hears of each start and finish."""
        self.steps: list[StepRun] = []
        self._data, self._baseline_key, self._on_change = data, baseline_key, on_change
        self._whole: dict[int, bool] = {}

    @contextlib.contextmanager
    def launching(self, step: str, has_cache: bool) -> Iterator[None]:
        is_local = step == "BigQueryExampleGen" and not is_bigquery(self._data.location)
        run = StepRun(step, cached=has_cache, remark="local engine" if is_local else "")
        self.steps.append(run)
        self._on_change(run)
        started = time.perf_counter()
        try:
            yield
        finally:
            run.seconds = round(time.perf_counter() - started, 2)
        run.finished = True
        self._on_change(run)

    @contextlib.contextmanager
    def executing(self, execution: Execution) -> Iterator[None]:
        self.steps[-1].cached = False
        reads_data = "data_version" in execution.parameters
        manifest = manifests.Manifest(
            execution=execution.id,
            outputs=manifests.folders_of(execution.output_uris),
            scratch=execution.scratch_folders,
        )
        manifest.write()
        try:
            with (
                _unchanged(self._data) if reads_data else contextlib.nullcontext(),
                guarding_reads(self._data.task),
            ):
                yield
        except BaseException:
            manifest.remove()
            raise
        reads_served = "serving_dir" in execution.parameters
        manifest.finished(versions.served_key(SERVING) if reads_served else None).write()

    def may_reuse(self, output_uris: Sequence[str]) -> bool:
        return all(
            manifest and self._holds(manifest) for manifest in manifests.of_outputs(output_uris)
        )

    def _holds(self, manifest: manifests.Manifest) -> bool:
        """A push or a verdict is no longer true once the version that it names is gone."""
        if manifest.served_key not in (None, self._baseline_key, versions.served_key(SERVING)):
            return False
        if manifest.execution not in self._whole:
            self._whole[manifest.execution] = manifest.is_whole()
        return self._whole[manifest.execution]


def guarding_reads(task: Task) -> AbstractContextManager:
    if task.module is None:
        return contextlib.nullcontext()
    return task.module.reading_only_its_own(Path(ARTIFACTS), Path(SERVING))


@contextlib.contextmanager
def _unchanged(data: Data) -> Iterator[None]:
    data.require_unchanged()
    try:
        yield
    except Exception:
        data.require_unchanged()  # The likelier cause.
        raise
    data.require_unchanged()
