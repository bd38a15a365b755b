"""From JSON instances to canonical rows, and from results to JSON."""

import base64
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from components.prediction.model import Answers, Model
from components.sources.values.canonical import canonical_columns, repeated_columns
from components.sources.values.records import plain_name
from modules.errors import suggestion
from modules.task import Task

SDF_FIELD = "sdf"
_LARGEST = float(np.finfo(np.float32).max)

Instance = dict[str, Any]


def answer_instances(
    model: Model, instances: Sequence[Any], fallback_keys: Sequence[str]
) -> Answers:
    """The results of the good instances, in order, and the reason for each bad one."""
    failures: dict[int, str] = {}
    named = _by_column_name(model, instances, failures)
    if model.task.source.format == "sdf":
        _add_counts(model.task, named, failures)
    rows = _canonical_rows(model.task, named, failures)
    kept = [index for index in range(len(instances)) if index not in failures]
    if failures:
        rows = rows.take(pa.array(kept, pa.int64()))
    keys = pa.array([fallback_keys[index] for index in kept], pa.string())
    results, refused = model.answer(rows, keys)
    return Answers(results, failures | {kept[row]: reason for row, reason in refused.items()})


def columns_of(results: pa.RecordBatch) -> dict[str, Sequence[Any]]:
    """Numbers stay in NumPy, so that a float32 is written with its own few digits."""
    return {
        field.name: column.to_numpy(zero_copy_only=False)
        if field.type != pa.string()
        else column.to_pylist()
        for field, column in zip(results.schema, results.columns, strict=True)
    }


def objects_of(columns: Mapping[str, Sequence[Any]]) -> list[Instance]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _by_column_name(
    model: Model, instances: Sequence[Any], failures: dict[int, str]
) -> list[Instance]:
    """Fields are matched as a file's headers are, and also by their names in the signature."""
    task = model.task
    inputs = [SDF_FIELD] * (task.source.format == "sdf") + list(task.features.kinds)
    known = {*inputs, *task.prediction_columns}
    spellings: dict[str, str] = {}
    named = []
    for index, instance in enumerate(instances):
        if not isinstance(instance, dict) or instance.keys() == {"b64"}:
            if len(inputs) > 1 and task.source.format != "sdf":
                failures[index] = f'it is not an object, such as {{"{inputs[0]}": ...}}'
            instance = {inputs[0]: instance}
        elif not instance.keys() <= known:
            spellings = spellings or _spellings(model, known)
            others = [field for field in instance if field not in known]
            renamed = {spellings.get(plain_name(field), ""): instance[field] for field in others}
            meant = [spellings.get(plain_name(field)) for field in others]
            if twice := next(
                (n for n in meant if n and (n in instance or meant.count(n) > 1)), None
            ):
                failures[index] = f"field '{twice}' is given twice, in different spellings"
            instance = renamed | instance
            # Every feature would be imputed, and the answer would look like any other.
            if instance.keys().isdisjoint(inputs) and "" in renamed:
                hint = "" if failures else f" {suggestion(others[0][:60], inputs)}"
                failures[index] = (
                    f"field {others[0][:60]!r} is unknown, and none is a feature.{hint}"
                )
        named.append(instance)
    return named


def _spellings(model: Model, known: set[str]) -> dict[str, str]:
    aliases, tensors = model.task.source.aliases, model.predictor.card.tensor_names
    return {
        plain_name(spelling): name
        for name in sorted(known)
        for spelling in (*aliases.get(name, ()), tensors.get(name, name), name)
    }


def _add_counts(task: Task, instances: list[Instance], failures: dict[int, str]) -> None:
    """A record's own counts replace any sent beside it. A key sent beside it is kept."""
    from modules.molecules.features import extract  # Only these tasks need RDKit.

    records = _texts(SDF_FIELD, [instance.get(SDF_FIELD) for instance in instances], failures)
    given = {index: record for index, record in enumerate(records) if record is not None}
    for index, instance in enumerate(instances):
        # A failed lookup of the record would otherwise get the energy of an average molecule.
        if index not in given and all(instance.get(name) is None for name in task.features.kinds):
            failures.setdefault(index, f"field '{SDF_FIELD}' is missing, and so is every count")
    places = list(given)
    found = extract(given.values(), list(task.prediction_columns))
    for position, reason in found.reasons.items():
        failures.setdefault(places[position], f"field '{SDF_FIELD}': {reason}")
    for row, position in enumerate(found.positions):
        instance = instances[places[position]]
        instances[places[position]] = {
            **{name: values[row] for name, values in found.fields.items()},
            **{name: value for name, value in instance.items() if value is not None},
            **{name: values[row] for name, values in found.counts.items()},
        }


def _canonical_rows(
    task: Task, instances: Sequence[Instance], failures: dict[int, str]
) -> pa.RecordBatch:
    """JSON's own numbers need no parsing. All else is read as a file's text would be."""
    kinds = task.prediction_columns
    columns, texts = {}, {}
    for name, kind in kinds.items():
        values: list[Any] = [instance.get(name) for instance in instances]
        if kind == "number" and not task.source.nulls:
            numbers = [float(value) if _is_plain_number(value) else None for value in values]
            columns[name] = pa.array(numbers, pa.float32())
            if columns[name].null_count == values.count(None):
                continue
            values = [None if _is_plain_number(value) else value for value in values]
        texts[name] = pa.array(_texts(name, values, failures), pa.string())
    parsed, reasons = canonical_columns(texts, kinds, task.source, repeated_columns(task))
    for index, reason in reasons.items():
        failures.setdefault(index, f"field {reason}")
    for name, column in parsed.items():
        columns[name] = columns[name].fill_null(column) if name in columns else column
    return pa.RecordBatch.from_pydict(columns)


def _is_plain_number(value: Any) -> bool:
    return type(value) in (int, float) and -_LARGEST <= value <= _LARGEST


def _texts(name: str, values: Sequence[Any], failures: dict[int, str]) -> list[str | None]:
    texts: list[str | None] = []
    for index, value in enumerate(values):
        try:
            texts.append(_text(value))
        except ValueError as error:
            cause = "is not valid UTF-8" if isinstance(error, UnicodeError) else error
            failures.setdefault(index, f"field '{name}' {cause}")
            texts.append(None)
    return texts


def _text(value: Any) -> str | None:
    # TF Serving's callers write a value as a list of one, and bytes as {"b64": ...}.
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, dict) and value.keys() == {"b64"}:
        try:
            value = base64.b64decode(value["b64"], validate=True)
        except (TypeError, ValueError):
            raise ValueError("is not valid base64") from None
    if isinstance(value, str):
        return value if value.isascii() else value.encode().decode()  # Refuses a lone surrogate.
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, int | float):
        # Vertex sends every number as a float, and 1.0 must name the category that 1 does.
        return repr(value).removesuffix(".0")
    raise ValueError("holds a list or an object. Send one value, or null")
