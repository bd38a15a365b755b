"""The features that a task's query computes, for rows that are to be predicted."""

import contextlib
import functools
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from components.sources.sql.lineage import Lineage
from components.sources.sql.query import TASK_QUERY, Query
from components.sources.sql.row_query import (
    ROW_ID,
    UNMATCHED,
    RowQuery,
    feature_sources,
    prediction_query,
    result_name,
)
from components.sources.sql.session import Session, open_session
from components.sources.table.query_input import find_inputs, sql_columns
from components.sources.table.query_tables import QueryTables, load_joined
from components.sources.values.arrays import is_list, is_text
from components.sources.values.canonical import typed
from components.sources.values.engine import one_array
from components.sources.values.records import Records, plain_name
from components.sources.values.spellings import CellKind, Spellings
from components.sources.values.typed import as_text
from modules.errors import InputError
from modules.task import Task
from modules.task.cloud import Cloud

_MAX_SESSIONS = 16


class Plan(NamedTuple):
    """How rows with one header get their features."""

    query: RowQuery
    # The places in the header of the columns that it reads, and the kinds known for them.
    places: Mapping[str, int]
    kinds: Mapping[str, CellKind]
    structs: Sequence[str]


class Computer:
    """Safe to share between threads. It reads the joined tables once, when it first needs them."""

    def __init__(self, task: Task) -> None:
        self._task, self._query = task, Query.of_task(task.source)
        self._sessions: dict[str, Session] = {}
        self._turn = threading.Lock()
        self._open = contextlib.ExitStack()
        self.close = weakref.finalize(self, self._open.close)

    @functools.cached_property
    def sources(self) -> dict[str, list[str]]:
        """The features that are not input columns, each with the columns that it comes from."""
        return feature_sources(self._task, self._lineage(True))

    def plan(self, header: Sequence[str], origin: str) -> Plan | None:
        """None if nothing is to be computed. Raises if a feature is absent and cannot be."""
        settings = self._task.source
        query = prediction_query(self._task, self._lineage, header, origin)
        if query is None:
            return None
        declared = {**self._task.prediction_columns, **settings.types}
        spelt = {name.casefold(): name for name in (*settings.named_columns, *declared)}
        names = [spelt.get(name.casefold(), name) for name in query.sources]
        parents = [name.partition(".")[0] for name in names]
        places, structs = find_inputs(names, parents, header, settings, origin)
        kinds = {plain_name(name): kind for name, kind in declared.items()}
        known = {name: kinds[plain_name(name)] for name in places if plain_name(name) in kinds}
        return Plan(query, places, known, structs)

    def compute(self, plan: Plan, records: Records, spellings: Spellings) -> Records:
        """From the columns at `plan.places`, a row of the computed columns for each match.

        A row that cannot be read, or has no match, becomes a reject.
        """
        records = _typed(plan, records, spellings)
        with self._turn:
            session = self._session(plan.query)
            session.bind(self._task.source.table, _numbered(plan, records))
            with session.explaining_faults():
                result = session.result().read_all()
        indices = one_array(result[ROW_ID]).to_numpy()
        order = np.argsort(indices, kind="stable")
        unmatched = np.setdiff1d(np.arange(len(records)), indices).tolist()
        return replace(
            records.rejecting(dict.fromkeys(unmatched, UNMATCHED)),
            columns={
                name: one_array(result[result_name(place)]).take(order)
                for place, name in enumerate(plan.query.names)
            },
            numbers=records.numbers[indices[order]],
            places=records.places[indices[order]],
        )

    def check_groups(self, plan: Plan, batches: Iterable[tuple[Records, Spellings]]) -> None:
        """Raises if rows of different batches would have shared a group of a GROUP BY."""
        with contextlib.ExitStack() as stack:
            session, rows = self._new_session(plan.query, stack), 0
            for records, spellings in batches:
                records = _typed(plan, records, spellings)
                session.load(self._task.source.table, _numbered(plan, records, rows), len(records))
                rows += len(records)
            for _ in session.result() if rows else ():
                pass

    def for_requests(
        self, columns: Mapping[str, pa.Array]
    ) -> tuple[dict[str, pa.Array], dict[int, str]]:
        """The columns that requests with these fields lack, and why each failed row did, by index.

        The arrays are as long as the given ones, and are not yet canonical.
        """
        header = list(columns)
        if (plan := self.plan(header, "the request")) is None:
            return {}, {}
        given = {name: columns[header[place]] for name, place in plan.places.items()}
        for name in [
            name for name in given if name not in plan.kinds and is_text(given[name].type)
        ]:
            raise InputError(
                f"the model does not record the kind of '{name}', from which source.query computes "
                "a feature. Name it in source.types, or train again."
            )
        numbers = np.arange(len(columns[header[0]]) if header else 0)
        parts = self._compute_or_divide(plan, Records("", given, numbers, numbers))
        reasons = {row: reject.reason for part in parts for row, reject in part.rejects.items()}
        answered = np.concatenate([part.numbers for part in parts])
        repeated = answered[1:][answered[1:] == answered[:-1]].tolist()
        reasons |= dict.fromkeys(repeated, f"the join in {TASK_QUERY} finds several matches")
        places = pc.index_in(pa.array(numbers), pa.array(answered))
        filled = [part for part in parts if len(part)]
        return {
            name: _joined([part.columns[name] for part in filled]).take(places)
            for name in plan.query.names
        }, reasons

    def _compute_or_divide(self, plan: Plan, records: Records) -> list[Records]:
        """One caller's division by zero must not fail the others."""
        try:
            return [self.compute(plan, records, Spellings(self._task.source, learns=False))]
        except InputError as error:
            if len(records) <= 1:
                return [records.rejecting(dict.fromkeys(range(len(records)), str(error)))]
        first = np.arange(len(records)) < len(records) // 2
        halves = (records.where(first), records.where(~first))
        return [part for half in halves for part in self._compute_or_divide(plan, half)]

    @functools.cached_property
    def _tables(self) -> QueryTables:
        cloud = getattr(self._task, "cloud", Cloud())  # A model's own settings have none.
        return QueryTables(self._query, self._task.source, cloud, (), self._task.learning_columns)

    def _lineage(self, opens_tables: bool) -> Lineage:
        if opens_tables and self._query.tables & set(self._task.source.tables):
            return self._tables.lineage
        return self._blind_lineage

    @functools.cached_property
    def _blind_lineage(self) -> Lineage:
        return Lineage(self._query, self._task.source, lambda _: None)

    def _session(self, query: RowQuery) -> Session:
        if query.text not in self._sessions:
            if len(self._sessions) == _MAX_SESSIONS:
                self._sessions.clear()
                self._open.close()
            self._sessions[query.text] = self._new_session(query, self._open)
        return self._sessions[query.text]

    def _new_session(self, row_query: RowQuery, stack: contextlib.ExitStack) -> Session:
        settings = self._task.source
        query = Query(row_query.text, [settings.table, *settings.tables], TASK_QUERY)
        session = stack.enter_context(open_session(query))
        if joined := query.tables - {settings.table}:
            for _ in load_joined(session, self._tables.inputs(joined), settings):
                pass  # As in training, a few unreadable rows of a joined table are left out.
        return session


def _typed(plan: Plan, records: Records, spellings: Spellings) -> Records:
    """As in training, whole numbers stay exact, and a code is text in every format."""
    kinds, columns = dict(plan.kinds), dict(records.columns)
    for name, column in records.columns.items():
        if kinds.get(name) in ("category", "text") and not pa.types.is_nested(column.type):
            columns[name] = as_text(column)
        if kinds.get(name) == "number" and column.type == pa.string():
            is_whole = pc.all(pc.match_substring_regex(column, r"^\s*(-?\d{1,18})?\s*$")).as_py()
            kinds[name] = "number" if is_whole is False else "integer"
    return typed(replace(records, columns=columns), kinds, spellings)


def _numbered(plan: Plan, records: Records, first: int = 0) -> dict[str, pa.Array]:
    numbers = pa.array(np.arange(first, first + len(records)))
    return {**sql_columns(records.columns, plan.structs), ROW_ID: numbers}


def _joined(pieces: Sequence[pa.Array]) -> pa.Array:
    """One piece's numbers may all have been whole, and another's not."""
    if len({piece.type for piece in pieces}) > 1:
        wide = pa.list_(pa.float64()) if is_list(pieces[0].type) else pa.float64()
        pieces = [piece.cast(wide, safe=False) for piece in pieces]
    return pa.concat_arrays(pieces) if pieces else pa.array([], pa.string())
