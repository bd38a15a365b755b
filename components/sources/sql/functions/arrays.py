"""Arrays."""

_EMPTY = "'ARRAY_FIRST and ARRAY_LAST take an array that is not empty'"

MACROS = {
    "_safe_item": "(items, place BIGINT) AS CASE WHEN place > 0 THEN $_list(items)[place] END",
    "_item": """(items, place BIGINT) AS $_check(place < 1 OR place > len(items),
        'the array index is out of bounds. SAFE_OFFSET gives NULL instead',
        $_list(items)[place])""",
    # DuckDB would take a string for a list of its characters.
    "_list": "(items) AS list_resize(items, len(items))",
    "_in_array": """(value, items) AS CASE WHEN coalesce(len(items), 0) = 0 THEN FALSE
        WHEN list_contains(items, value) THEN TRUE
        WHEN value IS NOT NULL AND list_count(items) = len(items) THEN FALSE END""",
    "array_length": "(items) AS array_length(items)",
    "array_reverse": "(items) AS list_reverse($_list(items))",
    "array_first": f"(items) AS $_check(len(items) = 0, {_EMPTY}, $_list(items)[1])",
    "array_last": f"(items) AS $_check(len(items) = 0, {_EMPTY}, $_list(items)[-1])",
    "array_to_string": """(items VARCHAR[], mark VARCHAR) AS $_joined(items, mark),
        (items VARCHAR[], mark VARCHAR, missing VARCHAR) AS CASE WHEN missing IS NOT NULL
            THEN $_joined(list_transform(items, lambda item: coalesce(item, missing)), mark) END""",
    "_joined": """(items, mark) AS CASE WHEN items IS NOT NULL AND mark IS NOT NULL
        THEN substr(coalesce(list_aggregate(list_transform(items, lambda item: mark || item),
            'string_agg', ''), ''), length(mark) + 1) END""",
    "_known_items": """(items) AS
        CASE WHEN list_count(items) > 0
        THEN list_filter(items, lambda item: item IS NOT NULL) END""",
    "_first_items": "(items, n) AS items[:n]",
    "generate_array": """(first BIGINT, last BIGINT) AS $_series(first, last, 1),
        (first BIGINT, last BIGINT, step BIGINT) AS $_series(first, last, step)""",
    "_series": """(first, last, step) AS $_check(
        step = 0 OR (last::DOUBLE - first) / step > 2 ** 20,
        'GENERATE_ARRAY takes a step that is not 0, and gives at most 1,048,576 elements',
        generate_series(first, last, step))""",
}
