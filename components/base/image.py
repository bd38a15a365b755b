"""Whether an image holds the code that made a job."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from modules.errors import InputError

_ROOT = Path(__file__).parents[2]
# Not the tasks' own modules, which travel in the job.
_SHARED_CODE = (
    "components/**/*.py",
    "pipeline/**/*.py",
    "modules/*.py",
    *(f"modules/{package}/**/*.py" for package in ("model", "preprocessing", "task")),
)


def code_version() -> str:
    """Of the code itself, since a checkout changes between two version numbers."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _SHARED_CODE for path in _ROOT.glob(pattern)):
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]


def image_check() -> Callable[[str], None]:
    """A nested function travels whole, so it runs in an image that lacks this file too."""

    def require_version(wanted: str) -> None:
        try:
            from components.base import image

            held = image.code_version()
        except ImportError:
            held = "an older one"
        if held != wanted:
            raise InputError(
                f"the job was made by tfxpress {wanted}, but the image holds {held}. Build the "
                "image from the code that submits the job, set cloud.image, and try again."
            )

    return require_version
