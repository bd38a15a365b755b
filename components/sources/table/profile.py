"""What kind of values each column holds, judged from all of its rows."""

import copy
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from components.sources.table import workers
from components.sources.table.formats import open_table
from components.sources.table.small_files import grouped
from components.sources.values import lists, times, units
from components.sources.values.arrays import is_list, is_moment, is_numeric, is_span, is_text, total
from components.sources.values.canonical import doubt_error
from components.sources.values.records import Records, match_names
from components.sources.values.spellings import CellKind, Spellings, means_missing
from components.sources.values.typed import as_text
from modules.errors import InputError
from modules.task.source import SourceSection

MAX_DISTINCT = 20_000
# A column of numbers with a few typing errors is still one, and those rows are rejects.
_MAX_FAILED_SHARE = 0.1
_PARSED_KINDS: tuple[CellKind, ...] = ("number", "boolean", "timestamp")
_PATTERNS = {
    "fraction": r"[.,]\d|\d[eE]",
    "code": r"^[0+]\d+$|^\d{19,}$",
    "clock": r"\d:\d|\dT\d|\d ?[AaPp][Mm]$",
    # A date that was stored as midnight in some zone, and would be another day in UTC.
    "zoned midnight": r"[ T]00:00(:00(\.0+)?)? ?([-+]\d|[A-Z]{3})",
    "month": r"^(\d{4}[-/]\d\d|[A-Za-z]+\.?,?[- ]\d{4})$",
    "phrase": r"\S\s+\S+\s+\S",
    "list": r"(?s)^\[.*\]$",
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
    # The first MAX_DISTINCT values, with their counts. Of a stored list, its items.
    counts: Counter[str] = field(default_factory=Counter)
    # Cells that repeat another of their chunk. Past MAX_DISTINCT this stands in for `counts`.
    repeats: int = 0
    matches: Counter[str] = field(default_factory=Counter)
    failures: Counter[CellKind] = field(default_factory=Counter)
    doubts: dict[CellKind, InputError] = field(default_factory=dict)
    date_order: str | None = None
    # The unit that most of its first values carry.
    usual_unit: str | None = None
    # Of lists that are not empty: how many have each length, and their items as a column.
    lengths: Counter[int] = field(default_factory=Counter)
    items: "Profile | None" = None

    @property
    def distinct(self) -> int:
        if len(self.counts) < MAX_DISTINCT:
            return len(self.counts)
        return max(MAX_DISTINCT, self.filled - self.repeats)

    @property
    def unit(self) -> str | None:
        """What `source.units` must say for the column to be read as its `kind`."""
        if is_span(self.stored):
            return "time"
        return self.usual_unit if self.usual_unit and self.kind == "number" else None

    @property
    def kind(self) -> CellKind:
        """Raises InputError if the values can be read in two ways."""
        given = self.filled - self.placeholders
        if self.items and (is_list(self.stored) or self.matches["read list"] >= 0.9 * given):
            return self._list_kind(self.items)
        if not given:
            return "category"
        if is_span(self.stored):
            return "number"
        if not self.failures["boolean"] and not self._fits("number"):
            return "boolean"
        for kind in _PARSED_KINDS:
            if self._fits(kind) and kind in self.doubts:
                raise self.doubts[kind]
        if self._fits("number"):
            if self.matches["fraction"] or self.usual_unit:
                return "number"
            return "category" if self.matches["code"] else "integer"
        if self._fits("timestamp"):
            return "timestamp" if self.matches["clock"] > self.matches["zoned midnight"] else "date"
        is_prose = 2 * self.matches["phrase"] > given and self.distinct > min(50, given / 2)
        return "text" if is_prose else "category"

    @property
    def query_kind(self) -> CellKind:
        """For a column that the task does not declare: text, where a kind would lose some of it."""
        kind = self.kind
        if self.unit and self.unit not in units.CURRENCIES:
            return "text"
        if kind in ("categories", "vector") or (kind == "date" and self.matches["month"]):
            return "text"
        if kind == "number" and not self.matches["fraction"]:
            return "integer"
        return "timestamp" if kind == "date" and self.matches["clock"] else kind

    def extend(self, later: "Profile") -> None:
        if self.filled == self.placeholders:
            self.usual_unit = later.usual_unit
        elif later.usual_unit not in (None, self.usual_unit):
            later.failures["number"] = later.filled - later.placeholders
        for name in ("rows", "filled", "placeholders", "repeats", "matches", "failures", "lengths"):
            setattr(self, name, getattr(self, name) + getattr(later, name))
        self.counts.update(later.counts if len(self.counts) < MAX_DISTINCT else {})
        if later.date_order:
            self.date_order = later.date_order
            self.doubts.pop("timestamp", None)
        self.doubts, self.items = later.doubts | self.doubts, self.items or later.items

    def _list_kind(self, items: "Profile") -> CellKind:
        """Numbers in lists of differing lengths are codes, such as those of products."""
        usual = max(self.lengths.values(), default=0)
        is_fixed = usual >= (1 - _MAX_FAILED_SHARE) * self.lengths.total()
        return "vector" if is_fixed and items.kind in ("number", "integer") else "categories"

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
    if not workers.can_read(files[0]):
        return _profiles(files, settings, names, expected)

    def profile(group: Sequence[str]) -> dict[str, Profile]:
        profiles = _profiles(group, settings, names, expected)
        for found in profiles.values():
            # A kind depends on whether there are more than 50 values, and not on which.
            found.counts = Counter(dict(found.counts.most_common(100)))
        return profiles

    profiles: dict[str, Profile] = {}
    for found in copy.deepcopy(workers.mapped(profile, grouped(files), (*files, *names))):
        for name, later in found.items():
            if profiles.setdefault(name, later) is not later:
                profiles[name].extend(later)
    return profiles


def _profiles(
    files: Sequence[str], settings: SourceSection, names: Collection[str], expected: Collection[str]
) -> dict[str, Profile]:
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
    """Whether its values, or a list's items, have a spelling as text."""
    stored = stored.value_type if is_list(stored) else stored
    stored = stored.value_type if pa.types.is_dictionary(stored) else stored
    checks = (is_text, is_numeric, is_moment, is_span, pa.types.is_boolean)
    return any(check(stored) for check in checks) and not pa.types.is_decimal256(stored)


def _add(profiles: dict[str, Profile], records: Records, spellings: Spellings) -> None:
    texts, values, counts = {}, {}, {}
    for name, column in records.columns.items():
        profile = profiles[name]
        if is_list(column.type):
            _add_lists(profile, name, column, spellings.settings)
            continue
        texts[name] = _texts(name, column, spellings)
        values[name], counts[name] = _count(profile, texts[name])
        if is_text(column.type):
            _find_unit(profile, name, values[name], counts[name], spellings)
        if profile.matches["list"] > profile.filled / 2:
            _add_lists(profile, name, lists.lists_in(texts[name]), spellings.settings)
    for kind in _PARSED_KINDS:
        hopeful = {
            name: cells
            for name, cells in values.items()
            if not profiles[name]._is_hopeless(kind) and _may_be(kind, cells)
        }
        results = spellings.parse(hopeful, dict.fromkeys(hopeful, kind))
        for name in values:
            profile, parsed = profiles[name], results.get(name)
            if parsed is None:
                profile.failures[kind] += total(counts[name])
                continue
            if parsed.failed is not None:
                profile.failures[kind] += total(counts[name].filter(parsed.failed))
            if parsed.doubt and kind not in profile.doubts:
                value = values[name].filter(parsed.doubt.cells)[0]
                position = records.position(pc.index(texts[name], value).as_py())
                place = f"{records.file}, {position}"
                profile.doubts[kind] = doubt_error(place, name, value.as_py(), parsed.doubt)


def _may_be(kind: CellKind, values: pa.Array) -> bool:
    """Spares a wide table of numbers the search for dates in each column."""
    if kind != "timestamp" or not total(pc.invert(means_missing(values))):
        return True
    return bool(
        total(pc.match_substring_regex(values, r"\d[^\d]+\d+[^\d]|^\d{8}|^\d{4}[-/]|[A-Za-z]{3}"))
    )


def _texts(name: str, column: pa.Array, spellings: Spellings) -> pa.Array:
    column = spellings.without_codes(name, column)
    if getattr(column.type, "tz", None) not in (None, "UTC"):
        local = as_text(times.wall_clock(column))
        return pc.binary_join_element_wise(local, "UTC", " ")
    return spellings.trimmed(name, as_text(column))


def _find_unit(
    profile: Profile, name: str, values: pa.Array, counts: pa.Array, spellings: Spellings
) -> None:
    """From the first chunk in which the column has values."""
    if profile.filled - profile.placeholders <= total(counts):
        given = pc.invert(means_missing(values))
        found = units.usual_unit(values.filter(given)[:2000], counts.filter(given)[:2000])
        profile.usual_unit = spellings.settings.units.get(name, found)
    if profile.usual_unit:
        spellings.units[name] = profile.usual_unit


def _add_lists(profile: Profile, name: str, column: pa.Array, settings: SourceSection) -> None:
    lengths = pc.list_value_length(column).drop_null().value_counts().to_pylist()
    profile.lengths.update({found["values"]: found["counts"] for found in lengths})
    del profile.lengths[0]
    profile.matches["read list"] += len(column) - column.null_count
    profile.items = profile.items or Profile(column.type.value_type)
    # A million embeddings are judged by their first numbers.
    if profile.items.rows < 10 * MAX_DISTINCT:
        items = pa.record_batch([pc.list_flatten(column)[: 10 * MAX_DISTINCT]], [name])
        plain = settings.model_copy(update={"decimal": ".", "date_order": "day-first"})
        _add({name: profile.items}, Records.of_batch("", items, 1), Spellings(plain))
    if is_list(profile.stored):
        profile.rows += len(column)
        profile.filled, profile.counts = profile.lengths.total(), profile.items.counts


def _count(profile: Profile, texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Returns the different values, and how often each occurs."""
    values, counts = texts.drop_null().value_counts().flatten()
    profile.rows += len(texts)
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
    return values, counts
