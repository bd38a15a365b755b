"""From a table to a validated, gated, served Keras model. docs/python.md is the guide.

Each operation is one function, which the command of its name calls too. TensorFlow and TFX are
loaded by the first call that needs them.
"""

from tfxpress import shadowing as _shadowing  # noqa: F401  Checks before our packages are imported.

# isort: split
from modules.errors import InputError, RefusalError, TfxpressError
from tfxpress.authoring import fetch, init
from tfxpress.evaluation import EvaluationResult, evaluate
from tfxpress.keeping import clean, report, rollback, runs, schema, trace
from tfxpress.monitoring import MonitorResult, monitor
from tfxpress.prediction import Model, PredictionResult, load, predict
from tfxpress.preprocessing import preprocess
from tfxpress.querying import query
from tfxpress.running import RunResult, run
from tfxpress.vertex import compile, deploy, submit

__all__ = [
    "EvaluationResult",
    "InputError",
    "Model",
    "MonitorResult",
    "PredictionResult",
    "RefusalError",
    "RunResult",
    "TfxpressError",
    "clean",
    "compile",
    "deploy",
    "evaluate",
    "fetch",
    "init",
    "load",
    "monitor",
    "predict",
    "preprocess",
    "query",
    "report",
    "rollback",
    "run",
    "runs",
    "schema",
    "submit",
    "trace",
]
