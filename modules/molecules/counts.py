"""Counts of a molecule's atoms, bonds and rings, each named as its column is.

| Column             | Counts                                                   |
|--------------------|----------------------------------------------------------|
| `TotalCl`          | Atoms of one element, in any isotope                     |
| `Bonds_C_O_double` | Bonds of one order between two elements                  |
| `Degree_C_3`       | Atoms of one element, by their non-hydrogen neighbours   |
| `Rings6`           | Rings of one size, in the smallest set of smallest rings |

`TotalOther`, `BondsOther`, `DegreeOther` and `RingsOther` count what has no column of its own.
Hydrogens count the same whether a record lists them or implies them.
"""

import re
from collections import Counter
from collections.abc import Sequence

from rdkit import Chem
from rdkit.Chem import rdMolDescriptors

# Finding the rings of a dense graph can take minutes. Fullerene C60 has 31.
MAX_RINGS = 200
_ELEMENTS = "|".join(map(Chem.GetPeriodicTable().GetElementSymbol, range(1, 119)))
_ATOMS = re.compile(rf"Total(?:{_ELEMENTS}|Other)")
_BONDS = re.compile(rf"Bonds(?:_({_ELEMENTS})_({_ELEMENTS})_(single|double|triple|aromatic)|Other)")
_DEGREES = re.compile(rf"Degree(?:_(?:{_ELEMENTS})_\d|Other)")
_RINGS = re.compile(r"Rings(?:[1-9]\d*|Other)")
OTHERS = ("TotalOther", "BondsOther", "DegreeOther", "RingsOther")
_FORMULA_TERM = re.compile(r"([A-Z][a-z]*)(\d*)")
_ORDERS = {value: name.lower() for name, value in Chem.BondType.names.items()}
_FIND_AROMATIC_RINGS = Chem.SANITIZE_KEKULIZE | Chem.SANITIZE_SETAROMATICITY


class RecordError(ValueError):
    """Why one record is rejected."""


class Counting:
    """Works out those of some columns that are counts, and no others."""

    def __init__(self, columns: Sequence[str]):
        self._atoms = [name for name in columns if _ATOMS.fullmatch(name)]
        bonds = [found for name in columns if (found := _BONDS.fullmatch(name))]
        self._bonds = [_bond_name(*found.groups()) if found[1] else found[0] for found in bonds]
        self._degrees = [name for name in columns if _DEGREES.fullmatch(name)]
        self._rings = [name for name in columns if _RINGS.fullmatch(name)]
        self.columns = [*self._atoms, *(found[0] for found in bonds), *self._degrees, *self._rings]

    def count(self, molecule: Chem.Mol) -> list[int]:
        """In the order of `columns`."""
        counts = _select(_atoms(molecule), self._atoms, "TotalOther")
        if self._bonds or self._degrees or self._rings:
            rings = _rings(molecule)
            bonds, degrees = _bonds_and_degrees(molecule)
            counts += _select(bonds, self._bonds, "BondsOther")
            counts += _select(degrees, self._degrees, "DegreeOther")
            counts += _select(rings, self._rings, "RingsOther")
        return counts


def all_counts(molecule: Chem.Mol) -> dict[str, int]:
    """Every count that is not zero."""
    atoms, rings = _atoms(molecule), _rings(molecule)
    bonds, degrees = _bonds_and_degrees(molecule)
    return {**atoms, **bonds, **degrees, **rings}


def _select(found: dict[str, int], names: list[str], other: str) -> list[int]:
    if other in names:
        found[other] = sum(count for name, count in found.items() if name not in names)
    return [found.get(name, 0) for name in names]


def _atoms(molecule: Chem.Mol) -> dict[str, int]:
    formula = rdMolDescriptors.CalcMolFormula(molecule)
    if not formula:
        raise RecordError("it has no atoms")
    if "*" in formula:
        raise RecordError("it has a placeholder atom, such as * or R, whose elements are unknown")
    return {f"Total{symbol}": int(count or 1) for symbol, count in _FORMULA_TERM.findall(formula)}


def _rings(molecule: Chem.Mol) -> Counter[str]:
    pieces = len(Chem.GetMolFrags(molecule))
    if molecule.GetNumBonds() - molecule.GetNumAtoms() + pieces > MAX_RINGS:
        raise RecordError(f"it is over the limit of {MAX_RINGS} rings")
    return Counter(f"Rings{len(ring)}" for ring in Chem.GetSSSR(molecule))


def _bonds_and_degrees(molecule: Chem.Mol) -> tuple[Counter[str], Counter[str]]:
    molecule = Chem.AddHs(molecule)
    # So that every way of drawing an aromatic ring gives the same counts.
    if Chem.SanitizeMol(molecule, _FIND_AROMATIC_RINGS, catchErrors=True):
        raise RecordError("its aromatic bonds fit no pattern of single and double bonds")
    # By index, since RDKit's iterators are several times slower.
    symbols = [molecule.GetAtomWithIdx(atom).GetSymbol() for atom in range(molecule.GetNumAtoms())]
    bonds, neighbours = [], [0] * len(symbols)
    for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
        first, second = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
        bonds.append(_bond_name(symbols[first], symbols[second], _ORDERS[bond.GetBondType()]))
        neighbours[first] += symbols[second] != "H"
        neighbours[second] += symbols[first] != "H"
    atoms = zip(symbols, neighbours, strict=True)
    return Counter(bonds), Counter(f"Degree_{symbol}_{n}" for symbol, n in atoms if symbol != "H")


def _bond_name(first: str, second: str, order: str) -> str:
    return f"Bonds_{min(first, second)}_{max(first, second)}_{order}"
