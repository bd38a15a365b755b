"""Which data a run on Vertex AI reads, as its containers must name it."""

from pathlib import Path
from typing import NamedTuple

from components.base.locations import is_remote
from components.sources import BIGQUERY_SCHEME, PACKAGE_SCHEME
from modules.errors import InputError
from modules.task import Task
from modules.task.code import PROJECT_ROOT


class CloudData(NamedTuple):
    """The pipeline's runtime parameters."""

    data: str
    eval_data: str

    @property
    def locations(self) -> list[str]:
        return [location for location in self if location]

    @property
    def unreachable(self) -> list[str]:
        return [location for location in self.locations if not is_remote(location)]


def cloud_data(task: Task, use_sample: bool) -> CloudData:
    source, sample = task.source, portable(task).source.sample
    _check_query(task)
    if use_sample:
        if not sample:
            raise InputError(f"--sample: '{task.name}' has no bundled sample. Give --data.")
        return CloudData(sample, "")
    table = BIGQUERY_SCHEME + source.bigquery_table if source.bigquery_table else None
    data = source.data or table or sample
    if not data:
        raise InputError("there is no data. Give --data gs://... or --data bq://...")
    found = CloudData(data, source.eval_data or "")
    for location in found.locations:
        if "{{$" in location:
            raise InputError(f"{location}: Vertex AI would expand '{{{{$'. Rename the file.")
    return found


def portable(task: Task) -> Task:
    """Without this machine's paths, which mean nothing in the image and would split its cache."""
    paths = {
        "data": None,
        "eval_data": None,
        "sample": _in_package(task.source.sample or ""),
        "tables": {name: _in_package(at) or at for name, at in task.source.tables.items()},
    }
    return task.model_copy(update={"source": task.source.model_copy(update=paths)})


def _in_package(location: str) -> str | None:
    path = Path(location)
    is_bundled = path.is_relative_to(PROJECT_ROOT / "modules")
    return f"{PACKAGE_SCHEME}{path.relative_to(PROJECT_ROOT)}" if is_bundled else None


def _check_query(task: Task) -> None:
    """What shows without the data. ExampleGen checks the rest, when it knows the columns."""
    if not task.source.query:
        return
    from components.sources.sql.lineage import Lineage  # sqlglot is slow to import.
    from components.sources.sql.query import Query
    from components.sources.sql.skew import check_skew

    query = Query.of_task(task.source)
    check_skew(task, Lineage(query, task.source, lambda _: None), is_whole=lambda _: True)
    for name, location in portable(task).source.tables.items():
        # Unlike the data, a joined table is not a parameter that can be set when the job starts.
        if name in query.tables and not is_remote(location):
            raise InputError(
                f"Vertex AI cannot read source.tables.{name}, {location}. Copy it with `gcloud "
                f"storage cp`, and add --set source.tables.{name}=gs://..."
            )
