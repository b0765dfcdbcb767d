"""Spark with executors of its own: under spark-submit, or over Spark Connect."""

import atexit
import pickle
import shutil
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from pyspark import StorageLevel, cloudpickle
from pyspark.sql import DataFrame

from recsys_spark.engine.backend import Backend
from recsys_spark.engine.failures import ENGINE_ERRORS
from recsys_spark.engine.filesystems.base import Files
from recsys_spark.engine.filesystems.hadoop import HadoopFiles
from recsys_spark.engine.resources import Resources
from recsys_spark.errors import InputError

T = TypeVar("T")

FEWEST_ROWS_WORTH_PYTHON = 4_000_000  # Spark takes a second or two to start its workers
MAX_BROADCAST_OVER_CONNECT = 120 << 20  # a request may be 128 MB


@dataclass(frozen=True)
class _Pickled:
    """Unpickles as the value itself, which a worker then keeps. Spark's own pickler would refuse a lambda."""

    value: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.value,)


class SparkBackend(Backend):
    """What the two ways to a cluster share."""

    _is_shipped = False

    def ship_code(self) -> None:
        package = Path(__file__).parents[1]
        if not self._is_shipped and package.is_dir():  # else it came by --py-files
            holder = Resources()  # executors that start later fetch the archive from the driver, so it must stay
            atexit.register(holder.close)
            self._add_archive(shutil.make_archive(holder.local_path(), "zip", package.parent, package.name))
        self._is_shipped = True

    def _add_archive(self, path: str) -> None:
        self.spark.sparkContext.addPyFile(path)

    def checkpoint(self, owner: Resources, frame: DataFrame) -> DataFrame:
        if path := self.shared_path(owner):
            frame.write.parquet(self.uri(path))
            return self.spark.read.parquet(self.uri(path))
        replicas: dict[str, Any] = {"storageLevel": StorageLevel.MEMORY_AND_DISK_2} if self.version >= (4, 0) else {}
        return self._held(owner, frame.localCheckpoint(**replicas))

    def _held(self, owner: Resources, frame: DataFrame) -> DataFrame:
        # A weak reference leaves Spark free to drop the rows of a frame that nobody holds any more.
        held = weakref.ref(frame)
        owner.on_close(lambda: (now := held()) and now._jdf.queryExecution().analyzed().rdd().unpersist(False))
        return frame


class ClusterBackend(SparkBackend):
    @property
    def cores(self) -> int:
        return self.spark.sparkContext.defaultParallelism

    @cached_property
    def default_scheme(self) -> str:  # type: ignore[override]
        return urlsplit(str(self.spark._jsparkSession.sessionState().newHadoopConf().get("fs.defaultFS"))).scheme

    @cached_property
    def _has_packages(self) -> bool:
        """Asks an executor, once."""

        def can_import(_: int) -> bool:
            import importlib.util

            return all(map(importlib.util.find_spec, ("numpy", "pandas", "pyarrow")))

        try:
            return all(self.spark.sparkContext.parallelize([0], 1).map(can_import).collect())
        except Exception:  # there is no Python there, or it is of another version
            return False

    def python_pays(self, rows: int) -> bool:
        return rows >= FEWEST_ROWS_WORTH_PYTHON and self._has_packages

    def broadcast(self, owner: Resources, value: T, *, transient: bool = False) -> Callable[[], T]:
        shared = self.spark.sparkContext.broadcast(_Pickled(cloudpickle.dumps(value, protocol=5)))
        owner.on_close(shared.destroy if transient else shared.unpersist)  # which leaves the driver's copy to the GC
        return lambda: cast(T, shared.value)

    def _remote_files(self, path: str) -> Files:
        hadoop = cast(Any, self.spark.sparkContext)._jsc.hadoopConfiguration()
        if path.startswith("s3:") and hadoop.get("fs.s3.impl") is None:  # only some platforms know this spelling
            hadoop.set("fs.s3.impl", "org.apache.hadoop.fs.s3a.S3AFileSystem")
        return HadoopFiles(self.spark, path)

    def create_iceberg_table(self, frame: DataFrame, path: str) -> None:
        iceberg = cast(Any, self.spark._jvm).org.apache.iceberg
        tables = iceberg.hadoop.HadoopTables(self.spark._jsparkSession.sessionState().newHadoopConf())
        tables.create(iceberg.spark.SparkSchemaUtil.convert(frame._jdf.schema()), path)

    def check_format(self, name: str) -> None:
        sources = cast(Any, self.spark._jvm).org.apache.spark.sql.execution.datasources.DataSource
        try:
            sources.lookupDataSource(name, self.spark._jsparkSession.sessionState().conf())
        except ENGINE_ERRORS:
            raise InputError(
                f"Spark has no connector for {name}. Give its jar with --jars, or use --engine sail."
            ) from None

    def jdbc_driver(self, *names: str) -> str | None:
        registry = cast(Any, self.spark._jvm).org.apache.spark.sql.execution.datasources.jdbc.DriverRegistry
        for name in names:
            with suppress(*ENGINE_ERRORS):
                registry.register(name)
                return name
        return None

    def jdbc_connection(self, url: str, properties: Mapping[str, str]) -> Any:
        java = cast(Any, self.spark._jvm).java
        given = java.util.Properties()
        for key, value in properties.items():
            given.setProperty(key, value)
        return java.sql.DriverManager.getConnection(url, given)


class ConnectBackend(SparkBackend):
    cores = 1  # the server does not say

    def uri(self, resolved: str) -> str:
        """The server's default file system need not be local."""
        return f"file://{resolved}" if resolved.startswith("/") else resolved

    def python_pays(self, rows: int) -> bool:
        return False

    def _add_archive(self, path: str) -> None:
        self.spark.addArtifacts(path, pyfile=True)

    def broadcast(self, owner: Resources, value: T, *, transient: bool = False) -> Callable[[], T]:
        if len(pickled := cloudpickle.dumps(value, protocol=5)) > MAX_BROADCAST_OVER_CONNECT:
            raise InputError("the item side is over the 120 MB that Spark Connect can send. Use spark-submit.")
        return partial(pickle.loads, pickled)

    def checkpoint(self, owner: Resources, frame: DataFrame) -> DataFrame:
        if self.version < (4, 0) and self.settings.scratch is None:
            raise InputError("Spark Connect 3.5 cannot hold a model without a folder: set engine.scratch.")
        return super().checkpoint(owner, frame)

    def _held(self, owner: Resources, frame: DataFrame) -> DataFrame:
        return frame
