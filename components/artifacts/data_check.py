"""Whether the data may be trained on: ExampleValidator's finding."""

from collections.abc import Sequence

from pydantic import BaseModel

from components.artifacts.drift import ColumnDrift
from components.base import storage

_CHECK_FILE = "check.json"
_FAULTS_SHOWN = 10


class DataCheck(BaseModel, frozen=True):
    # The broken rule of each column at fault.
    anomalies: dict[str, str]
    drift: list[ColumnDrift]
    # Features that may give the label away. Only the user knows, so they stop nothing.
    leaks: list[str] = []

    @classmethod
    def of(cls, anomalies_uri: str) -> "DataCheck":
        return cls.model_validate_json(storage.read_bytes(storage.join(anomalies_uri, _CHECK_FILE)))

    def write(self, anomalies_uri: str) -> None:
        path = storage.join(anomalies_uri, _CHECK_FILE)
        storage.write_bytes(path, self.model_dump_json().encode())

    @property
    def passed(self) -> bool:
        return not self.anomalies and not self._stopping

    def refusal(self, task: str = "TASK") -> str:
        if self.anomalies:
            heading = "The data breaks the reviewed schema"
            faults = [f"{column}: {rule}" for column, rule in self.anomalies.items()]
            # A period's drift says where to look.
            located = [found for found in self._stopping if found.period]
        else:
            heading = "The data has drifted past drift.threshold"
            faults, located = [], self._stopping
        faults += [f"{found.column}: {found.description}." for found in located]
        return f"{heading}:\n{listed(faults)}\n{self.remedy(task)}"

    def remedy(self, task: str = "TASK") -> str:
        periods = sorted({found.period for found in self._stopping if found.period})
        correct = (
            f"Correct or remove {' and '.join(periods[:3])}" if periods else "Correct the data"
        )
        if self.anomalies:
            return f"{correct} or, if the data is right, accept it: tfxpress schema {task}"
        return (
            f"{correct} or, if the data is right, list the columns in drift.ignore, or lift the"
            " check for this run with --set drift.threshold=1."
        )

    @property
    def _stopping(self) -> list[ColumnDrift]:
        return [found for found in self.drift if found.stops_run]


def listed(faults: Sequence[str]) -> str:
    more = [f"and {len(faults) - _FAULTS_SHOWN} more."] * (len(faults) > _FAULTS_SHOWN)
    return "\n".join(f"  {fault}" for fault in [*faults[:_FAULTS_SHOWN], *more])
