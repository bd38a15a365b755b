"""Vertex AI Model Registry: one entry for each task, one version for each push."""

import hashlib
from typing import Any

from google.api_core.exceptions import NotFound

from components.cloud import vertex
from components.cloud.clients import vertex_client
from components.cloud.errors import VERTEX, explained
from modules.task import Task

SERVE_COMMAND = ["tfxpress", "serve"]
_DIGEST_LABEL = "tfxpress-digest"


def model_name(task: Task) -> str:
    return f"{vertex.parent(task)}/models/{vertex.resource_id(task)}"


def version_alias(version: int) -> str:
    """The registry numbers versions itself, so the serving folder's number is an alias."""
    return f"v{version}"


def register_version(task: Task, model_dir: str, version: int) -> str:
    """Makes a pushed model the entry's default version, and returns `MODEL@ID`.

    Reads the task's `name` and `cloud`. A repeated call adds no second version.
    """
    digest = _digest(model_dir, version)
    with explained(VERTEX), vertex_client("Model", task.cloud) as client:
        try:
            known = list(client.list_model_versions(name=model_name(task), **vertex.REPEATABLE))
        except NotFound:
            known = []
        for model in known:
            if model.labels.get(_DIGEST_LABEL) == digest:
                return version_name(model.name, model.version_id)
        entry = (
            {"parent_model": model_name(task)} if known else {"model_id": vertex.resource_id(task)}
        )
        request = {
            "parent": vertex.parent(task),
            "model": _model(task, model_dir, version, digest),
            **entry,
        }
        # A second copy of a version does less harm than a served model that is not registered.
        uploaded = vertex.outcome(client.upload_model(request, **vertex.REPEATABLE))
    return version_name(uploaded.model, uploaded.model_version_id)


def version_name(model: str, version_id: str) -> str:
    """Replies name a model with or without its version."""
    return f"{model.partition('@')[0]}@{version_id}"


def _model(task: Task, model_dir: str, version: int, digest: str) -> dict[str, Any]:
    return {
        "display_name": task.name,
        "artifact_uri": model_dir,
        "version_aliases": ["default", version_alias(version)],
        "labels": {**vertex.labels(task), _DIGEST_LABEL: digest},
        # The server takes its port, routes and model from the AIP_ variables that Vertex sets.
        "container_spec": {
            "image_uri": task.cloud.required("image"),
            "command": SERVE_COMMAND,
            "env": [{"name": "TFXPRESS_MODEL_VERSION", "value": str(version)}],
        },
    }


def _digest(model_dir: str, version: int) -> str:
    """By content, since a serving folder that was emptied hands out its numbers again."""
    from components.base import storage  # Imports TensorFlow, which `deploy` does without.

    digest = hashlib.sha256(f"{model_dir} {version}".encode())
    # The index holds a checksum of every weight.
    for name in ("saved_model.pb", "variables/variables.index"):
        digest.update(storage.read_bytes(storage.join(model_dir, name)))
    return digest.hexdigest()[:32]
