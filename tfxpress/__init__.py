"""From a table to a validated, gated, served Keras model. docs/python.md is the guide.

Each operation is one function, which the command of its name calls too. TensorFlow and TFX are
loaded by the first call that needs them.
"""

from tfxpress import shadowing as _shadowing  # noqa: F401  Checks before our packages are imported.

# isort: split
from modules.errors import InputError, TfxpressError

__all__ = ["InputError", "TfxpressError"]
