"""What a model says about itself, stored inside its SavedModel folder."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel

from modules.model.target import Target
from modules.task import Task

CARD_FILE = "assets.extra/card.json"
CARD_SECTIONS = ("name", "source", "key", "label", "features")
DEFAULT_SIGNATURE = "serving_default"
EXAMPLES_SIGNATURE = "serving_examples"


class ModelCard(BaseModel, frozen=True):
    format: Literal[1] = 1
    model_id: str
    # CARD_SECTIONS of the task, as JSON.
    settings: str
    target: Target
    # The name in the signatures of each input and output.
    tensor_names: dict[str, str]
    # A request of typical values.
    example: dict[str, Any]

    @functools.cached_property
    def task(self) -> Task:
        return Task.from_sections(self.settings)


def tensor_names(names: Iterable[str]) -> dict[str, str]:
    """TensorFlow takes only ASCII identifiers that differ by more than case. Those are kept."""
    chosen: dict[str, str] = {}
    taken = {"self"}
    for name in sorted(set(names), key=lambda name: (not name.isidentifier(), name)):
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        safe = re.sub(r"\W+", "_", letters)
        safe = safe if safe[:1].isalpha() else f"x_{safe}"
        while safe.lower() in taken:
            safe += "_"
        taken.add(safe.lower())
        chosen[name] = safe
    return chosen
