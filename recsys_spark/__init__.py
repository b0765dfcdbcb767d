"""Rating prediction and recommendation as PySpark batch jobs.

>>> train, test = rs.random_split(ratings, test_fraction=0.2, seed=7)
>>> model = rs.Baseline().fit(train)
>>> rs.evaluate(model, test).n == test.count()
True
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

__all__ = [
    "Baseline",
    "Factors",
    "InputError",
    "Mean",
    "Metrics",
    "Model",
    "RecsysError",
    "Regularized",
    "evaluate",
    "from_wide",
    "load_model",
    "random_split",
    "read_ratings",
    "recommend",
    "release",
    "session",
    "time_split",
    "to_wide",
]

if TYPE_CHECKING:
    from recsys_spark.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Importing pyspark takes a while, which `--help` should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("recsys_spark.api"), name)


def __dir__() -> list[str]:
    return __all__
