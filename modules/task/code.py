"""Python source as data: it keys the cache, and it travels to workers inside the settings."""

import ast
import base64
import contextlib
import functools
import importlib.util
import os
import re
import sys
import tempfile
import threading
import tokenize
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from modules.errors import InputError
from modules.task import opened_files
from modules.task.section import Section

PROJECT_ROOT = Path(__file__).parents[2]
_OWN_PACKAGES = ("components", "modules", "pipeline", "runners", "schemas", "tfxpress")
CODE_FOLDER_PREFIX = "tfxpress-code-"
MODULE_NAME = "task_module"
# As `pkgutil.resolve_name` takes it, for a module that is imported on use.
_OBJECT_NAME = re.compile(r"\w+(\.\w+)+:[\w.]+")
_IMPORT = re.compile(
    r'^ *(?:from [\w.]+ )?import (?:\([^)]*\)|[\w., ]+(?=#|$))|"[\w.]+:[\w.]+"', re.MULTILINE
)


class UserCode(Section):
    """A task's module and the files beside it that it imports or names."""

    entry: str
    files: dict[str, str]
    # Files that are not code, compressed, in base 64.
    data: dict[str, str] = {}

    @classmethod
    def read(cls, path: Path) -> "UserCode":
        if not path.is_file():
            raise InputError(f"{path}: the task's module does not exist. Correct 'module'.")
        files = _sources(path, path.parent, lambda package: package not in _OWN_PACKAGES)
        data = {
            name: base64.b64encode(zlib.compress((path.parent / name).read_bytes())).decode()
            for name in opened_files.named_in(files, path.parent)
        }
        return cls(entry=path.name, files=files, data=data)

    def load(self) -> ModuleType:
        """Imports a copy, once. One task's code is loaded at a time."""
        with _loading:
            if not _loaded or _loaded[0].code != self:
                unload()
                with contextlib.ExitStack() as undo:
                    module = _import(self, undo)
                    _loaded.append(_Loaded(self, module, undo.pop_all()))
            return _loaded[0].module

    @contextlib.contextmanager
    def reading_only_its_own(self, *allowed_folders: Path) -> Iterator[None]:
        """Refuses to let this code read a file that the cache key does not cover."""
        ours = [PROJECT_ROOT / package for package in _OWN_PACKAGES]
        with opened_files.others_refused(CODE_FOLDER_PREFIX, [*ours, *allowed_folders]):
            yield


class _Loaded(NamedTuple):
    code: UserCode
    module: ModuleType
    undo: contextlib.ExitStack


_loaded: list[_Loaded] = []
_loading = threading.RLock()


def unload() -> None:
    """Leaves `sys.path` and `sys.modules` without a trace of any task's code."""
    while _loaded:
        _loaded.pop().undo.close()


def own_sources(entry: Path) -> dict[str, str]:
    """A file of ours, and all of ours that it imports. Once installed, libraries lie beside it."""
    return _sources(entry, PROJECT_ROOT, lambda package: package in _OWN_PACKAGES, own_imports)


@functools.cache
def own_imports(text: str) -> str:
    """All that `imported_names` needs of our own, formatted code. Parsing the rest is slow."""
    return "\n".join(found.strip() for found in _IMPORT.findall(text))


def _sources(
    entry: Path, root: Path, follows: Callable[[str], bool], excerpt: Callable[[str], str] = str
) -> dict[str, str]:
    """The text of `entry` and of each file under `root` that it imports, by relative path."""
    sources: dict[str, str] = {}
    pending = [entry.relative_to(root).as_posix()]
    while pending:
        if (name := pending.pop()) not in sources:
            with tokenize.open(root / name) as file:
                sources[name] = file.read()
            imported = _imported_files(name, excerpt(sources[name]), root)
            pending += [file for file in imported if follows(file.partition("/")[0])]
    return dict(sorted(sources.items()))


@functools.cache
def _imported_files(name: str, text: str, root: Path) -> list[str]:
    path = root / name
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. Correct the code.") from None
    stems = {
        "/".join(parts[:length])
        for parts in imported_names(tree, Path(name).parent.parts)
        for length in range(1, len(parts) + 1)
    }
    candidates = (stem + end for stem in stems for end in (".py", "/__init__.py"))
    return [file for file in candidates if os.path.isfile(os.path.join(root, file))]


def imported_names(tree: ast.AST, package: tuple[str, ...]) -> Iterator[list[str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = list(package[: len(package) - node.level + 1]) if node.level else []
            base += node.module.split(".") if node.module else []
            yield from ([*base, alias.name] for alias in node.names)
        elif isinstance(node, ast.Constant) and _OBJECT_NAME.fullmatch(str(node.value)):
            yield str(node.value).partition(":")[0].split(".")


def _import(code: UserCode, undo: contextlib.ExitStack) -> ModuleType:
    # The folder is kept with the module because TensorFlow reads source files while tracing.
    folder = undo.enter_context(
        tempfile.TemporaryDirectory(prefix=CODE_FOLDER_PREFIX, ignore_cleanup_errors=True)
    )
    contents = {name: text.encode() for name, text in code.files.items()}
    contents |= {name: zlib.decompress(base64.b64decode(text)) for name, text in code.data.items()}
    for name, content in contents.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content)
    packages = {MODULE_NAME, *(Path(name).parts[0].removesuffix(".py") for name in code.files)}
    # A notebook may have imported an earlier edit of the same files.
    undo.callback(sys.modules.update, _take_modules(packages))
    undo.callback(_take_modules, packages)
    sys.path.insert(0, folder)
    undo.callback(_leave_path, folder)
    spec = importlib.util.spec_from_file_location(MODULE_NAME, Path(folder, code.entry))
    if spec is None or spec.loader is None:
        raise InputError(f"{code.entry}: the task's module must be a .py file. Correct 'module'.")
    module = sys.modules[MODULE_NAME] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _take_modules(packages: set[str]) -> dict[str, ModuleType]:
    """Removes them from `sys.modules`, unless they are a library's."""
    own = packages - sys.stdlib_module_names - {"__main__"}
    return {
        name: sys.modules.pop(name)
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in own and "-packages" not in repr(module)
    }


def _leave_path(folder: str) -> None:
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    sys.path_importer_cache.pop(folder, None)
