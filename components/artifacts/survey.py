"""Looks at canonical rows to decide how each column enters the Transform graph."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.artifacts import examples
from components.sources.base import arrow_type
from modules.errors import InputError
from modules.task import Task
from modules.task.inputs import Inputs, Survey, rounded
from modules.task.section import Kind

_SHARDS, _ROWS = 4, 20_000
_LEAST_ROWS_SHOWN = 10
_MADE_UP = {"date": "2020-01-31", "timestamp": "2020-01-31 12:00:00", "text": "some words"}
# Past this, float32 skips whole numbers.
_FLOAT32_WHOLE = 2**24
# A column is blurred if float32 has fewer values than this in the middle half of its range.
_LEAST_STEPS = 1000
_MOST_COMPARED = 32
_BACKGROUND_ROWS, _BACKGROUND_CELLS, _BACKGROUND_ITEMS = 16, 256, 20
_RARE = "(other)"
_WHOLE, _NUMBER = r"^[-+]?\d{1,18}$", r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?$"


def of_examples(uri: str, task: Task) -> Survey:
    """From rows spread over the training split, so it is the same for the same artifact."""
    shards = examples.shards(uri, "fit")
    samples = []
    for shard in shards[:: math.ceil(len(shards) / _SHARDS)]:
        rows = examples.read_rows(shard, list(task.learning_columns))
        samples.append(rows.take(examples.shuffled_order(shard, len(rows))[:_ROWS]))
    return of_rows(pa.Table.from_batches(samples), task)


def of_rows(rows: pa.Table, task: Task) -> Survey:
    kinds = task.features.kinds
    numbers = {name: rows[name].to_numpy() for name, kind in kinds.items() if kind == "number"}
    precise, blurred = _precise(numbers)
    lengths = {name: _length(rows[name]) for name, kind in kinds.items() if kind == "vector"}
    typical = {
        name: [0.0] * lengths[name] if name in lengths else _typical(rows[name], kind)
        for name, kind in kinds.items()
    }
    # An explanation's cost is this times the number of features.
    count = min(_BACKGROUND_ROWS, max(2, _BACKGROUND_CELLS // len(kinds)))
    generator = np.random.default_rng(0)
    background = {name: _spread_like(rows[name], kinds[name], count, generator) for name in kinds}
    inputs = Inputs(precise=precise, lengths=lengths)
    return Survey(inputs=inputs, typical=typical, background=background, blurred=blurred)


def with_stock_types(
    survey: Survey, batches: Iterable[pa.RecordBatch], kinds: Mapping[str, Kind]
) -> Survey:
    """What stock CsvExampleGen and SchemaGen would infer, which takes every row."""
    incomplete = set()
    numeric = {name for name, kind in kinds.items() if kind in ("number", "category", "boolean")}
    whole = set(numeric)
    for rows, name in ((rows, name) for rows in batches for name in kinds):
        column = rows.column(name)
        if column.null_count:
            incomplete.add(name)
        if kinds[name] == "number" and name in whole:
            values = column.drop_null().to_numpy()
            if (values != values.round()).any() or (np.abs(values) >= 2.0**63).any():
                whole.remove(name)
        if kinds[name] == "category" and name in numeric:
            for names, pattern in ((whole, _WHOLE), (numeric, _NUMBER)):
                if pc.all(pc.match_substring_regex(column, pattern)).as_py() is False:
                    names.discard(name)
    found = {"incomplete": incomplete, "numeric": numeric, "whole": whole}
    return survey.model_copy(update={field: sorted(names) for field, names in found.items()})


def vectors(column: pa.Array, name: str, length: int) -> np.ndarray:
    """`[n, length]` float32, NaN where missing."""
    sizes = pc.list_value_length(column).fill_null(0).to_numpy()
    if (wrong := sizes[(sizes != length) & (sizes != 0)]).size:
        raise InputError(
            f"The vector '{name}' has {length} numbers in training, and a row has {wrong[0]}."
            " Give every row the same length."
        )
    matrix = np.full((len(column), length), np.nan, np.float32)
    matrix[sizes > 0] = column.flatten().to_numpy(zero_copy_only=False).reshape(-1, length)
    return matrix


def background_rows(columns: Mapping[str, list[Any]], kinds: Mapping[str, Kind]) -> pa.RecordBatch:
    """A survey's background as canonical rows."""

    def canonical(values: list[Any], kind: Kind) -> pa.Array:
        if kind not in ("date", "timestamp"):
            return pa.array(values, arrow_type(kind))
        moments = (
            pa.array(values, pa.float64()).cast(pa.int64(), safe=False).cast(pa.timestamp("s"))
        )
        return (moments.cast(pa.date32(), safe=False) if kind == "date" else moments).cast(
            pa.string()
        )

    return pa.RecordBatch.from_pydict({n: canonical(columns[n], kind) for n, kind in kinds.items()})


def _precise(numbers: Mapping[str, np.ndarray]) -> tuple[list[str], list[str]]:
    """The columns that need float64, and those of them that float32 would blur."""
    blurred, precise, large = set(), set(), {}
    for name, column in numbers.items():
        values = column[np.isfinite(column)]
        if not (spread := _spread(values)):
            continue
        size = abs(np.median(values))
        if np.spacing(np.float32(size)) * _LEAST_STEPS > spread and (
            size > _FLOAT32_WHOLE or (values != values.astype(np.float32)).any()
        ):
            blurred.add(name)
        # Far from zero, as times since 1970 are. An amount is not, however large.
        if size > max(_FLOAT32_WHOLE, 8 * spread):
            precise.add(name)
        if np.quantile(np.abs(values), 0.75) > _FLOAT32_WHOLE:
            large[name] = spread
    # Such as a meter's readings before and after.
    for one, other in itertools.combinations(list(large)[:_MOST_COMPARED], 2):
        gaps = numbers[one] - numbers[other]
        if 0 < _spread(gaps[np.isfinite(gaps)]) * _LEAST_STEPS < large[one]:
            precise |= {one, other}
    return sorted(precise | blurred), sorted(blurred)


def _spread(values: np.ndarray) -> float:
    """The range of the middle half, or of the distinct values' if most are the same."""
    if not values.size:
        return 0.0
    low, high = np.quantile(values, [0.25, 0.75])
    if low == high:
        low, high = np.quantile(np.unique(values), [0.25, 0.75])
    return float(high - low)


def _length(column: pa.ChunkedArray) -> int:
    commonest = pc.mode(pc.list_value_length(column))
    return max(1, commonest[0]["mode"].as_py()) if len(commonest) else 1


def _typical(column: pa.ChunkedArray, kind: Kind) -> Any:
    """Anyone who can call the server sees it, so it gives away no one's own value."""
    if kind in _MADE_UP:
        return _MADE_UP[kind]
    if kind == "categories":
        return [*_common(pc.list_flatten(column))][:1] or None
    if kind != "number":
        return next(iter(_common(column)), None)
    values = column.drop_null().to_numpy()
    if len(values) < _LEAST_ROWS_SHOWN:
        return None
    median = float(np.median(values))
    if (values == median).sum() >= _LEAST_ROWS_SHOWN:
        return median
    return round(median, -math.floor(math.log10(_spread(values) / 2)))


def _spread_like(
    column: pa.ChunkedArray, kind: Kind, count: int, generator: np.random.Generator
) -> list[Any]:
    """`count` values with the column's distribution, none of them rare, in a random order."""
    present = round(count * (1 - column.null_count / len(column)))
    if kind in ("text", "vector") or len(column) - column.null_count < _LEAST_ROWS_SHOWN:
        return [None] * count
    if kind == "categories":
        items = itertools.islice(_common(pc.list_flatten(column)).items(), _BACKGROUND_ITEMS)
        holds = {
            item: generator.permutation(count) < count * n / len(column) - 0.5 for item, n in items
        }
        return [sorted(item for item in holds if holds[item][row]) or None for row in range(count)]
    values, shares = column.drop_null(), (np.arange(present) + 0.5) / max(1, present)
    if kind in ("category", "boolean"):
        common = _common(values)
        places = np.searchsorted(np.cumsum([*common.values()]), shares * len(values))
        chosen = np.array([*common, _RARE if kind == "category" else None], object)[places].tolist()
    else:
        numbers = values.to_numpy()
        if kind != "number":
            numbers = numbers.astype("datetime64[s]").astype(float)
        # With the extremes as neighbours, even a lone quantile is rounded.
        chosen = rounded(np.quantile(numbers, [0, *shares, 1], method="nearest"))[1:-1].tolist()
    chosen += [None] * (count - present)
    return [chosen[place] for place in generator.permutation(count)]


def _common(values: pa.ChunkedArray) -> dict[str, int]:
    """How often each value occurs that is not rare, commonest first."""
    distinct, counts = values.drop_null().value_counts().flatten()
    counts = counts.to_numpy()
    order = np.argsort(-counts, kind="stable")[: (counts >= _LEAST_ROWS_SHOWN).sum()]
    return dict(zip(distinct.take(order).to_pylist(), counts[order].tolist(), strict=True))
