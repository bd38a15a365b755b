"""A second look at the columns' roles, with rows in hand: leaks, and entities that recur."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from components.artifacts.leaks import find_leaks
from components.artifacts.sampled import Column
from components.sources.base import ROW_NUMBER
from modules.task import Task
from pipeline.authoring import names
from pipeline.authoring.entities import Entity, find_entity, numbered_categories
from pipeline.authoring.roles import Role


@dataclass
class Review:
    roles: dict[str, Role]
    entity: Entity | None = None
    warnings: list[str] = field(default_factory=list)

    def has_features_beside(self, these: Collection[str]) -> bool:
        return any(role.feature_kind for name, role in self.roles.items() if name not in these)


def review_roles(
    task: Task, rows: pa.RecordBatch, roles: Mapping[str, Role], settled: Collection[str]
) -> Review:
    """The roles of `settled` columns do not change."""
    review = Review(dict(roles))
    settled = {*settled, *(n for n, r in roles.items() if r.is_computed or r.use == "structure")}
    suspects, made = [], {task.key.column}
    for leak in find_leaks(task, rows):
        if set(leak.columns) <= set(settled):
            continue
        if not leak.certain or not review.has_features_beside(leak.columns):
            suspects.append(leak)
            continue
        reason = str(leak) if leak.columns[1:] else f"it {leak.reason}"
        for name in set(leak.columns) - set(settled):
            review.roles[name] = roles[name].left_out(reason)
        # In a table sorted by label, a customer's number looks like what the label was cut from.
        made.update(() if leak.is_rule else leak.columns)
    columns = [
        Column.of(rows, name, role.feature_kind or "category")
        for name, role in roles.items()
        if name in rows.schema.names and name not in made and not role.is_computed
    ]
    label = Column.of(rows, task.label.column, task.label.kind)
    review.entity = find_entity(columns, label, rows.column(ROW_NUMBER).to_numpy())
    _review_codes(review, numbered_categories(columns, label), settled)
    review.warnings += [
        f"{leak}. It is kept; remove it if it is not known at the time of a prediction."
        for leak in suspects
        if all(review.roles[name].feature_kind for name in leak.columns)
    ]
    return review


def _review_codes(review: Review, categories: list[str], settled: Collection[str]) -> None:
    roles = review.roles
    codes = review.entity.identifiers if review.entity else []
    for name in codes:
        # Text that merely recurs has words to learn from.
        is_content = roles[name].use == "text" and not names.is_individual(name)
        if name not in settled and not is_content and review.has_features_beside([name]):
            roles[name] = roles[name].left_out("it names an individual that fills several rows")
    for name in categories:
        if name not in settled and roles[name].use == "number":
            roles[name] = Role("category", f"codes, by its name and effect: {roles[name].reason}")
