"""Strings, regular expressions and hashes."""

import json
import re
import unicodedata

import numpy as np
import pyarrow as pa

# Unicode's White_Space.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
JSON_PATH = re.compile(r"\$(\.\w+|\[\d+\])*")
FORMAT = re.compile(r"([^%]|%%|%s|%[-+0 ]*\d*d|%[-+0 ]*\d*(\.\d+)?[fe])*")


def _fingerprints(values: pa.ChunkedArray) -> pa.Array:
    import farmhash

    hashes = np.fromiter(map(farmhash.fingerprint64, values.to_pylist()), np.uint64, len(values))
    return pa.array(hashes.view(np.int64))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _json_value(text: str, path: str) -> list[str]:
    """A list, since DuckDB's Python functions may not give NULL. Numbers stay as written."""
    try:
        value = json.loads(text, parse_float=str, parse_int=str)
        for key, place in re.findall(r"\.(\w+)|\[(\d+)\]", path):
            value = value[key or int(place)] if isinstance(value, dict | list) else None
    except (ValueError, LookupError, TypeError, RecursionError):
        return []
    return [json.dumps(value)] if isinstance(value, bool) else [value][: isinstance(value, str)]


PYTHON = {
    "_fingerprints": (_fingerprints, ["VARCHAR"], "BIGINT"),
    # DuckDB maps one letter to one, and BigQuery gives ß as SS.
    "_upper": (lambda text: text.upper(), ["VARCHAR"], "VARCHAR"),
    "_lower": (lambda text: text.lower(), ["VARCHAR"], "VARCHAR"),
    "_folded": (_folded, ["VARCHAR"], "VARCHAR"),
    "_json_value": (_json_value, ["VARCHAR", "VARCHAR"], "VARCHAR[]"),
}


def _padding(name: str) -> str:
    padded = f"""$_check(n < 0 OR n > 1000000 OR pad = '',
        '{name.upper()} takes a length from 0 to 1,000,000 and a pattern that is not empty',
        {name}(s, n::INTEGER, pad))"""
    with_spaces = re.sub(r"\bpad\b", "' '", padded)
    return f"""(s VARCHAR, n BIGINT, pad VARCHAR) AS {padded},
        (s VARCHAR, n BIGINT) AS {with_spaces}"""


def _hash(name: str) -> str:
    return f"(s VARCHAR) AS unhex({name}(s)), (s BLOB) AS unhex({name}(s))"


_SUBSTR = """(s VARCHAR, start BIGINT) AS substr(s, $_start(s, start)),
    (s VARCHAR, start BIGINT, n BIGINT) AS
        $_check(n < 0, 'SUBSTR takes no negative length',
            substr(s, $_start(s, start), $_short(n)))"""
_REGEXP_EXTRACT = """(s VARCHAR, p VARCHAR) AS $_matches(s, p)[1],
    (s VARCHAR, p VARCHAR, start BIGINT) AS $_nth_match(s, p, start, 1),
    (s VARCHAR, p VARCHAR, start BIGINT, n BIGINT) AS $_nth_match(s, p, start, n)"""

MACROS = {
    # What CONCAT and || join.
    "_text": """(x) AS x, (x VARCHAR) AS x, (x BIGINT) AS x::VARCHAR, (x BOOLEAN) AS x::VARCHAR,
        (x DATE) AS x::VARCHAR, (x DOUBLE) AS $_safe_string(x),
        (x NUMERIC_TYPE) AS $_safe_string(x),
        (x TIME) AS $_safe_string(x), (x TIMESTAMP) AS $_safe_string(x),
        (x TIMESTAMPTZ) AS $_safe_string(x)""",
    "_printed": """(x VARCHAR) AS x, (x BIGINT) AS x, (x DOUBLE) AS x,
        (x NUMERIC_TYPE) AS $error('FORMAT of a NUMERIC runs only on BigQuery')""",
    "length": "(s VARCHAR) AS length(s), (s BLOB) AS octet_length(s)",
    **dict.fromkeys(("char_length", "character_length"), "(s VARCHAR) AS length(s)"),
    **dict.fromkeys(
        ("byte_length", "octet_length"), "(s VARCHAR) AS strlen(s), (s BLOB) AS octet_length(s)"
    ),
    "upper": "(s VARCHAR) AS IF(strlen(s) = length(s), upper(s), $_upper(s))",
    "lower": "(s VARCHAR) AS IF(regexp_matches(s, '[İΣ]'), $_lower(s), lower(s))",
    **{
        name: f"(s VARCHAR) AS {name}(s, '{_SPACES}'), (s VARCHAR, cut VARCHAR) AS {name}(s, cut)"
        for name in ("trim", "ltrim", "rtrim")
    },
    "_short": "(n) AS IF(n > 2000000000, 2000000000, n)",
    "_start": """(s, start) AS CASE WHEN start > 0 THEN $_short(start)
        WHEN start = 0 OR start < -length(s) THEN 1 ELSE length(s) + start + 1 END""",
    "substr": _SUBSTR,
    "substring": _SUBSTR,
    **{
        name: f"""(s VARCHAR, n BIGINT) AS
            $_check(n < 0, '{name.upper()} takes no negative length', {name}(s, $_short(n)))"""
        for name in ("left", "right")
    },
    "lpad": _padding("lpad"),
    "rpad": _padding("rpad"),
    "repeat": """(s VARCHAR, n BIGINT) AS $_check(n < 0 OR strlen(s)::DOUBLE * n > 2 ** 20,
        'REPEAT takes no negative count, and gives at most 1 MiB', repeat(s, n))""",
    "replace": "(s VARCHAR, old VARCHAR, new VARCHAR) AS replace(s, old, new)",
    "translate": """(s VARCHAR, old VARCHAR, new VARCHAR) AS $_check(
        old <> '' AND list_unique(string_split(old, '')) < length(old),
        'TRANSLATE takes each character once', translate(s, old, new))""",
    # DuckDB's own keeps an accent behind its letter.
    "reverse": """(s VARCHAR) AS CASE WHEN strlen(s) = length(s) THEN reverse(s)
        ELSE array_to_string(list_reverse(string_split(s, '')), '') END""",
    "split": """(s VARCHAR) AS string_split(s, ','),
        (s VARCHAR, mark VARCHAR) AS CASE WHEN mark IS NOT NULL THEN string_split(s, mark) END""",
    **dict.fromkeys(("strpos", "instr"), "(s VARCHAR, part VARCHAR) AS strpos(s, part)"),
    "starts_with": "(s VARCHAR, part VARCHAR) AS starts_with(s, part)",
    "ends_with": "(s VARCHAR, part VARCHAR) AS ends_with(s, part)",
    "contains_substr": "(s VARCHAR, part VARCHAR) AS contains($_folded(s), $_folded(part))",
    "ascii": """(s VARCHAR) AS
        $_check(ascii(s) > 127, 'ASCII takes a string that starts with ASCII', ascii(s)::BIGINT)""",
    "unicode": "(s VARCHAR) AS ascii(s)::BIGINT",
    "chr": "(n BIGINT) AS chr(n::INTEGER)",
    "_like": r"(s VARCHAR, pattern VARCHAR) AS s LIKE pattern ESCAPE '\'",
    # Both engines use RE2. BigQuery extracts the one group, if the pattern has one.
    "_groups": r"""(p) AS len(regexp_extract_all(regexp_replace(
        regexp_replace(p, '(?s)\\Q.*?(\\E|$)|\\.|\[\^?\]?(\[:\^?\w+:\]|\\.|[^\]])*\]', 'x', 'g'),
        '\(\?[^P<]', '', 'g'), '\('))""",
    "_matches": """(s, p) AS $_check($_groups(p) > 1, 'REGEXP_EXTRACT takes at most one group',
        regexp_extract_all(s, p, $_groups(p)::INTEGER))""",
    "_nth_match": """(s, p, start, n) AS $_check(start < 1 OR n < 1,
        'REGEXP_EXTRACT counts from 1',
        CASE WHEN start <= greatest(length(s), 1) THEN $_matches(substr(s, start), p)[n] END)""",
    "regexp_contains": "(s VARCHAR, p VARCHAR) AS regexp_matches(s, p)",
    "regexp_extract": _REGEXP_EXTRACT,
    "regexp_substr": _REGEXP_EXTRACT,
    # DuckDB also finds an empty match at the end of the string.
    "regexp_extract_all": """(s VARCHAR, p VARCHAR) AS IF(regexp_matches('', p),
        $error('REGEXP_EXTRACT_ALL runs only on BigQuery when its pattern can match nothing'),
        list_transform($_matches(s, p), lambda found: coalesce(found, '')))""",
    "regexp_replace": r"""(s VARCHAR, p VARCHAR, new VARCHAR) AS $_check(
        regexp_matches(
            regexp_replace(new, '\\[\\0-' || least($_groups(p), 9) || ']', '', 'g'), '\\'),
        'REGEXP_REPLACE takes a backslash only before another, or before the number of a group',
        regexp_replace(s, p, new, 'g'))""",
    "farm_fingerprint": "(s VARCHAR) AS $_fingerprints(s)",
    **{name: _hash(name) for name in ("md5", "sha1", "sha256")},
    "to_hex": "(b BLOB) AS lower(hex(b))",
    "to_base64": "(b BLOB) AS to_base64(b)",
    "generate_uuid": "() AS uuid()::VARCHAR",
    **dict.fromkeys(
        ("json_value", "json_extract_scalar"),
        """(s VARCHAR) AS $_json_value(s, '')[1],
        (s VARCHAR, path VARCHAR) AS $_json_value(s, path)[1]""",
    ),
}
