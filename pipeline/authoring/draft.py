"""From a user's table to a task that trains on it."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from components.sources.table.formats import first_table, table_files
from components.sources.table.profile import Profile, profile_columns
from components.sources.table.source import TableSource
from components.sources.values.canonical import require
from components.sources.values.records import match_names, plain_name
from modules.errors import InputError
from modules.task import MAX_COLUMNS, Task
from modules.task.checks import Evaluation
from modules.task.columns import Features, Key, Split
from modules.task.source import SourceSection
from pipeline.authoring.rejects import RejectCount
from pipeline.authoring.roles import Role, choose_label, choose_roles, repeats_an_identifier

# With fewer different rows than this, each of which recurs, a hash holds out whole patterns.
_FEW_PATTERNS = 1000
_MAX_REJECTED_SHARE = 0.25


@dataclass(frozen=True)
class Draft:
    task: Task
    rows: int
    label_reason: str
    roles: Mapping[str, Role]
    split_reason: str
    # Columns for the comments on group and time splits.
    group_column: str | None
    time_column: str | None
    warnings: list[str]


@dataclass
class _Trial:
    """What reading the table as the drafted task shows."""

    rows: int = 0
    unlabelled: int = 0
    patterns: int = 0
    rejects: RejectCount = field(default_factory=RejectCount)

    @property
    def rows_read(self) -> int:
        return self.rows + self.rejects.count


def draft_task(
    location: str, label_name: str, label_type: str | None, settings: SourceSection
) -> Draft:
    files = table_files(location)
    with first_table(files, settings, [label_name]) as first:
        file, schema = first.name, first.schema
    places = match_names([label_name], schema.names, {}, file)
    require([label_name], places, schema.names, file, "Correct --label.")
    exact = {name: place for place, name in enumerate(schema.names) if name in settings.types}
    require(settings.types, exact, schema.names, file, "Correct source.types.")
    label_name = schema.names[places[label_name]]
    profiles = profile_columns(files, settings, schema.names, [label_name])
    rows = max(profile.rows for profile in profiles.values())
    if not rows:
        raise InputError(f"{location}: no row has as many fields as the header. Correct it.")
    orders = {profile.date_order for profile in profiles.values()} - {None}
    if len(orders) == 1 and not settings.date_order:
        # A short file to predict on may not show it again.
        settings = settings.model_copy(update={"date_order": orders.pop()})
    label, label_reason = choose_label(label_name, profiles.pop(label_name), label_type, location)
    roles = choose_roles(profiles, settings.types)
    kinds = {name: role.use for name, role in roles.items() if role.use not in ("key", "left out")}
    if not 0 < len(kinds) <= MAX_COLUMNS:
        raise InputError(
            f"{location}: {len(kinds):,} columns can be features, and a task takes 1 to "
            f"{MAX_COLUMNS:,}. Identifiers, constants and empty columns do not count."
        )
    key = next((name for name, role in roles.items() if role.use == "key"), None)
    groups = {
        name: profiles[name].distinct
        for name, kind in kinds.items()
        if kind in ("category", "boolean") and _varies(profiles[name])
    }
    task = Task(
        name="draft",
        source=settings.model_copy(update={"types": {}}),
        key=Key(column=key or _unused_name(schema.names)),
        label=label,
        features=Features.model_validate({"columns": kinds, "crosses": _crosses(groups, rows)}),
        evaluation=Evaluation(slices=[[name] for name in groups if groups[name] <= 12][:4]),
    )
    trial = _try_reading(task, location)
    split, split_reason = _split(task, key, trial)
    source, warnings = _allow_rejects(task.source, trial)
    if trial.unlabelled:
        warnings.append(f"Rows without a label, which training leaves out: {trial.unlabelled:,}.")
    return Draft(
        task.model_copy(update={"split": split, "source": source}),
        trial.rows_read,
        label_reason,
        roles,
        split_reason,
        _group_column(profiles, key),
        next((name for name, kind in kinds.items() if kind in ("date", "timestamp")), None),
        warnings,
    )


def _varies(profile: Profile) -> bool:
    return max(profile.counts.values(), default=0) < 0.95 * profile.filled


def _unused_name(header: list[str]) -> str:
    taken = set(map(plain_name, header))
    names = itertools.chain(["key", "row"], (f"row_{number}" for number in itertools.count(2)))
    return next(name for name in names if plain_name(name) not in taken)


def _group_column(profiles: Mapping[str, Profile], key: str | None) -> str | None:
    repeated = (name for name in profiles if repeats_an_identifier(name, profiles[name]))
    return next((name for name in repeated if name != key), None)


def _crosses(groups: Mapping[str, int], rows: int) -> list[list[str]]:
    """Pairs with enough rows for each combination of their values."""
    pairs = itertools.combinations(sorted(groups, key=groups.__getitem__)[:4], 2)
    return [[a, b] for a, b in pairs if 20 * groups[a] * groups[b] <= rows][:3]


def _try_reading(task: Task, location: str) -> _Trial:
    trial = _Trial()
    patterns: set[str] = set()
    for chunk in TableSource(task, location, "training").chunks():
        trial.rows += chunk.rows.num_rows
        trial.unlabelled += chunk.rows.column(task.label.column).null_count
        trial.rejects.add(chunk.rejects)
        if len(patterns) < _FEW_PATTERNS:
            values = [chunk.rows.column(name).cast(pa.string()) for name in task.learning_columns]
            joined = pc.binary_join_element_wise(*values, "\0", null_handling="replace")
            patterns.update(joined.unique()[:_FEW_PATTERNS].to_pylist())
    trial.patterns = len(patterns)
    return trial


def _split(task: Task, key: str | None, trial: _Trial) -> tuple[Split, str]:
    if key:
        return Split(), f"by a hash of the key, {key!r}"
    if trial.patterns < min(_FEW_PATTERNS, trial.rows / 3):
        return Split(method="position"), (
            f"by row number: with only {trial.patterns:,} different rows, a hash of their values "
            "would keep whole patterns out of training"
        )
    split = Split(columns=list(task.learning_columns))
    return split, "by a hash of each row's values, as there is no key; equal rows stay together"


def _allow_rejects(settings: SourceSection, trial: _Trial) -> tuple[SourceSection, list[str]]:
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
