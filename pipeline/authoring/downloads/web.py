"""An HTTP request that is tried again, with growing waits."""

import gzip
import zlib
from collections.abc import Callable, Mapping
from typing import TypeVar, cast
from urllib.parse import urlsplit

import requests
import tenacity

from modules.errors import TfxpressError
from pipeline.authoring.downloads.order import Note

TRIES = 6
FIRST_WAIT_SECONDS = 1
_MAX_WAIT_SECONDS = 120
_Result = TypeVar("_Result")


class _PassingError(Exception):
    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.asked_wait = (
            min(int(retry_after), _MAX_WAIT_SECONDS) if retry_after.isdecimal() else None
        )


def get(
    url: str,
    read: Callable[[requests.Response], _Result],
    note: Note,
    headers: Mapping[str, str] | None = None,
) -> _Result:
    """Retries the reading too, since a connection breaks most often in the middle of a file."""
    growing = tenacity.wait_exponential(FIRST_WAIT_SECONDS)
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_PassingError),
        stop=tenacity.stop_after_attempt(TRIES),
        wait=lambda state: growing(state) if (asked := _error(state).asked_wait) is None else asked,
        before_sleep=lambda state: note(
            f"{urlsplit(url).hostname}: {_error(state)}; trying again in {state.upcoming_sleep:g} s"
        ),
        reraise=True,
    )
    try:
        return retrying(_try_once, url, read, headers)
    except _PassingError as cause:
        raise TfxpressError(
            f"{url}: {cause}. Check the network, and run the command again."
        ) from None


def _error(state: tenacity.RetryCallState) -> _PassingError:
    return cast(_PassingError, state.outcome and state.outcome.exception())


def _try_once(
    url: str, read: Callable[[requests.Response], _Result], headers: Mapping[str, str] | None
) -> _Result:
    try:
        with requests.get(url, headers=headers, stream=True, timeout=(15, 120)) as response:
            if response.ok:
                return read(response)
            cause = f"HTTP {response.status_code} {response.reason}"
            if response.status_code < 500 and response.status_code != 429:
                raise TfxpressError(f"{url}: {cause}. Give another address with --from.")
            raise _PassingError(cause, response.headers.get("Retry-After", ""))
    except (requests.ConnectionError, requests.Timeout):
        raise _PassingError("no answer") from None
    except (requests.RequestException, EOFError, gzip.BadGzipFile, zlib.error):
        raise _PassingError("the download was cut short or damaged") from None
