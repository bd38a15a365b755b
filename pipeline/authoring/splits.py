"""How a drafted task splits its rows, so that no evaluation row is known from training."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.artifacts.sampled import Column, joint_codes
from components.sources.record_formats import column_format
from modules.task import Task
from modules.task.columns import Split
from pipeline.authoring.entities import Entity, recur_as_wholes
from pipeline.authoring.trial import Trial

# With fewer different rows than this, each of which recurs, a hash holds out whole patterns.
_FEW_PATTERNS = 1000
# With fewer groups than this, a hash may leave a part of the split with hardly any.
_FEW_GROUPS = 100
_SEEDS = 20


def choose_split(
    task: Task, trial: Trial, entity: Entity | None, has_key: bool
) -> tuple[Split, str]:
    """The section, and the words that follow "Rows are split"."""
    rows = trial.sample
    if entity:
        named = " and ".join(map(repr, entity.columns))
        return _balanced(task, Split(method="group", columns=entity.columns), rows), (
            f"in groups by {named}, as rows that share {'them' if entity.columns[1:] else 'it'} "
            "seem to describe one individual. The model is scored on individuals that it has not "
            "seen"
        )
    if (form := column_format(task.source)) and len(rows.column(form.field).unique()) >= 30:
        split = Split(method="group", columns=[form.field])
        return _balanced(task, split, rows), f"by {form.field!r}, so that its repeats stay together"
    *features, label = (Column.of(rows, *item).codes for item in task.learning_columns.items())
    inputs, patterns = (len(np.unique(joint_codes(c))) for c in (features, [*features, label]))
    # Rows of a few plain columns are alike by chance. Copies always have the same label too.
    labels_differ = patterns >= 1.1 * inputs
    are_few = patterns < min(_FEW_PATTERNS, rows.num_rows / 3)
    are_alike = are_few and (labels_differ or inputs < (20 if recur_as_wholes(features) else 50))
    key = task.key.column
    is_counter = has_key and _is_counter(rows.column(key), trial.rows_read)
    if has_key and not is_counter and (are_alike or patterns == rows.num_rows):
        return Split(), f"by a hash of the key, {key!r}"
    if are_alike:
        return Split(method="position"), (
            f"by row number: with only {patterns:,} different rows, a hash of their values "
            "would keep whole patterns out of training"
        )
    why = "there is no key"
    if has_key:
        why = (
            f"another export may renumber {key!r}" if is_counter else "rows recur under other keys"
        )
    # With the label in the hash, training could get all of a pattern's rows of one class only.
    by_inputs = labels_differ and patterns < 0.8 * rows.num_rows and inputs >= 2 * _FEW_GROUPS
    split = Split(columns=list(task.features.kinds if by_inputs else task.learning_columns))
    reason = f"by a hash of each row's values, as {why}; equal rows stay together"
    return _balanced(task, split, rows), reason


def _is_counter(keys: pa.Array, rows: int) -> bool:
    """Such as 1, 2, 3 or r001, r002, r003, perhaps with gaps."""
    parts = pc.extract_regex(keys.drop_null().cast(pa.string()), r"^(?P<stem>\D*)(?P<n>\d{1,18})$")
    if not len(parts) or parts.null_count:
        return False
    return bool(np.ptp(parts.field("n").cast(pa.int64()).to_numpy()) <= 100 * rows)


def _balanced(task: Task, split: Split, rows: pa.RecordBatch) -> Split:
    """With the seed that gives each part nearest its share of the rows."""
    kinds = task.training_columns
    codes = [Column.of(rows, name, kinds.get(name, "category")).codes for name in split.columns]
    if len(np.unique(joint_codes(codes))) >= min(_FEW_GROUPS, rows.num_rows / 2):
        return split
    from components.artifacts.splitting import assign  # It loads TensorFlow.

    def imbalance(option: Split) -> float:
        parts = assign(task.model_copy(update={"split": option}), rows)
        shares = parts["eval"].mean(), parts["validation"].mean()
        wanted = split.eval_share, (1 - split.eval_share) * split.validation_share
        return float(np.abs(np.log((np.array(shares) + 1e-6) / wanted)).sum())

    return min((split.model_copy(update={"seed": seed}) for seed in range(_SEEDS)), key=imbalance)
