"""The sections that shape the preprocessing, the model and its training."""

from typing import Literal

from pydantic import Field, PositiveInt

from modules.task.section import Section


class TransformSection(Section):
    # Also write the transformed examples as JSON Lines, for debugging.
    write_text: bool = False
    # Also write them as TFRecords of tf.Examples, for a program that reads the artifact itself.
    write_tfrecord: bool = False
    # "tutorial" is Spark's recipe: counts of the words between spaces, in a linear model.
    text: Literal["terms", "tutorial"] = "terms"


class ModelSection(Section):
    # Default: both, blended. With `train.max_steps` or the task's own model, the network alone.
    families: list[Literal["network", "trees"]] | None = Field(None, min_length=1)
    hidden_units: list[PositiveInt] = [128, 64]
    embedding_width: int = Field(8, gt=0)
    # Default: 0.1 for a small table, and none for a large one.
    dropout: float | None = Field(None, ge=0, lt=1)
    # How many deep networks are averaged. Default: 8 for a small table, down to 1 for a large one.
    members: int | None = Field(None, gt=0, le=64)
    # The most trees in each of the two boosted models.
    trees: int = Field(400, gt=0, le=5000)
    # The defaults of these three follow the size of the data.
    leaves: int | None = Field(None, ge=2, le=31)
    leaf_rows: int | None = Field(None, gt=0)
    tree_rate: float | None = Field(None, gt=0, le=0.3)
    # The share of the columns that each split chooses from.
    column_share: float = Field(0.5, gt=0, le=1)


class Train(Section):
    # Exactly this many steps. Default: until the validation loss stops falling.
    max_steps: int | None = Field(None, ge=0)
    # Default: follows the size of the data.
    batch_size: int | None = Field(None, gt=0)
    learning_rate: float = Field(0.008, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    seed: int = 0
    # The network starts from the served model's weights.
    warm_start: bool = False
