"""All that differs between the places where a job runs. The defaults are those of Apache Spark."""

import os
import posixpath
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import StorageLevel, cloudpickle
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import DataType, LongType, StructField, StructType

from recsys_spark.engine import scratch
from recsys_spark.engine.failures import ENGINE_ERRORS, root_cause
from recsys_spark.engine.filesystems.arrow import ArrowFiles
from recsys_spark.engine.filesystems.base import Files
from recsys_spark.engine.filesystems.disk import LocalFiles
from recsys_spark.engine.frames import SplitLine, from_arrow, literal_pattern, named
from recsys_spark.engine.resources import Resources
from recsys_spark.engine.tasks import Task, reading_first
from recsys_spark.errors import InputError
from recsys_spark.settings import EngineSettings

T = TypeVar("T")

MAX_UPLOAD_WITHOUT_SCRATCH = 256 << 20
MOST_PATHS = 10  # an engine looks each one up on its own
_CONNECTORS = {
    **dict.fromkeys(
        ["spark s3", "spark s3a"], "it needs hadoop-aws and the AWS SDK bundle. Give their jars with --jars."
    ),
    "sail hdfs": "it needs libhdfs, and $JAVA_HOME. Use --engine spark.",
}
_STRICT = {"ignoreCorruptFiles": "false", "ignoreMissingFiles": "false"}


class Backend(ABC):
    name = "spark"
    ratings_per_block = 7_000_000  # a block has to fit in an executor's heap, which may be small
    broadcast_bytes = 128 << 20
    default_scheme = "file"
    local_scratch: str | None = None
    keeps_row_order = True

    def __init__(self, spark: SparkSession, settings: EngineSettings) -> None:
        self.spark, self.settings = spark, settings

    @cached_property
    def version(self) -> tuple[int, ...]:
        return tuple(int(part) for part in self.spark.version.split(".")[:2])

    @property
    @abstractmethod
    def cores(self) -> int: ...

    # Python in tasks

    @abstractmethod
    def ship_code(self) -> None:
        """Lets tasks import this package, wherever the driver got it from."""

    @abstractmethod
    def python_pays(self, rows: int) -> bool:
        """For work that needs no Python: whether tasks surely have our packages, and using them would be quicker."""

    @abstractmethod
    def broadcast(self, owner: Resources, value: T, *, transient: bool = False) -> Callable[[], T]:
        """Sends `value` to each executor once. Tasks call the result to get it.

        Lost work that is done again may need it after `owner` has closed, unless it is `transient`.
        """

    def task_count(self, wanted: int) -> int:
        """How many tasks to use for work that would fill `wanted`."""
        return wanted

    def map_batches(self, frame: DataFrame, task: Task, schema: StructType | str) -> DataFrame:
        """Runs `task` on each partition of `frame`."""
        self.ship_code()
        return frame.mapInArrow(lambda batches: reading_first(task, iter(batches)), schema)

    def serializer(self, owner: Resources) -> Callable[[object], bytes]:
        """How a task turns an object into a cell, for `pickle.loads` in another task."""
        return partial(cloudpickle.dumps, protocol=5)

    def shuffle(self, objects: DataFrame, keys: int) -> DataFrame:
        """Rows of pickled objects, with those of one `key` in one partition."""
        if self.version >= (4, 1) and hasattr(type(objects), "repartitionById"):
            return objects.repartitionById(keys, "key")
        return objects.repartition(2 * keys, "key")

    def coalesce(self, objects: DataFrame, tasks: int) -> DataFrame:
        return objects.coalesce(tasks)

    def cache_objects(self, owner: Resources, objects: DataFrame) -> DataFrame:
        """At once: a task that made them as it used them would start a second Python worker, which would stay."""
        (cached := self.cache(owner, objects)).count()
        return cached

    # Frames

    def cache(self, owner: Resources, frame: DataFrame) -> DataFrame:
        """`frame`, computed only once. Spark keeps the lineage, and so survives losing an executor."""
        # Spark finds cached frames by their plan: without this, a later read of a changed file would get old rows.
        unique = frame.where(F.lit(uuid.uuid4().hex).isNotNull())
        unique = unique.toDF(*frame.columns)  # or Spark 3.5 can fail to tell them from their source's in a join
        owner.cached.append(unique.persist(StorageLevel.MEMORY_AND_DISK_DESER))
        return unique

    @abstractmethod
    def checkpoint(self, owner: Resources, frame: DataFrame) -> DataFrame:
        """`frame` as it is now, whatever later happens to its inputs."""

    def upload(self, owner: Resources, tables: Iterable[pa.Table]) -> DataFrame:
        """Streams rows that only the driver can produce to the engine. There must be at least one table."""
        remaining = iter(tables)
        first = next(remaining)
        schema = from_arrow_schema(first.schema, prefer_timestamp_ntz=True)
        if (path := self.shared_path(owner)) is None:
            return from_arrow(self.spark, pa.concat_tables(_within_limit(chain([first], remaining))), schema)
        with (
            self.files(self.uri(path)).create(f"{path}/rows.parquet") as file,
            pq.ParquetWriter(file, first.schema, store_schema=False, write_statistics=False) as writer,
        ):
            for table in chain([first], remaining):
                writer.write_table(table)
        return self.spark.read.schema(schema).parquet(self.uri(path))

    def distribute(self, owner: Resources, table: pa.Table) -> DataFrame:
        """A table that the driver has computed, as a frame. It needs Python in tasks."""
        shared, one_task = self.broadcast(owner, table), self.spark.range(0, 1, 1, 1)
        rows = self.map_batches(one_task, lambda _: shared().to_batches(65_536), from_arrow_schema(table.schema))
        return self.cache(owner, rows)

    def joinable(self, table: DataFrame, estimated_bytes: int) -> DataFrame:
        """Broadcasts a table only if it has been measured, and is small."""
        return table.hint("broadcast") if estimated_bytes <= self.broadcast_bytes else table

    # Expressions

    def group_key(self, key: Column, kind: DataType, where: Column) -> Column:
        """`key` where the condition holds, and one value elsewhere. Spark's quick hash table takes no NULL."""
        return F.when(where, key).otherwise(F.lit(0).cast(kind))

    def is_not_utf8(self, text: Column) -> Column:
        return ~F.is_valid_utf8(text) if self.version >= (4, 0) else text.rlike("\ufffd")

    def row_in_task(self) -> Column:
        return F.monotonically_increasing_id().bitwiseAND((1 << 33) - 1)

    def exact_json(self, text: Column) -> Column:
        """JSON from which `from_json` takes every digit of a number."""
        return text

    def split(self, lines: DataFrame, line: Column, separator: str) -> SplitLine:
        """Splits at every separator."""
        frame, array = lines.withColumn("split", F.split(line, literal_pattern(separator), -1)), F.col("split")
        return SplitLine(frame, F.size(array), lambda index: F.get(array, index))

    # Files

    def files(self, path: str) -> Files:
        scheme = path.partition(":/")[0] if ":/" in path and "/" not in path.partition(":/")[0] else None
        if (scheme or self.default_scheme) == "file":
            return LocalFiles()
        try:
            return self._remote_files(path)
        except Exception as error:
            advice = (
                _CONNECTORS.get(f"{self.name} {scheme}", "")
                if re.search("ClassNotFound|No FileSystem|libhdfs|libjvm", str(error))
                else ""
            )
            raise InputError(f"{self.name} cannot open {path}: {advice or root_cause(error)}") from error

    def _remote_files(self, path: str) -> Files:
        return ArrowFiles(path)

    def uri(self, resolved: str) -> str:
        """A resolved path as the engine must be told it."""
        return f"file://{resolved}" if resolved.startswith("/") and self.default_scheme != "file" else resolved

    def shared_path(self, owner: Resources) -> str | None:
        """A new name that executors can reach too, if there is such a place."""
        if self.settings.scratch is None:
            return None
        files = self.files(self.settings.scratch)
        parent = files.resolve(self.settings.scratch)
        scratch.remove_abandoned(files, parent, "recsys-spark-")
        path = f"{parent}/recsys-spark-{scratch.new_tag()}"
        owner.on_close(lambda: files.delete(path))
        return path

    def shares_disk(self, files: Files) -> bool:
        """Whether these are the driver's files, and tasks see the same disk."""
        return False

    def read_text(self, owner: Resources, paths: list[str]) -> DataFrame:
        return _by_folder(self.spark.read.options(**_STRICT).text, paths)

    def read_parquet(
        self, owner: Resources, paths: list[str], schema: StructType, nanos: Collection[str], base: str | None = None
    ) -> DataFrame:
        """`nanos` are the timestamps that are stored in nanoseconds. Folders below `base` are columns."""
        stored = StructType([StructField(each.name, LongType()) if each.name in nanos else each for each in schema])
        reader = self.spark.read.options(**_STRICT, **{"basePath": self.uri(base)} if base else {}).schema(stored)
        frame = _by_folder(lambda given: reader.parquet(*given), paths)
        micros = {name: F.timestamp_micros(F.call_function("div", named(name), F.lit(1000))) for name in nanos}
        return frame.withColumns(micros) if micros else frame

    def misreads(self, schema: pa.Schema, constants: set[str]) -> set[str]:
        """The Parquet columns that the engine cannot be given. `constants` have one value, by the statistics."""
        names = [name.lower() for name in schema.names]
        if self.version < (4, 0) and pa.float16() in schema.types:  # it cannot even parse the footer
            return set(schema.names)
        return {each.name for each in schema if names.count(each.name.lower()) > 1 or "halffloat" in str(each.type)}

    def file_name(self) -> Column | None:
        """The path of each row's file, where the engine can tell."""
        return F.url_decode(F.regexp_replace(F.input_file_name(), r"\+", "%2B"))

    def write_parquet(self, owner: Resources, frame: DataFrame, path: str) -> None:
        """Into a folder that has no rows yet."""
        frame.write.mode("append").parquet(self.uri(path))

    def write_lines(self, header: str, lines: DataFrame, path: str) -> None:
        """Writes one new file from a frame's first column. Any sort must be the frame's last step."""
        files, parts = self.files(self.uri(path)), f"{path}-parts"
        try:
            lines.select(lines.columns[0]).write.option("compression", "none").text(self.uri(parts))
            found = [entry.path for entry in files.children(parts) if entry.name.startswith("part-")]
            files.concatenate(
                path, f"{header}\n", sorted(found, key=lambda name: int(os.path.basename(name).split("-")[1]))
            )
        finally:
            files.delete(parts)

    # Tables

    def check_format(self, name: str) -> None:  # noqa: B027
        """Raises if the engine is known to lack a table format."""

    def create_iceberg_table(self, frame: DataFrame, path: str) -> None:  # noqa: B027
        """For an engine whose writer takes only a path that is a table already."""

    def jdbc_driver(self, *names: str) -> str | None:
        """The first of these classes that the engine has, or the first where it cannot be asked."""
        return next(iter(names), None)

    def jdbc_connection(self, url: str, properties: Mapping[str, str]) -> Any:
        raise InputError("writing to a database needs Spark's own driver: use spark-submit, or local mode.")


def _by_folder(read: Callable[[list[str]], DataFrame], paths: list[str]) -> DataFrame:
    """Gives Spark the folders of many files, if it then finds just those: it lists a thousand in one request."""
    if len(paths) > MOST_PATHS * len(folders := sorted(set(map(posixpath.dirname, paths)))):
        with suppress(*ENGINE_ERRORS):
            frame = read(folders)
            if {unquote(urlsplit(uri).path) for uri in frame.inputFiles()} == {urlsplit(path).path for path in paths}:
                return frame
    return read(paths)


def _within_limit(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    size = 0
    for table in tables:
        size += table.nbytes
        if size > MAX_UPLOAD_WITHOUT_SCRATCH:
            raise InputError(
                "this input has to pass through the driver, and is too large to do so in memory.\n"
                "Name a folder that the executors can read: --set engine.scratch=FOLDER."
            )
        yield table
