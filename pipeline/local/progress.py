"""How far a run has got."""

from dataclasses import dataclass


@dataclass
class StepRun:
    name: str
    seconds: float = 0.0
    cached: bool = True
    finished: bool = False
    # What the step's name does not tell, such as that no BigQuery was involved.
    remark: str = ""

    @property
    def line(self) -> str:
        result = "cached" if self.cached else f"{self.seconds:.1f} s"
        return f"  {self.name:<20}{result:>8}" + (f"  ({self.remark})" if self.remark else "")
