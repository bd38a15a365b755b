"""Which model an operation uses."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from components.prediction.settings import Today
from modules.errors import InputError
from modules.task import Task
from modules.task.loading import anchor
from tfxpress.calling import Note, PathLike, Settings, task_of, work_dir_of

if TYPE_CHECKING:
    from components.prediction.served import ServedModels
    from components.prediction.version import ModelFolder, ModelVersion


class Choice:
    """Checks the task and its settings at once, and leaves TensorFlow until a model is wanted."""

    def __init__(
        self,
        task: PathLike | None,
        work_dir: PathLike | None,
        version: int | None,
        model_dir: PathLike | None,
        settings: Settings | None,
        honoured: Collection[str],
    ) -> None:
        if task is None and settings:
            raise InputError(f"the setting {next(iter(settings))} needs a task. Name one.")
        self.today = None
        if task is not None:
            self.today = Today(task_of(task, settings), tuple(settings or ()), honoured)
        self._version, self._is_work_dir = version, not model_dir
        if model_dir:
            self.path = anchor(os.fspath(model_dir), Path.cwd())
        elif task is not None and self.today:
            self.path = str(work_dir_of(task, self.today.task, work_dir).serving)
        else:
            raise InputError("name a task, or a model's folder.")

    def folder(self) -> "ModelFolder":
        from components.prediction.version import ModelFolder

        if self._holds_versions() or self._version is not None:
            return ModelFolder.in_serving_dir(self.path, self._version)
        return ModelFolder.of_folder(self.path)

    def task(self, note: Note) -> Task:
        """The task that the model reads rows by. Where none was trained yet, the task file's."""
        if self.today and self._is_work_dir and not any(Path(self.path).glob("[0-9]*")):
            return self.today.task_for(
                Task.from_sections(self.today.task.only("source", "key", "label", "features")), note
            )
        from components.artifacts.versions import read_card

        trained = read_card(self.folder().path).task
        return (self.today or Today.as_trained(trained)).task_for(trained, note)

    def load(self, note: Note) -> "ModelVersion":
        from components.prediction.version import ModelVersion

        return ModelVersion(self.folder(), self.today, note)

    def follow(self, note: Note) -> "ServedModels":
        """They follow pushes and rollbacks, unless one model was named."""
        from components.prediction.served import ServedModels

        follows = self._version is None and self._holds_versions()
        return ServedModels(self.folder(), self.path if follows else None, self.today, note)

    def _holds_versions(self) -> bool:
        from components.artifacts.versions import list_versions

        return self._is_work_dir or bool(list_versions(self.path))
