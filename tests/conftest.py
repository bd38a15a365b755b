import json
import os

# Google's clients would otherwise probe a metadata address for credentials.
os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import pytest
from hypothesis import settings

from runners.cli import run_command
from tests.support.runs import Run, run_task, shared_by_workers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """`trained(name)` is the suite's one run of a built-in task, or of `own`. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    return lambda name: shared_by_workers(base / f"trained-{name}", name, run_task)


@pytest.fixture
def run(capfd):
    """`tfxpress run` in this process, which spares importing TFX again."""

    def run(task, work_dir, *arguments):
        capfd.readouterr()
        status = run_command(
            ["run", *map(str, [task, "--work-dir", work_dir, "--json", *arguments])]
        )
        output, messages = capfd.readouterr()
        assert "Traceback" not in messages
        return Run(status, json.loads(output) if output else {}, messages)

    return run
