"""From a user's table to a task that trains on it."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from components.sources import open_source
from components.sources.record_formats import record_format
from components.sources.table.profile import Profile
from components.sources.values.records import plain_name
from modules.errors import InputError
from modules.task import MAX_COLUMNS, Task
from modules.task.checks import Evaluation
from modules.task.columns import Features, Key, Split
from modules.task.label import Label
from modules.task.source import SourceSection
from pipeline.authoring import names
from pipeline.authoring.computed_features import (
    TRIED_RECORDS,
    with_computed_roles,
    with_record_column,
)
from pipeline.authoring.labels import choose_label
from pipeline.authoring.missing_codes import missing_codes
from pipeline.authoring.profiling import profile_all, with_format
from pipeline.authoring.review import review_roles
from pipeline.authoring.roles import Role, choose_roles
from pipeline.authoring.splits import choose_split
from pipeline.authoring.trial import Trial, try_reading

_MAX_REJECTED_SHARE = 0.25


@dataclass(frozen=True)
class Draft:
    task: Task
    rows: int
    label_reason: str
    roles: Mapping[str, Role]
    split_reason: str
    # A feature that may name individuals after all, and one to order by, for other splits.
    group_column: str | None
    time_column: str | None
    # On how the table is read, and on features that look too good.
    source_notes: list[str]
    feature_notes: list[str]


@dataclass(frozen=True)
class _FirstLook:
    """A task from each column's own values, and the table as that task reads it."""

    task: Task
    label_reason: str
    profiles: Mapping[str, Profile]
    roles: Mapping[str, Role]
    trial: Trial


def draft_task(
    location: str, label_name: str, label_type: str | None, settings: SourceSection
) -> Draft:
    settings = with_format(location, settings)
    look = _first_look(location, label_name, label_type, settings)
    notes: list[str] = []
    open_source(look.task, location, "training").announce(notes.append)
    if codes := _missing_codes(look):
        nulls = settings.nulls if isinstance(settings.nulls, dict) else {"*": settings.nulls}
        nulls = {name: [*nulls.get(name, ()), *codes.get(name, ())] for name in nulls | codes}
        settings = settings.model_copy(update={"nulls": {k: v for k, v in nulls.items() if v}})
        look = _first_look(location, label_name, label_type, settings)
        found = "; ".join(f"{' and '.join(codes[name])} in {name!r}" for name in codes)
        notes.append(
            f"Read as missing, since they lie apart from all other values: {found}. "
            "If they are real, remove them from source.nulls."
        )
    trial, sample = look.trial, look.trial.sample
    source, rejected = _allow_rejects(look.task.source, trial)
    notes += rejected
    if trial.unlabelled:
        notes.append(f"Rows without a label, which training leaves out: {trial.unlabelled:,}.")
    review = review_roles(look.task, sample, look.roles, settled=settings.types)
    features = _features(review.roles, location)
    groups = {
        name: look.profiles[name].distinct
        for name, kind in features.columns.items()
        if kind in ("category", "boolean") and _varies(look.profiles[name])
    }
    task = look.task.model_copy(
        update={
            "source": source,
            "features": features.model_copy(update={"crosses": _crosses(groups, trial.rows_read)}),
            "evaluation": Evaluation(slices=[[name] for name in groups if groups[name] <= 12][:4]),
        }
    )
    split, split_reason = choose_split(task, trial, review.entity, task.key.column in look.roles)
    if form := record_format(source):
        computed = form.computed(features.columns)
        review.warnings.append(
            f"{len(computed)} features, such as {' and '.join(computed[:2])}, are computed from "
            f"'{form.field}', which holds {form.subject}."
        )
    return Draft(
        task.model_copy(update={"split": split}),
        max(trial.rows_read, *(profile.rows for profile in look.profiles.values()), 0),
        look.label_reason,
        review.roles,
        split_reason,
        next((n for n in groups if groups[n] > 10 and names.is_individual(n)), None),
        next((n for n, kind in features.columns.items() if kind in ("date", "timestamp")), None),
        notes,
        review.warnings,
    )


def _first_look(
    location: str, label_name: str, label_type: str | None, settings: SourceSection
) -> _FirstLook:
    label_name, profiles = profile_all(location, label_name, settings)
    orders = {profile.date_order for profile in profiles.values()} - {None}
    if len(orders) == 1 and not settings.date_order:
        # A short file to predict on may not show it again.
        settings = settings.model_copy(update={"date_order": orders.pop()})
    units = {name: profile.unit for name, profile in profiles.items() if profile.unit}
    label, label_reason = choose_label(label_name, profiles.pop(label_name), label_type, location)
    settings = with_record_column(location, settings, profiles)
    form = record_format(settings)
    roles = choose_roles(profiles, settings.types, needs_feature=not form)
    roles = with_computed_roles(location, settings, profiles, roles)
    kinds = {label_name: label.kind} | {name: role.feature_kind for name, role in roles.items()}
    units = {name: unit for name, unit in units.items() if kinds[name] == "number"}
    settings = settings.model_copy(update={"units": units | settings.units})
    task = _plain_task(label, roles, settings, location)
    trial = try_reading(task, location, TRIED_RECORDS if form else None)
    return _FirstLook(task, label_reason, profiles, roles, trial)


def _plain_task(
    label: Label, roles: Mapping[str, Role], settings: SourceSection, location: str
) -> Task:
    key = next((name for name, role in roles.items() if role.use == "key"), None)
    # Naming them in the split has them read, so that they can be tried as groups.
    codes = [name for name, role in roles.items() if role.kind == "category" and name != key]
    return Task(
        name="draft",
        source=settings.model_copy(update={"types": {}}),
        key=Key(column=_unused_name([label.column, *roles]) if key is None else key),
        label=label,
        features=_features(roles, location),
        split=Split(columns=codes),
    )


def _features(roles: Mapping[str, Role], location: str) -> Features:
    kinds = {name: role.feature_kind for name, role in roles.items() if role.feature_kind}
    if len(kinds) > MAX_COLUMNS:
        raise InputError(
            f"{location}: {len(kinds):,} columns can be features, and a task takes up to "
            f"{MAX_COLUMNS:,}. Export fewer."
        )
    if not kinds:
        reasons = [f"{name!r}: {role.reason}" for name, role in roles.items()]
        raise InputError(
            f"{location}: 0 columns can be features ({'; '.join(reasons[:5]) or 'only the label'}"
            "). Add one, or insist on one with --set source.types.COLUMN=KIND."
        )
    return Features(columns=kinds)


def _missing_codes(look: _FirstLook) -> dict[str, list[str]]:
    """A label of numbered classes may have one too."""
    task, sample = look.task, look.trial.sample
    numeric = [name for name, r in look.roles.items() if r.use == "number" and not r.is_computed]
    numeric += [task.label.column] * (task.label.type == "number")
    if task.label.classes and all(c.removeprefix("-").isdecimal() for c in task.label.classes):
        numeric.append(task.label.column)
    numbers = (sample.column(name).cast(pa.float64()) for name in numeric)
    found = (missing_codes(column.to_numpy(zero_copy_only=False)) for column in numbers)
    return {name: codes for name, codes in zip(numeric, found, strict=True) if codes}


def _varies(profile: Profile) -> bool:
    return max(profile.counts.values(), default=0) < 0.95 * profile.filled


def _unused_name(header: list[str]) -> str:
    taken = set(map(plain_name, header))
    options = itertools.chain(["key", "row"], (f"row_{number}" for number in itertools.count(2)))
    return next(name for name in options if plain_name(name) not in taken)


def _crosses(groups: Mapping[str, int], rows: int) -> list[list[str]]:
    """Pairs with enough rows for each combination of their values."""
    pairs = itertools.combinations(sorted(groups, key=groups.__getitem__)[:4], 2)
    return [[a, b] for a, b in pairs if 20 * groups[a] * groups[b] <= rows][:3]


def _allow_rejects(settings: SourceSection, trial: Trial) -> tuple[SourceSection, list[str]]:
    if not trial.rejects.count:
        return settings, []
    share, found = trial.rejects.count / trial.rows_read, str(trial.rejects)
    if share > _MAX_REJECTED_SHARE:
        raise InputError(f"{found} Correct them.")
    if share > settings.max_rejected_share:
        allowed = math.ceil(share * 100) / 100
        settings = settings.model_copy(update={"max_rejected_share": allowed})
        found += f" source.max_rejected_share is raised to {allowed}, so that runs leave them out."
    return settings, [f"{found} A word that means a missing value belongs in source.nulls."]
