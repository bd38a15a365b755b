"""What a step's container starts with: it checks that it suits the job, then runs TFX's module."""

import hashlib
import os
import runpy
import sys
from pathlib import Path

_ROOT = Path(__file__).parents[2]
# Not the tasks' own modules, which travel in the job.
_SHARED_CODE = (
    "components/**/*.py",
    "pipeline/**/*.py",
    "modules/*.py",
    *(f"modules/{package}/**/*.py" for package in ("model", "preprocessing", "task")),
)
WANTS_GPU = "TFXPRESS_WANTS_GPU"


def code_version() -> str:
    """Of the code itself, since a checkout changes between two version numbers."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _SHARED_CODE for path in _ROOT.glob(pattern)):
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]


def main() -> None:
    _, wanted, module, *arguments = sys.argv
    if wanted != code_version():
        sys.exit(
            f"The job was made by tfxpress {wanted}, but the image holds {code_version()}. Build "
            "the image from the code that submits the job, set cloud.image, and submit again."
        )
    if os.environ.get(WANTS_GPU):
        import tensorflow as tf

        if not tf.config.list_physical_devices("GPU"):
            sys.exit(
                "The step's accelerator would be billed but not used: TensorFlow finds no GPU. "
                "Install tensorflow[and-cuda] in the image, or remove the accelerator."
            )
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
