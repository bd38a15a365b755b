"""From a record's text to its columns."""

import random

import pyarrow as pa
import pytest
from rdkit import Chem

from components.sources.sdf.files import record_texts
from components.sources.values.canonical import canonical_columns
from modules.molecules.features import extract
from modules.molecules.records import MAX_RECORD_BYTES
from modules.task.loading import load_task
from tests.support.runs import shared

TASK = load_task("molecules")
STRUCTURE = load_task("molecules", ["features.set=structure"])
PARACETAMOL = "CC(=O)Nc1ccc(O)cc1"
FIELDS = "> <PUBCHEM_COMPOUND_CID>\n1983\n\n> <PUBCHEM_MMFF94_ENERGY>\n0.0\n\n$$$$\n"


def molfile(smiles, hydrogens=False, **options):
    molecule = Chem.MolFromSmiles(smiles)
    return Chem.MolToMolBlock(Chem.AddHs(molecule) if hydrogens else molecule, **options)


def prediction_rows(task, records):
    kinds = task.prediction_columns
    found = extract(records, list(kinds))
    cells = {
        name: pa.array(v).cast(pa.string()) for name, v in (found.counts | found.fields).items()
    }
    return pa.table(canonical_columns(cells, kinds, task.source)[0]), found.reasons


def row(record, task=STRUCTURE):
    rows, reasons = prediction_rows(task, [record])
    assert not reasons
    return {name: value for name, value in rows.to_pylist()[0].items() if value}


@pytest.mark.parametrize(
    "record",
    [
        molfile(PARACETAMOL) + FIELDS,
        molfile(PARACETAMOL, hydrogens=True) + FIELDS,
        molfile(PARACETAMOL, forceV3000=True) + FIELDS,
        molfile(PARACETAMOL, kekulize=False) + FIELDS,
        molfile("[2H]C([3H])C(=O)Nc1ccc(O)cc1") + FIELDS,
        molfile("[2H]CC(=O)Nc1ccc(O)cc1").replace(" H  ", " D  ") + FIELDS,
        (molfile(PARACETAMOL) + FIELDS).replace("\n", "\r\n"),
        molfile(PARACETAMOL).replace("M  END\n", "") + FIELDS,
        "Paracétamol \ud800" + molfile(PARACETAMOL) + ">  <ID> (7)\n 1983",
    ],
    ids=[
        "implicit",
        "explicit",
        "V3000",
        "aromatic",
        "isotopes",
        "D",
        "CRLF",
        "no-END",
        "other-writer",
    ],
)
def test_every_spelling_of_a_molecule_gives_the_same_row(record):
    assert row(record) == {
        "ID": "1983",
        "TotalC": 8,
        "TotalH": 9,
        "TotalO": 2,
        "TotalN": 1,
        "Rings6": 1,
        "Bonds_C_C_single": 1,
        "Bonds_C_C_aromatic": 6,
        "Bonds_C_H_single": 7,
        "Bonds_C_N_single": 2,
        "Bonds_C_O_single": 1,
        "Bonds_C_O_double": 1,
        "Bonds_H_N_single": 1,
        "Bonds_H_O_single": 1,
        "Degree_C_1": 1,
        "Degree_C_2": 4,
        "Degree_C_3": 3,
        "Degree_N_2": 1,
        "Degree_O_1": 2,
    }


def test_what_has_no_column_is_counted_as_other():
    found = row(molfile("ClB1CCCCCCCCC1"))
    assert (found["TotalCl"], found["TotalOther"]) == (1, 1)
    assert (found["BondsOther"], found["DegreeOther"], found["RingsOther"]) == (3, 2, 1)


def test_a_task_names_its_own_counts_and_fields():
    record = molfile("ClBC") + "> <log P>\n\n> <note (a)>\nfirst\nsecond\n\n$$$$\n"
    values = extract([record], ["TotalB", "Bonds_Cl_B_single", "log P", "note (a)", "Energy"])
    assert values.counts == {"TotalB": [1], "Bonds_Cl_B_single": [1]}
    assert values.fields == {"log P": [None], "note (a)": ["first\nsecond"], "Energy": [None]}


def dense_graph(atoms):
    molecule = Chem.RWMol()
    for atom in range(atoms):
        molecule.AddAtom(Chem.Atom("Fe"))
        for other in range(atom):
            molecule.AddBond(atom, other, Chem.BondType.SINGLE)
    molecule.UpdatePropertyCache(strict=False)
    return Chem.MolToMolBlock(molecule, includeStereo=False, kekulize=False)


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ("", "no 'M  END' line"),
        (molfile("CCO")[:150], "no 'M  END' line"),
        (molfile("CCO").replace(" O ", " Zz"), "Element 'Zz' not found"),
        (molfile("CCO") * 2, "more than one structure"),
        (molfile("CC*"), "placeholder atom"),
        (molfile(""), "no atoms"),
        (molfile("C") + "> <ID>\nCaf\ufffd\n", "set source.encoding"),
        (molfile("C") + "x" * MAX_RECORD_BYTES, "limit of 2 MiB"),
        (molfile("C", forceV3000=True).replace("COUNTS 1", "COUNTS 999999999"), "10,000 atoms"),
        (dense_graph(24), "limit of 200 rings"),
    ],
    ids=lambda value: value if len(value) < 30 else "record",
)
def test_a_bad_record_is_refused_alone_and_quietly(record, reason, capfd):
    rows, reasons = prediction_rows(STRUCTURE, [molfile("C"), record, molfile("CC")])
    assert rows.column("TotalC").to_pylist() == [1, 2]
    assert list(reasons) == [1]
    assert reason in reasons[1]
    assert capfd.readouterr() == ("", "")


def test_mutated_records_are_read_or_refused():
    generator = random.Random(0)
    originals = [molfile("[NH3+]c1ccccc1[13CH3]", forceV3000=v3) + FIELDS for v3 in (False, True)]
    records = []
    for _ in range(3000):
        record = generator.choice(originals)
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(record))
            patch = generator.choice(["", "\n", "-", "9", "0", "4", "999", " ", "é", "\0", "="])
            record = record[:at] + patch + record[at + generator.randint(0, 3) :]
        records.append(record)
    rows, reasons = prediction_rows(STRUCTURE, records)
    assert 0 < len(reasons) == len(records) - rows.num_rows < len(records)


def test_public_files_agree_with_sanitised_rdkit_or_are_refused_with_the_cause():
    refused = {}
    for path in sorted(shared("inputs/sdf").glob("*__*")):
        for number, record in enumerate(record_texts(str(path)), 1):
            rows, reasons = prediction_rows(TASK, [record])
            if reasons:
                refused[path.name, number] = reasons[0]
            elif molecule := Chem.MolFromMolBlock(record.encode()):
                symbols = [atom.GetSymbol() for atom in Chem.AddHs(molecule).GetAtoms()]
                counts = [rows.column(f"Total{element}")[0].as_py() for element in "CHON"]
                assert counts == [symbols.count(element) for element in "CHON"], (path, number)
    expected = {
        ("cdk__SARGROUPTEST.sdf", 1): "placeholder",
        ("cdk__emptyStructure.sdf", 1): "no atoms",
        ("cdk__hisotopes.mol", 1): "line 10",
        ("cdk__pseudoAtomReplacement.mol", 1): "line 4",
        ("openbabel__1ueh_unl.sdf", 1): "no atoms",
        ("openbabel__Samples.sdf", 1): "placeholder",
        ("openbabel__alias.mol", 1): "placeholder",
        ("rdkit__dummyArom.mol", 1): "placeholder",
    }
    assert refused.keys() == expected.keys()
    assert all(cause in refused[place] for place, cause in expected.items())


def test_a_smiles_gives_the_counts_of_its_sdf_record():
    records = list(record_texts(TASK.source.sample))[:300]
    molecules = [Chem.MolFromMolBlock(record) for record in records]
    names = list(STRUCTURE.features.kinds)
    expected = extract(records, names)
    for options in ({}, {"kekuleSmiles": True}, {"allHsExplicit": True, "doRandom": True}):
        smiles = [Chem.MolToSmiles(molecule, **options) for molecule in molecules]
        assert extract(smiles, names, "smiles") == expected


@pytest.mark.parametrize("smiles", ["", "C(", "c1cccc1", "C C", "C\nC", "CCé", "*C", "C" * 10_001])
def test_a_bad_smiles_is_refused_and_not_read_in_part(smiles):
    found = extract([smiles, "O"], list(STRUCTURE.features.kinds), "smiles")
    assert (found.positions, list(found.reasons)) == ([1], [0])


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_blank_lines_may_come_before_the_end_of_a_structure(end):
    record = molfile(PARACETAMOL)
    assert row(record.replace("M  END", "\n  \nM  END").replace("\n", end)) == row(record)
