"""What every section of a task file has in common."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Kind = Literal["number", "category", "boolean", "date", "timestamp", "text", "categories", "vector"]
# A set of categories, and a list of numbers of one length.
LIST_KINDS: tuple[Kind, ...] = ("categories", "vector")

# In lower case. The readers and the exported graph both follow these.
TRUE_WORDS = ("true", "t", "yes", "y", "on", "1")
FALSE_WORDS = ("false", "f", "no", "n", "off", "0")
MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
SHORT_MONTH_NAMES = [name[:3] for name in MONTH_NAMES]


class Section(BaseModel):
    # Strict, so that `steps = true` is an error and not one step.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)
