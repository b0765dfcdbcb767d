"""Results to one self-contained HTML page. Needs the `report` extra, and no pyspark."""

from importlib.util import find_spec

from recsys_spark.errors import InputError

INSTALL = 'it needs Jinja2 and Matplotlib: pip install ".[report]" in the project\'s folder'


def is_installed() -> bool:
    return all(find_spec(package) for package in ("jinja2", "matplotlib"))


def require() -> None:
    if not is_installed():
        raise InputError(f"the report cannot be drawn: {INSTALL}.")
