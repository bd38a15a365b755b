"""What each column of a user's table is for, judged from its profile."""

import math
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

import pyarrow as pa

from components.sources.table.profile import Profile, is_flat
from components.sources.values.units import TIME_UNITS, count_units
from modules.task.section import Kind
from pipeline.authoring import names

# Below this, that no value repeats says little.
_ENOUGH_ROWS = 20
_YEARS = range(1000, 2200)


class Role(NamedTuple):
    use: Kind | Literal["key", "structure", "left out"]
    reason: str
    # Of a column that is no feature, the kind that it would have as one.
    kind: Kind | None = None
    # Worked out from a record, so always known at the time of a prediction.
    is_computed: bool = False

    @property
    def feature_kind(self) -> Kind | None:
        return None if self.use in ("key", "structure", "left out") else self.use

    def left_out(self, reason: str) -> "Role":
        return Role("left out", reason, self.feature_kind or self.kind)


def choose_roles(
    profiles: Mapping[str, Profile], declared: Mapping[str, Kind], needs_feature: bool
) -> dict[str, Role]:
    """Of the columns that identify rows, one is the key: the first with a name like `id`."""
    roles = {
        name: Role(declared[name], "as source.types says")
        if name in declared
        else _role(name, profile, is_first=place == 0)
        for place, (name, profile) in enumerate(profiles.items())
    }
    if needs_feature and not any(role.feature_kind for role in roles.values()):
        # With nothing else to learn from, a number that counts up is the quantity to go by.
        numbers = (name for name, role in roles.items() if role.kind == "number")
        quantities = [n for n in numbers if not (names.is_index(n) or names.is_identifier(n))]
        roles |= dict.fromkeys(quantities[-1:], Role("number", "the only column to learn from"))
    keys = [name for name, role in roles.items() if role.use == "key"]
    for name in sorted(keys, key=lambda name: not names.is_identifier(name))[1:]:
        roles[name] = roles[name].left_out("another identifier")
    return roles


def _role(name: str, profile: Profile, is_first: bool) -> Role:
    if not is_flat(profile.stored):
        return Role("left out", f"its type, {profile.stored}, needs a cast in source.query")
    if not profile.filled:
        return Role("left out", "empty")
    if profile.kind == "vector":
        return Role("vector", f"lists of {profile.lengths.most_common(1)[0][0]:,} numbers")
    if profile.kind == "categories":
        return Role("categories", f"lists of up to {max(profile.lengths, default=0):,} values")
    if profile.distinct == 1 and profile.filled == profile.rows:
        return Role("left out", "the same in every row")
    kind: Kind = "number" if profile.kind == "integer" else profile.kind
    count = f"{profile.distinct:,} different values"
    whole = profile.kind == "integer" or (kind == "number" and _are_whole(profile))
    whole = whole and not profile.unit
    named = names.is_identifier(name) and (whole or kind == "category")
    unique = profile.distinct == profile.rows >= _ENOUGH_ROWS
    if not named and (units := mixed_units(profile)) and profile.distinct > profile.filled / 10:
        return Role("left out", f"numbers in {units}; convert them to one unit", kind)
    if whole and _is_exported_index(name, profile, is_first):
        return Role("left out", "an exported index", kind)
    if named and profile.distinct >= 0.95 * profile.rows:
        return Role("key", "it identifies the rows", kind)
    if unique and (kind == "category" or (whole and _numbers_rows(profile))):
        return Role("key", "no value repeats", kind)
    if (named or kind == "category") and profile.distinct > max(_ENOUGH_ROWS, profile.filled / 2):
        return Role("left out", f"like an identifier: {count}", "category")
    if named or (whole and names.is_postal(name)):
        return Role("category", f"codes, by its name: {count}")
    if profile.kind == "integer" and set(profile.counts) == {"0", "1"}:
        return Role("boolean", "0 or 1")
    missing = profile.rows - profile.filled
    missing += 0 if kind in ("category", "text") else profile.placeholders
    if profile.unit:
        count += ", as seconds" if profile.unit in TIME_UNITS else f" in {profile.unit!r}"
    return Role(kind, count + (f", {missing:,} missing" if missing else ""))


def _are_whole(profile: Profile) -> bool:
    return all(re.fullmatch(r"\d+(\.0+)?", value) for value in profile.counts)


def _is_exported_index(name: str, profile: Profile, is_first: bool) -> bool:
    """Filtering leaves gaps in an index, and joining tables end to end repeats it."""
    if profile.filled < profile.rows or not _are_whole(profile):
        return False
    if names.is_index(name):
        return is_first or profile.distinct > min(_ENOUGH_ROWS, profile.rows - 1)
    if not names.may_be_index(name) or profile.rows < _ENOUGH_ROWS:
        return False
    # Such a name may also be that of a quantity, whose values are neither this even nor in order.
    values = list(map(float, profile.counts))
    is_even = max(profile.counts.values()) <= 2 * profile.rows / len(values) + 1
    return (values == sorted(values) and is_even and len(values) > _ENOUGH_ROWS) or (
        profile.distinct >= 0.999 * profile.rows and (is_first or _numbers_rows(profile))
    )


def _numbers_rows(profile: Profile) -> bool:
    """Of values that never repeat: whether measurements so close together would have."""
    if not _are_whole(profile):
        return False
    values = [int(value.partition(".")[0]) for value in profile.counts]
    low, high = min(values), max(values)
    is_time = (low in _YEARS and high in _YEARS) or math.gcd(*(v - low for v in values)) > 1
    return high <= profile.rows or (len(values) ** 2 > 20 * (high - low) and not is_time)


def mixed_units(profile: Profile) -> str | None:
    """Such as "'kg' and 'lb'", if most of its many values are numbers in different units."""
    if profile.kind != "category" or profile.distinct <= _ENOUGH_ROWS:
        return None
    values, counts = zip(*profile.counts.most_common(2000), strict=True)
    units = count_units(pa.array(values), pa.array(counts)).most_common(4)
    is_mixed = len(units) > 1 and sum(rows for _, rows in units) > 0.9 * sum(counts)
    return " and ".join(repr(unit) for unit, _ in units) if is_mixed else None
