"""The models that tfxpress's accuracy is compared with, and the error that all are judged by."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
from sklearn import compose, impute, linear_model, metrics, pipeline, preprocessing

from benchmarks.tables import Table

PATIENCE = 50


def error(truth: np.ndarray, scores: np.ndarray) -> float:
    """RMSE; 1 - AUC for two classes; the share wrong for more. Classes are given by index."""
    if scores.ndim == 1:
        return float(np.sqrt(np.mean((scores - truth) ** 2)))
    if scores.shape[1] == 2:
        return 1 - float(metrics.roc_auc_score(truth, scores[:, 1]))
    return float(np.mean(scores.argmax(axis=1) != truth))


def labels(table: Table, rows: pd.DataFrame) -> np.ndarray:
    values = rows[table.label].to_numpy()
    return np.unique(values, return_inverse=True)[1] if table.type == "class" else values


def peer_scores(peer: str, table: Table, rows: pd.DataFrame, tested: np.ndarray) -> np.ndarray:
    """On one thread. The trees stop early on a tenth of the training rows: the latest, if timed."""
    kinds, truth = table.kinds(rows), labels(table, rows)
    categories = [name for name, kind in kinds.items() if kind == "category"]
    features = rows[list(kinds)].copy()
    features[categories] = features[categories].astype(str).astype("category")
    order = np.random.default_rng(1).permutation(np.flatnonzero(~tested))
    if table.time:
        days = pd.to_datetime(rows[table.time]) - pd.Timestamp("2000-01-01")
        features[table.time] = days.dt.days
        order = order[np.argsort(days.to_numpy()[order], kind="stable")]
    fit, stop = ((features.iloc[at], truth[at]) for at in np.split(order, [len(order) * 9 // 10]))
    number = table.type == "number"
    if peer == "CatBoost":
        model = (catboost.CatBoostRegressor if number else catboost.CatBoostClassifier)(
            cat_features=categories, thread_count=1, verbose=0, allow_writing_files=False
        ).fit(*fit, eval_set=stop, early_stopping_rounds=PATIENCE)
    elif peer == "LightGBM":
        model = (lightgbm.LGBMRegressor if number else lightgbm.LGBMClassifier)(
            learning_rate=0.05, n_estimators=5000, n_jobs=1, verbose=-1
        ).fit(*fit, eval_set=[stop], callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)])
    else:
        columns = compose.make_column_transformer(
            (preprocessing.OneHotEncoder(handle_unknown="ignore", min_frequency=20), categories),
            remainder=pipeline.make_pipeline(
                impute.SimpleImputer(), preprocessing.StandardScaler()
            ),
        )
        model = pipeline.make_pipeline(columns, linear_model.Ridge())
        model.fit(features[~tested], truth[~tested])
    return (model.predict if number else model.predict_proba)(features[tested])
