"""Accuracy on real data, beside other libraries' on the same rows.

    python -m benchmarks.accuracy [natality|molecules|inspections|tables]... [--table NAME]...

Each fold is a whole pipeline run with --eval-data. The exported model then predicts that fold.
For a table, the ratio is our error over CatBoost's or, in time order, over the better of CatBoost's
and a ridge regression's. Our CPU seconds are those of the whole run, and the peers' of one fit.
"""

import argparse
import collections
import gzip
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import tomlkit
from sklearn import ensemble, metrics, model_selection
from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks import peers
from benchmarks.common import ROOT
from benchmarks.tables import TABLES, Table
from runners.cli import run_command

SHARED = ROOT.parent / "shared" / "data"
FOLDS = 5
REFUSED = 3


@dataclass(frozen=True)
class Fold:
    """The rows of one run, as the pipeline read them, and its model's scores for `test`."""

    train: pd.DataFrame
    test: pd.DataFrame
    label: str
    classes: list[str]
    scores: np.ndarray

    def peer_scores(self, peer: BaseEstimator, column: str | None = None) -> np.ndarray:
        both = pd.concat([self.train, self.test]).drop(columns=self.label)
        if column:
            features = both[column].fillna("")
        else:
            features = both.astype(dict.fromkeys(both.select_dtypes(object), "category"))
        train, test = features.iloc[: len(self.train)], features.iloc[len(self.train) :]
        fitted = clone(peer).fit(train, self.train[self.label])
        if not self.classes:
            return fitted.predict(test)
        order = [list(fitted.classes_).index(name) for name in self.classes]
        return fitted.predict_proba(test)[:, order]


def run(task: str, folder: Path, *arguments: object, settings: Sequence[str] = ()) -> Fold:
    work = Path(tempfile.mkdtemp(dir=folder))
    command = ["run", task, "--work-dir", work, *arguments, *(f"--set={s}" for s in settings)]
    # A model that the gate refuses is scored too.
    if (status := run_command([str(word) for word in command])) not in (0, REFUSED):
        raise RuntimeError(f"{command} ended with status {status}.")

    # After the run, which sets up TensorFlow's environment.
    from components.artifacts import examples
    from components.prediction.predictor import Predictor

    predictor = Predictor(str(next(work.glob("*/artifacts/Trainer/model/*/Format-Serving"))))
    raw = str(next(work.rglob(examples.ROWS_FILE)).parent)
    train, test = (
        pa.Table.from_batches(map(examples.read_rows, examples.shards(raw, *parts))).select(
            list(predictor.task.learning_columns)
        )
        for parts in examples.SPLITS.values()
    )
    scores = np.concatenate([predictor.scores(batch) for batch in test.to_batches()])
    label, classes = predictor.task.label.column, predictor.card.target.classes
    return Fold(train.to_pandas(), test.to_pandas(), label, classes, scores)


def cross_validated(
    task: str, files: Sequence[tuple[Path, Path]], settings: Sequence[str] = ()
) -> list[Fold]:
    return [
        run(task, train.parent, "--data", train, "--eval-data", test, settings=settings)
        for train, test in files
    ]


def fold_files(
    folder: Path, suffix: str, rows: int, write: Callable[[np.ndarray, Path], object], folds: int
) -> list[tuple[Path, Path]]:
    files = []
    splits = model_selection.KFold(folds, shuffle=True, random_state=0).split(np.arange(rows))
    for number, indices in enumerate(splits):
        files.append((folder / f"train-{number}{suffix}", folder / f"test-{number}{suffix}"))
        for chosen, path in zip(indices, files[-1], strict=True):
            write(chosen, path)
    return files


def csv_folds(folder: Path, table: pd.DataFrame, folds: int) -> list[tuple[Path, Path]]:
    def write(rows: np.ndarray, path: Path) -> None:
        table.iloc[rows].to_csv(path, index=False)

    return fold_files(folder, ".csv", len(table), write, folds)


def figures(folds: list[Fold], peer: BaseEstimator | None = None, column: str | None = None) -> str:
    """Over all folds' rows together: ours, or a peer's."""
    scores = np.concatenate(
        [f.scores if peer is None else f.peer_scores(peer, column) for f in folds]
    )
    truth, classes = np.concatenate([f.test[f.label] for f in folds]), folds[0].classes
    if not classes:
        return f"RMSE {np.sqrt(np.mean((scores - truth) ** 2)):.5g}"
    indices, chosen = np.array([classes.index(name) for name in truth]), scores.argmax(axis=1)
    log_loss = -np.log(scores[np.arange(len(truth)), indices].clip(1e-15)).mean()
    said = f"error {np.mean(chosen != indices):.2%}, log loss {log_loss:.4f}"
    if len(classes) == 2:
        said += f", AUC {metrics.roc_auc_score(indices, scores[:, 1]):.4f}"
    if column:
        precision, recall = (
            metrics.precision_score(indices, chosen),
            metrics.recall_score(indices, chosen),
        )
        said += f", precision {precision:.3f}, recall {recall:.3f}, confusion (rows: actual"
        said += f" {', '.join(classes)}) {metrics.confusion_matrix(indices, chosen).tolist()}"
    return said


def beside_trees(name: str, folds: list[Fold]) -> str:
    trees = (
        ensemble.HistGradientBoostingClassifier
        if folds[0].classes
        else ensemble.HistGradientBoostingRegressor
    )(categorical_features="from_dtype", random_state=0)
    rows = len(folds[0].train) + len(folds[0].test)
    return f"| {name} | {rows:,} | {figures(folds)} | boosted trees: {figures(folds, trees)} |"


def natality(folder: Path) -> Iterator[str]:
    yield beside_trees("natality", [run("natality", folder, "--data", SHARED / "natality.csv.gz")])


def molecules(folder: Path) -> Iterator[str]:
    text = gzip.decompress((SHARED / "molecules.sdf.gz").read_bytes())
    records = [record + b"$$$$\n" for record in text.split(b"$$$$\n") if record.strip()]

    def write(rows: np.ndarray, path: Path) -> None:
        path.write_bytes(b"".join(records[row] for row in rows))

    files = fold_files(folder, ".sdf", len(records), write, FOLDS)
    for name, settings in (("atom counts", []), ("structure", ["features.set=structure"])):
        yield beside_trees(f"molecules, {name}", cross_validated("molecules", files, settings))


def inspection_folds(folder: Path) -> list[tuple[Path, Path]]:
    table = pd.read_csv(SHARED / "inspections.csv.gz", dtype=str, keep_default_na=False)
    table = table[table["Results"].isin(["Fail", "Pass", "Pass w/ Conditions"])]
    return csv_folds(folder, table, FOLDS)


def inspections(folder: Path) -> Iterator[str]:
    files = inspection_folds(folder)
    tf_idf = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        LogisticRegression(C=10, solver="liblinear"),
    )
    for name, settings in (("default", []), ("tutorial", ["transform.text=tutorial"])):
        folds = cross_validated("inspections", files, settings)
        ours, theirs = (figures(folds, model, "violations") for model in (None, tf_idf))
        rows = sum(len(fold.test) for fold in folds)
        yield f"| inspections, {name} | {rows:,} | {ours} | TF-IDF 1-2-grams: {theirs} |"


def table_errors(table: Table, folder: Path) -> dict[str, tuple[float, float]]:
    """For tfxpress and each peer: the mean error over the folds, and CPU seconds a fold."""
    rows, task = table.load(), folder / f"{table.name}.toml"
    declared: dict[str, Any] = {
        "label": {"column": table.label, "type": table.type},
        "features": {"columns": table.kinds(rows)},
    }
    if table.time:
        declared["split"] = {"method": "time", "columns": [table.time]}
    task.write_text(tomlkit.dumps(declared))
    truth, results = peers.labels(table, rows), collections.defaultdict(list)
    for tested in table.test_masks(rows):
        files = folder / "train.csv", folder / "test.csv"
        rows[~tested].to_csv(files[0], index=False)
        rows[tested].to_csv(files[1], index=False)
        started = time.process_time()
        fold = run(str(task), folder, "--data", files[0], "--eval-data", files[1])
        own = fold.test[fold.label].to_numpy()
        own = pd.Index(fold.classes).get_indexer(own) if fold.classes else own
        results["tfxpress"].append((peers.error(own, fold.scores), time.process_time() - started))
        for peer in ("CatBoost", "LightGBM", *(["ridge"] if table.time else [])):
            started = time.process_time()
            error = peers.error(truth[tested], peers.peer_scores(peer, table, rows, tested))
            results[peer].append((error, time.process_time() - started))
    return {name: tuple(np.mean(found, axis=0)) for name, found in results.items()}


def tables(folder: Path, names: Sequence[str]) -> Iterator[str]:
    yield "| Table | Tuned on | tfxpress | CatBoost | LightGBM | Ridge | Ratio | CPU seconds |"
    yield "|---" * 8 + "|"
    ratios = []
    for name in names:
        table = TABLES[name]
        found = table_errors(table, folder)
        errors = {model: error for model, (error, _) in found.items()}
        ratio = errors["tfxpress"] / min(errors["CatBoost"], errors.get("ridge", np.inf))
        ratios += [] if table.time else [ratio]
        cells = [name, "yes" if table.tuned_on else "no", *(f"{e:.5g}" for e in errors.values())]
        cells += [""] * (not table.time) + [f"{ratio:.3f}"]
        cells.append(" / ".join(f"{seconds:.1f}" for _, seconds in found.values()))
        yield f"| {' | '.join(cells)} |"
    if ratios:
        mean = np.exp(np.log(ratios).mean())
        yield f"| Geometric mean, without those in time order | | | | | | {mean:.3f} | |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="default: all")
    parser.add_argument("--table", action="append", choices=TABLES, help="default: all")
    arguments = parser.parse_args()
    parts: dict[str, Callable[[Path], Iterator[str]]] = {
        "natality": natality,
        "molecules": molecules,
        "inspections": inspections,
        "tables": lambda folder: tables(folder, arguments.table or list(TABLES)),
    }
    if set(arguments.parts) - set(parts):
        parser.error(f"choose from {', '.join(parts)}")
    lines = []
    for name in arguments.parts or parts:
        lines.append("")
        if name != "tables":
            lines += ["| Data | Rows | tfxpress | scikit-learn |", "|---|---|---|---|"]
        if name != "tables" and not SHARED.is_dir():
            lines.append(f"| {name} | | skipped: needs ../shared/data | |")
            continue
        with tempfile.TemporaryDirectory() as folder:
            for line in parts[name](Path(folder)):
                print(line, file=sys.stderr, flush=True)
                lines.append(line)
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
