"""`tfxpress doctor`: checks the install and, for a task with a project, Google Cloud."""

import argparse
import functools
import importlib
import importlib.metadata
import platform
from collections.abc import Callable, Mapping

from modules.errors import InputError, TfxpressError
from modules.task import Task
from runners.commands import cloud_options, options
from runners.console.terminal import Terminal
from tfxpress.calling import task_of
from tfxpress.process import fast_imports

# Importing each loads its native code, which is where an install usually breaks.
_LIBRARIES = {
    "tensorflow": "tensorflow",
    "keras": "keras",
    "apache-beam": "apache_beam",
    "ml-metadata": "ml_metadata",
    "tensorflow-data-validation": "tensorflow_data_validation",
    "tensorflow-transform": "tensorflow_transform",
    "tfx": "tfx.components",
    "kfp": "kfp.pipeline_spec.pipeline_spec_pb2",
    "duckdb": "duckdb",
    "rdkit": "rdkit.Chem",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser, default="natality")
    cloud_options.add_cloud_flags(parser)


def main(arguments: argparse.Namespace, terminal: Terminal) -> int:
    task = task_of(arguments.task, cloud_options.settings_from(arguments))
    terminal.quieten_libraries()
    terminal.say(f"Python {platform.python_version()} on {platform.platform()}")
    with fast_imports():
        imports = {name: functools.partial(_import, name) for name in _LIBRARIES}
        status = _report(imports, terminal)
    if not task.cloud.project:
        terminal.say("Google Cloud was not checked: give --project, or set cloud.project.")
        return status
    return status or _check_cloud(task, terminal)


def _check_cloud(task: Task, terminal: Terminal) -> int:
    from pipeline.vertex import checks

    return _report(checks.for_task(task), terminal)


def _report(checks: Mapping[str, Callable[[], str]], terminal: Terminal) -> int:
    """Goes on after a failure, so that one run shows all that is wrong."""
    status = 0
    for name, check in checks.items():
        try:
            terminal.say(f"ok      {name}: {check()}")
        except TfxpressError as error:
            terminal.say(f"FAILED  {name}: {error}")
            status = max(status, error.exit_status)
    return status


def _import(package: str) -> str:
    try:
        importlib.import_module(_LIBRARIES[package])
    except Exception as error:  # Mismatched libraries raise all kinds.
        remedy = (
            "This Linux is too old for TFX 1.21: install with Python 3.11."
            if "GLIBC" in str(error)
            else "Install tfxpress again, in an environment of its own."
        )
        raise InputError(f"{type(error).__name__}: {str(error)[:200]}. {remedy}") from None
    return importlib.metadata.version(package)
