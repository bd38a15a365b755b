"""TensorFlow, Beam and TFX write all over a process. This keeps that from the caller."""

import atexit
import contextlib
import gc
import logging
import os
import random
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TextIO

from components.cloud import credentials

# Imports and tracing make millions of objects that never die, and scanning them costs seconds.
_COLLECTION_THRESHOLDS = 1_000_000, 100
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@contextlib.contextmanager
def restored() -> Iterator[None]:
    """Puts back the folder, environment, import path, logging, warnings and random seeds."""
    import numpy as np

    root, environment = logging.getLogger(), dict(os.environ)
    with contextlib.ExitStack() as stack:
        stack.callback(os.chdir, os.getcwd())
        stack.callback(_restore_environment, environment)
        stack.callback(setattr, sys, "path", sys.path)
        stack.callback(sys.path.__setitem__, slice(None), list(sys.path))
        stack.callback(root.setLevel, root.level)
        stack.callback(setattr, root, "handlers", root.handlers)
        stack.callback(setattr, sys, "excepthook", sys.excepthook)
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(gc.set_threshold, *gc.get_threshold())
        stack.enter_context(warnings.catch_warnings())
        root.handlers = []
        gc.set_threshold(*_COLLECTION_THRESHOLDS)
        os.environ.pop("TF_USE_LEGACY_KERAS", None)
        os.environ["KERAS_BACKEND"] = "tensorflow"
        # TensorFlow fills a buffer of this size, 64 by default, for each gs:// file that it opens.
        os.environ.setdefault("GCS_READ_CACHE_BLOCK_SIZE_MB", "16")
        credentials.anchor_paths()
        yield


@contextlib.contextmanager
def quiet(log_path: Path | None, verbose: bool) -> Iterator[TextIO]:
    """Sends all output to the log, or nowhere; if verbose, to standard error.

    Yields a stream that still reaches the caller's standard error.
    """
    with contextlib.ExitStack() as stack:
        if log_path and not verbose:
            log_path.parent.mkdir(parents=True, exist_ok=True)
        screen = _text_stream(stack, os.dup(2))
        log = screen if verbose else _text_stream(stack, log_path or os.devnull)
        # A notebook's stream is no descriptor, so it is not redirected below.
        notes = screen if sys.stderr is sys.__stderr__ else sys.stderr
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            with contextlib.suppress(OSError):
                stream.flush()
            # C++ code writes to the descriptors, so swapping `sys.stderr` is not enough.
            kept = os.dup(descriptor)
            stack.callback(os.close, kept)
            stack.callback(os.dup2, kept, descriptor)
            os.dup2(log.fileno(), descriptor)
        # Libraries keep the stream that they are imported with, so this one is never closed.
        stack.enter_context(contextlib.redirect_stdout(_DESCRIPTOR_2))
        stack.enter_context(contextlib.redirect_stderr(_DESCRIPTOR_2))
        logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(name)s: %(message)s")
        yield notes


@contextlib.contextmanager
def fast_imports() -> Iterator[None]:
    """Their objects go to the oldest generation without being scanned."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.set_threshold(*thresholds)


def printable(text: str) -> str:
    """Values from a file must not be able to steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], text)


def _text_stream(stack: contextlib.ExitStack, file: int | str | Path) -> TextIO:
    mode: Literal["w", "a"] = "w" if isinstance(file, int) else "a"
    stream = open(file, mode, 1, encoding="utf-8", errors="replace")  # noqa: SIM115
    stack.callback(_close, stream)
    return stream


def _close(stream: TextIO) -> None:
    with contextlib.suppress(OSError):  # Its reader may have gone, or its disk be full.
        stream.close()


def _restore_environment(environment: dict[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


@atexit.register
def _hide_teardown_errors() -> None:
    """TensorFlow 2.16's functions raise as the interpreter takes their module apart."""
    report = sys.unraisablehook

    def unless_tensorflows(unraisable: Any) -> None:
        if "AtomicFunction" not in repr(unraisable.object):
            report(unraisable)

    sys.unraisablehook = unless_tensorflows


_DESCRIPTOR_2 = open(2, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
