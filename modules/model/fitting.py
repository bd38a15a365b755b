"""From the transformed data to a finished model. Trainer and Tuner both come through here."""

import dataclasses
import hashlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from pydantic import ValidationError

from modules.blueprint import Blueprint, Sample
from modules.errors import InputError
from modules.model import boosting, decisions, hooks, intervals, objective, training
from modules.model.blend import Blend, Member
from modules.model.clocks import Clocks, Trending
from modules.model.compiled import Compiled
from modules.model.target import Target
from modules.model.training import History
from modules.model.training_data import TrainingData
from modules.model.warm_start import WarmStart, row_keys
from modules.preprocessing import number_columns
from modules.task import Task

# One named `model.X` or `train.X` replaces that setting. Others go to the task's `build_model`.
Hyperparameters = Mapping[str, Any]
_TUNED_SECTIONS = ("model", "train")


@dataclass(frozen=True)
class Problem:
    task: Task
    target: Target
    data: TrainingData
    blueprint: Blueprint
    # For an input that indexes a vocabulary, the hashes of its values.
    vocabularies: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)


class Fitted(NamedTuple):
    model: keras.Model
    # With its threshold and interval.
    target: Target
    history: History
    # For a later model to start from. None without a network.
    warm_start: WarmStart | None = None


class Range(NamedTuple):
    """Of whole numbers if both ends are."""

    low: float
    high: float
    log: bool = False


def fit(
    problem: Problem, hyperparameters: Hyperparameters, base: WarmStart | None = None
) -> Fitted:
    problem = _with(problem, hyperparameters)
    (model, target, history, handed_on), held_out = _fit_families(problem, base, finish=True)
    label, validation = problem.task.label, problem.data.validation
    if label.threshold:
        probabilities = tf.sigmoid(held_out[:, 0] + target.prior_logits[0]).numpy()
        threshold = decisions.chosen_threshold(
            label.threshold, probabilities, validation.labels.numpy(), validation.weights.numpy()
        )
        target = target.model_copy(update={"threshold": threshold})
    if label.interval:
        model, target = intervals.with_interval(
            model, held_out, label.interval, problem.data, target, problem.blueprint.sizes
        )
    return Fitted(model, target, history, handed_on)


def validation_loss(problem: Problem, hyperparameters: Hyperparameters) -> np.ndarray:
    """Each row's, before the model learns from them. A compiled loss gives only their mean."""
    (model, _, history, _), held_out = _fit_families(_with(problem, hyperparameters), None, False)
    if isinstance(model, Compiled):
        # After no steps at all, the history is empty.
        kept = history.steps.index(history.kept_step) if history.steps else None
        return np.array([np.inf if kept is None else history.validation_loss[kept]])
    validation = problem.data.validation
    losses = objective.row_losses(tf.constant(held_out), validation.labels, problem.target)
    return (losses * validation.weights).numpy()


def default_space(problem: Problem) -> dict[str, Range | list[Any]]:
    space: dict[str, Range | list[Any]] = {}
    families = _families(problem)
    if "network" in families:
        space["train.learning_rate"] = Range(0.002, 0.02, log=True)
        space["train.weight_decay"] = Range(0.005, 1.0, log=True)
    if "network" in families and not _has_own_model(problem.task):
        space["model.dropout"] = [0.0, 0.1, 0.2, 0.35]
        space["model.embedding_width"] = [4, 8, 16]
    if "trees" in families:
        space["model.leaves"] = Range(4, 31, log=True)
        space["model.leaf_rows"] = Range(2, 100, log=True)
        space["model.column_share"] = Range(0.15, 1.0)
        space["model.tree_rate"] = Range(0.02, 0.12, log=True)
    return space


def tuned(task: Task, hyperparameters: Hyperparameters) -> Task:
    sections = {}
    for name in _TUNED_SECTIONS:
        section, prefix = getattr(task, name), f"{name}."
        given = {
            key.removeprefix(prefix): value
            for key, value in hyperparameters.items()
            if key.startswith(prefix)
        }
        try:
            sections[name] = section.model_validate(section.model_dump() | given)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"The hyperparameter {name}.{first['loc'][0]} = {first['input']!r} is no valid"
                f" setting: {first['msg']}. Correct the search space."
            ) from None
    return task.model_copy(update=sections)


def _with(problem: Problem, hyperparameters: Hyperparameters) -> Problem:
    task = tuned(problem.task, hyperparameters)
    own = {k: v for k, v in hyperparameters.items() if k.partition(".")[0] not in _TUNED_SECTIONS}
    if own and not _has_own_model(task):
        raise InputError(
            f"The hyperparameter '{min(own)}' is not a setting, and the task has no build_model to"
            " read it. Name a setting, such as train.learning_rate."
        )
    blueprint = dataclasses.replace(problem.blueprint, settings=task.model, hyperparameters=own)
    data = problem.data.rewound(task.train.seed)
    return dataclasses.replace(problem, task=task, data=data, blueprint=blueprint)


def _has_own_model(task: Task) -> bool:
    return hooks.hook(task, "build_model") is not None


def _families(problem: Problem) -> list[str]:
    task = problem.task
    if task.model.families:
        if "network" not in task.model.families and task.train.warm_start:
            raise InputError(
                'train.warm_start continues a network. Add "network" to model.families.'
            )
        return list(task.model.families)
    alone = _has_own_model(task) or task.train.max_steps is not None
    too_many = problem.target.outputs > boosting.MAX_OUTPUTS
    return ["network"] if alone or too_many else ["network", "trees"]


def _clocks(problem: Problem) -> Clocks | None:
    if problem.data.places != "times":
        return None
    known = (
        [] if hooks.has_own_preprocessing(problem.task) else number_columns(problem.task.features)
    )
    date_parts = [index for index, (_, part) in enumerate(known) if part]
    return Clocks.found_in(problem.data.sample_rows(), date_parts)


def _fit_families(
    problem: Problem, base: WarmStart | None, finish: bool
) -> tuple[Fitted, np.ndarray]:
    """Also gives the model's outputs for the validation rows, from before it learned them."""
    task, data, families = problem.task, problem.data, _families(problem)
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(task.train.seed)
    clocks = _clocks(problem)
    members, history, booster, handed_on = [], History(), None, None
    if "trees" in families:
        booster = boosting.Booster(
            data, problem.target, problem.blueprint.sizes, clocks, task.model, task.train.seed
        )
    kinds = (True, False) if booster and not booster.design.is_empty else ()
    if not kinds and "network" not in families:
        raise InputError(
            'Trees need a number or a category that varies. Add "network" to model.families.'
        )
    # LightGBM and TensorFlow both release the interpreter, so they train side by side.
    with ThreadPoolExecutor() as pool:
        growing = [pool.submit(booster.fit, kind, finish) for kind in kinds if booster]
        if "network" in families:
            network, history, handed_on = _fit_network(problem, clocks, base, finish)
            members.append(network)
        members += [trees.result()() for trees in growing]
    model, held_out = members[0].model, members[0].validation_outputs
    if len(members) > 1:
        model = Blend(members, data.validation, problem.target, timed=data.places == "times")
        history.blend, held_out = model.shares, model.validation_outputs
    return Fitted(model, problem.target, history, handed_on), held_out


def _fit_network(
    problem: Problem, clocks: Clocks | None, base: WarmStart | None, finish: bool
) -> tuple[Member, History, WarmStart]:
    task, target, data, blueprint = problem.task, problem.target, problem.data, problem.blueprint
    if clocks and not _has_own_model(task):
        seen = blueprint.sample()
        undated = Sample(clocks.shown(seen.features, "network"), seen.labels)
        blueprint = dataclasses.replace(blueprint, sample=lambda: undated)
        model = Trending(hooks.build_model(task, blueprint), clocks, target.outputs)
    else:
        model = hooks.build_model(task, blueprint)
    with hooks.blaming_module():
        if model.compiled or getattr(model, "output_shape", None) == (None, target.outputs + 1):
            model = Compiled(model, target, data.validation)
        if not model.built:
            model(data.validation.part(0, 1).features)
        recipe, keys = _recipe(problem), row_keys(model, problem.vocabularies)
        earlier_steps = None
        if base and base.recipe == recipe and base.restore(model, keys):
            earlier_steps = base.steps
        loop = training.train(model, target, data, task.train, earlier_steps)
        handed_on = WarmStart(recipe, loop.steps_learned, loop.trainable_weights(), keys)
        held_out = loop.outputs(data.validation)
        if finish:
            loop.finish()
    return Member("network", "network", model, held_out, prior=0.4), loop.history, handed_on


def _recipe(problem: Problem) -> str:
    """What gives the weights their meaning, and keeps the validation rows the same ones."""
    target = problem.target
    parts = problem.task.only("features", "split", "module"), problem.task.label.column
    return hashlib.sha256(repr((parts, target.classes, target.loss)).encode()).hexdigest()
