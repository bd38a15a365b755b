"""One worksheet of a workbook, read as the CSV file that it would be saved as."""

import csv
import functools
import io
import itertools
import os
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from components.sources.table.content import Content
from components.sources.table.delimited import DelimitedFile
from components.sources.table.table_file import TableFile, explaining_damage
from components.sources.values.records import Records
from components.sources.values.requests import text_of
from modules.errors import InputError, suggestion
from modules.task.source import SourceSection

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

# A sheet is held in memory, with every cell between its first and its last.
MAX_WORKBOOK_BYTES = 2 * 2**30
MAX_SHEET_CELLS = 50_000_000
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')


class ExcelFile(TableFile):
    has_rows = True  # To know better takes as long as to read it.

    def __init__(
        self, content: Content, settings: SourceSection, expected: Collection[str]
    ) -> None:
        super().__init__(content, settings)
        self._expected = expected

    def _fields(self) -> list[pa.Field]:
        return self._saved._fields()

    def _pieces(self, places: Mapping[str, int]) -> Iterator[Records]:
        return (replace(piece, unit="row") for piece in self._saved._pieces(places))

    @functools.cached_property
    def _saved(self) -> DelimitedFile:
        settings = self.settings.model_copy(update={"encoding": "utf-8", "separator": ","})
        content = self.content.rewritten(_as_csv(self._sheet()))
        return DelimitedFile(content, settings, self._expected)

    def _sheet(self) -> "CalamineSheet":
        import python_calamine as calamine

        path, wanted = self.content.local_path, self.settings.sheet
        self._check_size(path)
        with explaining_damage(self.name, calamine.CalamineError):
            book = calamine.CalamineWorkbook.from_object(path)
            if wanted is not None and wanted not in book.sheet_names:
                raise InputError(
                    f"{self.name}: there is no sheet '{wanted}'. "
                    f"{suggestion(wanted, book.sheet_names)} Correct source.sheet."
                )
            if wanted is not None:
                return book.get_sheet_by_name(wanted)
            usual = (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible)
            names = [
                meta.name for meta in book.sheets_metadata if (meta.typ, meta.visible) == usual
            ]
            filled = (sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height)
            sheets = list(itertools.islice(filled, 2))
        if len(sheets) > 1:
            raise InputError(
                f"{self.name}: it has the sheets {', '.join(map(repr, names[:10]))}. "
                f"Name one: --set source.sheet='{sheets[0].name}'"
            )
        if not sheets:
            raise InputError(f"{self.name}: the file is empty. Export it again.")
        return sheets[0]

    def _check_size(self, path: str) -> None:
        size, cells = os.path.getsize(path), 0
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
                self.content.check_growth(size)
                for name in filter(lambda name: "worksheets/" in name, archive.namelist()):
                    with archive.open(name) as sheet:
                        for letters, rows in _DIMENSION.findall(sheet.read(4096)):
                            width = functools.reduce(lambda n, code: 26 * n + code - 64, letters, 0)
                            cells = max(cells, width * int(rows))
        if size > MAX_WORKBOOK_BYTES or cells > MAX_SHEET_CELLS:
            raise InputError(
                f"{self.name}: the workbook is over the limit of {MAX_WORKBOOK_BYTES:,} bytes "
                f"unpacked, or of {MAX_SHEET_CELLS:,} cells in a sheet. Save the sheet as CSV."
            )


def _as_csv(sheet: "CalamineSheet") -> Iterator[bytes]:
    rows = sheet.iter_rows() if sheet.height else iter(())
    while block := list(itertools.islice(rows, 1000)):
        text = io.StringIO()
        csv.writer(text).writerows(map(text_of, row) for row in block)
        yield text.getvalue().encode()
