"""A drafted task as commented TOML."""

import textwrap
from typing import Any

import tomlkit

from pipeline.authoring.draft import Draft


def task_text(draft: Draft, data: str) -> str:
    task = draft.task
    has_key = any(role.use == "key" for role in draft.roles.values())
    group, time = draft.group_column or "customer", draft.time_column or "date"
    lines = [
        _comment("Written by `tfxpress init`. Change what it got wrong, then `tfxpress run` it."),
        "",
        "[source]",
        _comment("A file, folder or glob, relative to this file. --data overrides it."),
        _line("data", data),
        *map(_comment, draft.warnings),
        *(_line(*item) for item in task.source.model_dump(exclude_defaults=True).items()),
        "",
        "[key]",
        _comment(
            "Repeated in each prediction, and never learned from."
            if has_key
            else "The table has no such column, so predictions get their row number."
        ),
        _line("column", task.key.column),
        "",
        "[label]",
        _comment(f"This is {draft.label_reason}."),
        *(_line(*item) for item in task.label.model_dump(exclude_none=True).items()),
        "",
        "[features]",
        _comment("Pairs whose combinations the model learns directly."),
        _line("crosses", task.features.crosses),
        "",
        "[features.columns]",
        _comment("Each is a number, category, boolean, date, timestamp or text."),
        _comment("Remove any that would not be known at the time of a prediction."),
        *(
            _comment(f"Left out: {name!r}, {role.reason}.")
            if role.use == "left out"
            else f"{_line(name, role.use)}  # {_one_line(role.reason)}"
            for name, role in draft.roles.items()
            if role.use != "key"
        ),
        "",
        "[split]",
        _comment(f"Rows are split {draft.split_reason}."),
        _comment(f'To keep related rows together: method = "group", {_line("columns", [group])}'),
        _comment(f'To test on the latest rows: method = "time", {_line("columns", [time])}'),
        _line("method", task.split.method),
        *([_line("columns", task.split.columns)] if task.split.columns else []),
        _line("eval_share", task.split.eval_share),
        "",
        "[evaluation]",
        _comment("Metrics are also reported for each value of these columns."),
        _line("slices", task.evaluation.slices),
        "",
        _comment("A model must beat the trivial guess and match the served one. To ask for more:"),
        "# [gate.at_most]\n# rmse = 1.0"
        if task.label.type == "number"
        else "# [gate.at_least]\n# accuracy = 0.9",
    ]
    return "\n".join(lines) + "\n"


def _line(key: str, value: Any) -> str:
    item = tomlkit.item(value)
    if isinstance(value, list) and len(item.as_string()) > 85:
        item.multiline(True)
    return f"{tomlkit.key(key).as_string()} = {item.as_string()}"


def _comment(text: str) -> str:
    return "\n".join(f"# {line}" for line in textwrap.wrap(_one_line(text), 98))


def _one_line(text: str) -> str:
    """A line end in a header must not turn the rest of a comment into a setting."""
    return "".join(character if character.isprintable() else " " for character in text)
