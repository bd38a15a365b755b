"""What the server says about its model: TF Serving's status and metadata, and OpenAPI."""

import importlib.metadata
from typing import Any

import pyarrow as pa
from google.protobuf.json_format import MessageToDict
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from components.base import storage
from components.prediction.explaining import BASELINE, CONTRIBUTIONS
from components.prediction.version import ModelVersion

_FIELDS: dict[str, dict[str, Any]] = {
    "number": {"type": ["number", "null"]},
    "boolean": {"type": ["boolean", "string", "null"]},
    "category": {"type": ["string", "number", "null"]},
    "text": {"type": ["string", "null"]},
    "date": {"type": ["string", "null"], "format": "date"},
    "timestamp": {"type": ["string", "null"], "format": "date-time"},
    "categories": {"type": ["array", "null"], "items": {"type": ["string", "number"]}},
    "vector": {"type": ["array", "null"], "items": {"type": ["number", "null"]}},
}
_ERRORS = {
    "400": "The request is wrong. The error names the instance, counting from 0, and the field.",
    "413": "The body is over the limit.",
    "429": "The server is overloaded. Try again after `Retry-After` seconds.",
}


def version_status(version: int, error: str | None = None) -> dict[str, Any]:
    return {
        "version": str(version),
        "state": "END" if error else "AVAILABLE",
        "status": {"error_code": "DATA_LOSS" if error else "OK", "error_message": error or ""},
    }


def metadata(name: str, model: ModelVersion) -> dict[str, Any]:
    saved = SavedModel.FromString(storage.read_bytes(storage.join(model.folder, "saved_model.pb")))
    signatures = {
        key: MessageToDict(signature, preserving_proto_field_name=True)
        for key, signature in saved.meta_graphs[0].signature_def.items()
        if key in model.predictor.signatures
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(model.version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def openapi(name: str, model: ModelVersion) -> dict[str, Any]:
    base = f"/v1/models/{name}"
    return {
        "openapi": "3.1.0",
        "info": {
            "title": f"tfxpress: {name}",
            "version": importlib.metadata.version("tfxpress"),
            "description": f"Serving version {model.version} over TF Serving's REST protocol.",
        },
        "servers": [{"url": "."}],
        "paths": {
            f"{base}:predict": {"post": _operation(model, "Predict from raw values", "Prediction")},
            f"{base}:explain": {"post": _operation(model, "Predict, and say why", "Explanation")},
            base: _get("The versions and their state"),
            f"{base}/metadata": _get("The model's signatures"),
            "/health": _get("200 while a model is being served"),
            "/metrics": _get("Prometheus metrics"),
        },
        "components": {"schemas": _schemas(model)},
    }


def _operation(model: ModelVersion, summary: str, result: str) -> dict[str, Any]:
    instance = {model.task.key.column: "example-1", **model.predictor.card.example}
    examples = {
        "rows": {"value": {"instances": [instance]}},
        "columns": {"value": {"inputs": {name: [value] for name, value in instance.items()}}},
    }
    request = _object(instances=_list_of("Instance"), inputs={"type": "object"})
    reply = _object(predictions=_list_of(result))
    return {
        "summary": summary,
        "description": "A feature may be null or absent. Other fields are ignored, unless one "
        "looks like a misspelling of an absent feature. `a.b` may be sent as the field `b` of an "
        "object `a`. "
        "`instances` is answered with `predictions`, and `inputs` with `outputs`.",
        "requestBody": {"required": True, **_content(request, examples=examples)},
        "responses": {
            "200": {"description": "A prediction for each instance, in order.", **_content(reply)},
            **{
                code: {"description": text, **_content(_object(error={"type": "string"}))}
                for code, text in _ERRORS.items()
            },
        },
    }


def _schemas(model: ModelVersion) -> dict[str, Any]:
    fields = {name: _FIELDS[kind] for name, kind in model.task.prediction_columns.items()}
    if records := model.records:
        meaning = f"The text of {records.subject}, instead of every {records.computed_noun}."
        fields[records.field] = {"type": "string", "description": meaning}
    for name, length in model.predictor.card.inputs.lengths.items():
        fields[name] = fields[name] | {"minItems": length, "maxItems": length}
    for name in model.queried.fields if model.queried else ():
        kind = model.task.source.types.get(name, "category")
        fields.setdefault(name, _FIELDS[kind] | {"description": "Features are computed from it."})
    outputs = {field.name: _output(field.type) for field in model.schema}
    number = {"type": "number"}
    reasons = {
        BASELINE: number,
        CONTRIBUTIONS: _object(**dict.fromkeys(model.task.features.kinds, number)),
    }
    return {
        "Instance": _object(**fields),
        "Prediction": _object(**outputs),
        "Explanation": _object(**outputs | reasons),
    }


def _output(found: pa.DataType) -> dict[str, Any]:
    if pa.types.is_struct(found):
        return _object(**{field.name: _output(field.type) for field in found})
    if pa.types.is_list(found):
        return {"type": "array", "items": _output(found.value_type)}
    return {"type": {pa.string(): "string", pa.int64(): "integer"}.get(found, "number")}


def _get(summary: str) -> dict[str, Any]:
    return {"get": {"summary": summary, "responses": {"200": {"description": "OK"}}}}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


def _list_of(schema: str) -> dict[str, Any]:
    return {"type": "array", "items": {"$ref": f"#/components/schemas/{schema}"}}


def _content(schema: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema, **more}}}
