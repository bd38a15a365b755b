"""The `[cloud]` settings as Beam's options for Dataflow."""

import argparse
import importlib.metadata
import posixpath
import sys
from collections.abc import Sequence

from components.cloud.vertex import labels
from modules.errors import InputError
from modules.task import Task

DATAFLOW = "--runner=DataflowRunner"
# The image is several gigabytes, and Dataflow's default disk is 25 GB.
_DISK_GB = 50
# Python's and Beam's versions in the Dockerfile.
IMAGE_VERSIONS = ("3.12", "2.79.0")


def names_dataflow(flags: Sequence[str]) -> bool:
    return (_values(flags).runner or "").lower().removesuffix("runner").endswith("dataflow")


def beam_flags(task: Task, given: Sequence[str], starts_here: bool = True) -> list[str]:
    """Flags that name Dataflow are completed from the settings. Those given win."""
    if not names_dataflow(given):
        return list(given)
    cloud, values = task.cloud, _values(given)
    if starts_here and not values.sdk_container_image:
        _require_versions_of_image()
    # No job name: each step starts jobs of its own, and two cannot share a name.
    options = {
        "project": values.project or cloud.required("project"),
        "region": values.region or cloud.required("region"),
        # Without one, Beam creates a bucket.
        "temp_location": values.temp_location
        or posixpath.join(cloud.required("pipeline_root"), task.name, "dataflow"),
        "sdk_container_image": values.sdk_container_image or cloud.required("image"),
        "sdk_location": "container",
        "service_account_email": cloud.service_account,
        "machine_type": cloud.dataflow.machine_type,
        "max_num_workers": cloud.dataflow.max_workers,
        "disk_size_gb": _DISK_GB,
        "subnetwork": cloud.dataflow.subnetwork,
    }
    return [
        *(f"--{name}={value}" for name, value in options.items() if value is not None),
        *(f"--label={key}={value}" for key, value in labels(task).items()),
        *([] if cloud.dataflow.public_ips else ["--no_use_public_ips"]),
        *given,
    ]


def _require_versions_of_image() -> None:
    """Workers cannot load a job that other versions made, and a streaming job retries for ever."""
    here = ("{}.{}".format(*sys.version_info), importlib.metadata.version("apache-beam"))
    if here != IMAGE_VERSIONS:
        ours, theirs = ("Python {} and Beam {}".format(*pair) for pair in (here, IMAGE_VERSIONS))
        raise InputError(
            f"this is {ours}, but Dataflow's workers would run the image's {theirs}. Install "
            f"tfxpress with Python {IMAGE_VERSIONS[0]}, or name an image that has your versions "
            "with --sdk_container_image."
        )


def _values(flags: Sequence[str]) -> argparse.Namespace:
    """Not Beam's own parser, which is slow to import and looks up a default region."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("runner", "project", "region", "temp_location", "sdk_container_image"):
        parser.add_argument(f"--{name}")
    return parser.parse_known_args(flags)[0]
