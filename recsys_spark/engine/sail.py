"""Sail, inside this process. Each override here works around Sail 0.7, and can go once its comment stops being true."""

import os
import re
import shutil
import signal
import threading
from collections.abc import Collection
from contextlib import ExitStack
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import DataType, StructType

from recsys_spark.engine import jvm
from recsys_spark.engine.backend import MOST_PATHS
from recsys_spark.engine.filesystems.base import INCOMPLETE
from recsys_spark.engine.frames import SplitLine, named
from recsys_spark.engine.local import OneMachine
from recsys_spark.engine.resources import Resources
from recsys_spark.engine.tasks import Task, failing_aloud
from recsys_spark.errors import InputError

ENVIRONMENT = {
    "RUST_LOG": "off",
    "SAIL_SPARK__SESSION_TIMEOUT_SECS": str(30 * 24 * 3600),
    "SAIL_EXECUTION__BATCH_SIZE": "32768",
}
_S3 = {
    "endpoint": "AWS_ENDPOINT_URL",
    "endpoint.region": "AWS_REGION",
    "access.key": "AWS_ACCESS_KEY_ID",
    "secret.key": "AWS_SECRET_ACCESS_KEY",
    "session.token": "AWS_SESSION_TOKEN",
}


def _share_s3_settings(conf: dict[str, str]) -> None:
    """Sail and Arrow read from the environment what Spark reads from its properties."""
    for key, name in _S3.items():
        if value := conf.get(f"spark.hadoop.fs.s3a.{key}"):
            os.environ[name] = value if key != "endpoint" or "://" in value else f"https://{value}"
    if endpoint := os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT"):
        os.environ |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT": endpoint}
        os.environ.setdefault("AWS_ALLOW_HTTP", str(endpoint.startswith("http:")).lower())


def start(cleanup: ExitStack, conf: dict[str, str]) -> SparkSession:
    _share_s3_settings(conf)
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from pysail.spark import SparkConnectServer
    from threadpoolctl import threadpool_limits

    # Sail's tasks are threads of this process, and already fill the cores.
    cleanup.enter_context(threadpool_limits(1, "blas"))
    server = SparkConnectServer("127.0.0.1", 0)
    server.start(background=True)
    cleanup.callback(server.stop)
    assert server.listening_address is not None
    spark = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").getOrCreate()
    _ = spark.version  # once it has answered, the server has set its own handler for Ctrl-C
    if threading.current_thread() is threading.main_thread():
        # That handler would shut the server down under its client, which then retries for ten minutes.
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    return spark


class SailBackend(OneMachine):
    name = "sail"
    keeps_row_order = False  # a scan's tasks take pieces of a file as they come free

    @property
    def cores(self) -> int:
        return jvm.cores()

    def ship_code(self) -> None:
        pass

    def python_pays(self, rows: int) -> bool:
        return True

    def task_count(self, wanted: int) -> int:
        return min(wanted, self.cores)  # it runs them all at once, each with its own copy of what is broadcast

    def map_batches(self, frame: DataFrame, task: Task, schema: StructType | str) -> DataFrame:
        return frame.mapInArrow(lambda batches: task(failing_aloud(batches)), schema)

    def cache(self, owner: Resources, frame: DataFrame) -> DataFrame:
        """`persist` does nothing, and `localCheckpoint` needs setting up. Statistics are left out: see `misreads`."""
        quick = {"compression": "lz4_raw", "dictionary_enabled": "false", "statistics_enabled": "none"}
        path = owner.local_path()
        frame.write.options(**quick).parquet(path)
        if not os.path.exists(path):  # it writes nothing for no rows
            return self.spark.range(0).select(*[F.lit(None).cast(f.dataType).alias(f.name) for f in frame.schema])
        return self.spark.read.parquet(path)

    checkpoint = cache

    def group_key(self, key: Column, kind: DataType, where: Column) -> Column:
        return F.when(where, key)  # quicker with NULL

    def is_not_utf8(self, text: Column) -> Column:
        return F.lit(False)  # its reader fails by itself

    def row_in_task(self) -> Column:
        return F.lit(0)  # a whole input streams through each task

    def exact_json(self, text: Column) -> Column:
        """An integer beyond 64 bits would be rounded, so it is put in quotes."""
        return F.regexp_replace(text, r'([^\\]": ?)(-?[0-9]{19,})([,} ])', '$1"$2"$3')

    def split(self, lines: DataFrame, line: Column, separator: str) -> SplitLine:
        """Picking out single fields is quicker than making an array."""
        removed = F.octet_length(line) - F.octet_length(F.replace(line, F.lit(separator), F.lit("")))
        count = (removed / len(separator.encode())).cast("int") + 1
        return SplitLine(lines, count, lambda index: F.split_part(line, F.lit(separator), F.lit(index + 1)))

    def _gathered(self, owner: Resources, paths: list[str], suffix: str) -> list[str]:
        """It looks each path up anew for every query, so many become one folder: of links, or of copies."""
        if len(paths) <= MOST_PATHS:
            return paths
        os.mkdir(folder := owner.local_path())
        files = self.files(max(paths))  # any URI sorts after a local path
        names = {path: f"{folder}/{n:07}{suffix}" for n, path in enumerate(paths)}

        def gather(path: str) -> None:
            if path.startswith("/"):
                os.symlink(path, names[path])
            else:
                with files.open(path) as source, open(names[path], "wb") as copy:
                    shutil.copyfileobj(source, copy, 8 << 20)

        files.map(gather, paths)
        return list(names.values()) if suffix == ".gz" else [folder]

    def read_text(self, owner: Resources, paths: list[str]) -> DataFrame:
        return self.spark.read.text(self._gathered(owner, paths, ".gz" if paths[0].endswith(".gz") else ".txt"))

    def read_parquet(
        self, owner: Resources, paths: list[str], schema: StructType, nanos: Collection[str], base: str | None = None
    ) -> DataFrame:
        paths = self._gathered(owner, paths, ".parquet")
        return self.spark.read.parquet(*paths).select(*[named(f.name).cast(f.dataType).alias(f.name) for f in schema])

    def misreads(self, schema: pa.Schema, constants: set[str]) -> set[str]:
        """One odd column fails a whole file. A constant one becomes a literal, which loses NaN and fails to hash."""
        is_odd = super().misreads(schema, constants) or any(isinstance(f.type, pa.BaseExtensionType) for f in schema)
        return set(schema.names) if is_odd else constants

    def jdbc_driver(self, *names: str) -> str:
        raise InputError("JDBC drivers need Java, so a database needs --engine spark.")

    def file_name(self) -> None:
        return None

    def write_parquet(self, owner: Resources, frame: DataFrame, path: str) -> None:
        """It reads its output path as a URL, and writes nothing for no rows."""
        plain = owner.local_path() if path.startswith("/") and re.search(r"[\[\]{}*?\\%#]", path) else path
        frame.write.mode("append").option("compression", "snappy").parquet(plain)
        files = self.files(plain)
        if not any(entry.name.endswith(".parquet") and entry.name != INCOMPLETE for entry in files.children(plain)):
            with files.create(f"{plain}/part-0.parquet") as file:
                pq.write_table(to_arrow_schema(frame.schema).empty_table(), file)
        if plain != path:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            shutil.move(plain, path)

    def write_lines(self, header: str, lines: DataFrame, path: str) -> None:
        """Its writers deal batches out in turn, and so lose the order."""
        remote = cast(Any, lines)
        client = remote.sparkSession.client
        with self.files(path).create(path) as file:
            file.write(f"{header}\n".encode())
            for part in client.to_table_as_iterator(remote._plan.to_proto(client), {}):
                if isinstance(part, pa.Table):
                    file.write("".join(f"{line}\n" for line in part.column(0).to_pylist()).encode())
