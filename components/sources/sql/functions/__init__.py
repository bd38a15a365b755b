"""BigQuery's functions as DuckDB macros. A function that is not here does not run locally.

An entry is a macro's overloads, so wrong argument types are refused as BigQuery refuses them.
`$name(...)` calls another entry. Those that start with `_` are not for queries. In the entries that
take a date part, PART stands for it.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import duckdb
from duckdb.func import PythonUDFType

from components.sources.sql.functions import arrays, casts, dates, numbers, strings

PREFIX = "bq_"
SAFELY = "_safely"
# DuckDB's error() cannot be caught by TRY, which `SAFE.` needs. A cast that fails can.
_CHECK = """(bad, message, value) AS
    CASE WHEN CAST(CASE WHEN bad THEN '«' || message || '»' END AS BOOLEAN)
    THEN NULL ELSE value END"""
_CALL = re.compile(r"\$(\w+)\(")
_PLACEHOLDER = f"({', '.join(f'{name} := NULL' for name in 'abcdef')}) AS NULL"
FAILURE = re.compile("«(.*)»", re.S)
MACROS = {
    "_check": _CHECK,
    f"{SAFELY}_check": "(bad, message, value) AS CASE WHEN bad THEN NULL ELSE value END",
    "error": "(message VARCHAR) AS error('«' || coalesce(message, 'ERROR') || '»')",
    **{
        name: text
        for kind in (arrays, casts, dates, numbers, strings)
        for name, text in kind.MACROS.items()
    },
}
# Those that SQL cannot express, each with its parameters' types and its result's.
PYTHON: dict[str, Any] = {**numbers.PYTHON, **strings.PYTHON}


def body(name: str) -> str | None:
    """`name__part` is the entry `name` for one date part."""
    general, _, part = name.partition("__")
    if name in MACROS or general not in MACROS:
        return MACROS.get(name)
    text = MACROS[general].replace("PART", part)
    return text if all(name in PYTHON or body(name) for name in _calls(text)) else None


def safely(name: str) -> str:
    """The entry with checks that give NULL, for `SAFE.`. Catching each failure would be slow."""
    return name if name in PYTHON else SAFELY + name


def define(
    connection: duckdb.DuckDBPyConnection, names: Iterable[str], own_macros: Mapping[str, str]
) -> None:
    """These entries, and those that they call."""
    texts: dict[str, str] = {}

    def collect(name: str) -> None:
        if name not in texts:
            plain = name.removeprefix(SAFELY)
            text = own_macros.get(plain) or body(name) or body(plain) or ""
            if plain != name:
                text = _CALL.sub(lambda call: f"${safely(call[1])}(", text)
            for called in _calls(text):
                collect(called)
            texts[name] = _CALL.sub(rf"{PREFIX}\1(", text).replace("NUMERIC_TYPE", casts.NUMERIC)

    for name in names:
        collect(name)
    for name in texts.keys() & PYTHON.keys():
        function, parameters, result = PYTHON[name]
        kind = PythonUDFType.ARROW if name == "_fingerprints" else PythonUDFType.NATIVE
        *takes, gives = map(duckdb.sqltype, (*parameters, result))
        connection.create_function(PREFIX + name, function, takes, gives, type=kind)
    # DuckDB checks a new macro without its arguments' types, and then cannot choose among the
    # overloads of another that it calls. So each is defined before those, against placeholders.
    macros = [(name, text) for name, text in reversed(texts.items()) if text]
    for name, text in [*((name, _PLACEHOLDER) for name, _ in macros), *macros]:
        connection.execute(f"CREATE OR REPLACE TEMP MACRO {PREFIX}{name}{text}")


def _calls(text: str) -> list[str]:
    return list(dict.fromkeys(_CALL.findall(text)))
