"""What a column's name says of it."""

import re

_IDENTIFIER = re.compile(r"(?i:(^|[^a-z])(id|cid|key|uid|uuid|guid))$|.#$|[a-z]I[dD]$|^(?i:id)[_ ]")
_POSTAL = re.compile(r"(^|[^a-z])(zip|zipcode|postal|postcode|fips)([^a-z]|$)", re.I)
# As pandas, R, readr, Spark and DuckDB name a column that has no name.
_INDEX = re.compile(
    r"|Unnamed: \d+(\.\d+)?|__index(_level_\d+)?__|(?i:row[._ ]?names?)|\.\.\.\d+|level_\d"
)
_PERHAPS_INDEX = re.compile(r"X(\.\d+)?|[XV]1|_c0|column(0+|_1)|(?i:index|idx)")
_CODE_WORDS = {"id", "key", "uid", "uuid", "guid", "no", "nr", "num", "number", "code", "name"}
# New ones keep arriving, and a model has to work for them.
_INDIVIDUALS = re.compile(
    "account|applicant|borrower|buyer|client|cust|customer|donor|email|employee|guest|household"
    "|individual|login|member|participant|patient|person|respondent|session|speaker|student|subj"
    "|subject|subscriber|user|username|visitor|"
)
# The same ones recur, and a model gains by knowing them.
_CATEGORIES = re.compile(
    "airport|area|book|branch|brand|category|city|country|county|department|dept|district|film"
    "|item|location|make|market|model|movie|neighbou?rhood|postcode|product|province|region|route"
    "|school|shop|sku|song|state|station|store|suburb|team|town|type|zip|zipcode|zone"
)


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(name))


def is_postal(name: str) -> bool:
    return bool(_POSTAL.search(name))


def is_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(name))


def may_be_index(name: str) -> bool:
    return bool(_PERHAPS_INDEX.fullmatch(name))


def is_individual(name: str) -> bool:
    """Such as `patient`, `customerId`, or plain `id`."""
    noun = _noun(name)
    return bool(_INDIVIDUALS.fullmatch(noun)) and bool(noun or is_identifier(name))


def is_category(name: str) -> bool:
    """Such as `city` or `store_id`."""
    return bool(_CATEGORIES.fullmatch(_noun(name)))


def _noun(name: str) -> str:
    words = re.findall(r"[a-z]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower())
    nouns = [word for word in words if word not in _CODE_WORDS]
    return re.sub(r"(?<=....)id$", "", nouns[-1]) if nouns else ""
