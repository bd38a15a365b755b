"""Which data a run on Vertex AI reads, as its containers must name it."""

from pathlib import Path
from typing import NamedTuple

from components.base.locations import is_remote
from components.sources import PACKAGE_SCHEME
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
    if use_sample:
        if not sample:
            raise InputError(f"--sample: '{task.name}' has no bundled sample. Give --data.")
        return CloudData(sample, "")
    table = f"bq://{source.bigquery_table}" if source.bigquery_table else None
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
    sample = Path(task.source.sample or "")
    bundled = sample.is_relative_to(PROJECT_ROOT / "modules")
    paths = {
        "data": None,
        "eval_data": None,
        "sample": f"{PACKAGE_SCHEME}{sample.relative_to(PROJECT_ROOT)}" if bundled else None,
    }
    return task.model_copy(update={"source": task.source.model_copy(update=paths)})
