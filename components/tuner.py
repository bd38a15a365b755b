"""Tuner: searches for the hyperparameters with the least loss on the validation rows."""

import math
import time
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from tfx import components as stock
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import standard_artifacts

from components.artifacts import transformed, trials
from components.artifacts.trials import Trial
from components.base.step import Call, Step, StepExecutor, step_spec
from modules.errors import InputError
from modules.model import fitting, hooks
from modules.task.tune import SEARCH_SPACE, Tune

if TYPE_CHECKING:
    import optuna

Space = Callable[["optuna.Trial"], object]
# Drawn at random, before the search begins to favour what has done well.
_RANDOM_TRIALS = 8
# How often the defaults may give way to a search in which no trial is really better.
_LUCK = 0.2


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        task, problem = call.task, transformed.problem_of(call)
        own = getattr(task.module.load(), SEARCH_SPACE, None) if task.module else None
        found = search(
            lambda values: fitting.validation_loss(problem, values),
            own or _suggesting(fitting.default_space(problem)),
            task.tune,
            task.train.seed,
            # A user's build_model may need every one of its hyperparameters.
            tries_defaults=own is None,
        )
        uris = {name: artifact.uri for name, artifact in call.outputs.items()}
        trials.write(found, uris["tuner_results"], uris["best_hyperparameters"])


class Tuner(Step, stock.Tuner):
    SPEC_CLASS = step_spec(
        stock.Tuner.SPEC_CLASS,
        inputs={
            "transform_graph": standard_artifacts.TransformGraph,
            "raw_examples": standard_artifacts.Examples,
            "statistics": standard_artifacts.ExampleStatistics,
        },
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
    SECTIONS = (*transformed.SECTIONS, "tune")


def search(
    losses_of: Callable[[dict[str, Any]], ArrayLike],
    space: Space,
    tune: Tune,
    seed: int,
    tries_defaults: bool,
    clock: Callable[[], float] = time.monotonic,
) -> list[Trial]:
    """Every trial, with the best one chosen. One that fails, as by diverging, is passed over.

    `losses_of` gives the loss of each validation row, or only their mean.
    """
    import optuna  # Most runs do without it.

    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, multivariate=True, seed=seed % 2**32
        )
    )
    done: list[Trial] = []
    defaults, eligible = None, set()
    for number in _within_budget(tune, clock):
        asked = None if tries_defaults and number == 1 else study.ask()
        values = _values(space, asked) if asked else {}
        started, score, error = clock(), None, None
        try:
            losses = np.atleast_1d(losses_of(values))
            score = float(losses.mean())
        except InputError as failure:
            error = str(failure)
        if score is not None and not math.isfinite(score):
            score, error = None, "The validation loss is not a number."
        if score is not None:
            if not asked:
                defaults = losses
            if not asked or defaults is None or _is_beyond_luck(defaults - losses, tune.trials):
                eligible.add(number)
        if asked:
            # Told as the worst of losses, so that the search keeps away from it.
            study.tell(asked, math.inf if score is None else score)
        seconds = round(clock() - started, 2)
        done.append(
            Trial(
                trial_id=number, hyperparameters=values, score=score, error=error, seconds=seconds
            )
        )
    if not eligible:
        raise InputError(f"Every trial of the Tuner failed. The first: {done[0].error}")
    best = min((done[number - 1] for number in sorted(eligible)), key=lambda t: t.score or 0)
    return [trial.model_copy(update={"chosen": trial is best}) for trial in done]


def _is_beyond_luck(gains: np.ndarray, trials: int) -> bool:
    """On few rows, the luckiest of many trials beats the defaults, and is worse on new data."""
    margin = NormalDist().inv_cdf(1 - _LUCK / trials)
    return bool(gains.mean() > margin * gains.std() / math.sqrt(len(gains)))


def _within_budget(tune: Tune, clock: Callable[[], float]) -> Iterator[int]:
    started = clock()
    for number in range(1, tune.trials + 1):
        yield number
        if (clock() - started) * (number + 1) / number > tune.max_minutes * 60:
            return


def _values(space: Space, trial: "optuna.Trial") -> dict[str, Any]:
    """Those that were suggested, and any that the function derives from them and returns."""
    with hooks.blaming_module():
        derived = space(trial)
    values = {**trial.params, **(derived if isinstance(derived, dict) else {})}
    if not trial.params:
        raise InputError(
            f"{SEARCH_SPACE} suggests nothing. Call the trial that it is given, as in"
            ' trial.suggest_int("units", 8, 256).'
        )
    return values


def _suggesting(ranges: dict[str, fitting.Range | list[Any]]) -> Space:
    def space(trial: "optuna.Trial") -> None:
        for name, values in ranges.items():
            if not isinstance(values, fitting.Range):
                trial.suggest_categorical(name, values)
            elif isinstance(values.low, int) and isinstance(values.high, int):
                trial.suggest_int(name, values.low, values.high, log=values.log)
            else:
                trial.suggest_float(name, values.low, values.high, log=values.log)

    return space
