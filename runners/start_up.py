"""What makes a command's own process faster. A program that calls the Python API is left alone."""

import ctypes
import sys
import threading
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# M_TRIM_THRESHOLD and M_MMAP_THRESHOLD.
_MALLOC_OPTIONS = {-1: 2**27, -3: 2**25}
# Keras and TFX import these, which takes over a second, for features that few runs use.
DEFERRED = (
    "googleapiclient.discovery",
    "scipy.signal",
    "scipy.stats",
    "sklearn.gaussian_process",
    "sklearn.model_selection",
    "tensorflow_model_analysis.metrics.rouge",
    "tfx.components.infra_validator.model_server_runners.kubernetes_runner",
    "tqdm.notebook",
)


def prepare() -> None:
    sys.meta_path.insert(0, _Deferring)
    if sys.platform == "linux":
        # Or glibc hands each batch's buffers back to the kernel, which must clear them again.
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


class _Deferring(SourceFileLoader):
    """Runs a module at its first use. `LazyLoader` would when Beam looks through all modules."""

    @classmethod
    def find_spec(cls, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in DEFERRED else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        names, lock, run = vars(module), threading.RLock(), super().exec_module
        pending = [module]

        def first_use(name: str) -> Any:
            if not name.startswith("_") or name in ("__all__", "__version__"):
                with lock:
                    while pending:
                        run(pending.pop())
            if name not in names:
                raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")
            return names[name]

        names["__getattr__"] = first_use
