"""From a task's name or file, and `--set` overrides, to a checked `Task`."""

import csv
import os
import re
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from tomlkit.exceptions import TOMLKitError

from modules.errors import InputError, suggestion
from modules.task import Task
from modules.task.code import PROJECT_ROOT, UserCode
from modules.task.source import SourceSection

BUILT_IN = ("natality", "molecules", "inspections")
_OVERRIDES = "command line"
_DATA_SUFFIXES = {".csv", ".tsv", ".parquet", ".jsonl", ".json", ".xlsx", ".arrow", ".zip", ".sdf"}
_DATA_KEYS = ("data", "eval_data", "sample")


def task_path(name: str) -> Path:
    if name in BUILT_IN:
        return PROJECT_ROOT / "modules" / name / "task.toml"
    if not Path(name).is_file():
        raise InputError(
            f"'{name}' is neither a task file nor a built-in task. {suggestion(name, BUILT_IN)}"
        )
    if _DATA_SUFFIXES & set(Path(name.lower()).suffixes[-2:]) and not name.endswith(".toml"):
        raise InputError(
            f"{name} is data, not a task. Give it to a task with --data, or write a task for it:"
            " tfxpress init FILE --label COLUMN"
        )
    return Path(name).absolute()


def default_name(path: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", path.stem).strip("-_") or "task"


def load_task(name: str, overrides: Mapping[str, Any] | Sequence[str] = ()) -> Task:
    """`overrides` are values by dotted key, or the texts of `--set`.

    Paths in the file are relative to it; those in overrides, to the current folder.
    """
    path = task_path(name)
    try:
        settings = tomlkit.parse(path.read_text(encoding="utf-8-sig")).unwrap()
    except (TOMLKitError, UnicodeDecodeError) as error:
        raise InputError(f"{name}: {error}. A task file is TOML, saved as UTF-8.") from None
    settings.setdefault("name", default_name(path))
    settings.setdefault("schema_file", f"{path.stem}.schema.pbtxt")
    _anchor_paths(settings, path.parent)
    values = overrides if isinstance(overrides, Mapping) else parse_settings(overrides)
    overridden = [_override(settings, *item) for item in values.items()]
    _anchor_paths(settings, Path.cwd())
    if isinstance(settings.get("module"), str):
        module = settings["module"]
        settings["module"] = UserCode.read(Path(module)) if module else None
    try:
        return Task.model_validate(settings)
    except ValidationError as error:
        problem = _cause(error)
        place = problem["loc"]
        by_flag = place and any(key[: len(place)] == place[: len(key)] for key in overridden)
        raise InputError(f"{_OVERRIDES if by_flag else name}: {_describe(problem)}") from None


def load_source(overrides: Mapping[str, Any]) -> SourceSection:
    """The `[source]` section alone, for a file that has no task yet."""
    settings: dict[str, Any] = {"source": {}}
    for key, value in overrides.items():
        if _override(settings, key, value)[0] != "source":
            raise InputError(f"{_OVERRIDES}: only source.* keys apply to a file, and not {key}.")
    _anchor_paths(settings, Path.cwd())
    try:
        return SourceSection.model_validate(settings.get("source", {}))
    except ValidationError as error:
        problem = _cause(error)
        problem["loc"] = ("source", *problem["loc"])
        raise InputError(f"{_OVERRIDES}: {_describe(problem)}") from None


def parse_settings(texts: Sequence[str]) -> dict[str, Any]:
    """The KEY=VALUE texts of `--set`, as values by key."""
    values: dict[str, Any] = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not key:
            raise InputError(f"--set {text}: write KEY=VALUE, such as train.max_steps=500.")
        values.pop(key, None)  # The later one wins, also over a table set in between.
        values[key] = _parse_value(value, _annotation(_key_parts(key)))
    return values


def anchor(location: str, folder: Path) -> str:
    """A local path made absolute; a URL as it is."""
    if not location or "://" in location:
        return location
    return os.path.normpath(folder / os.path.expanduser(location))


def _anchor_paths(settings: dict[str, Any], folder: Path) -> None:
    source = settings.get("source")
    joined = source.get("tables") if isinstance(source, dict) else None
    for table, keys in (
        (settings, ("module", "schema_file")),
        (source, _DATA_KEYS),
        (joined, list(joined) if isinstance(joined, dict) else ()),
    ):
        for key in keys:
            if isinstance(table, dict) and isinstance(table.get(key), str):
                table[key] = anchor(table[key], folder)


def _key_parts(key: str) -> tuple[str, ...]:
    """A part that holds a dot goes in double quotes, as in TOML."""
    parts = tuple(next(csv.reader([key], delimiter="."), ()))
    if not parts or not all(parts):
        raise InputError(f"--set {key}: write KEY=VALUE, such as train.max_steps=500.")
    return parts


def _override(settings: dict[str, Any], key: str, value: Any) -> tuple[str, ...]:
    """None puts a key back to its default."""
    parts, table = _key_parts(key), settings
    for part in parts[:-1]:
        table = table.setdefault(part, {})
        if not isinstance(table, dict):
            raise InputError(f"--set {key}: '{part}' is a value and has no keys of its own.")
    if value is None:
        table.pop(parts[-1], None)
    else:
        table[parts[-1]] = _plain(value)
    return parts


def _plain(value: Any) -> Any:
    """As TOML would give it: Python's callers also have paths, tuples and NumPy's numbers."""
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _cause(error: ValidationError) -> ErrorDetails:
    """A misspelt key also makes the right one missing; the misspelling is the cause."""
    return min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")


def _parse_value(text: str, annotation: Any) -> Any:
    """A TOML value where the text is one; otherwise the text, so strings need no quotes."""
    try:
        value = tomlkit.value(text).unwrap()
    except TOMLKitError:
        return text
    takes_text = annotation is str or str in typing.get_args(annotation)[:1]
    return text if takes_text and not isinstance(value, str | list | dict) else value


def _annotation(parts: Sequence[str | int]) -> Any:
    found: Any = Task
    for part in parts:
        field = found.model_fields.get(part) if _is_section(found) else None
        found = field.annotation if field else None
    return found


def _is_section(annotation: Any) -> bool:
    return typing.get_origin(annotation) is None and (
        isinstance(annotation, type) and issubclass(annotation, BaseModel)
    )


def _describe(problem: ErrorDetails) -> str:
    place = [part for part in problem["loc"] if part != "[key]"]
    key = ".".join(map(str, place))
    if problem["type"] == "extra_forbidden":
        prefix = "".join(f"{part}." for part in place[:-1])
        section = _annotation(place[:-1])
        names = section.model_fields if _is_section(section) else ()
        return f"unknown key '{key}'. {suggestion(key, [prefix + name for name in names])}"
    if problem["type"] == "missing":
        return f"'{key}' is missing. Add it; docs/task-file.md lists every key."
    if problem["type"] == "list_type":
        return f'{key} = {problem["input"]!r}: it should be a list, such as ["a", "b"].'
    if problem["type"] == "value_error":
        reason = str(problem["ctx"]["error"])
        return f"{key}{': ' if key else ''}{reason}{'' if reason[-1] in '.?' else '.'}"
    return f"{key} = {problem['input']!r}: {problem['msg'].replace('Input', 'it', 1)}."
