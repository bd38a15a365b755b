"""What the Tuner writes, in the files that stock TFX's Tuner uses."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, TypeAdapter

from components.base import storage

BEST_FILE = "best_hyperparameters.txt"
RESULTS_FILE = "tuner_results.json"


class Trial(BaseModel, frozen=True):
    # From 1, in the order of the search.
    trial_id: int
    # Empty for the task's own settings.
    hyperparameters: dict[str, Any]
    # The loss on the validation rows, or None with the `error` that ended the trial.
    score: float | None
    error: str | None = None
    seconds: float
    chosen: bool = False


_TRIALS = TypeAdapter(list[Trial])


def read(tuner_results_uri: str) -> list[Trial]:
    return _TRIALS.validate_json(storage.read_bytes(storage.join(tuner_results_uri, RESULTS_FILE)))


def write(trials: Sequence[Trial], tuner_results_uri: str, best_hyperparameters_uri: str) -> None:
    content = _TRIALS.dump_json(list(trials), indent=1)
    storage.write_bytes(storage.join(tuner_results_uri, RESULTS_FILE), content)
    (values,) = (trial.hyperparameters for trial in trials if trial.chosen)
    best = {"space": [], "values": values}
    storage.write_json(storage.join(best_hyperparameters_uri, BEST_FILE), best)
