"""TF Serving's predict protocol: request bodies in, reply bodies out."""

import base64
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
import tensorflow as tf
from google.protobuf.message import DecodeError

from components.prediction.instances import answer_instances, as_json, columns_of, objects_of
from components.prediction.model import Model
from components.prediction.parsing import parse_json
from modules.errors import InputError
from modules.model.card import DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE

MAX_INSTANCES = 100_000
# Absent fields cost the sender nothing, so the size of the body does not bound this.
MAX_VALUES = 10_000_000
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


def answer_requests(model: Model, bodies: Sequence[bytes]) -> list[Reply]:
    """One call of the model for all the requests; each succeeds or fails alone."""
    replies: dict[int, Reply] = {}
    requests: dict[int, _Request] = {}
    for index, body in enumerate(bodies):
        try:
            requests[index] = _parse(body, model)
        except InputError as error:
            replies[index] = error_reply(400, str(error))
    if requests:
        replies.update(zip(requests, _answer(model, list(requests.values())), strict=True))
    return [replies[index] for index in range(len(bodies))]


def _answer(model: Model, requests: Sequence[_Request]) -> list[Reply]:
    instances = [instance for request in requests for instance in request.instances]
    numbers = [str(row + 1) for request in requests for row in range(len(request.instances))]
    results, failures = answer_instances(model, instances, numbers)
    columns = columns_of(results)
    replies = []
    start = answered = 0
    for request in requests:
        count = len(request.instances)
        failed = [row for row in range(count) if start + row in failures] if failures else []
        if failed:
            others = f" {len(failed) - 1:,} more failed." if failed[1:] else ""
            message = f"instance {failed[0]}: {failures[start + failed[0]].rstrip('.')}.{others}"
            replies.append(error_reply(400, message))
        else:
            own = {name: values[answered : answered + count] for name, values in columns.items()}
            body = {"outputs": own} if request.by_column else {"predictions": objects_of(own)}
            replies.append(Reply(200, as_json(body), count))
        start += count
        answered += count - len(failed)
    return replies


def _parse(body: bytes, model: Model) -> _Request:
    request = parse_json(body)
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise InputError(f"the body needs one of 'instances' and 'inputs'. {_SHAPE}")
    by_column = "inputs" in request
    given = request["inputs" if by_column else "instances"]
    limit = min(MAX_INSTANCES, MAX_VALUES // len(model.task.features.kinds))
    instances = _rows_of(given, limit) if by_column and isinstance(given, dict) else given
    if not isinstance(instances, list) or not instances:
        raise InputError(f"the request holds no list of instances. {_SHAPE}")
    _check_count(len(instances), limit)
    signature = request.get("signature_name") or DEFAULT_SIGNATURE
    if signature == EXAMPLES_SIGNATURE:
        instances = [_from_example(row, instance) for row, instance in enumerate(instances)]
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


def _from_example(row: int, instance: Any) -> dict[str, Any]:
    try:
        encoded = instance.get("examples", instance)["b64"]
        features = tf.train.Example.FromString(base64.b64decode(encoded)).features.feature
    except (AttributeError, KeyError, TypeError, ValueError, DecodeError):
        raise InputError(
            f'instance {row}: {EXAMPLES_SIGNATURE} takes a tf.train.Example, as {{"b64": "..."}}.'
        ) from None
    kinds = {name: feature.WhichOneof("kind") for name, feature in features.items()}
    return {
        name: list(getattr(features[name], kind).value) or None if kind else None
        for name, kind in kinds.items()
    }
