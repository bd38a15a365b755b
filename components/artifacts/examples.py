"""The Examples artifact: Parquet shards of list columns, which stock TFX reads too.

Split-train/fit-ID.parquet, Split-train/validation-ID.parquet, Split-eval/eval-ID.parquet
rejects/ID.jsonl, rows.json
"""

import collections
import json
import math
import posixpath
import zlib
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from components.base import storage
from components.sources.base import ROW_NUMBER, Chunk, Reject
from modules.errors import InputError
from modules.task import Task

Part = Literal["fit", "validation", "eval"]
SPLITS: dict[str, tuple[Part, ...]] = {"train": ("fit", "validation"), "eval": ("eval",)}
PARTS: tuple[Part, ...] = ("fit", "validation", "eval")
ROWS_FILE = "rows.json"
REJECTS_FOLDER = "rejects"
_REJECTS_SHOWN = 3
# In a shard's metadata: the columns that are lists as canonical rows too.
_LIST_COLUMNS = b"list_columns"
_SHORT_CELL_BYTES = 32


class RowCounts(BaseModel, frozen=True):
    """Where every row went."""

    fit: int = 0
    validation: int = 0
    eval: int = 0
    filtered_by_query: int = 0
    unlabelled: int = 0
    # Left out of training for being copies of evaluation rows.
    copies: int = 0
    rejected: int = 0
    first_rejects: list[Reject] = []

    @classmethod
    def total(cls, counts: Iterable["RowCounts"]) -> "RowCounts":
        sums: collections.Counter[str] = collections.Counter()
        rejects: list[Reject] = []
        for count in counts:
            sums.update(count.model_dump(exclude={"first_rejects"}))
            rejects += count.first_rejects
        rejects.sort(key=lambda reject: (reject.file, len(reject.position), reject.position))
        return cls(**sums, first_rejects=rejects[:_REJECTS_SHOWN])

    @classmethod
    def of_dropped(cls, chunk: Chunk, labelled: pa.RecordBatch) -> "RowCounts":
        return cls(
            filtered_by_query=chunk.filtered,
            unlabelled=chunk.rows.num_rows - labelled.num_rows,
            rejected=len(chunk.rejects),
            first_rejects=list(chunk.rejects[:10]),
        )

    @classmethod
    def of(cls, examples_uri: str) -> "RowCounts":
        return cls.model_validate_json(storage.read_bytes(storage.join(examples_uri, ROWS_FILE)))

    @property
    def train(self) -> int:
        return self.fit + self.validation

    @property
    def filtered(self) -> int:
        return self.filtered_by_query + self.unlabelled + self.copies

    @property
    def read(self) -> int:
        return self.train + self.eval + self.filtered + self.rejected

    def summary(self) -> dict[str, int]:
        names = (
            "read",
            "train",
            "eval",
            "filtered",
            "rejected",
            "validation",
            "unlabelled",
            "copies",
        )
        return {name: getattr(self, name) for name in names}

    def require_few_rejects(self, task: Task, folder: str = "") -> None:
        """`folder` is where they are all listed."""
        limit = task.source.max_rejected_share
        if self.rejected > limit * self.read:
            first = "".join(f"  {r.file}, {r.position}: {r.reason}\n" for r in self.first_rejects)
            listed = f"All are listed in {storage.shown(folder)}. " if folder else ""
            raise InputError(
                f"{self.rejected:,} of {self.read:,} rows were rejected, over the limit of"
                f" {limit * 100:g}%:\n{first}{listed}Correct them, or raise"
                " source.max_rejected_share."
            )


def labelled(chunk: Chunk, task: Task) -> pa.RecordBatch:
    """The rows that have a label. Each must then have its weight."""
    label, column = chunk.rows.column(task.label.column), task.label.weight
    rows = chunk.rows.filter(label.is_valid()) if label.null_count else chunk.rows
    weights = rows.column(column).to_numpy(zero_copy_only=False) if column else np.zeros(0)
    if len(bad := np.flatnonzero(~(weights >= 0))):
        found = "is missing" if np.isnan(weights[bad[0]]) else f"= {weights[bad[0]]:g}"
        raise InputError(
            f"{chunk.file}, row {rows.column(ROW_NUMBER)[bad[0]]}: the weight {column} {found}."
            " Give every labelled row a weight of 0 or more."
        )
    return rows


def require_usable(examples_uri: str, task: Task) -> None:
    rows = RowCounts.of(examples_uri)
    rows.require_few_rejects(task, storage.join(examples_uri, REJECTS_FOLDER))
    if rows.copies > rows.train:
        raise InputError(
            f"{rows.copies:,} of {rows.copies + rows.train:,} training rows are also evaluation"
            " rows, so the gate would judge the model on rows that it has seen. Evaluate on other"
            " rows, or leave --eval-data out."
        )
    if not rows.fit or not rows.eval:
        remedy = "Add rows, or change [split]" if rows.train + rows.eval else "Check the data"
        raise InputError(
            f"The {'evaluation' if rows.fit else 'training'} split is empty. Of {rows.read:,} rows"
            f" read, {rows.train:,} went to training and {rows.eval:,} to evaluation; the query"
            f" dropped {rows.filtered_by_query:,} and {rows.unlabelled:,} have no value for the"
            f" label, '{task.label.column}'. {remedy}."
        )


def shard_path(uri: str, part: Part, name: str) -> str:
    return storage.join(_split_folder(uri, part), f"{part}-{name}")


def shards(uri: str, *parts: Part) -> list[str]:
    return [
        storage.join(_split_folder(uri, part), name)
        for part in parts
        for name in storage.list_names(_split_folder(uri, part))
        if name.startswith(f"{part}-")
    ]


def write_shard(path: str, rows: pa.RecordBatch) -> None:
    storage.write_bytes(path, encoded(rows))


def encoded(rows: pa.RecordBatch) -> bytes:
    lists = pa.Table.from_arrays([as_lists(column) for column in rows], rows.schema.names)
    if listed := [field.name for field in rows.schema if pa.types.is_list(field.type)]:
        lists = lists.replace_schema_metadata({_LIST_COLUMNS: json.dumps(listed)})
    buffer = pa.BufferOutputStream()
    pq.write_table(lists, buffer, write_statistics=False)
    return bytes(buffer.getvalue().to_pybytes())


def read_lists(path: str, columns: Sequence[str] = ()) -> pa.RecordBatch:
    """A shard as TFDV and tf.Transform take it: a list of values, or null, in each cell."""
    file = pq.ParquetFile(pa.BufferReader(storage.read_bytes(path)))
    # Parquet takes `a` to mean `a.b` too.
    table = file.read(columns).select(columns) if columns else file.read()
    return table.combine_chunks().to_batches()[0]


def read_rows(path: str, columns: Sequence[str] = ()) -> pa.RecordBatch:
    """A shard as canonical rows."""
    return as_rows(read_lists(path, columns))


def as_rows(lists: pa.RecordBatch) -> pa.RecordBatch:
    listed = json.loads((lists.schema.metadata or {}).get(_LIST_COLUMNS, "[]"))
    values = [
        _as_canonical_lists(column) if name in listed else _as_values(column)
        for name, column in zip(lists.schema.names, lists.columns, strict=True)
    ]
    return pa.RecordBatch.from_arrays(values, lists.schema.names)


def shuffled_order(shard: str, rows: int) -> np.ndarray:
    """Which raw row each row of a transformed shard is. `shard` is the path of either."""
    name = posixpath.splitext(posixpath.basename(shard))[0]
    return np.random.default_rng(zlib.crc32(name.encode())).permutation(rows)


def pieces(rows: pa.RecordBatch, most_rows: int, most_bytes: int) -> list[pa.RecordBatch]:
    """Consecutive slices. The limit of bytes is for long cells, of text and lists."""
    count = math.ceil(len(rows) / most_rows)
    if count == 1 and len(rows) > 1 and rows.get_total_buffer_size() > most_bytes:
        long = sum(max(0, column.nbytes - _SHORT_CELL_BYTES * len(rows)) for column in rows)
        count = math.ceil(long / most_bytes)
    if count <= 1:
        return [rows]
    size = math.ceil(len(rows) / count)
    slices = (rows.slice(start, size) for start in range(0, len(rows), size))
    return [piece for part in slices for piece in pieces(part, most_rows, most_bytes)]


def list_type(value_type: pa.DataType) -> pa.DataType:
    if pa.types.is_list(value_type):
        return list_type(value_type.value_type)
    return pa.large_list(pa.large_binary() if pa.types.is_string(value_type) else value_type)


def _split_folder(uri: str, part: Part) -> str:
    return storage.join(uri, "Split-eval" if part == "eval" else "Split-train")


def as_lists(column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type):
        return column.cast(list_type(column.type))
    present = column.is_valid().to_numpy(zero_copy_only=False)
    offsets = pa.array(np.append(0, np.cumsum(present)), mask=np.append(~present, False))
    values = column.drop_null().cast(list_type(column.type).value_type)
    return pa.LargeListArray.from_arrays(offsets, values)


def _as_values(column: pa.Array) -> pa.Array:
    values = column.flatten()
    if column.null_count:
        present = column.is_valid().to_numpy(zero_copy_only=False)
        values = values.take(pa.array(np.cumsum(present) - 1, mask=~present))
    return values if pa.types.is_floating(values.type) else values.cast(pa.string())


def _as_canonical_lists(column: pa.Array) -> pa.Array:
    numbers = pa.types.is_floating(column.type.value_type)
    return column.cast(pa.list_(pa.float64() if numbers else pa.string()))
