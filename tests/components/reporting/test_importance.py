from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from components.artifacts import sampling
from components.reporting import importance
from modules.model.target import Target
from modules.task import Task


def test_the_columns_that_matter_are_found_among_very_many(monkeypatch):
    names, values = [f"n{at}" for at in range(700)], np.random.default_rng(0).normal(size=(700, 50))

    def scores(rows):
        return sum(rows.column(f"n{at}").to_numpy() * weight for at, weight in ((3, 3), (650, 2)))

    rows = pa.RecordBatch.from_arrays([*values], names)
    rows = pa.RecordBatch.from_arrays([*values, scores(rows)], [*names, "y"])
    monkeypatch.setattr(sampling, "read", lambda *_: rows)
    features = {"columns": dict.fromkeys(names, "number")}
    task = Task(name="t", label={"column": "y", "type": "number"}, features=features)
    predictor = SimpleNamespace(task=task, scores=scores, card=SimpleNamespace(target=Target()))
    rises = importance.measure(predictor, "").rises
    assert [name for name, rise in rises.items() if rise.value] == ["n3", "n650"]
