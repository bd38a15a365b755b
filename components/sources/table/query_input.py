"""Files as the typed table that a query reads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from components.sources.table.formats import first_table, open_table
from components.sources.table.profile import profile_columns
from components.sources.table.sql import Query
from components.sources.values.canonical import is_text, require, typed
from components.sources.values.records import Records, match_names
from components.sources.values.spellings import CellKind, Spellings
from modules.task.source import SourceSection


@dataclass(frozen=True)
class QueryInput:
    settings: SourceSection
    # The columns that the query needs, and the names by which to find a file's header.
    kinds: Mapping[str, CellKind]
    expected: Sequence[str]
    optional: Sequence[str]
    header: Sequence[str]

    @classmethod
    def plan(
        cls,
        query: Query,
        files: Sequence[str],
        settings: SourceSection,
        declared: Mapping[str, CellKind],
    ) -> "QueryInput":
        """Text columns whose kind is not declared get it from a pass over all the files."""
        declared = {**declared, **settings.types}
        spelt = {name.casefold(): name for name in declared}
        mentioned = [spelt.get(name.casefold(), name) for name in query.mentioned]
        expected = list(dict.fromkeys([*mentioned, *declared]))
        with first_table(files, settings, expected) as file:
            name, header, stored = file.name, file.schema.names, file.schema.types
        wanted = expected if query.has_star or query.needs_every_column else mentioned
        places = match_names(wanted, header, settings.aliases, name)
        if query.needs_every_column:
            named = {place: column for column, place in places.items()}
            places = {named.get(place, column): place for place, column in enumerate(header)}
        places = dict(sorted(places.items(), key=lambda item: item[1]))
        unknown = [
            column
            for column in places
            if column not in declared and is_text(stored[places[column]])
        ]
        profiles = profile_columns(files, settings, unknown, expected) if unknown else {}
        kinds = {**{column: profile.kind for column, profile in profiles.items()}, **declared}
        return cls(
            settings,
            {column: kinds.get(column, "text") for column in places},
            expected,
            [column for column in places if column not in mentioned],
            header,
        )

    def read(self, files: Sequence[str]) -> Iterator[Records]:
        for name in files:
            yield from self._read_file(name)

    def _read_file(self, name: str) -> Iterator[Records]:
        """First a batch without rows, on which the query's mistakes show before the scan."""
        with open_table(name, self.settings, self.expected) as file:
            header = file.schema.names
            if not file.has_rows:
                return
            places = match_names(self.kinds, header, self.settings.aliases, name)
            require(set(self.kinds) - set(self.optional), places, header, name)
            spellings = Spellings(self.settings, file.separator)
            no_rows = Records.of_batch(name, pa.RecordBatch.from_pylist([], file.schema), 1)
            columns = {column: no_rows.columns[header[place]] for column, place in places.items()}
            yield typed(replace(no_rows, columns=columns), self.kinds, spellings)
            for records in file.read(places):
                yield typed(records, self.kinds, spellings)
