"""What a step's container starts with: it checks that it suits the job, then runs TFX's module."""

import os
import runpy
import sys

from components.base.image import image_check
from modules.errors import InputError

WANTS_GPU = "TFXPRESS_WANTS_GPU"


def main() -> None:
    _, wanted, module, *arguments = sys.argv
    try:
        image_check()(wanted)
    except InputError as error:
        sys.exit(str(error))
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
