"""A query's result as text: a table, records one below another, or a bar chart."""

import json
from collections.abc import Collection, Sequence
from decimal import Decimal

import pyarrow as pa
from rich.cells import cell_len

from components.sources.values.arrays import is_numeric
from modules.errors import InputError
from runners.console.terminal import printable

_BAR_WIDTH = 40
_EIGHTHS = " ▏▎▍▌▋▊▉"


def aligned(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    cells = [[" ".join(printable(cell).split()) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - cell_len(cell))
        return space + cell if place in right else cell + space

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in cells]


def table_lines(result: pa.Table, width: int) -> list[str]:
    """Rows too wide for the terminal are shown one field to a line."""
    names, rows = result.column_names, _texts(result)
    longest = max(40, width // len(names) - 2)
    lines = aligned(
        [names, *([_shortened(cell, longest) for cell in row] for row in rows)], _numbers(result)
    )
    table_width = max(map(cell_len, lines))
    if table_width <= width or not rows:
        return [lines[0], "─" * min(table_width, width), *lines[1:]]
    room = max(40, width - max(map(cell_len, names)) - 2)
    records = (
        aligned([[name, _shortened(cell, room)] for name, cell in zip(names, row, strict=True)])
        for row in rows
    )
    return [line for record in records for line in ("", *record)][1:]


def chart_lines(result: pa.Table, total: float) -> list[str]:
    """A bar for each row's last column, with its share of `total`."""
    sizes = [float(size or 0) for size in result.columns[-1].to_pylist()]
    rows = [[*result.column_names, "share", ""]]
    for cells, size in zip(_texts(result), sizes, strict=True):
        whole, part = divmod(round(8 * _BAR_WIDTH * size / (max(sizes) or 1)), 8)
        bar = "█" * whole + _EIGHTHS[part]
        rows.append([*(_shortened(cell, 40) for cell in cells), f"{size / (total or 1):.1%}", bar])
    return aligned(rows, [*_numbers(result), result.num_columns])


def chart_total(batch: pa.RecordBatch) -> float:
    column = batch.columns[-1]
    if is_numeric(column.type):
        sizes = column.cast(pa.float64(), safe=False).fill_null(0).to_numpy()
        if ((sizes >= 0) & (sizes < float("inf"))).all():
            return float(sizes.sum())
    raise InputError(
        "--chart draws the last column, which must hold numbers of 0 or more, as in "
        "SELECT result, COUNT(*) FROM data GROUP BY result."
    )


def json_lines(batch: pa.RecordBatch) -> list[str]:
    return [json.dumps(row, default=_json_value) for row in batch.to_pylist()]


def _json_value(value: object) -> object:
    # The engine gives sums of whole numbers as decimals.
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return str(value)


def _numbers(result: pa.Table) -> list[int]:
    return [place for place, found in enumerate(result.schema.types) if is_numeric(found)]


def _texts(result: pa.Table) -> list[list[str]]:
    # Arrow writes the shortest digits of a 32-bit float; Python would pad them with noise.
    columns = [
        column.cast(pa.string()) if pa.types.is_floating(column.type) else column
        for column in result.columns
    ]
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return [["NULL" if cell is None else str(cell) for cell in row] for row in rows]


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
