"""A query's result as text: a table, records one below another, a bar chart, or JSON."""

import base64
import json
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal

import pyarrow as pa
from rich import box
from rich.bar import Bar
from rich.console import Console, RenderableType
from rich.table import Column, Table

from components.sources.values.arrays import is_numeric
from modules.errors import InputError
from runners.console.terminal import printable

_BAR_WIDTH = 40
_CELL_WIDTH = 40


def print_table(console: Console, result: pa.Table) -> None:
    """Rows too wide for the terminal are shown one field to a line."""
    names, rows = [_one_line(name) for name in result.column_names], _texts(result)
    longest = max(_CELL_WIDTH, console.width // len(names) - 2)
    table = _table(names, rows, _numbers(result), longest)
    unbounded = console.options.update_width(2**20)
    if not rows or console.measure(table, options=unbounded).maximum <= console.width:
        console.print(table)
        return
    longest = max(_CELL_WIDTH, console.width - max(map(len, names)) - 3)
    for number, row in enumerate(rows):
        record = _table(["", ""], zip(names, row, strict=True), (), longest)
        record.show_header = False
        console.line(bool(number))
        console.print(record)


def print_chart(console: Console, result: pa.Table, total: float) -> None:
    """A bar for each row's last column, with its share of `total`."""
    sizes = [float(size or 0) for size in result.columns[-1].to_pylist()]
    longest = max(sizes, default=0) or 1
    rows: list[list[RenderableType]] = [
        [*cells, f"{size / (total or 1):.1%}", Bar(longest, 0, size, width=_BAR_WIDTH)]
        for cells, size in zip(_texts(result), sizes, strict=True)
    ]
    names = [*map(_one_line, result.column_names), "share", ""]
    chart = _table(names, rows, [*_numbers(result), result.num_columns], _CELL_WIDTH)
    chart.box = None
    console.print(chart)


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
    lines = [json.dumps(row, default=_json_value) for row in batch.to_pylist()]
    # JSON has no such numbers. BigQuery writes them as strings.
    return [
        json.dumps(json.loads(line, parse_constant=str))
        if "NaN" in line or "Infinity" in line
        else line
        for line in lines
    ]


def _json_value(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _table(
    names: Sequence[str],
    rows: Iterable[Sequence[RenderableType]],
    right: Collection[int],
    longest: int,
) -> Table:
    columns = [
        Column(name, justify="right" if place in right else "left", no_wrap=True, max_width=longest)
        for place, name in enumerate(names)
    ]
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for row in rows:
        table.add_row(*row)
    return table


def _numbers(result: pa.Table) -> list[int]:
    return [place for place, found in enumerate(result.schema.types) if is_numeric(found)]


def _texts(result: pa.Table) -> list[list[str]]:
    # Arrow writes the shortest digits of a float; Python would pad a whole one with `.0`.
    columns = [
        column.cast(pa.string()) if pa.types.is_floating(column.type) else column
        for column in result.columns
    ]
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return [["NULL" if cell is None else _one_line(cell) for cell in row] for row in rows]


def _one_line(cell: object) -> str:
    text = f"{cell.normalize():f}" if isinstance(cell, Decimal) else str(cell)
    return " ".join(printable(text[:1000]).split())
