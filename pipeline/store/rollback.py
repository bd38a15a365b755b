"""Serving an earlier version again. It is copied, since TF Serving serves the highest number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from components.artifacts import versions
from components.artifacts.publishing import publish
from components.artifacts.training_record import TrainingRecord
from components.prediction.predictor import Predictor
from modules.errors import InputError


@dataclass(frozen=True)
class Rollback:
    replaced: int
    restored: int
    published: int


def roll_back(serving_dir: str, to: int | None, on_skip: Callable[[str], None]) -> Rollback:
    """Without `to`, restores the version served before this one, or the last that still works."""
    complete = versions.list_versions(serving_dir)
    current = versions.require_listed(max(complete, default=0), complete, serving_dir)
    served_key = versions.key_of(serving_dir, current)

    def restore(version: int, provenance: versions.Provenance) -> Rollback:
        record = provenance.model_copy(update={"restored_from": version, "has_checksums": True})
        published = publish(
            versions.version_dir(serving_dir, version),
            serving_dir,
            {versions.PROVENANCE_FILE: record.model_dump_json(indent=1).encode()},
            over=served_key,
        )
        return Rollback(replaced=current, restored=version, published=published)

    if to is None:
        for version in _served_before(serving_dir, current, complete):
            try:
                provenance = _proven(serving_dir, version)
            except InputError:
                on_skip(f"Version {version} is damaged too, and is passed over.")
            else:
                return restore(version, provenance)
        raise InputError(
            f"No working version was served before version {current}. `tfxpress runs TASK` lists"
            " all versions, and --to N restores any."
        )
    if to == current:
        raise InputError(f"Version {to} is the one being served. Name an earlier one.")
    return restore(to, _proven(serving_dir, versions.require_listed(to, complete, serving_dir)))


def _served_before(serving_dir: str, version: int, complete: list[int]) -> Iterator[int]:
    """Newest first. A restored copy stands in its original's place, so undone pushes stay so."""
    while True:
        origin = _restored_from(serving_dir, version)
        if origin is not None and origin < version:
            version = origin
        elif earlier := [number for number in complete if number < version]:
            version = earlier[-1]
            yield version
        else:
            return


def _restored_from(serving_dir: str, version: int) -> int | None:
    try:
        return versions.read_provenance(versions.version_dir(serving_dir, version)).restored_from
    except InputError:
        return None


def _proven(serving_dir: str, version: int) -> versions.Provenance:
    """Raises unless the version predicts, and holds what later runs are checked against."""
    folder = versions.version_dir(serving_dir, version)
    versions.require_whole(folder)
    Predictor(folder)
    TrainingRecord.of_version(folder)
    return versions.read_provenance(folder)
