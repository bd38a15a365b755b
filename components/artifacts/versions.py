"""The serving folder: numbered SavedModels, of which the highest is served."""

import os
import tempfile
from collections.abc import Mapping

from pydantic import BaseModel, ValidationError
from tensorflow.errors import NotFoundError
from tensorflow.io import gfile

from components.base import storage
from components.base.locations import is_remote
from modules.errors import InputError
from modules.model.card import CARD_FILE, ModelCard

PROVENANCE_FILE = "assets.extra/provenance.json"
STATISTICS_FILE = "assets.extra/statistics.pb"
# What a step writes in this folder of its artifact goes into a pushed version's `assets.extra`.
RECORDS_FOLDER = "records"
STAGING_PREFIX = ".pushing-"
_GRAPH_FILE = "saved_model.pb"


class Provenance(BaseModel, frozen=True):
    """Where a version came from. It outlives the metadata database and the artifacts."""

    run_id: str
    data: str
    data_version: str
    on_sample: bool
    # A fingerprint of the data, code and settings together.
    recipe: str
    # The `served_key` that this version was gated under.
    gated_against: str
    metrics: dict[str, float | None] = {}
    restored_from: int | None = None


def version_dir(serving_dir: str, version: int) -> str:
    return storage.join(serving_dir, str(version))


def list_versions(serving_dir: str) -> list[int]:
    """The complete versions, ascending."""
    return [
        version
        for version in folder_numbers(serving_dir)
        if gfile.exists(storage.join(version_dir(serving_dir, version), _GRAPH_FILE))
    ]


def served_dir(serving_dir: str) -> str | None:
    versions = list_versions(serving_dir)
    return version_dir(serving_dir, versions[-1]) if versions else None


def read_card(model_dir: str) -> ModelCard:
    path = storage.join(model_dir, CARD_FILE)
    if not gfile.exists(path):
        raise InputError(
            f"{model_dir} is not a tfxpress model: it has no {CARD_FILE}. Name a version's folder,"
            " such as tfxpress-work/natality/serving/1."
        )
    try:
        return ModelCard.model_validate_json(storage.read_bytes(path))
    except ValidationError:
        raise InputError(
            f"{path} is damaged, or from a later tfxpress. Upgrade, or use another version."
        ) from None


def model_id(model_dir: str) -> str | None:
    """None for a damaged version, which a run must still be able to replace."""
    try:
        return read_card(model_dir).model_id
    except InputError:
        return None


def read_provenance(model_dir: str) -> Provenance:
    path = storage.join(model_dir, PROVENANCE_FILE)
    try:
        return Provenance.model_validate_json(storage.read_bytes(path))
    except (ValidationError, NotFoundError):
        raise InputError(
            f"{storage.shown(path)} is missing or damaged. Use `tfxpress rollback`, or run with"
            " --replace-served."
        ) from None


def publish(model_dir: str, serving_dir: str, extra_files: Mapping[str, bytes]) -> int:
    """Adds a copy of the model as the next version, which appears whole or not at all."""
    version = max(folder_numbers(serving_dir), default=0) + 1
    destination = version_dir(serving_dir, version)
    if is_remote(serving_dir):
        _copy(model_dir, destination, extra_files)
        return version
    os.makedirs(serving_dir, exist_ok=True)
    # Beside the serving folder, where TF Serving does not look.
    parent = os.path.dirname(os.path.abspath(serving_dir))
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=parent) as staging:
        _copy(model_dir, storage.join(staging, "model"), extra_files)
        os.rename(storage.join(staging, "model"), destination)
    return version


def _copy(model_dir: str, destination: str, extra_files: Mapping[str, bytes]) -> None:
    for name, content in extra_files.items():
        storage.write_bytes(storage.join(destination, name), content)
    # An object store has no atomic rename, so the graph goes last and marks the version complete.
    names = set(storage.walk_files(model_dir)) - set(extra_files)
    for name in sorted(names, key=lambda name: name == _GRAPH_FILE):
        path = storage.join(destination, name)
        gfile.makedirs(os.path.dirname(path))
        gfile.copy(storage.join(model_dir, name), path)


def folder_numbers(serving_dir: str) -> list[int]:
    """Ascending, whether or not the version is complete."""
    return sorted(int(name) for name in storage.list_names(serving_dir) if name.isdecimal())
