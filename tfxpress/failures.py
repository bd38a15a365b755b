"""Turns any exception into the short message that the user sees."""

import contextlib
import logging
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

from components.cloud.credentials import storage_refusal
from modules.errors import InputError, RefusalError, TfxpressError

_OURS = {kind.__name__: kind for kind in (InputError, RefusalError, TfxpressError)}
# Beam hands back a worker's exception as the text of its traceback.
_FROM_WORKER = re.compile(
    rf"^modules\.errors\.({'|'.join(_OURS)}): (.*?)(?: \[while running |\n\n|\Z)", re.M | re.S
)
_DISK_FAULTS = {
    "No space left on device": "The disk is full. Free some space, with `tfxpress clean` perhaps",
    "database or disk is full": "The disk is full. Free some space, with `tfxpress clean` perhaps",
}
_INTERRUPTED = re.compile(r"^(\w+: )?KeyboardInterrupt\b", re.M)


class InterruptedRunError(TfxpressError):
    exit_status = 130


@contextlib.contextmanager
def explained(log_path: Path | None = None) -> Iterator[None]:
    """Raises any failure as a TfxpressError. An unexpected one keeps its cause."""
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:
        failure = explain(error, log_path)
        if failure is error:
            raise
        raise failure from (None if isinstance(failure, InputError | RefusalError) else error)


def explain(error: BaseException, log_path: Path | None) -> TfxpressError:
    text = "".join(traceback.format_exception(error))
    if isinstance(error, TfxpressError) and "[while running " not in str(error):
        return error
    if _INTERRUPTED.search(text):
        return InterruptedRunError("Interrupted. Nothing that was finished is lost.")
    if found := _FROM_WORKER.findall(text):
        kind, message = found[-1]
        return _OURS[kind](message.strip())
    if refusal := storage_refusal(text):
        return refusal
    for sign, message in _DISK_FAULTS.items():
        if sign in text:
            return TfxpressError(f"{message}, and run again.")
    if isinstance(error, OSError) and error.filename:
        return InputError(
            f"{error.filename}: {error.strerror}. Check the path and its permissions."
        )
    if logging.root.handlers:  # Otherwise the traceback would reach the screen.
        logging.error("Unexpected failure:\n%s", text)
    details = f"The details are in {log_path}." if log_path else "--verbose shows the details."
    summary = (str(error).strip().splitlines() or [""])[-1][:300]
    return TfxpressError(f"unexpected {type(error).__name__}: {summary}\n{details}")
