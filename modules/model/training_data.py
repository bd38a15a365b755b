"""The transformed examples, as training and model building see them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from modules.blueprint import Sample
from modules.model.rows import Rows
from modules.model.spool import Spool
from modules.model.target import Target

SAMPLE_ROWS = 100_000
_SAMPLE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class TrainingData:
    fit: Spool
    # All of the validation part, or a fair sample of a large one.
    validation: Rows
    # Reads the fit and validation parts together.
    everything: Callable[[], Spool]
    # In the fit part. `fit` holds fewer if a fixed number of steps needs fewer.
    rows: int
    # What `Rows.places` hold.
    places: Literal["groups", "times"] | None = None

    @classmethod
    def in_memory(
        cls, fit: Rows, validation: Rows, places: Literal["groups", "times"] | None = None
    ) -> "TrainingData":
        return cls(
            Spool([fit], 0), validation, lambda: Spool([fit, validation], 0), fit.size, places
        )

    def rewound(self, seed: int) -> "TrainingData":
        """Gives the same batches however many were drawn before, as by a Tuner's other trials."""
        self.fit.reseed(seed)
        return self

    def sample_rows(self) -> Rows:
        rows = self.fit.first
        return rows.part(0, min(SAMPLE_ROWS, rows.rows_within(_SAMPLE_BYTES)))


def sample_of(data: TrainingData, target: Target) -> Sample:
    rows = data.sample_rows()
    labels = rows.labels.numpy()
    if not target.classes:
        labels = ((labels - target.baseline) / target.deviation).astype(np.float32)
    return Sample(rows.features, labels)
