"""Customers, patients and the like that fill several rows of a table.

A model that meets one on both sides of the split recalls its label, and looks better than it is.
A city or a film recurs too, but will recur in the rows to predict, so it stays a feature.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from components.artifacts.sampled import Column, joint_codes
from pipeline.authoring import names

_MIN_GROUPS = 10
# Without a telling name, an entity shows as many small groups.
_MANY_GROUPS, _SMALL_GROUP = 50, 50
# Shares of the label's variation that lie between the groups.
_FIXED, _STRONG = 0.9, 0.5
_SEARCH_STARTS, _SEARCH_COLUMNS, _MOST_ATTRIBUTES = 6, 60, 10


class Entity(NamedTuple):
    # The columns that together tell one from another.
    columns: list[str]
    # Those that say nothing of a new one.
    identifiers: list[str]


class _Groups:
    """Rows with equal values in some columns, and pairs of rows that stand for them."""

    def __init__(self, columns: Sequence[Column], label: Column) -> None:
        self.columns, self.label, self.first = columns, label, columns[0]
        codes = joint_codes([column.codes for column in columns])
        rows = np.flatnonzero(self.first.present)
        rows = rows[np.argsort(codes[rows], kind="stable")]
        same = codes[rows[1:]] == codes[rows[:-1]]
        self.within = rows[:-1][same], rows[1:][same]
        # For a number, these are rows with the nearest other value.
        self.between = rows[:-1][~same], rows[1:][~same]
        self.count, self.pairs = len(rows) - int(same.sum()), int(same.sum())
        self.largest = np.bincount(codes[rows]).max(initial=0) / len(codes)

    @property
    def can_split(self) -> bool:
        return self.count >= _MIN_GROUPS and self.pairs > 0 and self.largest <= 0.25

    @property
    def are_many_and_small(self) -> bool:
        return self.count >= _MANY_GROUPS and self.pairs < _SMALL_GROUP * self.count

    @cached_property
    def tie(self) -> float:
        """The share of the label's variation that lies between groups, if clear of chance."""
        tie = 1 - self.label.unlikeness(*self.within)
        return tie if tie * np.sqrt(self.pairs * self.label.variety) > 4 else 0

    @property
    def fixes_label(self) -> bool:
        return self.tie >= _FIXED and self.fixes(self.label, 1 - _FIXED)

    def fixes(self, column: Column, slips: float = 0.02) -> bool:
        return self.pairs * column.variety >= 10 and column.inequality(*self.within) <= slips

    def is_arbitrary_to(self, column: Column) -> bool:
        """Close values say nothing of that column, as they would if these were quantities."""
        return not self.first.ordered or column.unlikeness(*self.between) > 0.6

    def are_runs(self, places: np.ndarray) -> bool:
        """Whether each group's rows lie together in the file."""
        distances = np.abs(places[self.within[0]] - places[self.within[1]])
        return bool(np.median(distances) <= 1 + self.pairs / self.count)

    def attributes(self, columns: Sequence[Column]) -> list[Column]:
        others = (column for column in columns if column is not self.first)
        return [column for column in others if self.fixes(column) and self.is_arbitrary_to(column)]


def find_entity(columns: Sequence[Column], label: Column, places: np.ndarray) -> Entity | None:
    """The columns' rows are labelled, and in random order. `places` are their row numbers."""
    groupings = [groups for c in columns if (groups := _Groups([c], label)).can_split]
    found = [groups for groups in groupings if _is_entity(groups, groupings, columns, places)]
    if not found:
        return _from_attributes(groupings, columns, label)
    # The widest groups hold the narrower ones, as households do their members.
    best = min(found, key=lambda g: (not _is_code(g, columns), not _is_named(g.first), g.count))
    if not _is_code(best, columns) and all(map(best.fixes, columns)):
        return None  # Whole rows repeat, and a split by their values keeps them together.
    codes = [
        groups.first.name
        for groups in groupings
        if groups is best or (groups.count > best.count / 2 and best.fixes(groups.first))
        if _is_code(groups, columns, is_alone=groups is best and not best.attributes(columns))
    ]
    return Entity([best.first.name], codes)


def numbered_categories(columns: Sequence[Column], label: Column) -> list[str]:
    """Stores and the like that go by number: each has its effect, unrelated to the next one's."""
    named = (c for c in columns if c.ordered and names.is_category(c.name) and _is_whole(c))
    groupings = (_Groups([column], label) for column in named)
    return [
        groups.first.name
        for groups in groupings
        if groups.can_split and groups.tie >= 0.05
        if label.unlikeness(*groups.between) > 1 - groups.tie / 2
    ]


def recur_as_wholes(codes: Sequence[np.ndarray]) -> bool:
    """Whether there are far fewer combinations than these columns would make independently."""
    generator = np.random.default_rng(0)
    mixed = joint_codes([generator.permutation(column) for column in codes])
    return bool(joint_codes(codes).max() < 0.6 * mixed.max())


def _is_entity(
    groups: _Groups, groupings: Sequence[_Groups], columns: Sequence[Column], places: np.ndarray
) -> bool:
    column = groups.first
    is_individual = names.is_individual(column.name) and (not column.ordered or _is_whole(column))
    if not is_individual and (groups.tie < _STRONG or groups.pairs < 0.05 * len(places)):
        return False
    if groups.tie < 0.65 and any(_crosses(other, groups) for other in groupings):
        return False
    attributes = groups.attributes(columns)
    is_described = len(attributes) > 1 or any(a.ordered and len(a.counts) > 10 for a in attributes)
    has_signs = is_described or names.is_identifier(column.name)
    if is_individual:
        # A few values may be kinds of account, or subjects at school.
        return has_signs or groups.count >= _MANY_GROUPS or groups.fixes_label
    is_category = names.is_category(column.name)
    is_arbitrary = groups.is_arbitrary_to(groups.label)
    has_signs |= is_arbitrary and not is_category and groups.are_runs(places)
    if groups.fixes_label and groups.count >= 2 * _MIN_GROUPS:
        are_too_many = not is_category or groups.count >= 3 * _MANY_GROUPS
        return has_signs or (is_arbitrary and groups.are_many_and_small and are_too_many)
    return has_signs and groups.are_many_and_small and not is_category


def _crosses(other: _Groups, groups: _Groups) -> bool:
    """As films do their viewers: the label is about pairs of the two, and needs both."""
    is_code = not other.first.ordered or names.is_category(other.first.name)
    is_nested = groups.fixes(other.first) or other.fixes(groups.first)
    return is_code and not is_nested and other.count >= 2 * _MIN_GROUPS and other.tie > 0


def _is_named(column: Column) -> bool:
    return names.is_individual(column.name) or names.is_identifier(column.name)


def _is_code(groups: _Groups, columns: Sequence[Column], is_alone: bool = False) -> bool:
    """An income may tell customers apart as well as their number does, and is no code."""
    column = groups.first
    if not column.ordered or _is_named(column):
        return True
    if not _is_whole(column) or column.is_time:
        return False
    low, high = np.nanmin(column.values), np.nanmax(column.values)
    if high - low < 1.05 * groups.count:
        return True
    is_long = low >= 10**5 and high < 10 * low
    looks_like_one = is_long or column is columns[0] or is_alone
    trend = np.corrcoef(column.ranks, groups.label.ranks)[0, 1]
    return looks_like_one and abs(trend) * np.sqrt(groups.count) < 3


def _is_whole(column: Column) -> bool:
    return not np.any(column.values[column.present] % 1)


def _from_attributes(
    groupings: Sequence[_Groups], columns: Sequence[Column], label: Column
) -> Entity | None:
    """An age, a height and a town may single out a person where none of them does alone."""
    for groups in _combinations(groupings, columns, label):
        if (
            groups.tie >= 0.8
            and groups.are_many_and_small
            and groups.pairs >= 0.2 * len(label.codes)
            and recur_as_wholes([column.codes for column in groups.columns])
            and not all(map(groups.fixes, columns))
        ):
            return Entity([column.name for column in columns if column in groups.columns], [])
    return None


def _combinations(
    groupings: Sequence[_Groups], columns: Sequence[Column], label: Column
) -> Iterator[_Groups]:
    starts = sorted((g for g in groupings if g.tie), key=lambda groups: -groups.tie)
    partners = sorted(columns, key=lambda column: -column.variety)[:_SEARCH_COLUMNS]
    for groups in starts[:_SEARCH_STARTS]:
        while partner := _best_partner(groups, partners):
            groups = _Groups([*groups.columns, partner], label)
        yield groups
    # Attributes of a few values each show nothing until enough of them are put together.
    plainest = sorted(columns, key=lambda column: len(column.counts))[:_MOST_ATTRIBUTES]
    for count in range(3, len(plainest) + 1):
        yield _Groups(plainest[:count], label)


def _best_partner(groups: _Groups, partners: Sequence[Column]) -> Column | None:
    """The column that best parts unrelated pairs of rows, and keeps those with like labels."""
    first, second = groups.within

    def evidence(kept: np.ndarray) -> float:
        likeness = 1 - groups.label.unlikeness(first[kept], second[kept])
        return float(likeness * np.sqrt(kept.sum()))

    scores = [evidence(column.codes[first] == column.codes[second]) for column in partners]
    is_better = max(scores) > max(1.01 * evidence(np.full(len(first), True)), 4)
    return partners[scores.index(max(scores))] if is_better else None
