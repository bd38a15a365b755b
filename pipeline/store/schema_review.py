"""The reviewed schema's file, and the changes that the latest run's data asks of it."""

from pathlib import Path

from components.artifacts import schema
from components.artifacts.data_check import DataCheck
from components.base.locations import whole_file
from modules.errors import InputError
from pipeline.store import lineage
from pipeline.store.workdir import METADATA, WorkDir

_HEADING = """\
# What valid data looks like for this task. Review it, and keep it with the task file.
# A run whose data breaks it stops before training; `tfxpress schema` shows and accepts changes.
"""


def read(file: Path) -> str:
    """Checked text, or nothing if there is no schema yet."""
    text = file.read_text(encoding="utf-8-sig") if file.is_file() else ""
    return schema.to_text(schema.parse(text, str(file)))


def write(file: Path, text: str) -> None:
    with whole_file(file) as partial:
        partial.write_text(_HEADING + text, encoding="utf-8")


def pending_change(file: Path, work_dir: WorkDir) -> tuple[str, str]:
    """The schema now, and with the proposed rules for columns that are new or at fault."""
    before, outputs = read(file), {}
    if (work_dir.root / METADATA).exists():
        with work_dir.entered():
            outputs = lineage.latest_outputs()
            if "anomalies" in outputs:
                proposed = schema.read_proposed(outputs["schema"].uri)
                at_fault = set(DataCheck.of(outputs["anomalies"].uri).anomalies)
                return before, schema.to_text(
                    schema.amend(schema.parse(before), proposed, at_fault)
                )
    if not before:
        raise InputError(f"{file} does not exist yet. The first `tfxpress run` writes it.")
    return before, before
