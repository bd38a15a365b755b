"""A table's chunks, answered one by one and judged together."""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel

from components.artifacts import input_check
from components.prediction.keys import fallback_keys
from components.prediction.version import ModelVersion
from components.sources.base import ROW_NUMBER, Chunk, Reject
from modules.errors import InputError

_REJECTS_SHOWN = 5


class Account(BaseModel, frozen=True):
    """What became of some rows, and what they were like. Accounts add up."""

    predicted: int = 0
    rejected: int = 0
    # Each after the id of its chunk.
    first_rejects: list[tuple[str, Reject]] = []
    tally: input_check.Tally = {}

    @classmethod
    def total(cls, accounts: Iterable["Account"]) -> "Account":
        parts = list(accounts)
        rejects = [reject for part in parts for reject in part.first_rejects]
        return cls(
            predicted=sum(part.predicted for part in parts),
            rejected=sum(part.rejected for part in parts),
            first_rejects=sorted(rejects, key=lambda pair: pair[0])[:_REJECTS_SHOWN],
            tally=input_check.merge(part.tally for part in parts),
        )

    @property
    def shown_rejects(self) -> list[str]:
        return [f"{one.file}, {one.position}: {one.reason}" for _, one in self.first_rejects]

    def require_usable(self, model: ModelVersion, origin: str) -> None:
        """The limits that stop training. A share is rounded up, since a batch may be a few rows."""
        read, share = self.predicted + self.rejected, model.task.source.max_rejected_share
        first = "".join(f"  {reject}\n" for reject in self.shown_rejects)
        if self.rejected and not self.predicted:
            raise InputError(f"every row was rejected:\n{first}Correct them.")
        if self.rejected > math.ceil(share * read):
            raise InputError(
                f"{self.rejected:,} of {read:,} rows were rejected, over the limit of"
                f" {share * 100:g}%:\n{first}Correct them, or predict the others with"
                " --set source.max_rejected_share=1."
            )
        model.input_check.require(self.tally, origin)


@dataclasses.dataclass(frozen=True)
class Answered:
    # Its rows are results, and its rejects include the rows that the model failed on.
    chunk: Chunk
    account: Account
    # The number, in its file, of the row behind each result.
    numbers: np.ndarray


def answer_chunk(chunk: Chunk, model: ModelVersion, location: str) -> Answered:
    results, failures, _ = model.answer(chunk.rows, fallback_keys(chunk, location))
    numbers = chunk.rows.column(ROW_NUMBER).to_numpy()
    failed = [
        Reject(chunk.file, f"row {numbers[index]}", reason)
        for index, reason in sorted(failures.items())
    ]
    rejects = [*chunk.rejects, *failed]
    account = Account(
        predicted=results.num_rows,
        rejected=len(rejects),
        first_rejects=[(chunk.id, reject) for reject in rejects[:_REJECTS_SHOWN]],
        tally=model.input_check.tally(chunk.rows),
    )
    answered = dataclasses.replace(chunk, rows=results, rejects=rejects)
    return Answered(answered, account, np.delete(numbers, list(failures)))
