"""Starts an engine, or joins the one that spark-submit or the caller has set up."""

import atexit
import importlib.util
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from recsys_spark.engine import jvm, sail, scratch
from recsys_spark.engine.backend import Backend
from recsys_spark.engine.cluster import ClusterBackend, ConnectBackend
from recsys_spark.engine.filesystems.disk import LocalFiles
from recsys_spark.engine.local import LocalBackend
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.progress import log
from recsys_spark.settings import EngineSettings

INSTALL_SAIL = 'install the Sail engine, which needs no Java: pip install ".[sail]" in the project\'s folder'
_STARTING = threading.Lock()


def size_as_text(paths: Iterable[str]) -> int | None:
    """About how many bytes the inputs would take as CSV, if they are all on this disk."""
    size = 0
    for path in map(Path, paths):
        if not os.path.exists(path):
            return None
        for file in path.rglob("*") if path.is_dir() else [path]:
            packing = 1 if file.suffix in (".csv", ".dat", ".jsonl") else 4
            size += file.stat().st_size * packing if file.is_file() else 0
    return size


@contextmanager
def open_backend(settings: EngineSettings, *, input_bytes: int | None = None) -> Iterator[Backend]:
    """The running session, or else one for these settings, which is stopped afterwards."""
    with ExitStack() as cleanup:
        with _STARTING:
            if (spark := running_session()) is None:
                start = _starter(settings)
                spark = start(settings, input_bytes, cleanup)
                cleanup.callback(_stop, spark)
                settings = replace(settings, name="sail" if start is _start_sail else "spark")
            backend = copy(library_scope(spark, settings).backend)
        backend.settings = settings
        yield backend


def _backend(spark: SparkSession, settings: EngineSettings) -> Backend:
    if type(spark).__module__.startswith("pyspark.sql.connect"):
        return (sail.SailBackend if settings.name == "sail" else ConnectBackend)(spark, settings)
    is_local = str(spark.sparkContext.master).split("[")[0] == "local" and settings.backend is None
    return (LocalBackend if is_local else ClusterBackend)(spark, settings)


def library_scope(spark: SparkSession, settings: EngineSettings | None = None) -> Scope:
    """What the library holds in a session. It is an attribute of the session, and closes when the program ends."""
    if "recsys_scope" not in vars(spark):
        atexit.register(
            vars(spark).setdefault("recsys_scope", Scope(_backend(spark, settings or EngineSettings()))).close
        )
    return cast(Scope, vars(spark)["recsys_scope"])


def running_session() -> SparkSession | None:
    """This thread's session, or else the process's: a worker thread has none of its own."""
    with suppress(PySparkException):
        return SparkSession.active()
    connect = sys.modules.get("pyspark.sql.connect.session")
    with suppress(PySparkException):
        return cast(SparkSession, connect.SparkSession.active()) if connect else None
    return None


def _stop(spark: SparkSession) -> None:
    with suppress(Exception):  # a dead engine cannot be stopped, and its first error is the one to report
        spark.stop()


def default_session(settings: EngineSettings | None = None) -> SparkSession:
    """The active session, or else a new one that lasts until the program ends."""
    until_exit = ExitStack()
    spark = until_exit.enter_context(open_backend(settings or EngineSettings())).spark
    atexit.register(until_exit.close)
    return spark


def _starter(settings: EngineSettings) -> Callable[[EngineSettings, int | None, ExitStack], SparkSession]:
    has_sail = importlib.util.find_spec("pysail") is not None
    if settings.name == "sail":
        if not has_sail:
            raise InputError(f"Sail is not installed. To use --engine sail, {INSTALL_SAIL}.")
        return _start_sail
    if os.environ.get("SPARK_REMOTE") or (settings.remote and not jvm.submitted()):
        return _connect
    if jvm.submitted() or jvm.has_java():
        return _start_spark
    if settings.name == "spark" or settings.master:
        raise InputError("Spark needs Java, and none was found. Install Java 17 or later, or set JAVA_HOME.")
    if not has_sail:
        raise InputError(f"no engine can run. Install Java 17 or later for Spark, or {INSTALL_SAIL}.")
    log.warning("No Java found: running on the embedded Sail engine")
    return _start_sail


def _start_sail(settings: EngineSettings, _input_bytes: int | None, cleanup: ExitStack) -> SparkSession:
    return _configured(sail.start(cleanup, settings.conf), settings.conf)


def _connect(settings: EngineSettings, _input_bytes: int | None, _cleanup: ExitStack) -> SparkSession:
    if importlib.util.find_spec("grpc") is None:
        raise InputError('--remote needs the Spark Connect client: pip install "pyspark[connect]".')
    import grpc
    from pyspark.sql.connect import client

    url = os.environ.get("SPARK_REMOTE") or settings.remote or ""
    log.info("Connecting to Spark")
    if url.startswith("sc://"):
        # The client itself would retry in silence for ten minutes.
        kind: Any = getattr(client, "DefaultChannelBuilder", client.ChannelBuilder)
        builder = kind(url)
        with builder.toChannel() as channel:
            try:
                grpc.channel_ready_future(channel).result(timeout=20)
            except grpc.FutureTimeoutError:
                raise InputError(f"no Spark Connect server answers at {builder.endpoint}.") from None
    return _configured(SparkSession.builder.remote(url).getOrCreate(), settings.conf)


def _configured(spark: SparkSession, conf: dict[str, str]) -> SparkSession:
    for key, value in conf.items():
        if key in jvm.HIVE:  # which only a server can choose
            continue
        spark.conf.set(key, value)
    return spark


def _start_spark(settings: EngineSettings, input_bytes: int | None, cleanup: ExitStack) -> SparkSession:
    log.info("Starting Spark")
    is_local = not jvm.submitted() and (settings.master or "local").split("[")[0] == "local"
    chosen = settings.scratch if is_local and not re.match(r"(?!file)\w+://", settings.scratch or "") else None
    parent = LocalFiles().resolve(chosen) if chosen else tempfile.gettempdir()
    folder = scratch.new_folder(parent)
    cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    if not jvm.submitted() and (settings.master or "local").startswith(("local", "spark://localhost", "spark://127.")):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    return jvm.start(settings, Path(folder), input_bytes=input_bytes)
