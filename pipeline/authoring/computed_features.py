"""Features that a task computes from records, such as counts from molecules."""

import itertools
import pkgutil
from collections.abc import Iterable, Mapping

from components.sources.record_formats import (
    COLUMN_FORMATS,
    RecordFormat,
    column_format,
    file_format,
)
from components.sources.table.profile import Profile
from components.sources.values.canonical import require
from modules.errors import InputError
from modules.task.source import SourceSection
from pipeline.authoring.roles import Role

# Parsing takes far longer than reading a table, so a draft goes by this many records.
TRIED_RECORDS = 20_000
_SURVEYED_RECORDS = 2000


def with_record_column(
    location: str, settings: SourceSection, profiles: Mapping[str, Profile]
) -> SourceSection:
    """Names the first column that is in a record format."""
    if form := column_format(settings):
        require([form.field], dict.fromkeys(profiles, 0), list(profiles), location, "Correct it.")
    if form or file_format(settings):
        return settings
    formats = {key: pkgutil.resolve_name(path) for key, path in COLUMN_FORMATS.items()}
    for (name, profile), key in itertools.product(profiles.items(), formats):
        is_open = name not in settings.types and profile.kind == "category"
        if is_open and formats[key](name).recognises(_values(profile, 200)):
            return settings.model_copy(update={key: name})
    return settings


def with_computed_roles(
    location: str,
    settings: SourceSection,
    profiles: Mapping[str, Profile],
    roles: Mapping[str, Role],
) -> dict[str, Role]:
    roles = dict(roles)
    if files := file_format(settings):
        for name, role in roles.items():
            if role.feature_kind and name not in settings.types:
                roles[name] = role.left_out("a stored field, which a new record may not have")
        records = itertools.islice(files.read(location, settings.encoding), TRIED_RECORDS)
        return roles | _computed_roles(files, _spread(list(records), _SURVEYED_RECORDS), location)
    if column := column_format(settings):
        is_key, reason = roles[column.field].use == "key", f"each value is {column.subject}"
        roles[column.field] = Role("key" if is_key else "structure", reason, "category")
        values = _values(profiles[column.field], _SURVEYED_RECORDS)
        return roles | _computed_roles(column, values, location)
    return roles


def _computed_roles(form: RecordFormat, records: Iterable[str], location: str) -> dict[str, Role]:
    kinds = form.features_for(records)
    if not kinds:
        raise InputError(f"{location}: no record is {form.subject}. Check the data.")
    return {name: Role(kind, "", is_computed=True) for name, kind in kinds.items()}


def _values(profile: Profile, count: int) -> list[str]:
    # A profile keeps only the start of a long value.
    return _spread([value for value in profile.counts if len(value) < 200], count)


def _spread(values: list[str], count: int) -> list[str]:
    return values[:: len(values) // count + 1]
