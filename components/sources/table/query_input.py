"""Files as the typed table that a query reads."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from components.sources.files import partitions
from components.sources.sql.kinds import kind_of
from components.sources.sql.query import Query
from components.sources.table.formats import first_table, open_table
from components.sources.table.profile import Profile, profile_columns
from components.sources.table.table_file import TableFile
from components.sources.values.arrays import is_text
from components.sources.values.canonical import require, typed
from components.sources.values.records import Records, match_names
from components.sources.values.spellings import CellKind, Spellings
from components.sources.values.times import floored
from components.sources.values.typed import as_float64
from modules.errors import InputError
from modules.task.section import Kind
from modules.task.source import SourceSection


@dataclass(frozen=True)
class QueryInput:
    files: Sequence[str]
    settings: SourceSection
    # The columns that the query needs: the kinds that their text is read as, and their types.
    kinds: Mapping[str, CellKind]
    stored: Mapping[str, pa.DataType]
    # The names by which to find a file's header.
    expected: Sequence[str]
    optional: Sequence[str]
    header: Sequence[str]
    # The structs that the query names. Their fields are the columns `struct.field`.
    structs: Sequence[str]

    @classmethod
    def plan(
        cls,
        query: Query,
        files: Sequence[str],
        settings: SourceSection,
        declared: Mapping[str, CellKind],
        expected: Collection[str] = (),
        is_shown: bool = False,
    ) -> "QueryInput":
        """In a format without types, an undeclared kind comes from a pass over the files.

        A star stands for the task's columns, or for all if the result `is_shown`.
        """
        known = list(dict.fromkeys([*expected, *declared, *settings.named_columns]))
        spelt = {name.casefold(): name for name in known}
        mentioned = [spelt.get(name.casefold(), name) for name in query.mentioned]
        with first_table(files, settings, expected) as file:
            name, header, stored = file.name, file.schema.names, file.schema.types
            untyped = partitions(name) if file.is_typed else header
        every_column = query.needs_every_column or (is_shown and query.has_star)
        wanted = [*mentioned, *known] if query.has_star or every_column else mentioned
        places, structs = find_inputs(wanted, mentioned, header, settings, name)
        if every_column:
            named = {place: column for column, place in places.items()}
            places = {named.get(place, column): place for place, column in enumerate(header)}
        places = dict(sorted(places.items(), key=lambda item: item[1]))
        types = {column: stored[place] for column, place in places.items()}
        unknown = [
            column
            for column, place in places.items()
            if is_text(types[column]) and column not in declared and header[place] in untyped
            if is_shown or column in mentioned or column.partition(".")[0] in structs
        ]
        profiles = profile_columns(files, settings, unknown, expected) if unknown else {}
        kinds = dict(declared)
        for column, profile in profiles.items():
            # A column that is only passed on must not cost a row, or stop the query.
            is_needed = column in mentioned or not is_shown
            kinds[column] = profile.query_kind if is_needed else _lossless_kind(profile)
            if is_shown and profile.usual_unit == "%" and not profile.failures["number"]:
                kinds[column] = "number"
                settings = settings.model_copy(update={"units": {**settings.units, column: "%"}})
        return cls(
            files,
            settings,
            {column: kinds.get(column, "text") for column in places},
            types,
            list(expected),
            [column for column in places if column not in mentioned],
            header,
            structs,
        )

    def query_kinds(self) -> dict[str, Kind]:
        found = {
            name: self.kinds[name] if is_text(stored) else kind_of(stored)
            for name, stored in self.stored.items()
            if name not in self.optional or name.partition(".")[0] in self.structs
        }
        return {n: "number" if kind == "integer" else kind for n, kind in found.items() if kind}

    def read(self) -> Iterator[Records]:
        """Each file starts with a batch without rows, on which the query's mistakes show."""
        for name in self.files:
            with open_table(name, self.settings, self.expected) as file:
                if file.has_rows:
                    places, spellings = self.places(file), Spellings(self.settings, file.separator)
                    yield self.typed(file.no_rows(places), spellings)
                    yield from (self.typed(records, spellings) for records in file.read(places))

    def places(self, file: TableFile) -> dict[str, int]:
        places = match_names(self.kinds, file.schema.names, self.settings.aliases, file.name)
        require(set(self.kinds) - set(self.optional), places, file.schema.names, file.name)
        return places

    def typed(self, records: Records, spellings: Spellings) -> Records:
        records = typed(records, self.kinds, spellings)
        return replace(records, columns=sql_columns(records.columns, self.structs))


def guessed_kinds(
    files: Sequence[str], settings: SourceSection, names: Collection[str], expected: Collection[str]
) -> dict[str, CellKind]:
    profiles = profile_columns(files, settings, names, expected) if names else {}
    return {name: profile.query_kind for name, profile in profiles.items()}


def _lossless_kind(profile: Profile) -> CellKind:
    with contextlib.suppress(InputError):
        kind = profile.query_kind
        parsed_as: dict[CellKind, CellKind] = {"integer": "number", "date": "timestamp"}
        if not profile.failures[parsed_as.get(kind, kind)]:
            return kind
    return "text"


def find_inputs(
    wanted: Iterable[str],
    parents: Iterable[str],
    header: Sequence[str],
    settings: SourceSection,
    file: str,
) -> tuple[dict[str, int], list[str]]:
    """The places of the wanted columns, and those of `parents` that turn out to be structs."""
    places = match_names(dict.fromkeys(wanted), header, settings.aliases, file)
    structs = []
    for parent in parents:
        prefix = f"{parent.casefold()}."
        fields = {name: at for at, name in enumerate(header) if name.casefold().startswith(prefix)}
        if fields and parent not in places:
            structs.append(parent)
            places |= {name: at for name, at in fields.items() if at not in places.values()}
    return places, structs


def sql_columns(columns: Mapping[str, pa.Array], structs: Iterable[str]) -> dict[str, pa.Array]:
    """In BigQuery's types. A time in a file is a TIMESTAMP, in UTC unless it names a zone."""
    converted = dict(columns)
    for name, column in columns.items():
        if pa.types.is_timestamp(column.type):
            converted[name] = floored(column, "us").cast(pa.timestamp("us", "UTC"))
        elif column.type == pa.float32():
            converted[name] = as_float64(column)
        elif pa.types.is_integer(column.type):
            with contextlib.suppress(pa.ArrowInvalid):
                converted[name] = column.cast(pa.int64())
    return _with_structs(converted, structs)


def _with_structs(columns: Mapping[str, pa.Array], structs: Iterable[str]) -> dict[str, pa.Array]:
    """Gathers the columns `struct.field`, so that SQL finds them as it does in BigQuery."""
    gathered = dict(columns)
    for struct in structs:
        names = [name for name in gathered if name.casefold().startswith(f"{struct.casefold()}.")]
        fields = {name[len(struct) + 1 :]: gathered.pop(name) for name in names}
        inner = dict.fromkeys(name.partition(".")[0] for name in fields if "." in name)
        if fields := _with_structs(fields, inner):
            gathered[struct] = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    return gathered
