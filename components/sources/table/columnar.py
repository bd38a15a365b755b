"""Parquet and Arrow files, whose columns keep their own types."""

import abc
import itertools
import struct
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import flatbuffers
import pyarrow as pa
import pyarrow.parquet as pq

from components.sources.base import CHUNK_BYTES
from components.sources.table import table_file
from components.sources.table.content import Content
from components.sources.table.table_file import Span, TableFile
from components.sources.values.records import Records, plain_name
from components.sources.values.typed import leaf_fields, with_fields
from modules.errors import InputError
from modules.task.source import SourceSection

# Arrow unpacks a batch of a compressed Arrow file all at once.
MAX_BATCH_BYTES = 2 * 2**30
# Few, since a row group's stored size says little about long strings that repeat.
_MOST_ROWS_AT_ONCE = 4096
_ARROW_FILE_START = b"ARROW1\0\0"


class _ColumnarFile(TableFile):
    """A struct is read as its fields, and also as itself if `whole` names it."""

    is_typed = True
    _stored: pa.Schema

    def __init__(self, content: Content, settings: SourceSection, whole: Collection[str]) -> None:
        super().__init__(content, settings)
        self._whole = set(map(plain_name, whole))
        with self.explaining_faults():
            self._stored, self.has_rows = self._describe()
        self.check_width(len(self._stored))

    @abc.abstractmethod
    def _describe(self) -> tuple[pa.Schema, bool]:
        """The stored schema, and whether there are rows."""

    @abc.abstractmethod
    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        """With at least these of the stored columns."""

    def _fields(self) -> list[pa.Field]:
        return [field for _, field in self._origins()]

    def _origins(self) -> list[tuple[str, pa.Field]]:
        """Each column, after the name of the stored one that holds it."""
        found = []
        for field in self._stored:
            if pa.types.is_struct(field.type) and plain_name(field.name) in self._whole:
                found.append((field.name, field))
            found += [(field.name, leaf) for leaf in leaf_fields(field)]
        return found

    def _pieces(self, places: Mapping[str, int]) -> Iterator[Records]:
        origins = self._origins()
        stored = list(dict.fromkeys(origins[place][0] for place in places.values()))
        for records in Records.of_batches(self.name, self._batches(stored), self.span.first_row):
            found = with_fields(records.columns)
            columns = {name: found[origins[place][1].name] for name, place in places.items()}
            yield replace(records, columns=columns)


class ParquetFile(_ColumnarFile):
    def _describe(self) -> tuple[pa.Schema, bool]:
        with pq.ParquetFile(self.content.seekable()) as file:
            self._footer, self._groups = file.metadata, range(file.num_row_groups)
            return file.schema_arrow, file.metadata.num_rows > 0

    def spans(self) -> list[Span]:
        count = min(self.content.size // table_file.SPAN_BYTES, len(self._groups))
        starts = [place * len(self._groups) // count for place in range(count)]
        return self._spans_from(starts if self.content.is_plain else [], len(self._groups))

    def narrow(self, span: Span) -> None:
        super().narrow(span)
        self._groups = range(span.start, span.stop)

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        stored = self.content.seekable()
        # Each column has a buffer, and on Cloud Storage each filling of it is a request.
        buffer = 2**16 if isinstance(stored, str) else max(2**16, 2**26 // max(len(columns), 16))
        with pq.ParquetFile(stored, metadata=self._footer, buffer_size=buffer) as file:
            groups = map(self._footer.row_group, self._groups)
            sizes = [group.total_byte_size // max(group.num_rows, 1) for group in groups]
            batches = file.iter_batches(16, self._groups, columns, use_threads=False)
            for first in itertools.islice(batches, 1):
                size = max(1, *sizes, first.nbytes // first.num_rows)
                file.reader.set_batch_size(max(1, min(_MOST_ROWS_AT_ONCE, CHUNK_BYTES // size)))
                yield first
            yield from batches


class ArrowFile(_ColumnarFile):
    """Arrow's file format, which is also Feather's, or its stream format."""

    def _describe(self) -> tuple[pa.Schema, bool]:
        data = pa.memory_map(self.content.local_path).read_buffer()
        self._is_stream = data[:8].to_pybytes() != _ARROW_FILE_START
        reader = pa.ipc.open_stream(data) if self._is_stream else pa.ipc.open_file(data)
        # A file is a stream with a start and an index around it.
        start = len(data[:4096].to_pybytes().partition(b"\xff" * 4)[0])
        messages = pa.ipc.MessageReader.open_stream(data[start:])
        total = batches = 0
        for message in messages:
            if message.type != "schema":
                size = _unpacked_size(message)
                total, batches = total + size, batches + 1
                self.content.check_growth(total)
                if size > MAX_BATCH_BYTES:
                    raise InputError(
                        f"{self.name}: a batch unpacks to over {MAX_BATCH_BYTES:,} bytes. "
                        "Write it in smaller batches, or as Parquet."
                    )
        return reader.schema, batches > 0

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        data = pa.memory_map(self.content.local_path)
        if self._is_stream:
            batches = iter(pa.ipc.open_stream(data))
        else:
            file = pa.ipc.open_file(data)
            batches = map(file.get_batch, range(file.num_record_batches))
        for batch in batches:
            batch.validate(full=True)  # Its offsets are the file's own, unchecked so far.
            yield batch


def _unpacked_size(message: pa.ipc.Message) -> int:
    """Zero if it is not compressed. pyarrow tells this only by unpacking it.

    The numbers are places of fields in the tables of Arrow's `Message.fbs`.
    """
    metadata = message.metadata.to_pybytes()
    root = flatbuffers.table.Table(metadata, struct.unpack_from("<I", metadata)[0])
    batch = flatbuffers.table.Table(metadata, root.Indirect(root.Pos + root.Offset(8)))
    if message.type == "dictionary":
        batch = flatbuffers.table.Table(metadata, batch.Indirect(batch.Pos + batch.Offset(6)))
    buffers, is_compressed = batch.Offset(8), batch.Offset(10)
    if not (buffers and is_compressed):
        return 0
    spans = struct.unpack_from(f"<{2 * batch.VectorLen(buffers)}q", metadata, batch.Vector(buffers))
    starts = [start for start, length in zip(spans[::2], spans[1::2], strict=True) if length]
    return sum(max(0, struct.unpack_from("<q", message.body, start)[0]) for start in starts)
