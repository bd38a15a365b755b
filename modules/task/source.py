"""The `[source]` section: where rows come from and how they are spelt."""

import io
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from modules.task.section import Kind, Section

EVERY_COLUMN = "*"


class SourceSection(Section):
    format: Literal["table", "sdf"] = "table"
    data: str | None = None
    eval_data: str | None = None
    # The bundled sample of a built-in task, read when `data` is not given.
    sample: str | None = None
    # BigQuery SQL over `table`, which is bound to the data.
    query: str | None = None
    table: str = "data"
    # Further tables that the query joins, as name = location.
    tables: dict[str, str] = {}
    # The BigQuery table behind `table` in the cloud, and a condition that only it can answer.
    bigquery_table: str | None = None
    bigquery_filter: str | None = None
    # Train on this many of the latest files or partitions.
    window: int | None = Field(None, gt=0)
    limit: int | None = Field(None, gt=0)
    max_rejected_share: float = Field(0.01, ge=0, le=1)
    # Kinds of the columns that are neither features nor the label, and of a query's inputs.
    types: dict[str, Kind] = {}
    encoding: str = "utf-8"
    # Other headers under which a column may appear.
    aliases: dict[str, list[str]] = {}
    # The columns of files that have no header.
    column_order: list[str] = []
    # A column of SMILES. Features named like `TotalC` are then counted from it.
    smiles: str | None = None
    # The worksheet of an Excel workbook. Default: the only one that holds anything.
    sheet: str | None = None
    # Further values that mean a missing one: a list for all columns, or a list for each.
    nulls: list[str] | dict[str, list[str]] = []
    # For each column, values and what to read in their place.
    replace: dict[str, dict[str, str]] = {}
    # For each column of numbers, the unit that its values may carry.
    units: dict[str, Annotated[str, Field(pattern=r"^[^\\]+$")]] = {}
    # Default for these three: what each file shows. A file that leaves it open is refused.
    separator: str | None = Field(None, pattern=r"^[\t -!#-~]$")
    decimal: Literal[".", ","] | None = None
    date_order: Literal["day-first", "month-first"] | None = None

    def nulls_of(self, column: str) -> tuple[str, ...]:
        if isinstance(self.nulls, list):
            return tuple(self.nulls)
        return (*self.nulls.get(EVERY_COLUMN, ()), *self.nulls.get(column, ()))

    @property
    def named_columns(self) -> dict[str, str]:
        """The columns that have a rule of their own, each with the setting that names it."""
        nulls = self.nulls if isinstance(self.nulls, dict) else {}
        rules: dict[str, dict[str, Any]] = {
            "nulls": nulls,
            "replace": self.replace,
            "units": self.units,
        }
        return {name: key for key in rules for name in rules[key] if name != EVERY_COLUMN}

    @field_validator("nulls", mode="before")
    @classmethod
    def _check_nulls(cls, nulls: Any) -> Any:
        def spelt(values: Any) -> list[str]:
            if isinstance(values, list) and all(type(v) in (str, int, float) for v in values):
                return [str(value) for value in values]
            raise ValueError('write a list, such as ["-999"], or one for each column: {x = [-999]}')

        if isinstance(nulls, dict):
            return {column: spelt(values) for column, values in nulls.items()}
        return spelt(nulls)

    @field_validator("replace")
    @classmethod
    def _check_replace(cls, replace: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        # A value may pass twice, into a query and out of it, and must end the same.
        for column, values in replace.items():
            for new in values.values():
                if values.get(new, new) != new:
                    raise ValueError(f"'{new}' of '{column}' is a replacement and is replaced too")
        return replace

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError(f"'{name}' is not an encoding, such as cp1252 or utf-16") from None
        return name
