"""Batch prediction: Beam writes a shard for each chunk, and the output is made from them all."""

import contextlib
import dataclasses
import glob
import os
import posixpath
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import GoogleCloudOptions
from tensorflow.io import gfile

from components.base import storage
from components.base.locations import PARTIAL_PREFIX, is_remote, whole_file
from components.prediction.chunks import Account, Answered, answer_chunk
from components.prediction.formats import FORMATS, for_bigquery
from components.prediction.transforms import pipeline_for, run_to_end
from components.prediction.version import ModelVersion
from components.sources import BIGQUERY_SCHEME, is_bigquery
from components.sources.base import Chunk, Source, reject_lines
from modules.errors import InputError

_REJECTS = ".rejects"
_LOAD_COMMAND = "bq load --source_format=PARQUET --parquet_enable_list_inference"
_VALUES_IN_A_SHARD = 2_000_000


class _Shards(NamedTuple):
    folder: str
    suffix: str
    encode: Callable[[pa.RecordBatch], bytes]


def rejects_path(output: str) -> str:
    if is_bigquery(output):
        output = os.path.abspath(output.removeprefix(BIGQUERY_SCHEME).replace("/", "."))
    return f"{output}.rejects.jsonl"


def predict(
    model: ModelVersion,
    source: Source,
    output: str,
    beam_flags: Sequence[str],
    note: Callable[[str], None],
) -> Account:
    """Nothing is written to `output` until every row is answered, and the whole is found usable."""
    _check_output(source, output)
    pipeline = pipeline_for(model.task, beam_flags, [source.location, output, model.folder])
    source.announce(note)
    suffix = ".parquet" if is_bigquery(output) else _suffix(output)
    encode = for_bigquery if is_bigquery(output) else FORMATS[suffix].encode
    staging = _staging_folder(pipeline, output)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_remove, staging)
        total = _add_steps(pipeline, source, model, _Shards(staging, suffix, encode))
        run_to_end(pipeline, note)
        account = Account.model_validate_json(storage.read_bytes(total))
        account.require_usable(model, source.location)
        paths, listed = _listed(staging, suffix), rejects_path(output)
        if is_bigquery(output) and not paths:
            raise InputError(f"{source.location} has no rows, so {output} was left as it is.")
        try:
            if account.rejected:
                with whole_file(listed) as partial, partial.open("wb") as file:
                    file.writelines(_contents(_listed(staging, _REJECTS)))
            if is_bigquery(output):
                _load_table(source, paths, output)
            else:
                with whole_file(output) as partial, partial.open("wb") as file:
                    FORMATS[suffix].join(model.schema, _contents(paths), file)
        except BaseException:
            # A local file's shards would go on filling the disk that had no room for it.
            if is_remote(output) or is_remote(staging):
                cleanup.pop_all()
                note(_kept(staging, suffix, output))
            raise
        if not account.rejected and gfile.exists(listed):
            gfile.remove(listed)  # It described the output that has just been replaced.
    return account


def _check_output(source: Source, output: str) -> None:
    if is_bigquery(output):
        from components.sources.bigquery.output import check_destination

        check_destination(source.task, output)
    elif _suffix(output) not in FORMATS:
        raise InputError(f"--output {output}: end the name with one of {', '.join(FORMATS)}.")
    for path in (output, rejects_path(output)):
        if _is_part_of(path, source.location):
            raise InputError(
                f"{path} is, or would become, part of the input {source.location}. "
                "Write the output somewhere else."
            )
        if os.path.isdir(path):
            raise InputError(f"{path} is a folder. Give --output the name of a file.")


def _add_steps(
    pipeline: beam.Pipeline, source: Source, model: ModelVersion, shards: _Shards
) -> str:
    """Returns where the account of all the rows will be."""
    total = storage.join(shards.folder, "account.json")
    _ = (
        pipeline
        | "Read" >> source.read()
        | "Slice" >> beam.FlatMap(_slices, model.schema)
        | "Predict" >> beam.Map(answer_chunk, model, source.location)
        | "WriteShards" >> beam.Map(_write_shard, shards)
        | "Add" >> beam.CombineGlobally(Account.total)
        | "WriteAccount" >> beam.Map(_write_account, total)
    )
    return total


def _slices(chunk: Chunk, results: pa.Schema) -> Iterator[Chunk]:
    """With hundreds of classes, the results are far larger than the rows."""
    size = max(1, _VALUES_IN_A_SHARD // sum(len(field.flatten()) for field in results))
    for start in range(0, max(1, len(chunk.rows)), size):
        rows, rejects = chunk.rows.slice(start, size), [] if start else chunk.rejects
        yield dataclasses.replace(chunk, id=f"{chunk.id}-{start:07}", rows=rows, rejects=rejects)


def _write_shard(answered: Answered, shards: _Shards) -> Account:
    """Named by its chunk, so that a retried bundle writes the same files again."""
    chunk = answered.chunk
    path = storage.join(shards.folder, chunk.id)
    if chunk.rows.num_rows:
        storage.write_bytes(path + shards.suffix, shards.encode(chunk.rows))
    if chunk.rejects:
        storage.write_bytes(path + _REJECTS, reject_lines(chunk.rejects))
    return answered.account


def _write_account(account: Account, path: str) -> None:
    storage.write_bytes(path, account.model_dump_json().encode())


def _listed(folder: str, suffix: str) -> list[str]:
    names = (name for name in storage.list_names(folder) if name.endswith(suffix))
    chunks = sorted(name.removesuffix(suffix) for name in names)
    return [storage.join(folder, chunk + suffix) for chunk in chunks]


def _load_table(source: Source, paths: Sequence[str], table: str) -> None:
    from components.sources.bigquery.output import load_table  # Google's client is slow to load.

    # A load may name only 10,000 files, but a pattern may match millions.
    pattern = storage.join(posixpath.dirname(paths[0]), "*.parquet")
    load_table(source.task, [pattern] if is_remote(pattern) else paths, table)


def _kept(staging: str, suffix: str, output: str) -> str:
    """The shards are all that there is of a job that may have run for hours."""
    which = "them" if is_remote(staging) else "each"  # bq takes no pattern of local files.
    how = f" Load {which} with `{_LOAD_COMMAND}`." if is_bigquery(output) else ""
    if is_remote(staging):
        return f"The predictions are kept as {staging}/*{suffix}.{how}"
    for parent in (os.getcwd(), Path.home()):  # A command's temporary files end with it.
        with contextlib.suppress(OSError):
            folder = shutil.move(staging, os.path.join(parent, f"predictions-{staging[-8:]}"))
            return f"The predictions are kept as {folder}/*{suffix}.{how}"
    return "The predictions could not be kept in this folder or your home folder."


def _staging_folder(pipeline: beam.Pipeline, output: str) -> str:
    """Where workers can write. The system's temporary folder may be memory, so it comes last."""
    parent = pipeline.options.view_as(GoogleCloudOptions).temp_location
    if not parent:
        parent = tempfile.gettempdir() if is_bigquery(output) else posixpath.dirname(output)
    folder = storage.join(parent, PARTIAL_PREFIX + uuid.uuid4().hex)
    if not is_remote(folder):
        try:
            os.makedirs(folder)
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"{parent}: {error.strerror}. Write to another folder.") from None
    return folder


def _remove(folder: str) -> None:
    if gfile.exists(folder):
        gfile.rmtree(folder)


def _contents(paths: Iterable[str]) -> Iterator[bytes]:
    return map(storage.read_bytes, paths)


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def _is_part_of(path: str, location: str) -> bool:
    """Whether reading `location`, a file, folder, pattern or table, would read `path`."""
    if is_remote(path) or is_remote(location):
        return path.startswith(f"{location.rstrip('/')}/") or _matches(path, location)
    target = Path(path).resolve()
    inputs = [location] if os.path.exists(location) else glob.glob(location, recursive=True)
    return _matches(path, location) or any(
        os.path.samefile(found, place)
        for place in (target, *target.parents)
        if place.exists()
        for found in inputs
    )


def _matches(path: str, pattern: str) -> bool:
    return path == pattern or Path("/", path).match(str(Path("/", pattern)))
