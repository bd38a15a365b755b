"""What the user sees. Results go to standard output, progress to standard error."""

import contextlib
import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from components.base.locations import own_temporary_folder
from tfxpress.calling import operation
from tfxpress.process import printable as printable

if TYPE_CHECKING:
    from rich.console import Console


class Terminal(contextlib.ExitStack):
    """Holds the real streams, so that they still work while libraries write to a log."""

    def __init__(self, verbose: bool, streams_output: bool = False) -> None:
        """A closed pipe stops only a command that `streams_output`, by a BrokenPipeError."""
        super().__init__()
        self.verbose = verbose
        self.log_path: Path | None = None
        self.out = self._keep(1, io.TextIOWrapper if streams_output else _Unstoppable)
        self.err = self._keep(2, _Unstoppable)
        # The API's notes go to `sys.stderr`.
        self.enter_context(contextlib.redirect_stderr(self.err))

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
        # The process ends without running finalisers, so temporary files are removed here.
        self.enter_context(own_temporary_folder())
        self.enter_context(operation(log_path, self.verbose))
        self.log_path = None if self.verbose else log_path

    def _keep(self, descriptor: int, kind: type[io.TextIOWrapper]) -> TextIO:
        file = open(os.dup(descriptor), "wb")  # noqa: SIM115
        kept = kind(file, "utf-8", "replace", line_buffering=file.isatty())
        self.callback(_close, kept)
        return kept


class _Unstoppable(io.TextIOWrapper):
    """Drops what is written once the reader, such as `head`, has gone."""

    def write(self, text: str) -> int:
        with contextlib.suppress(BrokenPipeError):
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            super().flush()


def _close(stream: TextIO) -> None:
    with contextlib.suppress(BrokenPipeError):
        stream.close()
