"""A table with a SMILES column, from `init` to every route of prediction."""

import json

import pandas as pd
import pytest
from rdkit import Chem

import tfxpress
from components.sources.sdf.files import record_texts
from modules.task.loading import load_task
from tests.support import runs


@pytest.mark.end_to_end
def test_smiles_train_and_predict_alike_on_every_route(tmp_path):
    molecules = list(map(Chem.MolFromMolBlock, record_texts(load_task("molecules").source.sample)))
    table = pd.DataFrame({"smiles": map(Chem.MolToSmiles, molecules), "dose": [1, 5] * 400})
    table["size"] = table["dose"] + [molecule.GetNumAtoms() for molecule in molecules]
    task = tfxpress.init(table, label="size", output=tmp_path / "size.toml")
    work = tmp_path / "work"
    result = tfxpress.run(task, work_dir=work, settings={"train.max_steps": 100})
    assert result.pushed and result.metrics["r2"] > 0.8

    new = table[["smiles", "dose"]].head(5)
    model = tfxpress.load(task, work_dir=work)
    expected = model.predict(new)["prediction"].tolist()
    new.to_csv(tmp_path / "new.csv", index=False)
    assert model.predict(tmp_path / "new.csv")["prediction"].tolist() == pytest.approx(expected)

    lines = new.to_json(orient="records", lines=True) + '{"smiles": "C(", "dose": 1}\n'
    streamed = runs.tfxpress("stream", task, "--work-dir", work, input=lines)
    answers = [json.loads(line)["prediction"] for line in streamed.stdout.splitlines()]
    assert answers == pytest.approx(expected) and "RDKit cannot read it" in streamed.stderr
