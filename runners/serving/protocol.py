"""TF Serving's predict protocol: request bodies in, reply bodies out."""

import base64
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
import tensorflow as tf
from google.protobuf.message import DecodeError

from components.prediction.backlog import Observer
from components.prediction.instances import answer_instances, as_json, columns_of, objects_of
from components.prediction.parsing import parse_json
from components.prediction.version import ModelVersion
from modules.errors import InputError
from modules.model.card import DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE

MAX_INSTANCES = 100_000
# Absent fields cost the sender nothing, so the size of the body does not bound this.
MAX_VALUES = 10_000_000
# An explanation takes many predictions for each feature, so its cost grows with their square.
_MAX_EXPLAINED, _MAX_EXPLAINING_WORK = 1000, 1_000_000
_SHAPE = 'Send {"instances": [{"FIELD": VALUE, ...}, ...]} or {"inputs": {"FIELD": [...], ...}}.'


class Reply(NamedTuple):
    status: int
    body: bytes
    predictions: int = 0


class _Request(NamedTuple):
    instances: list[Any]
    by_column: bool


def error_reply(status: int, message: str) -> Reply:
    # A lone surrogate may be quoted from the request.
    text = message.encode(errors="backslashreplace").decode()
    return Reply(status, orjson.dumps({"error": text}))


def answer_requests(
    model: ModelVersion, bodies: Sequence[bytes], observers: Sequence[Observer] = ()
) -> list[Reply]:
    """One call of the model for all the requests; each succeeds or fails alone."""
    replies: dict[int, Reply] = {}
    requests: dict[int, _Request] = {}
    for index, body in enumerate(bodies):
        try:
            requests[index] = _parse(body, model)
        except InputError as error:
            replies[index] = error_reply(400, str(error))
    if requests:
        answers = _answer(model, list(requests.values()), observers)
        replies.update(zip(requests, answers, strict=True))
    return [replies[index] for index in range(len(bodies))]


def _answer(
    model: ModelVersion, requests: Sequence[_Request], observers: Sequence[Observer]
) -> list[Reply]:
    instances = [instance for request in requests for instance in request.instances]
    numbers = [str(row + 1) for request in requests for row in range(len(request.instances))]
    results, failures, rows = answer_instances(model, instances, numbers)
    columns = columns_of(results)
    replies, sent = [], np.ones(len(results), bool)
    start = answered = 0
    for request in requests:
        count = len(request.instances)
        failed = [row for row in range(count) if start + row in failures] if failures else []
        if failed:
            others = f" {len(failed) - 1:,} more failed." if failed[1:] else ""
            message = f"instance {failed[0]}: {failures[start + failed[0]].rstrip('.')}.{others}"
            replies.append(error_reply(400, message))
            sent[answered : answered + count - len(failed)] = False
        else:
            own = {name: values[answered : answered + count] for name, values in columns.items()}
            body = {"outputs": own} if request.by_column else {"predictions": objects_of(own)}
            replies.append(Reply(200, as_json(body), count))
        start += count
        answered += count - len(failed)
    if failures:
        rows, results = rows.filter(sent), results.filter(sent)
    for observe in observers:
        observe(model, rows, results)
    return replies


def _parse(body: bytes, model: ModelVersion) -> _Request:
    request = parse_json(body)
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise InputError(f"the body needs one of 'instances' and 'inputs'. {_SHAPE}")
    by_column = "inputs" in request
    given = request["inputs" if by_column else "instances"]
    width = len(model.task.features.kinds)
    limit = min(MAX_INSTANCES, MAX_VALUES // width)
    if model.explains:
        limit = max(1, min(_MAX_EXPLAINED, _MAX_EXPLAINING_WORK // width**2))
    instances = _rows_of(given, limit) if by_column and isinstance(given, dict) else given
    if not isinstance(instances, list) or not instances:
        raise InputError(f"the request holds no list of instances. {_SHAPE}")
    _check_count(len(instances), limit)
    signature = request.get("signature_name") or DEFAULT_SIGNATURE
    if signature == EXAMPLES_SIGNATURE:
        instances = [_from_example(row, instance, model) for row, instance in enumerate(instances)]
    elif signature != DEFAULT_SIGNATURE:
        raise InputError(f"signature_name must be {DEFAULT_SIGNATURE} or {EXAMPLES_SIGNATURE}.")
    return _Request(instances, by_column)


def _check_count(count: int, limit: int) -> None:
    if count > limit:
        raise InputError(
            f"{count:,} instances are over the limit of {limit:,}. "
            "Send several requests, or use `tfxpress predict`."
        )


def _rows_of(columns: dict[str, Any], limit: int) -> list[dict[str, Any]]:
    count = None
    for name, values in columns.items():
        if not isinstance(values, list):
            raise InputError(f"field '{name[:100]}' of 'inputs' is not a list. {_SHAPE}")
        if count not in (None, len(values)):
            raise InputError(
                f"field '{name[:100]}' of 'inputs' has {len(values):,} values and those before it "
                f"have {count:,}. Send null for a missing value."
            )
        count = len(values)
    _check_count(count or 0, limit)
    return objects_of(columns)


def _from_example(row: int, instance: Any, model: ModelVersion) -> dict[str, Any]:
    try:
        encoded = instance.get("examples", instance)["b64"]
        # TF Serving takes either alphabet.
        data = base64.b64decode(encoded, altchars=b"-_", validate=True)
        features = tf.train.Example.FromString(data).features.feature
    except (AttributeError, KeyError, TypeError, ValueError, DecodeError):
        raise InputError(
            f"instance {row}: field 'examples' is not the base64 of a tf.train.Example."
            ' Send {"b64": "..."}.'
        ) from None
    card = model.predictor.card
    for name in card.inputs.precise:
        for field in {name, card.tensor_names[name]} & set(features):
            if features[field].float_list.value:
                raise InputError(
                    f"instance {row}: field '{field}' has more digits than a float_list holds."
                    " Send it in an int64_list, or as text."
                )
    return {name: _values(feature) or None for name, feature in features.items()}


def _values(feature: tf.train.Feature) -> list[Any]:
    """A float that is not finite is missing, as it is to the signature."""
    floats = [value if math.isfinite(value) else None for value in feature.float_list.value]
    return [*floats, *feature.int64_list.value, *feature.bytes_list.value]
