"""What kind of values each column holds, judged from all of its rows."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from components.sources.table.formats import open_table
from components.sources.values.canonical import as_text, doubt_error, is_text
from components.sources.values.records import Records, match_names
from components.sources.values.spellings import CellKind, Spellings, means_missing, total
from modules.errors import InputError
from modules.task.source import SourceSection

MAX_DISTINCT = 20_000
# A column of numbers with a few typing errors is still one, and those rows are rejects.
_MAX_FAILED_SHARE = 0.1
_PARSED_KINDS: tuple[CellKind, ...] = ("number", "boolean", "timestamp")
_PATTERNS = {
    "fraction": r"[.,]\d|\d[eE]",
    "code": r"^[0+]\d+$|^\d{19,}$",
    "clock": r"\d:\d",
    "phrase": r"\S\s+\S+\s+\S",
}


@dataclass
class Profile:
    """One column."""

    # The Arrow type that a Parquet file gives it.
    stored: pa.DataType = field(default_factory=pa.string)
    rows: int = 0
    filled: int = 0
    # Of the filled cells, those like `NA`.
    placeholders: int = 0
    # The first MAX_DISTINCT values, with their counts.
    counts: Counter[str] = field(default_factory=Counter)
    # Cells that repeat another of their chunk. Past MAX_DISTINCT this stands in for `counts`.
    repeats: int = 0
    matches: Counter[str] = field(default_factory=Counter)
    failures: Counter[CellKind] = field(default_factory=Counter)
    doubts: dict[CellKind, InputError] = field(default_factory=dict)
    date_order: str | None = None

    @property
    def distinct(self) -> int:
        if len(self.counts) < MAX_DISTINCT:
            return len(self.counts)
        return max(MAX_DISTINCT, self.filled - self.repeats)

    @property
    def kind(self) -> CellKind:
        """Raises InputError if the values can be read in two ways."""
        given = self.filled - self.placeholders
        if not given:
            return "category"
        if not self.failures["boolean"] and not self._fits("number"):
            return "boolean"
        for kind in _PARSED_KINDS:
            if self._fits(kind) and kind in self.doubts:
                raise self.doubts[kind]
        if self._fits("number"):
            if self.matches["fraction"]:
                return "number"
            return "category" if self.matches["code"] else "integer"
        if self._fits("timestamp"):
            return "timestamp" if self.matches["clock"] else "date"
        is_prose = 2 * self.matches["phrase"] > given and self.distinct > min(50, given / 2)
        return "text" if is_prose else "category"

    def _fits(self, kind: CellKind) -> bool:
        given = self.filled - self.placeholders
        # Among few values, one like `3+` is a category and no slip, unless it occurs just once.
        allowed = given * _MAX_FAILED_SHARE if self.distinct > 20 else self.distinct > 5
        return self.failures[kind] <= allowed

    def _is_hopeless(self, kind: CellKind) -> bool:
        """Such a column is kept as text, which loses nothing, so parsing it can stop."""
        return self.failures[kind] > max(1000, self.filled / 2)


def profile_columns(
    files: Sequence[str], settings: SourceSection, names: Collection[str], expected: Collection[str]
) -> dict[str, Profile]:
    """Profiles of those of `names` that the files have. `expected` finds their header."""
    profiles: dict[str, Profile] = {}
    for name in files:
        with open_table(name, settings, expected) as file:
            places = match_names(names, file.schema.names, settings.aliases, name)
            for column, place in places.items():
                profiles.setdefault(column, Profile(file.schema.field(place).type))
            flat = {
                column: place
                for column, place in places.items()
                if is_flat(file.schema.field(place).type)
            }
            spellings = Spellings(settings, file.separator)
            for records in file.read(flat) if flat else ():
                _add(profiles, records, spellings)
            for column, order in spellings.date_orders.items():
                profiles[column].date_order = order
                profiles[column].doubts.pop("timestamp", None)
    return profiles


def is_flat(stored: pa.DataType) -> bool:
    """Whether its values have a spelling as text."""
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal128)
    others = (pa.types.is_boolean, pa.types.is_date, pa.types.is_timestamp, pa.types.is_time)
    return is_text(stored) or any(check(stored) for check in (*checks, *others))


def _add(profiles: dict[str, Profile], records: Records, spellings: Spellings) -> None:
    values, counts = {}, {}
    for name, column in records.columns.items():
        tally = spellings.trimmed(as_text(column)).drop_null().value_counts()
        values[name], counts[name] = tally.field("values"), tally.field("counts")
        _count(profiles[name], values[name], counts[name], len(records))
    for kind in _PARSED_KINDS:
        hopeful = {name: values[name] for name in values if not profiles[name]._is_hopeless(kind)}
        results = spellings.parse(hopeful, dict.fromkeys(hopeful, kind))
        for name in values:
            profile, parsed = profiles[name], results.get(name)
            if parsed is None:
                profile.failures[kind] += total(counts[name])
                continue
            if parsed.failed is not None:
                profile.failures[kind] += total(counts[name].filter(parsed.failed))
            if parsed.doubt and kind not in profile.doubts:
                profile.doubts[kind] = doubt_error(records, name, parsed.doubt)


def _count(profile: Profile, values: pa.Array, counts: pa.Array, rows: int) -> None:
    profile.rows += rows
    profile.filled += total(counts)
    profile.repeats += total(counts) - len(values)
    profile.placeholders += total(counts.filter(means_missing(values)))
    for name, pattern in _PATTERNS.items():
        profile.matches[name] += total(counts.filter(pc.match_substring_regex(values, pattern)))
    if len(profile.counts) < MAX_DISTINCT:
        # Long text is told apart by its start, which bounds the memory that it takes.
        starts = pc.utf8_slice_codeunits(values[:MAX_DISTINCT], 0, 200).to_pylist()
        for start, count in zip(starts, counts[:MAX_DISTINCT].to_pylist(), strict=True):
            profile.counts[start] += count
