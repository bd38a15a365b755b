"""Python's own values, from a request or a frame, by the path that a file's cells take."""

import base64
import datetime as dt
import json
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.sources.values.canonical import canonical_columns
from modules.task.section import Kind
from modules.task.source import SourceSection

_LARGEST = float(np.finfo(np.float32).max)


def canonical_values(
    values: Mapping[str, Sequence[Any]],
    kinds: Mapping[str, Kind],
    settings: SourceSection,
    keys: Collection[str] = (),
) -> tuple[dict[str, pa.Array], dict[int, str]]:
    """Canonical columns, and why each bad row is bad, by index. `keys` keep their bytes."""
    failures: dict[int, str] = {}
    numbers, texts = {}, {}
    for name, cells in values.items():
        if kinds[name] == "number":
            # JSON's own numbers need no parsing.
            plain = [float(cell) if _is_plain_number(cell) else None for cell in cells]
            numbers[name] = pa.array(plain, pa.float64())
            if numbers[name].null_count == sum(cell is None for cell in cells):
                continue
            cells = [None if _is_plain_number(cell) else cell for cell in cells]
        texts[name] = pa.array(request_texts(name, cells, failures, kinds[name]), pa.string())
    coded = {n: numbers[n] for n in numbers if settings.nulls_of(n) or n in settings.replace}
    columns, reasons = canonical_columns(coded, kinds, settings, keys)
    columns = numbers | columns
    parsed, text_reasons = canonical_columns(texts, kinds, settings, keys)
    for name, column in parsed.items():
        columns[name] = pc.coalesce(columns[name], column) if name in columns else column
    explained = {index: f"field {reason}" for index, reason in (reasons | text_reasons).items()}
    return {name: columns[name] for name in values}, explained | failures


def request_texts(
    name: str, values: Sequence[Any], failures: dict[int, str], kind: Kind = "text"
) -> list[str | None]:
    """Adds to `failures` the reason for each value that has no text."""
    texts: list[str | None] = []
    for index, value in enumerate(values):
        try:
            texts.append(_request_text(value, kind in ("categories", "vector")))
        except ValueError as error:
            cause = "is not valid UTF-8" if isinstance(error, UnicodeError) else error
            failures.setdefault(index, f"field '{name}' {cause}")
            texts.append(None)
    return texts


def text_of(value: Any) -> str | None:
    """As a file would hold it. A list is JSON."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode().decode()  # Refuses a lone surrogate.
    if value is None or (isinstance(value, float | np.floating) and not math.isfinite(value)):
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        # Vertex sends every number as a float, and 1.0 must name the category that 1 does.
        is_whole = value.is_integer() and math.fabs(value) < 2**63
        return str(int(value) if is_whole else value)
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, dt.timedelta):
        return text_of(value.total_seconds())
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return json.dumps([item if isinstance(item, list) else text_of(item) for item in value])
    return str(value)


def _is_plain_number(value: Any) -> bool:
    return type(value) in (int, float) and -_LARGEST <= value <= _LARGEST


def _request_text(value: Any, is_list: bool) -> str | None:
    if is_list and isinstance(value, list):
        if any(isinstance(item, list) for item in value):
            raise ValueError("holds a list in a list. Send one list of plain values")
        return json.dumps([_request_text(item, False) for item in value])
    # TF Serving's callers write a value as a list of one, and bytes as {"b64": ...}.
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, dict) and value.keys() == {"b64"}:
        try:
            value = base64.b64decode(value["b64"], validate=True)
        except (TypeError, ValueError):
            raise ValueError("is not valid base64") from None
    if isinstance(value, list | dict):
        raise ValueError("holds a list or an object. Send one value, or null")
    if isinstance(value, float) and math.isinf(value):
        raise ValueError("is too large for a 32-bit float. Send null for a missing value")
    return text_of(value)
