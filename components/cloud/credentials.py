"""What TensorFlow's own client of Cloud Storage, which reads every gs:// file, makes of a login."""

import json
import os
import re
from pathlib import Path

from modules.errors import InputError

_FILE, _FOLDER = "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"
LOG_IN = f"Run `gcloud auth application-default login`, or set {_FILE}."
_UNUSABLE = ("impersonated_service_account", "external_account", "external_account_authorized_user")
_REFUSAL = re.compile(r"Error executing an HTTP request: HTTP response code (40[13])(.*)", re.S)


def anchor_paths() -> None:
    """A run changes its directory."""
    for name in (_FILE, _FOLDER):
        if path := os.environ.get(name):
            os.environ[name] = os.path.abspath(path)


def unusable_for_files() -> str | None:
    """Why TensorFlow cannot use credentials that Google's own clients take."""
    folder = os.environ.get(_FOLDER) or os.path.expanduser("~/.config/gcloud")
    path = Path(os.environ.get(_FILE) or Path(folder, "application_default_credentials.json"))
    try:
        kind = json.loads(path.read_bytes())["type"]
    except (OSError, ValueError, KeyError, TypeError):  # Google's clients report these.
        return None
    if kind not in _UNUSABLE:
        return None
    return (
        f"{path} holds credentials of the type {kind}, with which TensorFlow cannot read gs:// "
        "files. Run `gcloud auth application-default login` without impersonation, set "
        f"{_FILE} to a service account's key, or run on Google Cloud."
    )


def storage_refusal(traceback: str) -> InputError | None:
    """From the text of TensorFlow's error, since that is all that a Beam worker hands back."""
    if not (found := _REFUSAL.search(traceback)):
        return None
    said = re.search(r'"message": *"(.*?)\.?"', found[2])
    place = re.search(r"gs://[^\s'\"]+", found[2])
    grant = "Grant roles/storage.objectUser on the bucket (objectViewer, only to read)."
    return InputError(
        f"Cloud Storage denied access{f' to {place[0]}' if place else ''}"
        f"{f': {said[1]}' if said else ''}. "
        + (unusable_for_files() or (LOG_IN if found[1] == "401" else grant))
    )
