"""What each column of a user's table is for, judged from its profile."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

import pyarrow as pa

from components.sources.table.profile import Profile, is_flat
from components.sources.values.canonical import class_keys
from components.sources.values.spellings import booleans, means_missing
from modules.errors import InputError
from modules.task.label import MAX_CLASSES, Label
from modules.task.section import Kind

_IDENTIFIER = re.compile(r"(?i:(^|[^a-z])(id|key|uid|uuid|guid))$|.#$|[a-z]I[dD]$|^(?i:id)[_ ]")
_POSTAL = re.compile(r"(^|[^a-z])(zip|zipcode|postal|postcode|fips)([^a-z]|$)", re.I)
_WITH_UNIT = re.compile(r"-?\d[\d.,]*\s?([^\d\s]{1,8})")
# Unlike `nan` and `null`, these can be real answers.
_POSSIBLE_CLASSES = ("NA", "None", "none", "-")
_MAX_NUMBERED_CLASSES = 10
# Below this, that no value repeats says little.
_ENOUGH_ROWS = 20


class Role(NamedTuple):
    use: Kind | Literal["key", "left out"]
    reason: str


def choose_roles(profiles: Mapping[str, Profile], declared: Mapping[str, Kind]) -> dict[str, Role]:
    """Of the columns that identify rows, one is the key: the first with a name like `id`."""
    roles = {
        name: Role(declared[name], "as source.types says") if name in declared else _role(name, p)
        for name, p in profiles.items()
    }
    keys = [name for name, role in roles.items() if role.use == "key"]
    for name in sorted(keys, key=lambda name: not _IDENTIFIER.search(name))[1:]:
        roles[name] = Role("left out", "another identifier")
    return roles


def choose_label(name: str, profile: Profile, forced: str | None, origin: str) -> tuple[Label, str]:
    """The label's section, and the sentence that explains it."""
    kind = profile.kind
    numeric = kind in ("number", "integer")
    classes = _classes(profile, numeric or kind == "boolean")
    if len(classes) < 2:
        found = f"only the value {classes[0]!r}" if classes else "no values"
        raise InputError(f"{origin}: the label '{name}' has {found}. Choose a column that varies.")
    whole = all(re.fullmatch(r"-?\d+", value) for value in classes)
    few = whole and len(classes) <= min(_MAX_NUMBERED_CLASSES, profile.filled / 3)
    if forced == "number" or (not forced and numeric and len(classes) > 2 and not few):
        return Label(column=name, type="number"), "regression, since it holds numbers"
    most = MAX_CLASSES if forced else min(MAX_CLASSES, max(10, profile.filled / 2))
    if len(classes) > most:
        odd = next(
            (value for value in classes if not re.fullmatch(r"[-+\d.,]+", value)), classes[0]
        )
        raise InputError(
            f"{origin}: the label '{name}' has {profile.distinct:,} different values, such as "
            f"{odd[:40]!r}: not numbers, and too many for classes. Choose another column, "
            "or leave only the number in each cell."
        )
    shown = ", ".join(map(repr, classes[:8])) + (", ..." if len(classes) > 8 else "")
    if len(classes) == 2:
        positive = classes[0] if booleans(pa.array(classes))[0].as_py() else classes[1]
        label = Label(column=name, type="class", classes=classes, positive=positive)
        return label, f"binary classification of {shown}, with the probability of {positive!r}"
    other = "; --type number makes it a regression" if numeric else ""
    label = Label(column=name, type="class", classes=classes)
    return label, f"classification into {len(classes)} classes: {shown}{other}"


def repeats_an_identifier(name: str, profile: Profile) -> bool:
    return bool(_IDENTIFIER.search(name)) and 10 < profile.distinct < profile.filled


def _role(name: str, profile: Profile) -> Role:
    if not is_flat(profile.stored):
        return Role("left out", f"its type, {profile.stored}, needs a cast in source.query")
    if not profile.filled:
        return Role("left out", "empty")
    if profile.distinct == 1 and profile.filled == profile.rows:
        return Role("left out", "the same in every row")
    kind, count = profile.kind, f"{profile.distinct:,} different values"
    whole = kind == "integer" or (kind == "number" and _are_whole(profile))
    named = bool(_IDENTIFIER.search(name)) and (whole or kind == "category")
    unique = profile.distinct == profile.rows >= _ENOUGH_ROWS
    if kind == "category" and (unit := _unit(profile)):
        return Role("left out", f"numbers with the unit {unit!r}; remove it to use them")
    if named and profile.distinct >= 0.95 * profile.rows:
        return Role("key", "it identifies the rows")
    if unique and (kind == "category" or (whole and _counts_rows(profile))):
        return Role("key", "no value repeats")
    if (named or kind == "category") and profile.distinct > max(_ENOUGH_ROWS, profile.filled / 2):
        return Role("left out", f"like an identifier: {count}")
    if named or (whole and _POSTAL.search(name)):
        return Role("category", f"codes, by its name: {count}")
    if kind == "integer" and set(profile.counts) == {"0", "1"}:
        return Role("boolean", "0 or 1")
    missing = profile.rows - profile.filled
    missing += 0 if kind in ("category", "text") else profile.placeholders
    reason = count + (f", {missing:,} missing" if missing else "")
    return Role("number" if kind == "integer" else kind, reason)


def _classes(profile: Profile, has_placeholders: bool) -> list[str]:
    """Each class once, in its most common spelling."""
    values = pa.array([value for value, _ in profile.counts.most_common()], pa.string())
    keys = booleans(values) if profile.kind == "boolean" else class_keys(values)
    spellings: dict[object, str] = {}
    columns = (values, keys, means_missing(values))
    for value, key, missing in zip(*(column.to_pylist() for column in columns), strict=True):
        if not missing or (value in _POSSIBLE_CLASSES and not has_placeholders):
            spellings.setdefault(key, key if re.fullmatch(r"-?\d+", str(key)) else value)
    return sorted(spellings.values())


def _are_whole(profile: Profile) -> bool:
    return all(re.fullmatch(r"\d+(\.0+)?", value) for value in profile.counts)


def _counts_rows(profile: Profile) -> bool:
    return _are_whole(profile) and max(map(float, profile.counts)) <= profile.rows


def _unit(profile: Profile) -> str | None:
    units = Counter(found[1] for found in map(_WITH_UNIT.fullmatch, profile.counts) if found)
    unit, count = units.most_common(1)[0] if units else (None, 0)
    return unit if count > max(_ENOUGH_ROWS, 0.9 * len(profile.counts)) else None
