"""The `[cloud]` section: settings for Google Cloud, checked against its naming rules."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator

from modules.errors import InputError
from modules.task.section import Section

# Projects of an older kind carry their domain, as in `example.com:project`.
PROJECT_PATTERN = r"(?:[a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]"
MAX_LABELS = 60  # Google allows 64; tfxpress and Vertex add some.


def _rule(pattern: str, expected: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"'{value}' is not {expected}")
        return value

    return AfterValidator(check)


Project = Annotated[
    str, _rule(PROJECT_PATTERN, "a project id, such as my-project-123 (not its name or number)")
]
Region = Annotated[str, _rule(r"[a-z]+(-[a-z]+)+\d+", "a region, such as us-central1")]
Folder = Annotated[
    str,
    _rule(
        r"gs://[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/[^\s*?\[\]#{}/]+)*/?",
        "a Cloud Storage folder, such as gs://my-bucket/tfxpress",
    ),
]
Image = Annotated[
    str,
    _rule(
        r"[a-z0-9][a-z0-9._:/-]*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?",
        "a container image, such as REGION-docker.pkg.dev/PROJECT/REPOSITORY/tfxpress@sha256:...",
    ),
]
Account = Annotated[
    str,
    _rule(
        r"[a-z0-9-]+@[a-z0-9.-]+\.gserviceaccount\.com",
        "a service account, such as NAME@PROJECT.iam.gserviceaccount.com",
    ),
]
LabelKey = Annotated[
    str,
    _rule(
        r"(?!vertex-ai-pipelines-run-billing-id$|goog-|tfxpress)[a-z][a-z0-9_-]{0,62}",
        "a free label key: up to 63 lowercase letters, digits, _ and -, a letter first",
    ),
]
LabelValue = Annotated[
    str, _rule(r"[a-z0-9_-]{0,63}", "a label value: up to 63 lowercase letters, digits, _ and -")
]
Accelerator = Annotated[
    str, _rule(r"NVIDIA_[A-Z0-9_]+", "a type of GPU, such as NVIDIA_L4 or NVIDIA_TESLA_T4")
]
Dataset = Annotated[str, _rule(rf"{PROJECT_PATTERN}\.\w+", "a dataset, written PROJECT.DATASET")]


class Machine(Section):
    cpus: int = Field(4, gt=0, le=96)
    memory_gb: int = Field(16, gt=0, le=624)
    # One of them, since training uses no more.
    accelerator: Accelerator | None = None


class Dataflow(Section):
    machine_type: str = "e2-standard-4"
    max_workers: int = Field(10, gt=0)
    subnetwork: str | None = None
    public_ips: bool = True


class Endpoint(Section):
    machine_type: str = "n1-standard-2"
    min_replicas: int = Field(1, gt=0)
    max_replicas: int = Field(1, gt=0)

    @model_validator(mode="after")
    def _check_replicas(self) -> "Endpoint":
        if self.min_replicas > self.max_replicas:
            raise ValueError("min_replicas is over max_replicas. Raise max_replicas")
        return self


class Cloud(Section):
    project: Project | None = None
    region: Region | None = None
    pipeline_root: Folder | None = None
    image: Image | None = None
    service_account: Account | None = None
    labels: dict[LabelKey, LabelValue] = Field({}, max_length=MAX_LABELS)
    # The most that one read of BigQuery may scan.
    max_gb_billed: float = Field(100, gt=0, allow_inf_nan=False)
    # Holds query results for a day. Without it BigQuery limits a result to 10 GB, compressed.
    bigquery_dataset: Dataset | None = None
    # Where the Beam steps of a Vertex run do their work.
    beam: Literal["container", "dataflow"] = "container"
    # By step name.
    machines: dict[str, Machine] = {}
    dataflow: Dataflow = Field(default_factory=Dataflow)
    endpoint: Endpoint = Field(default_factory=Endpoint)

    @property
    def pins_image(self) -> bool:
        """A tag can move to other code; a digest cannot."""
        return "@sha256:" in (self.image or "")

    def required(self, key: str) -> str:
        value: str | None = getattr(self, key)
        if value is None:
            raise InputError(
                f"cloud.{key} is not set. Add it to the task file, or give --set cloud.{key}=..."
            )
        return value
