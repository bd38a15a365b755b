"""Casts. Where a value does not convert, `_safe_TYPE` gives NULL and `_TYPE` fails."""

NUMERIC = "DECIMAL(38, 9)"
TYPES = (
    "int64",
    "float64",
    "numeric",
    "bool",
    "string",
    "bytes",
    "date",
    "datetime",
    "timestamp",
    "time",
)

_DECIMAL = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_DAY = r"(\d{4})-(\d\d?)-(\d\d?)"
_CLOCK = r"(\d\d?):(\d\d?):(\d\d?)(\.\d{1,6})?"
_MOMENT = rf"{_DAY}(?:[ Tt]{_CLOCK})?"
_SHIFT = r"[-+]\d\d?(?::?\d\d)?"
# DuckDB also knows abbreviations that are no zones, such as PST.
_PLACE = rf"[A-Z]+[a-z/][\w/+-]*|UTC(?:{_SHIFT})?|GMT|[EMH]ST|[CEMW]ET"
_ZONED = rf"^([\d-]+[ Tt][\d:.]+)(?:([Zz])|({_SHIFT})| ({_PLACE}))$"

MACROS = {
    "_safe_int64": r"""(x BIGINT) AS x, (x BOOLEAN) AS x::BIGINT,
        (x DOUBLE) AS TRY_CAST(round(x) AS BIGINT), (x NUMERIC_TYPE) AS TRY_CAST(x AS BIGINT),
        (x VARCHAR) AS CASE
            WHEN regexp_full_match(x, '\s*[-+]?\d+\s*') THEN TRY_CAST(x AS BIGINT)
            WHEN regexp_full_match(x, '\s*[-+]?0[xX][0-9a-fA-F]+\s*')
            THEN TRY_CAST(regexp_extract(x, '0[xX]\w+') AS BIGINT)
                * IF(contains(x, '-'), -1, 1) END""",
    "_safe_float64": rf"""(x DOUBLE) AS x, (x NUMERIC_TYPE) AS x::VARCHAR::DOUBLE,
        (x VARCHAR) AS CASE
            WHEN regexp_full_match(x, '(?i)\s*({_DECIMAL}|[-+]?(inf|infinity|nan))\s*')
            THEN TRY_CAST(x AS DOUBLE) ELSE $_safe_int64(x) END""",
    "_safe_numeric": rf"""(x BIGINT) AS x::NUMERIC_TYPE, (x NUMERIC_TYPE) AS x,
        (x DOUBLE) AS TRY_CAST(printf('%.30f', x) AS NUMERIC_TYPE),
        (x VARCHAR) AS CASE WHEN regexp_full_match(x, '\s*{_DECIMAL}\s*')
            THEN TRY_CAST(x AS NUMERIC_TYPE) END""",
    "_safe_bool": """(x BOOLEAN) AS x, (x BIGINT) AS x <> 0, (x DOUBLE) AS $_whole(x) <> 0,
        (x VARCHAR) AS CASE lower(x) WHEN 'true' THEN TRUE WHEN 'false' THEN FALSE END""",
    "_safe_string": r"""(x VARCHAR) AS x, (x BIGINT) AS x::VARCHAR, (x BOOLEAN) AS x::VARCHAR,
        (x DOUBLE) AS CASE WHEN isnan(x) THEN 'nan' WHEN x = 0 THEN '0'
            WHEN printf('%.15g', x)::DOUBLE = x THEN printf('%.15g', x) ELSE printf('%.17g', x) END,
        (x NUMERIC_TYPE) AS regexp_replace(x::VARCHAR, '\.?0*$', ''),
        (x BLOB) AS TRY(decode(x)), (x DATE) AS x::VARCHAR,
        (x TIME) AS $_fraction(strftime(DATE '2000-01-01' + x, '%H:%M:%S.%f')),
        (x TIMESTAMP) AS $_fraction(strftime(x, '%Y-%m-%d %H:%M:%S.%f')),
        (x TIMESTAMPTZ) AS $_fraction(strftime($_utc(x), '%Y-%m-%d %H:%M:%S.%f')) || '+00'""",
    "_fraction": r"(text) AS regexp_replace(text, '\.000000$|(\.\d{3})000$', '\1')",
    "_safe_bytes": "(x BLOB) AS x, (x VARCHAR) AS encode(x)",
    "_safe_date": f"""(x DATE) AS x, (x TIMESTAMP) AS x::DATE, (x TIMESTAMPTZ) AS $_utc(x)::DATE,
        (x VARCHAR) AS CASE WHEN regexp_full_match(x, '{_DAY}') AND NOT x ^@ '0000'
            THEN TRY_CAST(x AS DATE) END""",
    "_safe_datetime": rf"""(x DATE) AS x::TIMESTAMP, (x TIMESTAMP) AS x,
        (x TIMESTAMPTZ) AS $_utc(x),
        (x VARCHAR) AS CASE
            WHEN regexp_full_match(x, '{_MOMENT}') AND NOT regexp_matches(x, '^0000|[ Tt]24:')
            THEN coalesce(TRY_CAST(upper(x) AS TIMESTAMP),
                TRY_CAST(regexp_replace(upper(x), ':60(\.\d+)?$', ':59') AS TIMESTAMP)
                + INTERVAL 1 SECOND) END""",
    "_safe_timestamp": """(x DATE) AS $_moment(x::TIMESTAMP), (x TIMESTAMP) AS $_moment(x),
        (x TIMESTAMPTZ) AS x, (x VARCHAR) AS coalesce($_moment($_safe_datetime(x)), $_zoned(x))""",
    "_zoned": f"""(x) AS list_transform(
        [regexp_extract(x, '{_ZONED}', ['civil', 'utc', 'shift', 'place'])],
        lambda found: $_from_zone($_safe_datetime(found.civil),
            coalesce(nullif(found.shift || found.place, ''), 'UTC')))[1]""",
    "_safe_time": f"""(x TIME) AS x, (x TIMESTAMP) AS x::TIME, (x TIMESTAMPTZ) AS $_utc(x)::TIME,
        (x VARCHAR) AS CASE WHEN regexp_full_match(x, '{_CLOCK}')
            THEN $_safe_datetime('2000-01-01 ' || x)::TIME END""",
    **{
        f"_{name}": f"""(x) AS coalesce($_safe_{name}(x), $_check(x IS NOT NULL,
            'CAST cannot convert ''' || left(x::VARCHAR, 60)
            || ''' to {name.upper()}. SAFE_CAST gives NULL instead',
            NULL))"""
        for name in TYPES
    },
}
