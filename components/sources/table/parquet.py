"""Parquet, whose columns keep their own types."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from components.sources.table.table_file import TableFile
from components.sources.values.records import Records
from modules.task.source import SourceSection

# Few, since a row group's stored size says little about long strings that repeat.
_ROWS_AT_ONCE = 4096


class ParquetFile(TableFile):
    is_typed = True

    def __init__(self, name: str, path: str, settings: SourceSection) -> None:
        super().__init__(name, path, settings)
        with self.explaining_faults(), pq.ParquetFile(path) as file:
            self._schema = file.schema_arrow
            self.has_rows = file.metadata.num_rows > 0
        self.check_width(len(self.schema))

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def _pieces(self, places: Mapping[str, int]) -> Iterator[Records]:
        stored = {name: self.schema.field(place).name for name, place in places.items()}
        first_row = 1
        with pq.ParquetFile(self.path, buffer_size=2**16) as file:
            for batch in file.iter_batches(
                _ROWS_AT_ONCE, columns=list(stored.values()), use_threads=False
            ):
                records = Records.of_batch(self.name, batch, first_row)
                columns = {name: records.columns[stored[name]] for name in stored}
                yield replace(records, columns=columns)
                first_row += batch.num_rows
