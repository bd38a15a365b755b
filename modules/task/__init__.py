"""The task: one typed, immutable description that every step derives from.

Nothing here imports TensorFlow, so settings are checked in a fraction of a second.
"""

import itertools
import json
from typing import Any, Literal

from pydantic import Field, TypeAdapter, model_validator

from modules.errors import suggestion
from modules.task.checks import REGRESSION_METRICS, Drift, Evaluation, Gate
from modules.task.cloud import Cloud
from modules.task.code import UserCode
from modules.task.columns import Features, Key, Split
from modules.task.label import LOWER, UPPER, Label
from modules.task.learning import ModelSection, Train, TransformSection
from modules.task.section import Kind, Section
from modules.task.source import SourceSection
from modules.task.tune import Tune

PROBABILITY = "probability"
PROBABILITIES = "probabilities"
MODEL_VERSION = "model_version"
MAX_COLUMNS = 2000


class Task(Section):
    format: Literal[1] = 1
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$")
    # A path in the task file; the loader replaces it with the code found there.
    module: UserCode | None = None
    schema_file: str | None = None
    source: SourceSection = Field(default_factory=SourceSection)
    key: Key = Field(default_factory=Key)
    label: Label
    features: Features
    split: Split = Field(default_factory=Split)
    transform: TransformSection = Field(default_factory=TransformSection)
    model: ModelSection = Field(default_factory=ModelSection)
    train: Train = Field(default_factory=Train)
    tune: Tune = Field(default_factory=Tune)
    evaluation: Evaluation = Field(default_factory=Evaluation)
    gate: Gate = Field(default_factory=Gate)
    drift: Drift = Field(default_factory=Drift)
    cloud: Cloud = Field(default_factory=Cloud)

    @property
    def learning_columns(self) -> dict[str, Kind]:
        """The features and the label."""
        return {**self.features.kinds, self.label.column: self.label.kind}

    @property
    def training_columns(self) -> dict[str, Kind]:
        """The columns that a training run reads and keeps."""
        split_kind: Kind = "timestamp" if self.split.method == "time" else "category"
        others: dict[str, Kind] = {
            **{name: "category" for names in self.evaluation.slices for name in names},
            **dict.fromkeys(self.split.columns, split_kind),
        }
        return {
            self.key.column: "category",
            **{name: self.source.types.get(name, kind) for name, kind in others.items()},
            **self.learning_columns,
            **({self.label.weight: "number"} if self.label.weight else {}),
        }

    @property
    def prediction_columns(self) -> dict[str, Kind]:
        """The columns that prediction reads."""
        carried = [self.key.column, *self.key.carry]
        return {**dict.fromkeys(carried, "category"), **self.features.kinds}

    def without_crosses(self) -> "Task":
        """For the cache key of a step that needs only the columns."""
        features = self.features.model_copy(update={"crosses": []})
        return self.model_copy(update={"features": features})

    def with_source(self, **changes: object) -> "Task":
        return self.model_copy(update={"source": self.source.model_copy(update=changes)})

    def only(self, *sections: str) -> str:
        """Some sections as JSON, which is both a step's settings and part of its cache key."""
        return self.model_dump_json(include=set(sections))

    @staticmethod
    def from_sections(text: str) -> "PartialTask":
        """The inverse of `only`."""
        return PartialTask.of(json.loads(text))

    @model_validator(mode="after")
    def _check_roles(self) -> "Task":
        features = self.features.kinds
        for role, name in (("label", self.label.column), ("key", self.key.column)):
            if name in features:
                raise ValueError(f"'{name}' is both the {role} and a feature. Remove the feature")
        if features.get(self.label.weight or "", "number") != "number":
            raise ValueError(f"the weight '{self.label.weight}' must be a number")
        if self.key.column == self.label.column:
            raise ValueError(f"'{self.key.column}' is both key and label. Set another key.column")
        fields = [self.key.column, *self.key.carry, self.label.output, MODEL_VERSION]
        fields += [PROBABILITY, PROBABILITIES] if self.label.type == "class" else []
        fields += [LOWER, UPPER] if self.label.interval else []
        if repeated := next((name for name in fields if fields.count(name) > 1), None):
            raise ValueError(
                f"a prediction would have two fields named '{repeated}'. Change label.output,"
                " key.column or key.carry"
            )
        spellings = {name.casefold(): name for name in (self.key.column, *self.learning_columns)}
        for name in (*self.split.columns, *itertools.chain(*self.evaluation.slices)):
            if name not in features and spellings.get(name.casefold(), name) != name:
                raise ValueError(f"write '{name}' as '{spellings[name.casefold()]}' everywhere")
        known = {**self.training_columns, **self.prediction_columns, **self.source.types}
        for name, key in self.source.named_columns.items():
            # A query reads columns that the task does not name.
            if name not in known and not self.source.query:
                raise ValueError(
                    f"source.{key} names '{name}', which is no column of the task. "
                    + suggestion(name, known)
                )
        if len(features) > MAX_COLUMNS:
            raise ValueError(f"{len(features):,} features are over the limit of {MAX_COLUMNS:,}")
        for metric in (*self.gate.at_least, *self.gate.at_most):
            if (metric in REGRESSION_METRICS) != (self.label.type == "number"):
                raise ValueError(
                    f"the gate's metric '{metric}' does not apply to a {self.label.type} label"
                )
        return self


class PartialTask(Task):
    """The sections that a step or a model declares. Reading another is a fault in our code:
    the step's cache key would not cover it."""

    @classmethod
    def of(cls, sections: dict[str, Any]) -> "PartialTask":
        given = {
            name: TypeAdapter(Task.model_fields[name].rebuild_annotation()).validate_python(value)
            for name, value in sections.items()
        }
        task = cls.model_construct(**given)
        object.__setattr__(task, "__dict__", given)
        return task

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"'{name}' is not among the sections given: {list(self.__dict__)}")
