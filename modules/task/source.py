"""The `[source]` section: where rows come from and how they are spelt."""

import io
from typing import Literal

from pydantic import Field, field_validator

from modules.task.section import Kind, Section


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
    limit: int | None = Field(None, gt=0)
    max_rejected_share: float = Field(0.01, ge=0, le=1)
    # Kinds of the columns that are neither features nor the label, and of a query's inputs.
    types: dict[str, Kind] = {}
    encoding: str = "utf-8"
    # Other headers under which a column may appear.
    aliases: dict[str, list[str]] = {}
    # The columns of files that have no header.
    column_order: list[str] = []
    # Further spellings of a missing value, in any column.
    nulls: list[str] = []
    # Default for these three: what each file shows. A file that leaves it open is refused.
    separator: str | None = Field(None, pattern=r"^[\t -!#-~]$")
    decimal: Literal[".", ","] | None = None
    date_order: Literal["day-first", "month-first"] | None = None

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError(f"'{name}' is not an encoding, such as cp1252 or utf-16") from None
        return name
