"""Refuses to load where a folder of the user's would be imported in place of one of ours."""

import importlib.util
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]

for _package in ("components", "modules", "pipeline", "runners", "schemas"):
    _spec = importlib.util.find_spec(_package)
    _found = Path(_spec.origin).resolve() if _spec and _spec.origin else _ROOT / _package
    _found = _found.parent if _found.name == "__init__.py" else _found
    if _found != _ROOT / _package:
        raise ImportError(
            f"{_found} hides tfxpress's own package '{_package}'. Rename it, or start Python in"
            " another folder. The `tfxpress` command is not affected."
        )
