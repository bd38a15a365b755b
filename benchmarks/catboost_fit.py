"""Fits CatBoost, at its defaults and on every core, to the training rows of a tfxpress run.

    python -m benchmarks.catboost_fit WORK_DIR

It prints the seconds of the fit alone, and the RMSE on that run's evaluation rows.
"""

import json
import sys
import time
from pathlib import Path

import catboost
import pandas as pd
import pyarrow as pa

from components.artifacts import examples


def split_of(uri: Path, split: str) -> tuple[pd.DataFrame, pd.Series]:
    shards = examples.shards(str(uri), *examples.SPLITS[split])
    rows = pa.Table.from_batches(map(examples.read_rows, shards)).to_pandas(
        strings_to_categorical=True
    )
    return rows.filter(regex=r"^[ncf]\d+$"), rows["y"]


def main() -> None:
    (uri,) = Path(sys.argv[1]).glob("*/artifacts/*ExampleGen/examples/*")
    features, labels = split_of(uri, "train")
    categories = list(features.select_dtypes("category"))
    model = catboost.CatBoostRegressor(
        cat_features=categories, verbose=0, allow_writing_files=False
    )
    started = time.perf_counter()
    model.fit(features, labels)
    seconds = time.perf_counter() - started
    features, labels = split_of(uri, "eval")
    rmse = float(((model.predict(features) - labels) ** 2).mean() ** 0.5)
    print(json.dumps({"fit_seconds": seconds, "metrics": {"rmse": rmse}}))


if __name__ == "__main__":
    main()
