"""The library. A function that is given a pandas frame returns one."""

from recsys_spark.api.frames import from_wide, random_split, read_ratings, release, session, time_split, to_wide
from recsys_spark.api.jobs import (
    compare,
    evaluate,
    history,
    load_model,
    recommend,
    rollback,
    run_nightly,
    similar,
    write_table,
)
from recsys_spark.errors import InputError, RecsysError, Refused
from recsys_spark.models.baseline import Baseline
from recsys_spark.models.factors import Factors
from recsys_spark.models.mean import Implicit, Mean
from recsys_spark.models.model import Model
from recsys_spark.models.regularized import Regularized
from recsys_spark.models.temporal import Temporal
from recsys_spark.results import Evaluation, Metrics
from recsys_spark.runs import Run

__all__ = [
    "Baseline",
    "Evaluation",
    "Factors",
    "Implicit",
    "InputError",
    "Mean",
    "Metrics",
    "Model",
    "RecsysError",
    "Refused",
    "Regularized",
    "Run",
    "Temporal",
    "compare",
    "evaluate",
    "from_wide",
    "history",
    "load_model",
    "random_split",
    "read_ratings",
    "recommend",
    "release",
    "rollback",
    "run_nightly",
    "session",
    "similar",
    "time_split",
    "to_wide",
    "write_table",
]
