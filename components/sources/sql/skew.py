"""Refuses a feature that a query computes under the name of an input column.

Callers would send the column as they have it, and the model would take it for the feature.
"""

from collections.abc import Callable, Collection

from components.sources.record_formats import column_format
from components.sources.sql.lineage import Input, Lineage, Origin
from components.sources.values.records import match_names, plain_name
from modules.errors import InputError
from modules.task import Task

# For each kind of feature, the conversions that reading a value as that kind would make too.
_TO_NUMBER = {"FLOAT64", "NUMERIC", "BIGNUMERIC", "STRING", "TRIM"}
_TO_MOMENT = {"TIMESTAMP", "DATETIME", "STRING", "TRIM"}
_HARMLESS: dict[str, Collection[str]] = {
    "number": _TO_NUMBER,
    "boolean": {"BOOL", "INT64", "STRING", "TRIM"},
    "date": {"DATE", *_TO_MOMENT},
    "timestamp": _TO_MOMENT,
}
_TO_TEXT = {"STRING", "TRIM"}


def check_skew(task: Task, lineage: Lineage, is_whole: Callable[[Input], bool]) -> None:
    """`is_whole` says whether a column holds whole numbers alone, which every cast keeps."""
    for name, column in skewed_features(task, lineage, is_whole).items():
        raise InputError(
            f"{lineage.query.origin}: the feature '{name}' is computed under the name of the input "
            f"column '{column.column}' of {column.table}. A prediction would take that column's "
            f"raw value for the feature. Give the feature a new name (... AS {name}_2), list "
            f'missing-value codes in source.nulls (nulls = {{ {name} = ["-999"] }}), or compute '
            "it in the module's preprocess_fn."
        )


def skewed_features(
    task: Task, lineage: Lineage, is_whole: Callable[[Input], bool]
) -> dict[str, Input]:
    """Each with the input column that has its name."""
    aliases, main = task.source.aliases, lineage.main
    kinds = task.features.kinds
    if records := column_format(task.source):
        kinds = {**kinds, records.field: "text"}
    named = sorted(lineage.named_inputs())
    header = lineage.header(main)
    if header is None:
        header = list({plain_name(one): one for table, one in named if table == main}.values())
    places = match_names({**task.prediction_columns, **kinds}, header, aliases, main)

    def is_named(name: str, column: Input) -> bool:
        return bool(match_names([name], [column.column], aliases, column.table))

    def is_unchanged(name: str, origin: Origin) -> bool:
        others = origin.conversions - set(_HARMLESS.get(kinds[name], _TO_TEXT))
        return bool(origin.copies) and (
            not others or (others <= {"INT64", *_TO_NUMBER} and all(map(is_whole, origin.copies)))
        )

    skewed = {}
    for name in kinds:
        if (origin := lineage.of(name)) is None:
            continue
        # As far as the columns are known, the one that prediction would read.
        if name in places:
            namesakes = [Input(main, header[places[name]])]
            own = [column for column in origin.copies if column.table in (main, "")]
            is_it = bool(own) and all(is_named(name, column) for column in origin.copies)
            if lineage.header(main) is not None:
                is_it = is_it and own == namesakes
        else:
            namesakes = [column for column in sorted(origin.inputs) if is_named(name, column)]
            is_it = all(is_named(name, column) for column in origin.copies)
        if namesakes and not (is_it and is_unchanged(name, origin)):
            skewed[name] = Input(namesakes[0].table or "its tables", namesakes[0].column)
    return skewed
