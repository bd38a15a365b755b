"""What the user sees. Results go to standard output, progress to standard error."""

import contextlib
import gc
import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Terminal(contextlib.ExitStack):
    """Holds the real streams, so that they still work while libraries write to a log."""

    def __init__(self, verbose: bool) -> None:
        super().__init__()
        self.verbose = verbose
        self.log_path: Path | None = None
        self.out: TextIO = sys.stdout
        self.err: TextIO = sys.stderr

    def say(self, text: str = "") -> None:
        """A line of the command's result."""
        print(printable(text), file=self.out, flush=True)

    def note(self, text: str = "") -> None:
        """A line of progress."""
        print(printable(text), file=self.err, flush=True)

    def error(self, text: str) -> None:
        self.note(f"tfxpress: {text}")

    def console(self, stream: TextIO) -> "Console":
        """For tables and spinners on `out` or `err`. Markup is off: users' text stays text."""
        from rich.console import Console

        width = None if stream.isatty() else 200
        return Console(file=stream, markup=False, emoji=False, highlight=False, width=width)

    def quieten_libraries(self, log_path: Path | None = None) -> None:
        """Call before importing TensorFlow or Beam. Their output goes to the log, or nowhere."""
        os.environ.pop("TF_USE_LEGACY_KERAS", None)
        os.environ["KERAS_BACKEND"] = "tensorflow"
        self._own_temporary_folder()
        # C++ code writes to the descriptors, so swapping `sys.stderr` would not be enough.
        self.out, self.err = self._keep(1), self._keep(2)
        if self.verbose:
            os.dup2(2, 1)
        else:
            if log_path:
                log_path.parent.mkdir(parents=True, exist_ok=True)
            with open(log_path or os.devnull, "ab") as log:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
            self.log_path = log_path
        logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(name)s: %(message)s")

    def _keep(self, descriptor: int) -> TextIO:
        _flush()
        kept = open(os.dup(descriptor), "w", encoding="utf-8", errors="replace")  # noqa: SIM115
        self.callback(_restore, kept, descriptor)
        return kept

    def _own_temporary_folder(self) -> None:
        """The process ends without running finalisers, so temporary files are removed here."""
        folder = tempfile.TemporaryDirectory(prefix="tfxpress-", ignore_cleanup_errors=True)
        self.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        tempfile.tempdir = self.enter_context(folder)


@contextlib.contextmanager
def fast_imports() -> Iterator[None]:
    """Imports make millions of objects that never die; scanning them costs seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def printable(text: str) -> str:
    """Values from a file must not be able to steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], text)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):  # The log's disk may be full.
            stream.flush()


def _restore(kept: TextIO, descriptor: int) -> None:
    _flush()
    os.dup2(kept.fileno(), descriptor)
    with contextlib.suppress(BrokenPipeError):
        kept.close()
