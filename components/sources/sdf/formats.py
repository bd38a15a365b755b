"""Molecules behind the seam of record formats. RDKit is imported only to read one."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from components.sources.base import Source
from components.sources.record_formats import ColumnFormat, Extracted, FileFormat, RecordFormat
from components.sources.sdf import files
from modules.task import Task
from modules.task.section import Kind

_ATOM = r"Cl|Br|[BCNOPSFIbcnops*]|\[[^\[\]\s]+\]"
_LIKE_SMILES = re.compile(rf"(?:{_ATOM})(?:{_ATOM}|[-=#$:/\\.()%\d])*")


class _Molecules(RecordFormat):
    subject = "a molecule"
    computed_noun = "count"
    notation: Literal["sdf", "smiles"]

    def computed(self, columns: Iterable[str]) -> list[str]:
        from modules.molecules.counts import Counting

        return Counting(list(columns)).columns

    def extract(self, records: Iterable[str], columns: Sequence[str]) -> Extracted:
        from modules.molecules.features import extract

        found = extract(records, columns, self.notation)
        return Extracted({**found.fields, **found.counts}, found.positions, found.reasons)

    def features_for(self, records: Iterable[str]) -> dict[str, Kind]:
        from modules.molecules.features import common_counts

        return dict.fromkeys(common_counts(records, self.notation), "number")


class Smiles(_Molecules, ColumnFormat):
    notation = "smiles"

    def recognises(self, values: Sequence[str]) -> bool:
        """Short codes, such as N, S and CO, are valid SMILES too."""
        alike = [value for value in values if _LIKE_SMILES.fullmatch(value)]
        is_named = "smiles" in self.field.lower()
        needed = len(values) * (0.5 if is_named else 0.9)
        if len(alike) <= needed or not (is_named or sum(len(v) > 4 for v in alike) >= 10):
            return False
        return len(self.extract(alike, ["TotalC"]).positions) > needed


class Sdf(_Molecules, FileFormat):
    notation = "sdf"
    suffixes = files.SUFFIXES

    def source(
        self, task: Task, location: str, purpose: Literal["training", "prediction"]
    ) -> Source:
        from components.sources.sdf.source import SdfSource

        return SdfSource(task, location, purpose)

    def read(self, location: str, encoding: str) -> Iterator[str]:
        return files.record_texts(location, encoding)

    def frame(self, stream: Any, name: str) -> Iterator[str]:
        return files.streamed_record_texts(stream, name)

    def is_record(self, message: bytes) -> bool:
        # A record's title may be anything, but JSON has no raw line that starts like this.
        return b"\nM  END" in message

    def stored_fields(self, record: str) -> dict[str, str]:
        from modules.molecules.features import data_fields

        return data_fields(record)
