"""The sections that say what each column is for."""

from typing import Literal

from pydantic import Field, model_validator

from modules.errors import suggestion
from modules.task.section import Kind, Section


class Key(Section):
    column: str = "key"
    # Further columns that batch predictions repeat, such as a name.
    carry: list[str] = []


class Features(Section):
    columns: dict[str, Kind] = Field(min_length=1)
    # Named groups of further columns, of which `set` picks one.
    sets: dict[str, dict[str, Kind]] = {}
    set: str | None = None
    crosses: list[list[str]] = []

    @property
    def kinds(self) -> dict[str, Kind]:
        """Every input of the model."""
        return {**self.columns, **self.sets.get(self.set or "", {})}

    @model_validator(mode="after")
    def _check_names(self) -> "Features":
        if self.set is not None and self.set not in self.sets:
            raise ValueError(f"there is no set '{self.set}'. {suggestion(self.set, self.sets)}")
        for name in (name for cross in self.crosses for name in cross):
            if name not in self.kinds:
                raise ValueError(
                    f"the crossed column '{name}' is not a feature. {suggestion(name, self.kinds)}"
                )
        return self


class Split(Section):
    method: Literal["hash", "group", "time", "position"] = "hash"
    # Hashed, grouped by, or ordered by. Default: the key, or all values of a row without one.
    columns: list[str] = []
    eval_share: float = Field(0.2, gt=0, lt=1)
    # The part of the training split that decides when to stop training.
    validation_share: float = Field(0.1, gt=0, lt=1)
    # For a time split, the first moment that is evaluated. Default: follows from `eval_share`.
    cutoff: str | float | None = None
    # Picks another, equally stable, hash split.
    seed: int = 0

    @model_validator(mode="after")
    def _check_columns(self) -> "Split":
        if self.method == "group" and not self.columns:
            raise ValueError("a group split needs 'columns', such as columns = [\"customer\"]")
        if self.method == "time" and len(self.columns) != 1:
            raise ValueError('a time split needs one column, such as columns = ["date"]')
        return self
