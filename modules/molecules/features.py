"""From an SDF record or a SMILES to a task's columns. Every route into a model comes through here.

A column's name says what it holds: a count (see `counts.py`), or else the data field of that name.
"""

import contextlib
import logging
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from rdkit import Chem, rdBase

from modules.molecules.counts import OTHERS, Counting, RecordError, all_counts
from modules.molecules.records import MAX_RECORD_BYTES

MAX_ATOMS = 10_000
MAX_BONDS = 2 * MAX_ATOMS
PUBCHEM_FIELDS = {"ID": "PUBCHEM_COMPOUND_CID", "Energy": "PUBCHEM_MMFF94_ENERGY"}
_STRUCTURE_END = "\nM  END"
_HEADER_START = r"\n>[^<\n]*<"
# It runs to the first blank line.
_VALUE = r".*((?:\n(?!\$\$\$\$)[ \t]*\S.*)*)"
_ANY_FIELD = re.compile(rf"{_HEADER_START}([^>\n]+)>{_VALUE}")
_V3000_CONTINUATION = re.compile(rb"-\r?\nM  V30 ")
_V3000_COUNTS = re.compile(rb"M  V30 +COUNTS\s+(\S+)\s+(\S+)", re.IGNORECASE)
_SMILES_RULES = Chem.SmilesParserParams()
_SMILES_RULES.sanitize = _SMILES_RULES.removeHs = False
# Otherwise whatever follows a space is dropped as the molecule's name.
_SMILES_RULES.parseName = False

Notation = Literal["sdf", "smiles"]


class Values(NamedTuple):
    """One entry for each record that could be read, and the reason for each that could not."""

    counts: dict[str, list[int]]
    fields: dict[str, list[str | None]]
    positions: list[int]
    reasons: dict[int, str]


def extract(records: Iterable[str], columns: Sequence[str], notation: Notation = "sdf") -> Values:
    """A data field is None where a record has none, so no label is needed to predict."""
    counting = Counting(columns)
    headers = {name: _header_pattern(name) for name in columns if name not in counting.columns}
    headers = headers if notation == "sdf" else {}
    counts, texts, positions, reasons = [], [], [], {}
    for position, record in enumerate(records):
        try:
            molecule, fields = _read(record, notation)
            counted = counting.count(molecule)
            texts.append([_field(fields, *header) for header in headers.items()])
            counts.append(counted)
            positions.append(position)
        except RecordError as error:
            reasons[position] = str(error)
    return Values(
        {name: [row[index] for row in counts] for index, name in enumerate(counting.columns)},
        {name: [row[index] for row in texts] for index, name in enumerate(headers)},
        positions,
        reasons,
    )


def common_counts(records: Iterable[str], notation: Notation) -> list[str]:
    """The names of the counts that one in 200 of these molecules has, and those for the rest."""
    molecules: Counter[str] = Counter()
    total = 0
    for record in records:
        with contextlib.suppress(RecordError):
            molecules.update(all_counts(_read(record, notation)[0]).keys())
            total += 1
    common = [name for name in sorted(molecules) if 200 * molecules[name] >= total]
    return Counting([*common, *OTHERS]).columns if total else []


def data_fields(record: str) -> dict[str, str]:
    """Of an SDF record, without parsing its structure. Of two with one name, the first counts."""
    found = _ANY_FIELD.findall(record.rpartition(_STRUCTURE_END)[2])
    fields: dict[str, str] = {}
    for name, value in found:
        fields.setdefault(name, value.replace("\r", "").strip())
    return fields


def _read(record: str, notation: Notation) -> tuple[Chem.Mol, str]:
    """The molecule, and the text of its data fields."""
    if notation == "smiles":
        if len(record) > MAX_ATOMS:
            raise RecordError(f"it is over the limit of {MAX_ATOMS:,} characters for a SMILES")
        # RDKit stops without a word at a character that is not ASCII.
        text = record.strip().encode("ascii", "replace").replace(b"\n", b"?")
        return _parse(lambda: Chem.MolFromSmiles(text, _SMILES_RULES)), ""
    structure, fields = _divide(record)
    if b"V3000" in structure:
        _check_declared_size(structure)
    # Sanitising is slow, and refuses unusual valences that can be counted all the same.
    return _parse(lambda: Chem.MolFromMolBlock(structure, sanitize=False, removeHs=False)), fields


def _divide(record: str) -> tuple[bytes, str]:
    """The connection table, and the data fields that follow it."""
    if len(record) > MAX_RECORD_BYTES:
        raise RecordError(f"it is over the limit of {MAX_RECORD_BYTES // 2**20} MiB for a record")
    structure, end, fields = record.partition(_STRUCTURE_END)
    if not end:
        # The oldest files go from the bonds straight to the data fields.
        first_field = re.search(_HEADER_START, record)
        if not first_field:
            raise RecordError("it has no 'M  END' line, so it is cut short or is not a molfile")
        structure, fields = record[: first_field.start()], record[first_field.start() :]
    if _STRUCTURE_END in fields:
        raise RecordError("it holds more than one structure; give each a record of its own")
    # Some writers leave a blank line after the bonds, where RDKit expects a property.
    structure = structure[: (structure + "\n").index("\n", len(structure.rstrip()))]
    return f"{structure}{_STRUCTURE_END}\n".encode("ascii", "replace"), fields


def _check_declared_size(structure: bytes) -> None:
    """RDKit reserves memory for whatever V3000 declares. V2000 cannot declare over 999."""
    for declared in _V3000_COUNTS.finditer(_V3000_CONTINUATION.sub(b"", structure)):
        for count, limit in zip(declared.groups(), (MAX_ATOMS, MAX_BONDS), strict=True):
            if not (count.isdigit() and len(count) < 10 and int(count) <= limit):
                raise RecordError(
                    f"its COUNTS line is not within {MAX_ATOMS:,} atoms and {MAX_BONDS:,} bonds"
                )


def _parse(parser: Callable[[], "Chem.Mol | None"]) -> Chem.Mol:
    _complaints.last = "its atoms or bonds are malformed"
    try:
        molecule = parser()
        if molecule is not None:
            molecule.UpdatePropertyCache(strict=False)
            return molecule
    except (RuntimeError, ValueError, IndexError, OverflowError) as error:
        _complaints.last = str(error)
    raise RecordError(f"RDKit cannot read it: {' '.join(_complaints.last.split())[:200]}")


def _header_pattern(column: str) -> re.Pattern[str]:
    names = "|".join(map(re.escape, {column, PUBCHEM_FIELDS.get(column, column)}))
    return re.compile(rf"{_HEADER_START}(?:{names})>{_VALUE}")


def _field(fields: str, column: str, header: re.Pattern[str]) -> str | None:
    found = header.search(fields)
    value = found[1].replace("\r", "").strip() if found else ""
    if "\N{REPLACEMENT CHARACTER}" in value:
        raise RecordError(f"'{column}' is in another encoding; set source.encoding")
    return value or None


_complaints = threading.local()


class _KeepComplaint(logging.Handler):
    """RDKit gives the cause of a failure only to its log."""

    def emit(self, record: logging.LogRecord) -> None:
        _complaints.last = re.sub(r"^\[[\d:]+\]", "", record.getMessage())


rdBase.LogToPythonLogger()
logging.getLogger("rdkit").handlers = [_KeepComplaint()]
