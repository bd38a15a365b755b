"""What the readers of each table format have in common."""

import abc
import contextlib
import io
from collections.abc import Iterator, Mapping

import pyarrow as pa

from components.sources.files import is_gzip
from components.sources.values.records import Records, gathered
from modules.errors import InputError
from modules.task.source import SourceSection

MAX_FILE_COLUMNS = 10_000
MAX_ROW_BYTES = 2 * 2**20


class TableFile(abc.ABC):
    """One file: `name` as the user knows it, `path` where it can be read."""

    has_rows: bool
    separator: str | None = None
    # Whether the format stores types, so that a string of digits was meant as a string.
    is_typed = False

    def __init__(self, name: str, path: str, settings: SourceSection) -> None:
        self.name = name
        self.path = path
        self.settings = settings

    @property
    @abc.abstractmethod
    def schema(self) -> pa.Schema:
        """Every column, by the name that the file gives it."""

    def read(self, places: Mapping[str, int]) -> Iterator[Records]:
        """The columns at these places of the schema, under these names."""
        with self.explaining_faults():
            yield from gathered(self._pieces(places))

    @abc.abstractmethod
    def _pieces(self, places: Mapping[str, int]) -> Iterator[Records]:
        """Rows in order, in pieces of any bounded size."""

    def open_bytes(self) -> pa.NativeFile:
        return pa.input_stream(self.path, compression="gzip" if is_gzip(self.name) else None)

    def check_width(self, columns: int) -> None:
        if columns > MAX_FILE_COLUMNS:
            raise InputError(
                f"{self.name}: {columns:,} columns are over the limit of {MAX_FILE_COLUMNS:,}. "
                "Export only those that the task needs."
            )

    def long_row(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, line {line} or soon after: a row is over the limit of "
            f"{MAX_ROW_BYTES:,} bytes. Close the quote that it leaves open, or shorten it."
        )

    def wrong_encoding(self, place: str = "") -> InputError:
        return InputError(
            f"{self.name}{place}: this is not {self.settings.encoding} text. Name its encoding: "
            "--set source.encoding=cp1252 (Excel on Windows) or --set source.encoding=utf-16."
        )

    def _undecodable_place(self) -> str:
        with (
            contextlib.suppress(UnicodeError, OSError),
            io.TextIOWrapper(self.open_bytes(), self.settings.encoding, "replace") as text,
        ):
            for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_BYTES), ""), 1):
                if "\ufffd" in line:
                    return f", line {number}"
        return ""

    @contextlib.contextmanager
    def explaining_faults(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self.wrong_encoding(self._undecodable_place()) from None
        except (OSError, pa.ArrowInvalid) as error:
            if getattr(error, "errno", None):
                raise InputError(f"{self.name}: {error}. Check the path and its access.") from None
            cause = str(error).strip().splitlines()[0].rpartition("': ")[2][:160].rstrip(".")
            raise InputError(
                f"{self.name}: the file is damaged or cut short ({cause}). Export or copy it again."
            ) from None
