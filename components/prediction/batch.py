"""Batch prediction: Beam writes a shard for each chunk, and the output is made from them all."""

import contextlib
import glob
import json
import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions
from tensorflow.io import gfile

from components.base import storage
from components.base.locations import PARTIAL_PREFIX, is_remote, whole_file
from components.prediction.formats import FORMATS
from components.prediction.model import Location, result_schema
from components.prediction.transforms import PredictChunks, Shard, write_shard
from components.sources.base import Reject, Source
from modules.errors import InputError

BIGQUERY = "bq://"


class Summary(NamedTuple):
    predictions: int
    rejected: int
    first_reject: Reject | None


def check_output(source: Source, output: str, rejects_path: str) -> None:
    if not output.startswith(BIGQUERY) and _suffix(output) not in FORMATS:
        raise InputError(f"--output {output}: end the name with one of {', '.join(FORMATS)}.")
    for path in (output, rejects_path):
        if _is_part_of(path, source.location):
            raise InputError(
                f"{path} is, or would become, part of the input {source.location}. "
                "Write the output somewhere else."
            )
        if os.path.isdir(path):
            raise InputError(f"{path} is a folder. Give --output the name of a file.")


def predict(
    pipeline: beam.Pipeline, source: Source, model: Location, output: str, rejects_path: str
) -> Summary:
    """Nothing is written to `output` until every row is answered."""
    suffix = ".parquet" if output.startswith(BIGQUERY) else _suffix(output)
    with _staging_folder(pipeline, output) as staging:
        shards = _write_shards(pipeline, source, model, staging, suffix)
        paths = [shard.path for shard in shards if shard.predictions]
        rejects = [shard.rejects_path for shard in shards if shard.rejects]
        first = _first_reject(rejects[0]) if rejects else None
        if first and not paths:
            raise InputError(
                f"every row was rejected. The first: {first.file}, {first.position}: {first.reason}"
            )
        if rejects:
            with whole_file(rejects_path) as partial, partial.open("wb") as file:
                file.writelines(_contents(rejects))
        if output.startswith(BIGQUERY):
            _load_table(source, paths, output)
        else:
            with whole_file(output) as partial, partial.open("wb") as file:
                FORMATS[suffix].join(result_schema(source.task), _contents(paths), file)
        if not rejects and gfile.exists(rejects_path):
            gfile.remove(rejects_path)  # It described the output that has just been replaced.
    return Summary(
        sum(shard.predictions for shard in shards), sum(shard.rejects for shard in shards), first
    )


def _write_shards(
    pipeline: beam.Pipeline, source: Source, model: Location, staging: str, suffix: str
) -> list[Shard]:
    manifest = storage.join(staging, "shards.json")
    with pipeline:
        _ = (
            pipeline
            | "Read" >> source.read()
            | "Predict" >> beam.ParDo(PredictChunks(model), source.location)
            | "WriteShards" >> beam.Map(write_shard, staging, suffix)
            | "ListShards" >> beam.combiners.ToList()
            | "WriteList" >> beam.Map(_write_manifest, manifest)
        )
    shards = [Shard(*fields) for fields in storage.read_json(manifest)]
    return sorted(shards, key=lambda shard: shard.path.removesuffix(suffix))


def _write_manifest(shards: Sequence[Shard], path: str) -> None:
    storage.write_json(path, shards)


def _load_table(source: Source, paths: Sequence[str], table: str) -> None:
    from components.sources.bigquery.output import load_table  # Google's client is slow to load.

    if not paths:
        raise InputError(f"{source.location} has no rows, so {table} was left as it is.")
    load_table(source.task, paths, table)


@contextlib.contextmanager
def _staging_folder(pipeline: beam.Pipeline, output: str) -> Iterator[str]:
    """Where workers can write. The system's temporary folder may be memory, so it comes last."""
    parent = pipeline.options.view_as(GoogleCloudOptions).temp_location
    if not parent:
        parent = tempfile.gettempdir() if output.startswith(BIGQUERY) else posixpath.dirname(output)
    folder = storage.join(parent, PARTIAL_PREFIX + uuid.uuid4().hex)
    if not is_remote(folder):
        try:
            os.makedirs(folder)
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"{parent}: {error.strerror}. Write to another folder.") from None
    try:
        yield folder
    finally:
        if gfile.exists(folder):
            gfile.rmtree(folder)


def _contents(paths: Iterable[str]) -> Iterator[bytes]:
    return map(storage.read_bytes, paths)


def _first_reject(path: str) -> Reject:
    return Reject(**json.loads(storage.read_bytes(path).partition(b"\n")[0]))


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
