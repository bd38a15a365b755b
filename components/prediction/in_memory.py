"""Predictions as one table, in which every row of the input has its place."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from components.prediction.chunks import Account, Answered, answer_chunk
from components.prediction.version import ModelVersion
from components.sources.base import Reject, Source
from modules.task import MODEL_VERSION


class Predictions(NamedTuple):
    # A rejected row is null, apart from the version.
    table: pa.Table
    # Each row's place in its file, from 0. A join may give several rows for one.
    places: np.ndarray
    rejects: list[Reject]


def predict_table(model: ModelVersion, source: Source) -> Predictions:
    answered = [answer_chunk(chunk, model, source.location) for chunk in source.chunks()]
    Account.total(one.account for one in answered).require_usable(model, source.location)
    files = [list(same) for _, same in itertools.groupby(answered, lambda one: one.chunk.file)]
    tables, places = zip(*(_with_gaps(model, file) for file in files or [[]]), strict=True)
    table = pa.concat_tables(tables).drop([MODEL_VERSION])
    return Predictions(
        table.append_column(MODEL_VERSION, pa.array(np.full(len(table), model.version, np.int64))),
        np.concatenate(places),
        [reject for one in answered for reject in one.chunk.rejects],
    )


def _with_gaps(model: ModelVersion, file: Sequence[Answered]) -> tuple[pa.Table, np.ndarray]:
    table = pa.Table.from_batches([one.chunk.rows for one in file], model.schema)
    places = np.concatenate([np.zeros(0, np.int64), *(one.numbers - 1 for one in file)])
    rejected = sum(one.account.rejected for one in file)
    if not rejected:
        return table, places
    gaps = np.setdiff1d(np.arange(len(np.unique(places)) + rejected), places)[:rejected]
    places = np.concatenate([places, gaps])
    order = np.argsort(places, kind="stable")
    return table.take(pa.array(order, mask=order >= len(table))), places[order]
