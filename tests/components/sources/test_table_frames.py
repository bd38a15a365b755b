"""A DataFrame, with pandas' own types and nulls, gives the rows that a file would."""

import datetime as dt
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from components.sources.base import ROW_NUMBER
from components.sources.table.frames import FrameSource, to_table
from components.sources.values import records
from modules.errors import InputError
from tests.support.tables import make_task, read_source


def read_frame(frame, features, **source):
    table = to_table(frame)
    pq.write_table(table, io.BytesIO())
    return read_source(FrameSource(make_task(features, **source), table, "prediction"))


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("number", pd.array([1, None], "Int64"), [1, None]),
        ("number", pd.array([0.1, None], "Float32"), [0.1, None]),
        ("number", np.array([0.5, np.nan], np.float16), [0.5, None]),
        ("number", [1, "2.5", None, pd.NA, np.nan, Decimal(3)], [1, 2.5, None, None, None, 3]),
        ("number", pd.to_timedelta(["90s", None]), [90, None]),
        ("number", pd.arrays.SparseArray([1.0, np.nan]), [1, None]),
        ("number", pd.Categorical([3, None]), [3, None]),
        ("boolean", pd.array([True, None], "boolean"), ["true", None]),
        ("boolean", [True, np.nan, "no"], ["true", None, "false"]),
        ("category", pd.array(["NA", None], "string"), ["NA", None]),
        ("category", pd.Categorical(["a", 1, None]), ["a", "1", None]),
        ("category", [1.0, np.nan], ["1", None]),
        ("category", [2**70, 1], [str(2**70), "1"]),
        ("category", [b"a", None], ["a", None]),
        ("category", pd.cut([1, 9], [0, 5]), ["(0, 5]", None]),
        ("category", [None, None], [None, None]),
        ("date", pd.PeriodIndex(["2020-03", None], freq="M"), ["2020-03-01", None]),
        ("date", pd.to_datetime(["2020-01-31", None]).tz_localize("CET"), ["2020-01-31", None]),
        ("timestamp", pd.to_datetime(["2020-01-31 09:00+09:00"]), ["2020-01-31 00:00:00"]),
        (
            "timestamp",
            [dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 9), pd.NaT],
            ["2020-01-01 00:00:00", "2020-01-01 09:00:00", None],
        ),
        ("categories", [["b", "a"], {"c"}, np.nan], [["a", "b"], ["c"], None]),
        ("vector", [np.array([0.5, 2], np.float32), None], [[0.5, 2], None]),
    ],
)
def test_pandas_types_and_nulls(kind, values, expected):
    found = read_frame(pd.DataFrame({"x": values}), {"x": kind})
    assert (found["x"], found.rejects) == (expected, [])


def test_names_come_from_labels_of_any_type_and_from_a_named_index():
    frame = pd.DataFrame({0: [1, -9], "a": [{"b": 2}, None]}, pd.Index(["k", "l"], name="key"))
    found = read_frame(frame, {"0": "number", "a.b": "number"}, nulls=["-9"])
    assert (found["key"], found["0"], found["a.b"]) == (["k", "l"], [1, None], [2, None])
    assert to_table(frame.reset_index(drop=True)[1:]).schema.names == ["0", "a"]


def test_rows_keep_their_numbers_and_chunks_their_size(monkeypatch):
    monkeypatch.setattr(records, "CHUNK_BYTES", 5000)
    notes = pa.array(["n" * 1000] * 20).dictionary_encode()
    table = to_table(pa.table({"x": ["1", "one"] * 10, "note": notes}))
    source = FrameSource(make_task({"x": "number", "note": "text"}), table, "prediction")
    assert max(chunk.rows.nbytes for chunk in source.chunks()) < 5000
    found = read_source(source)
    assert found[ROW_NUMBER] == list(range(1, 20, 2))
    assert found.reasons[0] == ("row 2", "x = 'one' is not a number")


def test_what_is_no_table_or_lacks_a_column_is_refused():
    with pytest.raises(InputError, match="A list is not a table"):
        to_table([1])
    with pytest.raises(InputError, match="the table: there is no column 'x'"):
        read_frame(pd.DataFrame({"z": [1]}), {"x": "number"})
    with pytest.raises(InputError, match="columns 1 and 2 are both named 'x'"):
        read_frame(pd.DataFrame([[1, 2]], columns=["x", "x"]), {"x": "number"})
