"""A drafted task as commented TOML, and as a summary to read."""

import textwrap
import typing
from typing import Any

import tomlkit

from modules.task.section import Kind
from pipeline.authoring.draft import Draft
from pipeline.authoring.roles import Role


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
        *map(_comment, draft.source_notes),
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
        *(_line(*item) for item in task.label.model_dump(exclude_defaults=True).items()),
        "",
        "[features]",
        _comment("Pairs whose combinations the model learns directly."),
        _line("crosses", task.features.crosses),
        "",
        "[features.columns]",
        _comment(f"The kinds: {', '.join(typing.get_args(Kind))}."),
        _comment("Remove any that would not be known at the time of a prediction."),
        _comment("To use one that was left out, remove the # at the start of its line."),
        *map(_comment, draft.feature_notes),
        *(
            _column(name, role)
            for name, role in draft.roles.items()
            if role.use not in ("key", "structure")
        ),
        "",
        "[split]",
        _comment(f"Rows are split {draft.split_reason}."),
        _comment(f'To keep related rows together: method = "group", {_line("columns", [group])}'),
        _comment(f'To test on the latest rows: method = "time", {_line("columns", [time])}'),
        _line("method", task.split.method),
        *([_line("columns", task.split.columns)] if task.split.columns else []),
        *([_line("seed", task.split.seed)] if task.split.seed else []),
        _line("eval_share", task.split.eval_share),
        "",
        "[evaluation]",
        _comment("Metrics are also reported for each value of these columns."),
        _line("slices", task.evaluation.slices),
        "",
        _comment("A model must beat the baseline and match the served one. To ask for more:"),
        "# [gate.at_most]\n# rmse = 1.0"
        if task.label.type == "number"
        else "# [gate.at_least]\n# accuracy = 0.9",
    ]
    return "\n".join(lines) + "\n"


def summary(draft: Draft) -> str:
    label = f"Predicting {draft.task.label.column!r} is {draft.label_reason}."
    roles = [(_one_line(name), role) for name, role in draft.roles.items() if not role.is_computed]
    width = min(40, max((len(name) for name, _ in roles), default=0))
    lines = [f"Read {draft.rows:,} rows. {label}", ""]
    for name, role in roles:
        lines.append(f"  {name:{width}}  {role.use:10}  {_one_line(role.reason)}")
    lines += ["", f"Rows are split {draft.split_reason}."]
    if draft.group_column and draft.task.split.method != "group":
        lines.append(
            f"Rows share values of {draft.group_column!r}. If the model must work on new ones, "
            "use the group split that the task file shows."
        )
    return "\n".join([*lines, *map(_one_line, draft.source_notes + draft.feature_notes)])


def _column(name: str, role: Role) -> str:
    if role.is_computed:
        return _line(name, role.use)
    if role.feature_kind:
        return f"{_line(name, role.use)}  # {_one_line(role.reason)}"
    if role.kind:
        return _one_line(f"# {_line(name, role.kind)}  # Left out: {role.reason}.")
    return _comment(f"Left out: {name!r}, {role.reason}.")


def _line(key: str, value: Any, within: str = "") -> str:
    start = within + tomlkit.key(key).as_string()
    if isinstance(value, dict):
        return "\n".join(_line(*item, within=f"{start}.") for item in value.items())
    item = tomlkit.item(value)
    if isinstance(value, list) and len(item.as_string()) > 85:
        item.multiline(True)
    return f"{start} = {item.as_string()}"


def _comment(text: str) -> str:
    return "\n".join(f"# {line}" for line in textwrap.wrap(_one_line(text), 98))


def _one_line(text: str) -> str:
    """A line end in a header must not turn the rest of a comment into a setting."""
    return "".join(character if character.isprintable() else " " for character in text)
