"""Rating prediction and recommendation as PySpark batch jobs.

>>> train, test = rs.random_split(ratings, test_fraction=0.2, seed=7)
>>> model = rs.Baseline().fit(train)
>>> rs.evaluate(model, test).n == test.count()
True
"""

import sys

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("error: recsys-spark needs Python 3.11 or later, and this is " + sys.version.split()[0] + ".")

import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from recsys_spark.version import __version__ as __version__

if TYPE_CHECKING:
    from recsys_spark.api import *  # noqa: F403

# PySpark says this as it loads and in `mapInArrow`, though we use none of its pandas conversions. Those still warn.
warnings.filterwarnings(
    "ignore",
    "PySpark does not yet fully support pandas",
    module=r"pyspark\.(testing\.utils|sql\.connect\.utils|sql\.pandas\.functions)",
)


def __getattr__(name: str) -> Any:
    """Importing pyspark takes a while, which `--help` should not wait for."""
    is_ours = name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}"))
    if not (is_ours and hasattr(api := import_module("recsys_spark.api"), name)):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(api, name)


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
