"""Features that give the label away.

What is made from the label matches it exactly, to the last rounded digit. An honest predictor,
however strong, has some noise or leaves room between the classes, and is only named.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special

from components.artifacts.sampled import Column
from modules.task import Task

SAMPLE_ROWS = 5000
_COPY = "is a copy of the label"
_MIN_ROWS = 20
# A pattern counts when chance would give it less often than this.
_CHANCE = 1e-7
_NEAR_PERFECT = {"class": 0.95, "number": 0.98}
_FEW_VALUES = 12
_MAX_PARTS = 24
# The input of a formula that someone is trying the pipeline on, as in y = 2x.
_VARIABLE = re.compile(r"(?i:[a-x]|feat|feature|input|var)_?\d*")


class Leak(NamedTuple):
    columns: tuple[str, ...]
    # Follows the columns' names in a sentence.
    reason: str
    # If not, it may be an honest predictor.
    certain: bool
    # The label follows from the feature by a rule. That may be the very thing to learn.
    is_rule: bool = False

    def __str__(self) -> str:
        return f"{' and '.join(map(repr, self.columns))} {self.reason}"


class _Finding(NamedTuple):
    reason: str
    certain: bool = True
    is_rule: bool = False


def find_leaks(task: Task, rows: pa.RecordBatch) -> list[Leak]:
    """Judged on up to SAMPLE_ROWS of these canonical rows. Copies come first."""
    rows = _sample(task, rows)
    label = Column.of(rows, task.label.column, task.label.kind)
    if rows.num_rows < _MIN_ROWS or len(label.counts) < 2:
        return []
    classes = [] if label.ordered else rows.column(label.name).unique().to_pylist()
    features = [Column.of(rows, name, kind) for name, kind in task.features.kinds.items()]
    findings = {
        feature.name: finding
        for feature in features
        if (finding := _judge(feature, label, classes))
    }
    others = [feature for feature in features if feature.name not in findings]
    # Where nothing else tells of the label, a rule is all that the table has to teach.
    drops_rules = any(finding.is_rule for finding in findings.values()) and any(
        _is_related(feature, label, 1e-3 / len(others)) for feature in others
    )
    leaks = [
        Leak((name,), reason, drops_rules if is_rule else certain, is_rule)
        for name, (reason, certain, is_rule) in findings.items()
    ]
    if (total := _label_as_number(label, classes)) is not None:
        known = {leak.columns[0] for leak in leaks if leak.certain}
        numbers = [f for f in features if f.ordered and f.name not in known]
        sums = list(_sums(numbers, total)) or list(_product(numbers, total))
        parts = {name for leak in sums for name in leak.columns}
        leaks = [leak for leak in leaks if leak.columns[0] not in parts] + sums
    return sorted(leaks, key=lambda leak: (not leak.certain, leak.reason != _COPY))


def _sample(task: Task, rows: pa.RecordBatch) -> pa.RecordBatch:
    """Labelled rows in random order. Common classes are thinned first."""
    label = Column.of(rows, task.label.column, task.label.kind)
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(label.present))
    if not label.ordered and len(chosen) > SAMPLE_ROWS:
        codes = label.codes[chosen]
        order = np.argsort(codes, kind="stable")
        place_in_class = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
        chosen = chosen[np.sort(order[np.argsort(place_in_class)[:SAMPLE_ROWS]])]
    return rows.take(pa.array(chosen[:SAMPLE_ROWS]))


def _judge(feature: Column, label: Column, classes: Sequence[str]) -> _Finding | None:
    if len(feature.counts) < 2:
        return None
    if finding := _filled_by_label(feature, label, classes):
        return finding
    share = feature.present.mean()
    if share < 1:
        feature, label = feature.take(feature.present), label.take(feature.present)
    if len(label.values) < _MIN_ROWS or min(len(label.counts), len(feature.counts)) < 2:
        return None
    order = np.argsort(feature.codes.astype(np.int16), kind="stable")
    score = 1 - label.unlikeness(order[:-1], order[1:])
    if finding := _made_from_label(feature, label, score) or _one_class(feature, label, classes):
        return finding
    if score > 0.5 and (finding := _rule(feature, label)):
        return finding
    if share > 0.5 and score >= _NEAR_PERFECT["class" if classes else "number"]:
        return _Finding("alone predicts the label almost perfectly", certain=False)
    return None


def _filled_by_label(feature: Column, label: Column, classes: Sequence[str]) -> _Finding | None:
    if feature.present.all():
        return None
    # An amount is often zero unless something happened.
    codes = label.codes if classes else (label.codes != label.counts.argmax()).astype(int)
    rows = np.bincount(codes)
    filled = np.bincount(codes[feature.present], minlength=len(rows))
    where = np.flatnonzero(filled)
    share = rows[where].sum() / rows.sum()
    if len(where) == 1 or np.all(filled[where] >= 0.95 * rows[where]):
        # The chance that the filled cells all miss the other rows.
        log_chance = _log_ways(rows[where].sum(), filled.sum()) - _log_ways(
            len(codes), filled.sum()
        )
        if share < 1 and log_chance < np.log(_CHANCE):
            if not classes:
                usual = label.values[label.codes == label.counts.argmax()][0]
                return _Finding(f"is filled only if the label is {'not ' * where[0]}{usual:g}")
            names = ", ".join(repr(classes[code]) for code in where[:5])
            return _Finding(f"is filled only for the class{'es' * (len(where) > 1)} {names}")
    return None


def _log_ways(rows: int, chosen: int) -> float:
    return float(special.gammaln(rows + 1) - special.gammaln(rows - chosen + 1))


def _made_from_label(feature: Column, label: Column, score: float) -> _Finding | None:
    if feature.ordered and label.ordered and score > 0.5:
        unusual = label.codes != label.counts.argmax()
        if np.mean((feature.values == label.values)[unusual]) >= 0.95:
            return _Finding(_COPY)
        if _is_rescaled(feature.values, label.values):
            is_input = bool(_VARIABLE.fullmatch(feature.name))
            return _Finding("is the label on another scale", is_rule=is_input)
    values = len(feature.counts)
    if values == len(label.counts) and _determines(feature, label):
        # Many amounts that each go with one code are more likely those of customers.
        is_short = values <= _FEW_VALUES or not label.ordered
        if is_short and len(label.codes) >= 2 * values and _rows_off_mode(label) >= 4:
            return _Finding("is the label under other names")
    if label.ordered and values <= len(label.counts) / 2 and _is_cut_from(feature, label):
        return _Finding("is the label cut into ranges")
    return None


def _one_class(feature: Column, label: Column, classes: Sequence[str]) -> _Finding | None:
    """A feature that has one value, such as 0 or `none`, in all classes but one."""
    for usual in np.argsort(-feature.counts)[:2] if classes else ():
        marked = feature.codes != usual
        found = label.values[marked]
        if len(found) < 10 or found.min() != found.max():
            continue
        name, rows = classes[int(found[0])], np.sum(label.values == found[0])
        if _log_ways(rows, len(found)) - _log_ways(len(marked), len(found)) > np.log(_CHANCE):
            continue
        # A flag may be a true sign of one class, unless it is named after it.
        is_named = bool(_words(feature.name) & (_words(name) | _words(label.name)))
        is_flag = len(feature.counts) <= 3
        if len(found) == rows and is_named if is_flag else len(found) >= rows / 2:
            return _Finding(f"has one value except in the class {name!r}")
    return None


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.casefold()))


def _rule(feature: Column, label: Column) -> _Finding | None:
    if _rows_off_mode(label) < 10 or not _determines(feature, label):
        return None
    if feature.ordered and _is_cut_from(label, feature):
        return _Finding("is what the label was cut from", is_rule=True)
    if not feature.ordered and len(feature.counts) <= min(_FEW_VALUES, len(label.codes) / 10):
        return _Finding("is the label in more detail", is_rule=True)
    return None


def _rows_off_mode(column: Column) -> int:
    return len(column.codes) - int(column.counts.max())


def _determines(cause: Column, effect: Column) -> bool:
    one_of_each = np.empty(len(cause.counts), int)
    one_of_each[cause.codes] = effect.codes
    return bool(np.array_equal(one_of_each[cause.codes], effect.codes))


def _is_cut_from(coarse: Column, fine: Column) -> bool:
    if _rows_off_mode(coarse) < 10 or not _determines(fine, coarse):
        return False
    values, first = np.unique(fine.values, return_index=True)
    is_cut, gaps = np.diff(coarse.codes[first]) != 0, np.diff(values)
    return bool(is_cut.sum() == len(coarse.counts) - 1) and _touch(gaps[~is_cut], gaps[is_cut])


def _touch(within: np.ndarray, between: np.ndarray) -> bool:
    """Whether ranges meet, as cuts do. Clusters around a cause have wider gaps between them."""
    if not len(within):
        return False
    widest = 6 * within.mean() - 4 * within.min()  # Values on a grid leave no gaps by chance.
    return bool(np.sum(between <= widest) >= min(len(within), len(between)) / 2)


def _is_rescaled(x: np.ndarray, y: np.ndarray) -> bool:
    """By any formula that keeps the order, and perhaps rounded."""
    correlation = np.corrcoef(x, y)[0, 1]
    y = y if correlation > 0 else -y
    order = np.lexsort((y, x))
    x_steps, y_steps = np.diff(x[order]), np.diff(y[order])
    if y_steps.min() < 0 or np.sum((x_steps > 0) & (y_steps > 0)) < _FEW_VALUES - 2:
        return False
    if _is_line([x], y):
        return True
    tied = x_steps == 0
    if not y_steps[tied].any() and tied.sum() >= 3:
        return True  # Noise would show in equal values of x.
    if len(x) < 150:
        return False
    if y_steps[tied].any():
        return _touch(y_steps[tied & (y_steps > 0)], y_steps[~tied])
    # Or it would swap rows that happen to be close. Along a straight line, it may be too slight.
    return _is_uneven(y_steps) if not _is_uneven(x_steps) else bool(correlation**2 < 0.999)


def _is_uneven(steps: np.ndarray) -> bool:
    """As the gaps between random numbers are."""
    steps = steps[steps > 0]
    return bool(np.mean(np.abs(np.diff(steps)) / (steps[1:] + steps[:-1])) > 0.3)


def _is_line(parts: Sequence[np.ndarray], y: np.ndarray) -> bool:
    """Whether y is a multiple of the parts' sum, plus a constant, to within their rounding."""
    total = np.sum(parts, axis=0)
    if len(y) < _MIN_ROWS or not total.std():
        return False
    centred, fits = total - total.mean(), np.full(len(y), True)
    # Again without the worst rows, as a few may have been corrected by hand.
    for _ in range(3):
        slope, offset = np.linalg.lstsq(
            np.stack([centred, np.ones(len(y))], 1)[fits], y[fits], rcond=None
        )[0]
        errors = np.abs(y - slope * centred - offset)
        fits = errors <= np.quantile(errors, 0.98)
    rounding = _last_digit(y) + abs(slope) * sum(map(_last_digit, parts))
    return bool(errors[fits].max() <= min(0.55 * rounding + 1e-5 * y.std(), 0.05 * y.std()))


def _last_digit(values: np.ndarray) -> float:
    """The unit of the last decimal. Whole numbers are taken as exact."""
    for decimals in range(7):
        if np.allclose(values, values.round(decimals), rtol=0, atol=1e-9):
            return 10.0**-decimals if decimals else 0.0
    return 0.0


def _is_related(feature: Column, label: Column, chance: float) -> bool:
    """Pearson's test of independence, with numbers in up to eight bins."""
    first, second = (
        np.unique(8 * c.ranks // len(c.codes) if c.ordered else c.codes % 32, return_inverse=True)[
            1
        ]
        for c in (feature, label)
    )
    seen = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(seen, (first, second), 1)
    expected = np.outer(seen.sum(1), seen.sum(0)) / len(first)
    freedom = (seen.shape[0] - 1) * (seen.shape[1] - 1)
    return bool(special.chdtrc(freedom, np.sum((seen - expected) ** 2 / expected)) < chance)


def _label_as_number(label: Column, classes: Sequence[str]) -> np.ndarray | None:
    if label.ordered:
        return label.values
    if len(classes) > 2 and all(re.fullmatch(r"-?\d{1,15}", name) for name in classes):
        return np.array(classes, float)[label.codes]
    return None


def _sums(features: list[Column], total: np.ndarray) -> Iterator[Leak]:
    """A label can be split up in several ways, such as by region and by product."""
    while signs := _signs_of_parts(features, total):
        added = tuple(name for name, sign in signs.items() if sign > 0)
        taken = " and ".join(repr(name) for name, sign in signs.items() if sign < 0)
        # Of `stop` less `start`, only the former comes too late to be used.
        if added and taken:
            yield Leak(
                added, f"give{'s' * (not added[1:])} the label once {taken} is subtracted", True
            )
        else:
            yield Leak(added := tuple(signs), "add up to the label", True)
        features = [feature for feature in features if feature.name not in added]


def _product(features: Sequence[Column], total: np.ndarray) -> Iterator[Leak]:
    """Such as an area and a price for each square metre. The computed one has more values."""
    rows = total > 0
    factors = [f for f in features if not f.is_time and np.all(f.values[rows] > 0)]
    if len(factors) < 2 or rows.sum() < 2 * _MIN_ROWS or not total[rows].std():
        return
    spread = np.cov(np.log([total[rows], *(factor.values[rows] for factor in factors)]))
    spread /= spread[0, 0]
    own, with_label, between = spread.diagonal()[1:], spread[0, 1:], spread[1:, 1:]
    for sign in (1, -1):
        left = np.add.outer(1 + own - 2 * with_label, own - 2 * sign * with_label)
        is_exact = (left + 2 * sign * between < 1e-4) & (np.minimum.outer(own, own) > 0.01)
        for pair in np.argwhere(is_exact & ~np.eye(len(own), dtype=bool))[:1]:
            other, made = sorted((factors[place] for place in pair), key=lambda f: len(f.counts))
            reason = (
                f"gives the label as a {'product' if sign > 0 else 'ratio'} with {other.name!r}"
            )
            yield Leak((made.name,), reason, not _VARIABLE.fullmatch(made.name))
            return


def _signs_of_parts(features: Sequence[Column], total: np.ndarray) -> dict[str, int]:
    """Adds the feature that best explains what is left of the total, until a sum gives it."""
    if len(features) < 2:
        return {}
    matrix = np.stack([np.nan_to_num(feature.values) for feature in features])
    matrix -= matrix.mean(axis=1, keepdims=True)
    lengths = np.einsum("ij,ij->i", matrix, matrix)
    unexplained, left = lengths.copy(), total - total.mean()
    basis = np.empty((0, len(total)))
    chosen: list[Column] = []
    for _ in range(min(_MAX_PARTS, len(features), len(total) // 3)):
        usable = unexplained > 1e-13 * lengths
        if not usable.any():
            break
        best = np.argmax(np.where(usable, (matrix @ left) ** 2 / (unexplained + ~usable), -1))
        direction = matrix[best] - basis.T @ (basis @ matrix[best])
        direction /= np.linalg.norm(direction) or 1
        basis = np.vstack([basis, direction])
        left -= direction * (direction @ left)
        unexplained -= (matrix @ direction) ** 2
        unexplained[best] = 0
        chosen.append(features[int(best)])
        if left.var() < 0.3 * total.var() and (signs := _exact_signs(chosen, total)):
            return {f.name: signs[f.name] for f in features if f.name in signs}
    return {}


def _exact_signs(features: Sequence[Column], total: np.ndarray) -> dict[str, int]:
    """A missing part may be zero, or unknown."""
    cells = np.stack([feature.values for feature in features], 1)
    complete = ~np.isnan(cells).any(axis=1)
    readings = [(cells[complete], total[complete])]
    for parts, y in readings if complete.all() else [*readings, (np.nan_to_num(cells), total)]:
        if len(y) < max(_MIN_ROWS, 3 * len(features)) or not y.std():
            continue
        weights = np.linalg.lstsq(parts - parts.mean(axis=0), y - y.mean(), rcond=None)[0]
        unit = abs(weights[np.argmax(np.abs(weights) * parts.std(axis=0))])
        signs = np.round(weights / (unit or 1))
        used = np.flatnonzero(signs)
        if (
            len(used) > 1
            and np.abs(signs).max() == 1
            and _is_line(list((parts * signs).T[used]), y)
        ):
            return {features[place].name: int(signs[place]) for place in used}
    return {}
