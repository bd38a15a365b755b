"""`load` and `predict`: a pushed model's answers for a table."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from modules.errors import InputError
from tfxpress.calling import PathLike, Settings, Table, operation
from tfxpress.evaluation import EvaluationResult, evaluate_version
from tfxpress.failures import explained
from tfxpress.reading import rows_to_predict

if TYPE_CHECKING:
    import pandas as pd

    from components.prediction.version import ModelVersion


class Model:
    """One version of a task's model, as `load` gives it. Threads may share it."""

    def __init__(self, loaded: "ModelVersion") -> None:
        self._loaded = loaded
        self.name: str = loaded.task.name
        self.version: int = loaded.version
        # The SavedModel.
        self.folder: str = loaded.folder
        # The kind of each feature, by name.
        self.features: dict[str, str] = dict(loaded.task.features.kinds)

    def __repr__(self) -> str:
        return f"<tfxpress.Model: version {self.version} of {self.name}>"

    def predict(self, data: Table, *, explain: bool = False) -> "pd.DataFrame":
        """The fields of `tfxpress predict`, with a row for each of `data`, and a DataFrame's index.

        Raises where the command would stop. A rejected row within the limit has no prediction: a
        warning says so, and `attrs["rejects"]` of the result has every reason. `explain` adds
        `baseline` and `contributions`.
        """
        import pandas as pd

        with explained(), rows_to_predict(self._loaded.task, data) as source:
            from components.prediction.in_memory import predict_table

            model = self._loaded.explaining if explain else self._loaded
            table, places, rejects = predict_table(model, source)
            frame = table.to_pandas()
        if isinstance(data, pd.DataFrame):
            frame.index = data.index if len(frame) == len(data) else data.index[places]
        if rejects:
            frame.attrs["rejects"] = [reject._asdict() for reject in rejects]
            warnings.warn(
                f"{len(rejects):,} of {len(frame):,} rows were rejected, and have no prediction."
                f" The first: {rejects[0].position}: {rejects[0].reason}",
                stacklevel=2,
            )
        return frame

    def evaluate(self, data: Table) -> EvaluationResult:
        """Scores this version on labelled rows, as `tfxpress evaluate` does."""
        return evaluate_version(self._loaded, data)


@dataclass(frozen=True)
class PredictionResult:
    """What `predict` wrote."""

    name: str
    version: int
    predicted: int
    rejected: int
    output: str
    # The file that lists the rejected rows, if there are any.
    rejects: str | None

    @property
    def read(self) -> int:
        return self.predicted + self.rejected

    def as_json(self) -> dict[str, Any]:
        """As `tfxpress predict --json` prints it."""
        rows = {"read": self.read, "predicted": self.predicted, "rejected": self.rejected}
        return {
            "version": self.version,
            "rows": rows,
            "output": self.output,
            "rejects": self.rejects,
        }


def load(
    task: PathLike | None = None,
    *,
    work_dir: PathLike | None = None,
    version: int | None = None,
    model_dir: PathLike | None = None,
    settings: Settings | None = None,
    verbose: bool = False,
) -> Model:
    """The served version of a task, or the given one. With `model_dir`, no task is needed."""
    with operation(verbose=verbose) as note:
        from components.prediction.settings import FOR_BATCHES
        from tfxpress.choosing import Choice

        loaded = Choice(task, work_dir, version, model_dir, settings, FOR_BATCHES).load(note)
        # Here the libraries' logs are held back, as they are not in the model's own methods.
        import components.prediction.in_memory  # noqa: F401

        return Model(loaded)


@overload
def predict(task: PathLike, data: Table, output: None = None, **options: Any) -> "pd.DataFrame": ...
@overload
def predict(task: PathLike, data: Table, output: PathLike, **options: Any) -> PredictionResult: ...
def predict(
    task: PathLike,
    data: Table,
    output: PathLike | None = None,
    *,
    explain: bool = False,
    beam_flags: Sequence[str] = (),
    verbose: bool = False,
    **options: Any,
) -> "pd.DataFrame | PredictionResult":
    """Writes predictions to `output`, a file or a bq:// table; without one, returns them.

    The other options are those of `load`.
    """
    from modules.task.loading import anchor

    if output is None:
        if beam_flags:
            raise InputError("Beam's workers need an output to write to. Name one.")
        return load(task, verbose=verbose, **options).predict(data, explain=explain)
    with operation(verbose=verbose) as note:
        model = load(task, **options)._loaded
        model = model.explaining if explain else model

        from components.prediction import batch

        output = anchor(os.fspath(output), Path.cwd())
        rejects = batch.rejects_path(output)
        with rows_to_predict(model.task, data) as source:
            account = batch.predict(model, source, output, beam_flags, note)
        if account.rejected:
            note(f"Rejected rows are in {rejects}. The first: {account.shown_rejects[0]}")
        counts = account.predicted, account.rejected
        return PredictionResult(
            model.task.name, model.version, *counts, output, rejects if account.rejected else None
        )
