"""Food inspections from the City of Chicago's data portal, page by page."""

import csv
import gzip
import io
import os

import requests

from components.base.locations import whole_file
from components.sources.table.table_file import MAX_ROW_BYTES
from modules.errors import TfxpressError
from pipeline.authoring.downloads.order import Order
from pipeline.authoring.downloads.web import get

URL = "https://data.cityofchicago.org/resource/4ijn-s7e5.csv"
# The portal allows 50,000; a smaller page is cheaper to ask for again.
PAGE_ROWS = 10_000


def download(order: Order) -> str:
    """All pages as one file. $SOCRATA_APP_TOKEN lifts the portal's throttle on anonymous use."""
    url, limit, note = order.url or URL, order.rows, order.note
    token = os.environ.get("SOCRATA_APP_TOKEN")
    headers = {"X-App-Token": token} if token and url == URL else {}
    target, rows = f"{order.folder}/inspections.csv.gz", 0
    with whole_file(target) as partial, gzip.GzipFile(partial, "wb", 4, mtime=0) as file:
        while limit is None or rows < limit:
            size = min(PAGE_ROWS, limit - rows) if limit else PAGE_ROWS
            # Without an order, the portal may repeat or skip rows between pages.
            page_url = f"{url}?$order=:id&$limit={size}&$offset={rows}"
            header, body, page_rows = get(page_url, _csv_page, note, headers)
            if not page_rows:
                break
            file.write((body if rows else header + body).encode())
            rows += page_rows
            note(f"{rows:,} inspections")
        if not rows:
            raise TfxpressError(f"{url} has no rows. Give another address with --from.")
    return target


def _csv_page(response: requests.Response) -> tuple[str, str, int]:
    """Each page repeats the header. Quoted line ends make lines more than rows."""
    header, _, body = response.content.decode().partition("\n")
    if "violations" not in header.lower():
        raise TfxpressError(f"{response.url} is not the inspections table. Check the address.")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    rows = sum(map(bool, csv.reader(io.StringIO(body, newline=""))))
    return f"{header}\n", body if body.endswith("\n") else f"{body}\n", rows
