"""Tasks' real data, from its publishers. A download is a function from an order to a location."""

from collections.abc import Callable

from modules.errors import InputError
from pipeline.authoring.downloads import chicago, pubchem
from pipeline.authoring.downloads.order import Order

# By the name of the task.
DOWNLOADS: dict[str, Callable[[Order], str]] = {
    "molecules": pubchem.download,
    "inspections": chicago.download,
}


def download(order: Order) -> str:
    task = order.task
    chosen = _from_bigquery if task.source.bigquery_table else DOWNLOADS.get(task.name)
    if not chosen:
        raise InputError(
            f"{task.name} has no publisher to fetch from. "
            "Give `tfxpress run` your file with --data, or set source.bigquery_table."
        )
    if order.url and not order.url.startswith(("http://", "https://")):
        raise InputError(f"--from {order.url}: give an address that starts with https://.")
    return chosen(order)


def _from_bigquery(order: Order) -> str:
    if order.url:
        raise InputError("--from does not apply to BigQuery. Set source.bigquery_table.")
    from components.sources.bigquery.output import save_extract  # Its client is slow to import.

    data = f"{order.folder}/{order.task.name}.parquet"
    order.note(f"{save_extract(order.task, data, order.note):,} rows")
    return data
