"""Turns an engine's pages of stack trace into the one line that names the cause."""

import re
from contextlib import suppress

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

ENGINE_ERRORS = (PySparkException, Py4JError)
_READING = re.compile(
    r"FAILED_READ_FILE|while reading file|EOFException|Zip|IOException|[Pp]arquet|UTF-?8|deflate|gzip|checksum|corrupt"
)
_NOT_THE_INPUT = re.compile(r"OutOfMemory|MemoryError|No space left|File too large|Disk quota|ExecutorLost|cancelled")


def silence_error_logs() -> None:
    """PySpark 4 prints each failed query's stack as JSON, besides raising it."""
    with suppress(ImportError):
        from pyspark.logger import PySparkLogger

        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
            PySparkLogger.getLogger(name).disabled = True


def root_cause(error: BaseException) -> str:
    # PySpark keeps the JVM's "Caused by" lines out of the message. The attribute's name depends on the version.
    trace = getattr(error, "_stackTrace", None) or getattr(error, "stackTrace", None) or ""
    text = f"{error}\n{trace}".strip() or type(error).__name__
    causes = re.findall(r"^\s*(?:Caused by: |: )?(?:[\w.$]+(?:Exception|Error)): (.+)$", text, re.M)
    return str(causes[-1] if causes else text.splitlines()[0]).strip()[:500]


def is_unreadable_file(error: BaseException) -> bool:
    return bool(_READING.search(str(error))) and not is_lack_of_resources(error)


def is_lack_of_resources(error: BaseException) -> bool:
    return bool(_NOT_THE_INPUT.search(str(error)))


def explain(error: BaseException) -> str:
    """An unexpected failure in a line or two."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if re.search("OutOfMemoryError|exited with code 52", str(error)):  # an executor's own status for it
        return "Spark ran out of memory. Give it more, with --set engine.memory=8g or spark-submit's own flags."
    if re.search(r"No module named '(numpy|pandas|pyarrow)", str(error)):
        return "this needs NumPy, pandas and PyArrow in the executors' Python. Only mean and baseline run without them."
    return f"{root_cause(error)}\nRun again with --debug for the traceback."
