"""TFDV's statistics in two halves, so that a shard's half can be kept: it offers only the whole."""

from collections.abc import Iterable
from typing import Any
from unittest import mock

import pyarrow as pa
from tensorflow_data_validation.statistics import stats_impl
from tensorflow_data_validation.statistics.generators import basic_stats_generator
from tensorflow_data_validation.statistics.stats_options import StatsOptions

# The accumulator of each of TFDV's generators.
Partial = list[Any]


def partial_statistics(lists: pa.RecordBatch) -> Partial:
    return [
        generator.compact(generator.add_input(generator.create_accumulator(), lists))
        for generator in _generators()
    ]


def merged(partials: Iterable[Partial]) -> Partial:
    partials = list(partials)
    return [
        generator.merge_accumulators([generator.create_accumulator(), *(p[at] for p in partials)])
        for at, generator in enumerate(_generators())
    ]


def finished(partial: Partial) -> Any:
    # TFDV builds each histogram from 1,000 quantiles in Python, though its sketch has 1% steps.
    with mock.patch.object(basic_stats_generator, "_NUM_QUANTILES_FACTOR_FOR_STD_HISTOGRAM", 10):
        return stats_impl.extract_statistics_output(partial, _generators())


def _generators() -> list[Any]:
    """Counts of values are exact up to a thousand distinct ones, and from a sketch beyond."""
    return list(stats_impl.get_generators(StatsOptions(), in_memory=True))
