"""The serving folder: numbered SavedModels, of which the highest is served."""

import hashlib
from collections.abc import Mapping, Sequence

from pydantic import BaseModel, TypeAdapter, ValidationError
from tensorflow.errors import NotFoundError
from tensorflow.io import gfile

from components.base import storage
from components.base.locations import is_remote
from modules.errors import InputError
from modules.model.card import CARD_FILE, ModelCard

GRAPH_FILE = "saved_model.pb"
CHECKSUMS_FILE = "assets.extra/checksums.json"
PROVENANCE_FILE = "assets.extra/provenance.json"
STATISTICS_FILE = "assets.extra/statistics.pb"
# What a step writes in this folder of its artifact goes into a pushed version's `assets.extra`.
RECORDS_FOLDER = "records"
NOTHING_SERVED = "nothing"
# On an object store: written after the graph, so that a lost graph is not an unfinished push.
PUSHED_MARK = "assets.extra/pushed"
# On an object store: stands in the graph's place, so that an overtaken push cannot finish.
ABANDONED = b"This push was overtaken by another."
# What TensorFlow loads. People may add files elsewhere, such as TF Serving's warm-up requests.
_LOADED = ("saved_model.", "variables/", "assets/")
CHECKSUMS = TypeAdapter(dict[str, str])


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
    # Versions of release 0.1.0 have none.
    has_checksums: bool = False


def version_dir(serving_dir: str, version: int) -> str:
    return storage.join(serving_dir, str(version))


def folder_numbers(serving_dir: str) -> list[int]:
    """Ascending, whether or not the push finished."""
    names = storage.list_names(serving_dir)
    return sorted(int(name) for name in names if name.isdecimal() and name == str(int(name)))


def list_versions(serving_dir: str) -> list[int]:
    """Ascending. A damaged version is listed, so that an older one never takes its place."""
    return [number for number in folder_numbers(serving_dir) if was_pushed(serving_dir, number)]


def was_pushed(serving_dir: str, version: int) -> bool:
    folder = version_dir(serving_dir, version)
    if not is_remote(folder):
        return bool(gfile.isdir(folder))  # It appeared whole, by a rename.
    if gfile.exists(storage.join(folder, PUSHED_MARK)):
        return True
    graph = storage.join(folder, GRAPH_FILE)
    return gfile.exists(graph) and storage.size(graph) != len(ABANDONED)


def served_version(serving_dir: str) -> int | None:
    """Whole or damaged."""
    numbers = reversed(folder_numbers(serving_dir))
    return next((number for number in numbers if was_pushed(serving_dir, number)), None)


def served_dir(serving_dir: str) -> str | None:
    """Raises if the served version is damaged."""
    version = served_version(serving_dir)
    if version is None:
        return None
    require_whole(version_dir(serving_dir, version))
    return version_dir(serving_dir, version)


def served_key(serving_dir: str) -> str:
    """Changes with every push and rollback, and when a folder is refilled with another model."""
    return key_of(serving_dir, served_version(serving_dir))


def key_of(serving_dir: str, version: int | None) -> str:
    if version is None:
        return NOTHING_SERVED
    return f"{version}:{model_id(version_dir(serving_dir, version))}"


def require_listed(version: int | str, listed: Sequence[int], serving_dir: str) -> int:
    """The number of a version that the user asked for."""
    if not listed:
        raise InputError(
            f"{serving_dir} holds no version. Check the folder, or run the task first."
        )
    if str(version) not in map(str, listed):
        latest = ", ".join(map(str, listed[-10:]))
        raise InputError(f"There is no version {version}. The latest are {latest}.")
    return int(version)


def require_whole(model_dir: str) -> None:
    """Raises unless the files are those that were pushed. Without checksums, needs only a graph."""
    present, expected = set(storage.walk_files(model_dir)), _checksums(model_dir)
    for name in sorted({GRAPH_FILE, *expected} - present):
        raise damaged(model_dir, f"{name} is missing")
    for name in sorted(present - set(expected)) if expected else []:
        if name.startswith(_LOADED) and "/." not in name:
            raise damaged(model_dir, f"{name} was added")
    for name, recorded in expected.items():
        if checksum(storage.read_bytes(storage.join(model_dir, name))) != recorded:
            raise damaged(model_dir, f"{name} has changed since it was pushed")


def is_whole(model_dir: str) -> bool:
    try:
        require_whole(model_dir)
    except InputError:
        return False
    return True


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def damaged(model_dir: str, cause: str) -> InputError:
    return InputError(
        f"{storage.shown(model_dir)}: the model is damaged ({cause}). Use `tfxpress rollback`, or"
        " train another with --replace-served."
    )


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
        raise damaged(model_dir, f"{PROVENANCE_FILE} is missing or unreadable") from None


def _checksums(model_dir: str) -> Mapping[str, str]:
    """None for a version of release 0.1.0, or a model that is not pushed yet."""
    path = storage.join(model_dir, CHECKSUMS_FILE)
    if gfile.exists(path):
        try:
            recorded = CHECKSUMS.validate_json(storage.read_bytes(path))
        except ValidationError:
            recorded = {}
        if GRAPH_FILE not in recorded:
            raise damaged(model_dir, f"{CHECKSUMS_FILE} is unreadable")
        return recorded
    was_a_version = gfile.exists(storage.join(model_dir, PROVENANCE_FILE))
    if was_a_version and read_provenance(model_dir).has_checksums:
        raise damaged(model_dir, f"{CHECKSUMS_FILE} is missing")
    return {}
