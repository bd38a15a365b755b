"""Whether the data may be trained on: ExampleValidator's finding."""

from pydantic import BaseModel

from components.artifacts.drift import ColumnDrift
from components.base import storage

_CHECK_FILE = "check.json"
_FAULTS_SHOWN = 10


class DataCheck(BaseModel, frozen=True):
    # The broken rule of each column at fault.
    anomalies: dict[str, str]
    drift: list[ColumnDrift]

    @classmethod
    def of(cls, anomalies_uri: str) -> "DataCheck":
        return cls.model_validate_json(storage.read_bytes(storage.join(anomalies_uri, _CHECK_FILE)))

    def write(self, anomalies_uri: str) -> None:
        path = storage.join(anomalies_uri, _CHECK_FILE)
        storage.write_bytes(path, self.model_dump_json().encode())

    @property
    def passed(self) -> bool:
        return not self.anomalies and not any(column.stops_run for column in self.drift)

    def refusal(self, task: str = "TASK") -> str:
        if self.anomalies:
            heading = "The data breaks the reviewed schema"
            faults = [f"{column}: {rule}" for column, rule in self.anomalies.items()]
        else:
            heading = "The data has drifted from that behind the served model, past drift.threshold"
            faults = [
                f"{column.column}: {column.measure} of {column.drift:.2f} beyond noise."
                for column in self.drift
                if column.stops_run
            ]
        if len(faults) > _FAULTS_SHOWN:
            faults[_FAULTS_SHOWN:] = [f"and {len(faults) - _FAULTS_SHOWN} more columns."]
        return "\n".join([f"{heading}:", *(f"  {fault}" for fault in faults), self.remedy(task)])

    def remedy(self, task: str = "TASK") -> str:
        if self.anomalies:
            return f"Correct the data or, if it is right, accept it: tfxpress schema {task}"
        return (
            "Correct the data or, if it is right, list the columns in drift.ignore, or lift the"
            " check for this run with --set drift.threshold=1."
        )
