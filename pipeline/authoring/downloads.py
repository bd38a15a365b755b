"""The built-in tasks' real data, from its publishers."""

import csv
import functools
import gzip
import io
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import requests

from components.base.locations import gfile, is_remote, whole_file
from components.sources.table.table_file import MAX_ROW_BYTES
from modules.errors import TfxpressError

PUBCHEM = "https://ftp.ncbi.nlm.nih.gov/pubchem/Compound_3D/01_conf_per_cmpd/SDF/"
CHICAGO = "https://data.cityofchicago.org/resource/4ijn-s7e5.csv"
# The portal allows 50,000; a smaller page is cheaper to ask for again.
PAGE_ROWS = 10_000
RETRY_WAITS_SECONDS = (1, 2, 4, 8, 16)
_MAX_WAIT_SECONDS = 120

Note = Callable[[str], None]
_Result = TypeVar("_Result")


def fetch_molecules(url: str, folder: str, count: int, note: Note) -> str:
    """The first files of the folder's listing. Those already there are kept."""
    url = url.rstrip("/")
    listing = _get(f"{url}/", lambda response: response.text, note)
    names = sorted(set(re.findall(r'href="(\w+\.sdf\.gz)"', listing)))[:count]
    if not names:
        raise TfxpressError(f"{url} lists no .sdf.gz file. Give another address with --from.")
    for number, name in enumerate(names, 1):
        target, progress = f"{folder}/{name}", f"[{number}/{len(names)}] {name}"
        if gfile().exists(target) if is_remote(target) else os.path.exists(target):
            note(f"{progress} is already there")
            continue
        note(progress)
        with whole_file(target) as partial:
            _get(f"{url}/{name}", functools.partial(_save_gzip, partial, note), note)
    return folder


def fetch_inspections(url: str, folder: str, limit: int | None, note: Note) -> str:
    """All pages as one file. $SOCRATA_APP_TOKEN lifts the portal's throttle on anonymous use."""
    token = os.environ.get("SOCRATA_APP_TOKEN")
    headers = {"X-App-Token": token} if token and url == CHICAGO else {}
    target, rows = f"{folder}/inspections.csv.gz", 0
    with whole_file(target) as partial, gzip.GzipFile(partial, "wb", 4, mtime=0) as file:
        while limit is None or rows < limit:
            size = min(PAGE_ROWS, limit - rows) if limit else PAGE_ROWS
            # Without an order, the portal may repeat or skip rows between pages.
            page_url = f"{url}?$order=:id&$limit={size}&$offset={rows}"
            header, body, page_rows = _get(page_url, _csv_page, note, headers)
            if not page_rows:
                break
            file.write((body if rows else header + body).encode())
            rows += page_rows
            note(f"{rows:,} inspections")
        if not rows:
            raise TfxpressError(f"{url} has no rows. Give another address with --from.")
    return target


def _get(
    url: str,
    read: Callable[[requests.Response], _Result],
    note: Note,
    headers: Mapping[str, str] | None = None,
) -> _Result:
    """Retries the reading too, since a connection breaks most often in the middle of a file."""
    waits = iter(RETRY_WAITS_SECONDS)
    while True:
        asked = ""
        try:
            with requests.get(url, headers=headers, stream=True, timeout=(15, 120)) as response:
                if response.ok:
                    return read(response)
                cause = f"HTTP {response.status_code} {response.reason}"
                if response.status_code < 500 and response.status_code != 429:
                    raise TfxpressError(f"{url}: {cause}. Give another address with --from.")
                asked = response.headers.get("Retry-After", "")
        except (requests.ConnectionError, requests.Timeout):
            cause = "no answer"
        except (requests.RequestException, EOFError, gzip.BadGzipFile, zlib.error):
            cause = "the download was cut short or damaged"
        if (wait := next(waits, None)) is None:
            raise TfxpressError(f"{url}: {cause}. Check the network, and run the command again.")
        wait = min(int(asked), _MAX_WAIT_SECONDS) if asked.isdecimal() else wait
        note(f"{urlsplit(url).hostname}: {cause}; trying again in {wait} s")
        time.sleep(wait)


def _save_gzip(path: Path, note: Note, response: requests.Response) -> None:
    with open(path, "wb") as file:
        for megabytes, block in enumerate(response.iter_content(2**20), 1):
            file.write(block)
            if megabytes % 10 == 0:
                note(f"  {megabytes} MB")
    # Reading to the end checks gzip's own checksum.
    with gzip.open(path) as content, open(os.devnull, "wb") as nowhere:
        if not content.read(1):
            raise EOFError
        shutil.copyfileobj(content, nowhere)


def _csv_page(response: requests.Response) -> tuple[str, str, int]:
    """Each page repeats the header. Quoted line ends make lines more than rows."""
    header, _, body = response.content.decode().partition("\n")
    if "violations" not in header.lower():
        raise TfxpressError(f"{response.url} is not the inspections table. Check the address.")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    rows = sum(map(bool, csv.reader(io.StringIO(body, newline=""))))
    return f"{header}\n", body if body.endswith("\n") else f"{body}\n", rows
