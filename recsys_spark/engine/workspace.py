"""A session together with what we have materialised in it, so that all of that can be freed."""

import atexit
import shutil
import sys
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from recsys_spark.engine import jvm, scratch
from recsys_spark.engine.files import ArrowFiles, Files, LocalFiles
from recsys_spark.engine.hadoop import HadoopFiles
from recsys_spark.engine.settings import EngineSettings
from recsys_spark.errors import InputError

FEWEST_ROWS_WORTH_PYTHON = 4_000_000  # Spark takes a second or two to start its workers
MAX_STAGED_BYTES_WITHOUT_SCRATCH = 256 << 20


class Engine:
    """Facts about a session."""

    def __init__(self, spark: SparkSession, settings: EngineSettings) -> None:
        self.spark, self.settings = spark, settings
        self.is_connect = type(spark).__module__.startswith("pyspark.sql.connect")
        master = spark.conf.get("spark.master", None)
        self.is_sail = self.is_connect and master is None and spark.conf.get("spark.app.id", None) is None
        self.name = "sail" if self.is_sail else "spark"
        # True when tasks see the driver's disk.
        self.one_machine = self.is_sail or (not self.is_connect and str(master).split("[")[0] == "local")
        self.version = tuple(int(part) for part in spark.version.split(".")[:2])
        self.code_is_shipped = self.is_sail
        # Sail puts a literal for a column that a Parquet file's statistics show to be constant, and then fails to
        # hash it. So the scratch files that we write have no statistics.
        self.hashes_constant_columns = not self.is_sail

    @cached_property
    def cores(self) -> int:
        if self.is_connect:
            return jvm.cores() if self.is_sail else 1
        return self.spark.sparkContext.defaultParallelism

    def prefers_python(self, rows: int) -> bool:
        """For work that needs no Python: whether tasks surely have our packages, and using them would pay."""
        if self.is_sail:
            return True
        if not self.one_machine or rows < FEWEST_ROWS_WORTH_PYTHON:
            return False
        theirs, ours = Path(shutil.which(self.spark.sparkContext.pythonExec) or ""), Path(sys.executable)
        return theirs.parent == ours.parent and theirs.samefile(ours)  # environments share one interpreter

    @cached_property
    def broadcast_bytes(self) -> int:
        """On one machine there is one copy of a broadcast table, and the heap is known."""
        if self.is_connect or not self.one_machine:
            return 128 << 20
        return min(int(jvm.gateway().java.lang.Runtime.getRuntime().maxMemory()) // 14, 1 << 30)

    @cached_property
    def _default_scheme(self) -> str:
        if self.is_connect:
            return "file"
        conf = self.spark._jsparkSession.sessionState().newHadoopConf()
        return urlsplit(str(conf.get("fs.defaultFS"))).scheme

    def files(self, path: str) -> Files:
        scheme = path.partition(":/")[0] if ":/" in path and "/" not in path.partition(":/")[0] else None
        if (scheme or self._default_scheme) == "file":
            return LocalFiles()
        try:
            return ArrowFiles(path) if self.is_connect else HadoopFiles(self.spark, path)
        except Exception as error:
            raise InputError(f"{self.name} has no working file system for {scheme}: paths.") from error

    def uri(self, resolved: str) -> str:
        """A resolved path as the engine must be told it."""
        return f"file://{resolved}" if resolved.startswith("/") and self._default_scheme != "file" else resolved


@dataclass(eq=False)
class Workspace:
    engine: Engine
    _cleanup: ExitStack = field(default_factory=ExitStack)
    _cached: list[DataFrame] = field(default_factory=list)
    _children: list["Workspace"] = field(default_factory=list)
    _folder: str | None = None

    @staticmethod
    def of(spark: SparkSession, settings: EngineSettings | None = None) -> "Workspace":
        """The library's workspace in a session, which closes when the program ends, if not before."""
        if spark not in _ROOTS:
            atexit.register(_ROOTS.setdefault(spark, Workspace(Engine(spark, EngineSettings()))).close)
        root = _ROOTS[spark]
        root.engine.settings = settings or root.engine.settings
        while _ABANDONED:
            _ABANDONED.pop().uncache()
        return root

    def uncache_when_dropped(self, owner: object) -> None:
        """A finaliser may run in the middle of a call to the engine, so it only leaves word for the next `of`."""
        weakref.finalize(owner, _ABANDONED.append, self)

    @property
    def spark(self) -> SparkSession:
        return self.engine.spark

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def child(self) -> "Workspace":
        """A workspace that can be closed early, and closes with this one at the latest."""
        child = Workspace(self.engine)
        self._children.append(child)
        child.on_close(lambda: self._children.remove(child))
        return child

    def on_close(self, action: Callable[[], object]) -> None:
        self._cleanup.callback(action)

    def uncache(self) -> None:
        """Frees the engine's memory. Frames still work afterwards, by computing again."""
        for child in self._children:
            child.uncache()
        while self._cached:
            with suppress(Exception):  # the session may have ended first
                self._cached.pop().unpersist()

    def close(self) -> None:
        for child in self._children[::-1]:
            child.close()
        self.uncache()
        with suppress(Exception):
            self._cleanup.close()
        self._folder = None

    def local_path(self) -> str:
        """A new name on the driver's disk."""
        if self._folder is None:
            chosen = self.engine.settings.scratch if self.engine.one_machine else None
            self._folder = scratch.new_folder(chosen or tempfile.gettempdir())
            folder = self._folder
            self.on_close(lambda: shutil.rmtree(folder, ignore_errors=True))
        return f"{self._folder}/{uuid.uuid4().hex}"

    def shared_path(self) -> str | None:
        """A new name that executors can reach too, if there is such a place."""
        if self.engine.one_machine:
            return self.local_path()
        if self.engine.settings.scratch is None:
            return None
        files = self.engine.files(self.engine.settings.scratch)
        path = f"{files.resolve(self.engine.settings.scratch)}/recsys-spark-{scratch.owner_tag()}-{uuid.uuid4().hex}"
        self.on_close(lambda: files.delete(path))
        return path

    def keep(self, frame: DataFrame) -> DataFrame:
        """`frame`, computed only once. Spark keeps the lineage, and so survives losing an executor."""
        if self.engine.is_sail:
            return self._through_parquet(frame, self.local_path())
        # Spark finds cached frames by their plan: without this, a later read of a changed file would get old rows.
        unique = frame.where(F.lit(uuid.uuid4().hex).isNotNull())
        self._cached.append(unique.persist(StorageLevel.MEMORY_AND_DISK_DESER))
        return unique

    def freeze(self, frame: DataFrame) -> DataFrame:
        """`frame` as it is now, whatever later happens to its inputs."""
        on_disk = self.engine.is_sail or not self.engine.one_machine
        if on_disk and (path := self.shared_path()):
            return self._through_parquet(frame, path)
        if self.engine.is_connect and self.engine.version < (4, 0):
            raise InputError("Spark Connect 3.5 cannot hold a model without a folder: set engine.scratch.")
        replicas: dict[str, Any] = {}
        if not self.engine.one_machine and self.engine.version >= (4, 0):
            replicas["storageLevel"] = StorageLevel.MEMORY_AND_DISK_2
        frozen = frame.localCheckpoint(**replicas)
        if not self.engine.is_connect:
            # A weak reference leaves Spark free to drop the rows of a frame that nobody holds any more.
            held = weakref.ref(frozen)
            self.on_close(lambda: (now := held()) and now._jdf.queryExecution().analyzed().rdd().unpersist(False))
        return frozen

    def _through_parquet(self, frame: DataFrame, path: str) -> DataFrame:
        quick = {"compression": "lz4_raw", "dictionary_enabled": "false", "statistics_enabled": "none"}
        frame.write.options(**quick if self.engine.is_sail else {}).parquet(self.engine.uri(path))
        if self.engine.files(self.engine.uri(path)).entry(path) is None:  # Sail writes nothing for no rows
            return self.spark.range(0).select(*[F.lit(None).cast(f.dataType).alias(f.name) for f in frame.schema])
        return self.spark.read.parquet(self.engine.uri(path))

    def stage(self, tables: Iterable[pa.Table]) -> DataFrame:
        """Streams rows that only the driver can produce to the engine. There must be at least one table."""
        remaining = iter(tables)
        first = next(remaining)
        schema = from_arrow_schema(first.schema, prefer_timestamp_ntz=True)
        path = self.shared_path()
        if path is None:
            rows = pa.concat_tables(_within_limit(chain([first], remaining)))
            return self.spark.createDataFrame(rows.to_pandas(integer_object_nulls=True), schema)
        with (
            self.engine.files(self.engine.uri(path)).create(f"{path}/rows.parquet") as file,
            pq.ParquetWriter(file, first.schema, store_schema=False, write_statistics=False) as writer,
        ):
            for table in chain([first], remaining):
                writer.write_table(table)
        return self.spark.read.schema(schema).parquet(self.engine.uri(path))

    def ship_code(self) -> None:
        """Lets executors import this package, wherever the driver got it from."""
        package = Path(__file__).parents[1]
        if not self.engine.code_is_shipped and package.is_dir():  # else it came by --py-files
            # Executors that start later fetch the archive from the driver, so it must stay.
            holder = Workspace(self.engine)
            atexit.register(holder.close)
            archive = shutil.make_archive(holder.local_path(), "zip", package.parent, package.name)
            if self.engine.is_connect:
                self.spark.addArtifacts(archive, pyfile=True)
            else:
                self.spark.sparkContext.addPyFile(archive)
        self.engine.code_is_shipped = True


_ROOTS: dict[SparkSession, Workspace] = {}
_ABANDONED: list[Workspace] = []


def _within_limit(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    size = 0
    for table in tables:
        size += table.nbytes
        if size > MAX_STAGED_BYTES_WITHOUT_SCRATCH:
            raise InputError(
                "this input has to pass through the driver, and is too large to do so in memory.\n"
                "Name a folder that the executors can read: --set engine.scratch=FOLDER."
            )
        yield table
