"""What every operation of the API begins with."""

import contextlib
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from modules.errors import InputError
from tfxpress import process
from tfxpress.failures import explained

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from modules.task import Task
    from pipeline.store.workdir import WorkDir

PathLike: TypeAlias = str | os.PathLike[str]
# A file, folder, glob, gs:// path or bq:// table; or rows in memory.
Table: TypeAlias = Union[PathLike, "pd.DataFrame", "pa.Table"]
# Values by the dotted keys of the task file, as in {"train.max_steps": 100}.
Settings: TypeAlias = Mapping[str, Any]
Note: TypeAlias = Callable[[str], None]

# An operation changes the state of the whole process, so there is one at a time.
_turn = threading.RLock()
_notes: list[Note] = []


@contextlib.contextmanager
def operation(log_path: Path | None = None, verbose: bool = False) -> Iterator[Note]:
    """Keeps the libraries quiet and the process as it was, and raises only TfxpressError.

    Yields a function that tells the user of progress. Inside another operation, that one's
    output settings hold.
    """
    from modules.task import code

    with _turn, contextlib.ExitStack() as stack:
        if not _notes:
            stack.enter_context(process.restored())
            screen = stack.enter_context(process.quiet(log_path, verbose))
            _notes.append(lambda text: print(process.printable(text), file=screen, flush=True))
            stack.callback(_notes.clear)
            stack.callback(code.unload)
        with explained(log_path):
            yield _notes[0]


def task_of(task: PathLike, settings: Settings | None = None) -> "Task":
    """A built-in task's name or a task file, with settings overridden."""
    from modules.task.loading import load_task

    return load_task(os.fspath(task), settings or {})


def work_dir_of(task: PathLike, loaded: "Task", work_dir: PathLike | None) -> "WorkDir":
    from modules.task.loading import default_name, task_path
    from pipeline.store.workdir import DEFAULT_WORK_DIR, WorkDir

    found = WorkDir(Path(work_dir or DEFAULT_WORK_DIR).expanduser().absolute() / loaded.name)
    file = task_path(os.fspath(task))
    # A name that is not just the file's was chosen, and may be shared on purpose.
    if loaded.name == default_name(file):
        found.require_owner(file)
    return found


def is_in_memory(table: Table) -> bool:
    if isinstance(table, str | os.PathLike):
        return False
    kinds = [("pandas", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")]
    if any(isinstance(table, getattr(sys.modules.get(at), name, ())) for at, name in kinds):
        return True
    raise InputError(
        f"a {type(table).__name__} is not a table. Give a path, a pandas DataFrame or an Arrow"
        " table."
    )


def location_of(table: Table, folder: Path) -> str:
    """An absolute location. Rows in memory are saved in `folder`, under a name of their content."""
    from modules.task.loading import anchor

    if not is_in_memory(table):
        return anchor(os.fspath(table), Path.cwd())

    import pyarrow as pa
    import pyarrow.parquet as pq

    from components.base.locations import whole_file
    from components.sources.table.frames import to_table

    buffer = pa.BufferOutputStream()
    pq.write_table(to_table(table), buffer)
    content = buffer.getvalue()
    path = folder.absolute() / f"table-{hashlib.sha256(content).hexdigest()[:16]}.parquet"
    with whole_file(path) as partial:
        partial.write_bytes(content)
    return str(path)
