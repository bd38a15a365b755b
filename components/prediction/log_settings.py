"""Where the prediction log is kept, and how much of it."""

import math
from dataclasses import dataclass

from modules.errors import InputError


@dataclass(frozen=True)
class LogSettings:
    folder: str
    sample: float = 1.0
    days: float = 30

    def __post_init__(self) -> None:
        if not 0 < self.sample <= 1:
            raise InputError(f"--log-sample {self.sample:g}: give a share above 0, and at most 1.")
        if not 0 < self.days < math.inf:
            raise InputError(f"--log-days {self.days:g}: give a number of days above 0.")
