"""The files that a task's module reads: carried with its code, or refused.

Any other file could change without changing the cache key, and would not reach the cloud.
"""

import ast
import contextlib
import functools
import inspect
import os
import site
import sys
import sysconfig
import tempfile
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modules.errors import InputError

MAX_FILE_BYTES = 20 * 10**6
_SYSTEM_FOLDERS = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share", "/System")
# These read in C++, where no audit hook sees them.
_NATIVE_READERS = {"read_file", "TextFileInitializer", "Asset", "read_table", "GFile"}


def named_in(sources: Mapping[str, str], root: Path) -> list[str]:
    """The files below `root` that the code names in a string, or in one for each path segment."""
    trees = {name: ast.parse(text) for name, text in sources.items()}
    for name, tree in trees.items():
        _refuse_native_reads(name, tree)
    strings = {
        os.path.normpath(node.value.strip("/"))
        for tree in trees.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    names = {name for name in strings if name != "." and not name.startswith("..")}
    folders, found = list({(root / name).parent for name in sources}), set()
    while folders:
        folder = folders.pop()
        for path in (folder / name for name in names):
            if os.path.isdir(path) and not path.is_symlink():
                folders.append(path)
            elif os.path.isfile(path) and path.stat().st_size <= MAX_FILE_BYTES:
                found.add(path.relative_to(root).as_posix())
    return sorted(found - set(sources))


@dataclass
class _Watch:
    code_mark: str
    allowed_folders: Sequence[Path]
    written: set[Path] = field(default_factory=set)
    refusals: list[InputError] = field(default_factory=list)


_watches: list[_Watch] = []


@contextlib.contextmanager
def others_refused(code_mark: str, allowed_folders: Sequence[Path]) -> Iterator[None]:
    """Holds for code whose path contains `code_mark`, even if it catches the error."""
    _install_hook()
    libraries = [*site.getsitepackages(), sysconfig.get_path("stdlib"), *_SYSTEM_FOLDERS]
    watch = _Watch(
        code_mark, [path.resolve() for path in (*allowed_folders, *map(Path, libraries))]
    )
    _watches.append(watch)
    try:
        yield
    except Exception:
        if not watch.refusals:
            raise
    finally:
        _watches.pop()
    if watch.refusals:
        raise watch.refusals[0] from None


@functools.cache
def _install_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _watches or isinstance(arguments[0], int):
        return
    watch, name, flags = _watches[-1], os.fsdecode(arguments[0]), arguments[2]
    # Python reads source files to import them, and to show tracebacks.
    if name.endswith((".py", ".pyc")) or not (place := _place_in_code(watch.code_mark)):
        return
    path = Path(name).resolve()
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        watch.written.add(path)
    elif path not in watch.written and _is_unwatched(name, path, watch):
        watch.refusals.append(
            _refusal(place, name.partition(watch.code_mark)[2].partition("/")[2] or name)
        )
        raise watch.refusals[-1]


def _place_in_code(code_mark: str) -> str | None:
    """The module's line that is running, unless that is importing a library."""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        file = frame.f_code.co_filename
        if code_mark in file:
            return f"{file.partition(code_mark)[2].partition('/')[2]}, line {line}"
        if file.startswith("<frozen importlib"):
            break
    return None


def _is_unwatched(name: str, path: Path, watch: _Watch) -> bool:
    if any(map(path.is_relative_to, watch.allowed_folders)):
        return False
    is_temporary = path.is_relative_to(Path(tempfile.gettempdir()).resolve())
    if path.exists():
        return path.is_file() and not is_temporary
    # It was looked for beside the copy of the code, or in the work directory.
    return is_temporary or not os.path.isabs(name)


def _refuse_native_reads(source: str, tree: ast.AST) -> None:
    values = {
        ast.unparse(node.targets[0]): node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign)
    }
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args):
        if ast.unparse(call.func).rpartition(".")[2] not in _NATIVE_READERS:
            continue
        first, *others = (values.get(ast.unparse(given), given) for given in call.args)
        writes = any(
            ast.unparse(given)[:2] in ("'w", "'a")
            for given in [*others, *(k.value for k in call.keywords)]
        )
        for node in ast.walk(first) if not writes else ():
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and _is_elsewhere(text):
                raise _refusal(f"{source}, line {call.lineno}", text)


def _is_elsewhere(text: str) -> bool:
    return text.startswith("gs://") or (text[:1] == "/" != text and os.path.exists(text))


def _refusal(place: str, name: str) -> InputError:
    base = os.path.basename(name.rstrip("/"))
    return InputError(
        f"{place} reads {name}, which is not carried with the task's module, so a change to it"
        " would go unnoticed. Keep the file in the module's folder, and name it in full in the"
        f' code, as in Path(__file__).parent / "{base}". It may be up to'
        f" {MAX_FILE_BYTES // 10**6} MB; join a larger table with source.tables."
    )
