"""What kind of model a label asks for."""

import re
from collections import Counter

import pyarrow as pa

from components.sources.table.profile import Profile, is_flat
from components.sources.values.canonical import class_keys
from components.sources.values.spellings import booleans, means_missing
from components.sources.values.units import TIME_UNITS
from modules.errors import InputError
from modules.task.label import MAX_CLASSES, Label
from modules.task.section import LIST_KINDS
from pipeline.authoring.roles import mixed_units

# Unlike `nan` and `null`, these can be real answers.
_POSSIBLE_CLASSES = ("NA", "None", "none", "-")
_MAX_NUMBERED_CLASSES = 10
# Below this share, a class seldom reaches a probability of one half.
_RARE = 0.2


def choose_label(name: str, profile: Profile, forced: str | None, origin: str) -> tuple[Label, str]:
    """The label's section, and the sentence that explains it."""
    kind = profile.kind
    if kind in LIST_KINDS or not is_flat(profile.stored):
        raise InputError(f"{origin}: the label '{name}' is not one value a row. Choose another.")
    numeric = kind in ("number", "integer")
    counts = _classes(profile, numeric or kind == "boolean")
    classes = sorted(counts)
    if len(classes) < 2:
        found = f"only the value {classes[0]!r}" if classes else "no values"
        raise InputError(f"{origin}: the label '{name}' has {found}. Choose a column that varies.")
    whole = all(re.fullmatch(r"-?\d+", value) for value in classes)
    few = (
        whole
        and not profile.unit
        and len(classes) <= min(_MAX_NUMBERED_CLASSES, profile.filled / 3)
    )
    if forced == "number" or (not forced and numeric and len(classes) > 2 and not few):
        unit = "seconds" if profile.unit in TIME_UNITS else profile.unit
        reason = "regression, since it holds numbers" + (f", in {unit}" if unit else "")
        return Label(column=name, type="number"), reason
    if not forced and (units := mixed_units(profile)):
        raise InputError(
            f"{origin}: the label '{name}' holds numbers in {units}. Convert them to one unit, "
            "or give --type class if they are names."
        )
    most = MAX_CLASSES if forced else min(MAX_CLASSES, max(10, profile.filled / 2))
    if len(classes) > most:
        odd = next(
            (value for value in classes if not re.fullmatch(r"[-+\d.,]+", value)), classes[0]
        )
        raise InputError(
            f"{origin}: the label '{name}' has {profile.distinct:,} different values, such as "
            f"{odd[:40]!r}: not numbers, and too many for classes. Choose another column, "
            "or leave only the number in each cell."
        )
    shown = ", ".join(map(repr, classes[:8])) + (", ..." if len(classes) > 8 else "")
    if len(classes) == 2:
        label, positive = _binary_label(name, counts)
        return label, f"binary classification of {shown}. {positive}"
    other = "; --type number makes it a regression" if numeric else ""
    label = Label(column=name, type="class", classes=classes)
    return label, f"classification into {len(classes)} classes: {shown}{other}"


def _binary_label(name: str, counts: Counter[str]) -> tuple[Label, str]:
    first, second = sorted(counts)
    pairs = ((first, second), (second, first))
    true = next((one for one, other in pairs if _affirms(one, other)), None)
    positive = true or min(second, first, key=counts.__getitem__)
    share = counts[positive] / counts.total()
    why = "means true" if true else "is the rarer"
    reason = f"The positive class is {positive!r}, which {why} ({100 * share:.3g}% of rows)"
    label = Label(column=name, type="class", classes=[first, second], positive=positive)
    if share >= _RARE:
        return label, reason
    reason += ". As it is rare, the threshold for predicting it is chosen for the best F1"
    return label.model_copy(update={"threshold": "f1"}), reason


def _affirms(one: str, other: str) -> bool:
    """Whether the values themselves say that the first is the true one."""
    truths = booleans(pa.array([one, other])).to_pylist()
    one, other = one.casefold(), other.casefold()
    return (
        truths == [True, False]
        or (one, other) in (("1", "-1"), ("positive", "negative"), ("pos", "neg"))
        or bool(re.fullmatch(rf"(not?|non)[-_ ]?{re.escape(one)}", other))
    )


def _classes(profile: Profile, has_placeholders: bool) -> Counter[str]:
    """The rows of each class, which goes by its most common spelling."""
    values = pa.array([value for value, _ in profile.counts.most_common()], pa.string())
    keys = booleans(values) if profile.kind == "boolean" else class_keys(values)
    spellings: dict[object, str] = {}
    counts: Counter[str] = Counter()
    columns = (values, keys, means_missing(values))
    for value, key, missing in zip(*(column.to_pylist() for column in columns), strict=True):
        if not missing or (value in _POSSIBLE_CLASSES and not has_placeholders):
            spelling = spellings.setdefault(key, key if re.fullmatch(r"-?\d+", str(key)) else value)
            counts[spelling] += profile.counts[value]
    return counts
