"""Quantiles of each column, by the sketch that `tft.quantiles` uses.

That analyzer gives float32, and puts training rows' own values into the exported graph.
"""

from collections.abc import Iterable

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
from tfx_bsl.sketches import QuantilesSketch

from modules.task.inputs import rounded

QUANTILES = 32
_RANK_ERROR, _MOST_VALUES = 0.01, 2**32

# The sketch, and which columns have had a value.
_Summary = tuple[QuantilesSketch, np.ndarray]


def quantile_edges(matrix: tf.Tensor) -> tf.Tensor:
    """`[columns, QUANTILES + 1]` float64, from the least value to the greatest. NaN is skipped."""
    columns = matrix.shape[1]
    (edges,) = tft.experimental.ptransform_analyzer(
        [matrix], beam.CombineGlobally(_Edges(columns)), [tf.float64], [[columns, QUANTILES + 1]]
    )
    return edges


class _Edges(beam.CombineFn):
    def __init__(self, columns: int) -> None:
        self._columns = columns

    def create_accumulator(self) -> _Summary:
        sketch = QuantilesSketch(_RANK_ERROR, _MOST_VALUES, self._columns)
        return sketch, np.zeros(self._columns, bool)

    def add_input(self, summary: _Summary, batch: tuple[np.ndarray]) -> _Summary:
        (sketch, seen), (matrix,) = summary, batch
        sketch.AddValues(pa.array(matrix.ravel()))
        return sketch, seen | ~np.isnan(matrix).all(axis=0)

    def merge_accumulators(self, summaries: Iterable[_Summary]) -> _Summary:
        sketch, seen = self.create_accumulator()
        for other, also_seen in summaries:
            sketch.Merge(other)
            seen |= also_seen
        return sketch, seen

    def compact(self, summary: _Summary) -> _Summary:
        summary[0].Compact()
        return summary

    def extract_output(self, summary: _Summary) -> np.ndarray:
        sketch, seen = self.merge_accumulators([summary])
        # The sketch would lose a column that has no value.
        sketch.AddValues(pa.array(np.where(seen, np.nan, 0.0)))
        quantiles = sketch.GetQuantiles(QUANTILES).to_pylist()
        # A column of one value is scaled to zero whatever that is, so it is not kept.
        return np.array([rounded(edges) * (edges[0] < edges[-1]) for edges in quantiles])
