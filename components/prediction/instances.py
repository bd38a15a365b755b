"""From JSON instances to canonical rows, and from results to JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson
import pyarrow as pa

from components.prediction.formats import struct_fields
from components.prediction.version import Answers, ModelVersion
from components.sources.values.canonical import repeated_columns
from components.sources.values.requests import canonical_values, request_texts
from modules.errors import InputError
from modules.task import Task

Instance = dict[str, Any]


def answer_instances(
    model: ModelVersion, instances: Sequence[Any], fallback_keys: Sequence[str]
) -> Answers:
    """The results of the good instances, in order, and the reason for each bad one."""
    failures: dict[int, str] = {}
    named = _by_column_name(model, instances, failures)
    if model.queried:
        model.queried.add_to(named, failures)
    if records := model.records:
        texts = request_texts(records.field, [row.get(records.field) for row in named], failures)
        records.complete(model.task, named, texts, failures)
    rows = _canonical_rows(model.task, named, failures)
    kept = [index for index in range(len(instances)) if index not in failures]
    if failures:
        rows = rows.take(pa.array(kept, pa.int64()))
    keys = pa.array([fallback_keys[index] for index in kept], pa.string())
    results, refused, rows = model.answer(rows, keys)
    failures.update((kept[row], reason) for row, reason in refused.items())
    return Answers(results, failures, rows)


def columns_of(results: pa.RecordBatch) -> dict[str, Sequence[Any]]:
    return dict(zip(results.schema.names, map(_values, results.columns), strict=True))


def _values(column: pa.Array) -> Sequence[Any]:
    """Numbers stay in NumPy, so that a float32 is written with its own few digits."""
    if pa.types.is_struct(column.type):
        return objects_of(columns_of(struct_fields(column)))
    if pa.types.is_primitive(column.type):
        return column.to_numpy(zero_copy_only=False)
    return column.to_pylist()


def objects_of(columns: Mapping[str, Sequence[Any]]) -> list[Instance]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _by_column_name(
    model: ModelVersion, instances: Sequence[Any], failures: dict[int, str]
) -> list[Instance]:
    inputs, named = model.fields.inputs, []
    for index, instance in enumerate(instances):
        if not isinstance(instance, dict) or instance.keys() == {"b64"}:
            if len(inputs) > 1 and not model.records:
                failures[index] = f'it is not an object, such as {{"{inputs[0]}": ...}}'
            instance = {inputs[0]: instance}
        try:
            named.append(model.fields.by_column(instance))
        except InputError as error:
            failures[index] = str(error)
            named.append({})
    return named


def _canonical_rows(
    task: Task, instances: Sequence[Instance], failures: dict[int, str]
) -> pa.RecordBatch:
    kinds = task.prediction_columns
    values = {name: [instance.get(name) for instance in instances] for name in kinds}
    columns, reasons = canonical_values(values, kinds, task.source, repeated_columns(task))
    failures.update(reasons | failures)
    return pa.RecordBatch.from_pydict(columns)
