"""The functions of a task's module that add steps, and are no part of the model."""

from typing import Any

from modules.model import hooks
from modules.task import Task, pruning
from modules.task.tune import SEARCH_SPACE

ADD_COMPONENTS = "add_components"


def optional_hook(task: Task, name: str) -> Any:
    """A module that lacks the name is not imported: Transform does that, after the data check."""
    if task.module is None or not any(name in text for text in task.module.files.values()):
        return None
    with hooks.blaming_module():
        return getattr(task.module.load(), name, None)


def without_hook(task: Task, name: str) -> Task:
    """For the steps that never call it, so that they stay cached when it is edited."""
    if task.module is None or optional_hook(task, name) is None:
        return task
    module = task.module.load()
    others = [
        hook for hook in (*hooks.HOOKS, SEARCH_SPACE) if hook != name and hasattr(module, hook)
    ]
    code = pruning.without(task.module, name, others) if others else None
    return task.model_copy(update={"module": code})
