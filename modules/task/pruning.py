"""A task's module without one of its hooks, for the cache key of steps that never call that."""

import ast
from collections.abc import Collection
from pathlib import PurePosixPath

from modules.task.code import UserCode, imported_names


def without(code: UserCode, hook: str, other_hooks: Collection[str]) -> UserCode:
    """Drops the hook and the definitions and files that only it uses. Lines keep their numbers."""
    text = code.files[code.entry]
    lines = text.split("\n")
    for statement in _used_only_by(hook, other_hooks, ast.parse(text).body):
        for number in _lines(statement):
            lines[number - 1] = ""
    files = _imported({**code.files, code.entry: "\n".join(lines).rstrip() + "\n"}, code.entry)
    data = {
        name: content
        for name, content in code.data.items()
        if any(PurePosixPath(name).name in text for text in files.values())
    }
    return UserCode(entry=code.entry, files=files, data=data)


def _used_only_by(hook: str, other_hooks: Collection[str], body: list[ast.stmt]) -> list[ast.stmt]:
    kept, dropped, wanted = list(body), [], {hook}

    def is_droppable(statement: ast.stmt) -> bool:
        names, others = _defined(statement), [other for other in kept if other is not statement]
        return bool(names & wanted) and not (
            names & {*other_hooks}.union(*map(_used, others))
            or any(set(_lines(other)) & set(_lines(statement)) for other in others)
        )

    while found := next(filter(is_droppable, kept), None):
        kept.remove(found)
        dropped.append(found)
        wanted |= _used(found)
    return dropped


def _defined(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return {alias.asname or alias.name.partition(".")[0] for alias in aliases}
    return set()


def _used(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


def _lines(statement: ast.stmt) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return range(first, (statement.end_lineno or first) + 1)


def _imported(files: dict[str, str], entry: str) -> dict[str, str]:
    found, pending = set(), [entry]
    while pending:
        name = pending.pop()
        if name in files and name not in found:
            found.add(name)
            for parts in imported_names(ast.parse(files[name]), PurePosixPath(name).parent.parts):
                stems = ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]
                pending += [stem + end for stem in stems for end in (".py", "/__init__.py")]
    return {name: files[name] for name in sorted(found)}
