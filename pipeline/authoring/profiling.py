"""A profile of each column of a table, or of each field of a file of records."""

import contextlib
import itertools
import pkgutil
import tempfile
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from components.sources.files import list_files, suffix
from components.sources.record_formats import FILE_FORMATS, FileFormat, file_format
from components.sources.table.formats import first_table, table_files
from components.sources.table.profile import Profile, profile_columns
from components.sources.values.canonical import require
from components.sources.values.records import match_names
from modules.errors import InputError
from modules.task.source import SourceSection

_BATCH_RECORDS = 5000
_PROFILED_CHARACTERS = 1000


def with_format(location: str, settings: SourceSection) -> SourceSection:
    """The format that the files' names show. Where there are tables too, those are meant."""
    if "format" in settings.model_fields_set:
        return settings
    tables: list[str] = []
    with contextlib.suppress(InputError):
        tables = table_files(location)
    for name, path in FILE_FORMATS.items():
        suffixes = pkgutil.resolve_name(path).suffixes
        with contextlib.suppress(InputError):
            if suffix((tables or list_files(location, suffixes))[0]) in suffixes:
                return settings.model_copy(update={"format": name})
    return settings


def profile_all(
    location: str, label_name: str, settings: SourceSection
) -> tuple[str, dict[str, Profile]]:
    """The label's name as the data has it, and every column's profile."""
    with _as_table(location, label_name, settings) as files:
        with first_table(files, settings, [label_name]) as first:
            file, header = first.name, first.schema.names
        label_name = _find(label_name, header, file)
        exact = {name: place for place, name in enumerate(header) if name in settings.types}
        require(settings.types, exact, header, file, "Correct source.types.")
        profiles = profile_columns(files, settings, header, [label_name])
    if not any(profile.rows for profile in profiles.values()):
        raise InputError(f"{location}: no row has as many fields as the header. Correct it.")
    return label_name, profiles


def _find(label_name: str, header: list[str], origin: str) -> str:
    places = match_names([label_name], header, {}, origin)
    require([label_name], places, header, origin, "Correct --label.")
    return header[places[label_name]]


@contextlib.contextmanager
def _as_table(location: str, label_name: str, settings: SourceSection) -> Iterator[list[str]]:
    if not (form := file_format(settings)):
        yield table_files(location)
        return
    with tempfile.TemporaryDirectory(prefix="tfxpress-") as folder:
        path = f"{folder}/fields.parquet"
        _save_fields(form, location, label_name, settings, path)
        yield [path]


def _save_fields(
    form: FileFormat, location: str, label_name: str, settings: SourceSection, path: str
) -> None:
    """Those that the first records have."""
    records = map(form.stored_fields, form.read(location, settings.encoding))
    batch = list(itertools.islice(records, _BATCH_RECORDS))
    names = list(dict.fromkeys(itertools.chain(*batch)))
    _find(label_name, names, location)
    require(settings.types, dict.fromkeys(names, 0), names, location, "Correct source.types.")
    schema = pa.schema([(name, pa.string()) for name in names])
    with pq.ParquetWriter(path, schema) as writer:
        while batch:
            cells = [[row.get(name, "")[:_PROFILED_CHARACTERS] for row in batch] for name in names]
            writer.write_table(pa.table(cells, schema=schema))
            batch = list(itertools.islice(records, _BATCH_RECORDS))
