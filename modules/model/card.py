"""What a model says about itself, stored inside its SavedModel folder."""

import functools
import keyword
import re
import unicodedata
import uuid
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel

from modules.model.target import Target
from modules.task import PROBABILITIES, PROBABILITY, Task
from modules.task.inputs import Inputs, Survey
from modules.task.label import LOWER, UPPER

CARD_FILE = "assets.extra/card.json"
CARD_SECTIONS = ("name", "source", "key", "label", "features")
DEFAULT_SIGNATURE = "serving_default"
EXAMPLES_SIGNATURE = "serving_examples"
# Where the data is: no caller's business.
_LOCATIONS = {"data", "eval_data", "sample", "tables", "bigquery_table", "bigquery_filter"}


class ModelCard(BaseModel, frozen=True):
    format: Literal[1] = 1
    model_id: str
    # CARD_SECTIONS of the task, as JSON, without the data's location.
    settings: str
    target: Target
    # The name in the signatures of each input and output.
    tensor_names: dict[str, str]
    # A request of typical values.
    example: dict[str, Any]
    inputs: Inputs = Inputs()
    # What an explanation compares a row with: see `Survey`.
    background: dict[str, list[Any]] = {}

    @classmethod
    def of(cls, task: Task, target: Target, survey: Survey) -> "ModelCard":
        names = tensor_names([*task.features.kinds, task.key.column, task.label.output])
        # The key and the output sit beside these, so neither may be given one of their names.
        for name in (task.key.column, task.label.output):
            if names[name] != name and names[name] in (PROBABILITY, PROBABILITIES, LOWER, UPPER):
                names[name] += "__"
        return cls(
            model_id=uuid.uuid4().hex,
            settings=task.model_dump_json(
                include=set(CARD_SECTIONS), exclude={"source": _LOCATIONS}
            ),
            target=target,
            tensor_names=names,
            example=survey.typical,
            inputs=survey.inputs,
            background=survey.background,
        )

    @functools.cached_property
    def task(self) -> Task:
        return Task.from_sections(self.settings)


def tensor_names(names: Iterable[str]) -> dict[str, str]:
    """TensorFlow takes only ASCII identifiers that are no keywords and differ by more than case."""
    chosen: dict[str, str] = {}
    taken = {"self"}
    for name in sorted(set(names), key=lambda name: (not name.isidentifier(), name)):
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        safe = re.sub(r"\W+", "_", letters)
        safe = safe if safe[:1].isalpha() else f"x_{safe}"
        while safe.lower() in taken or keyword.iskeyword(safe):
            safe += "_"
        taken.add(safe.lower())
        chosen[name] = safe
    return chosen
