"""Apache Spark in a JVM: our defaults, each of which yields to whatever the user has set."""

import math
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from recsys_spark.engine import class_archive
from recsys_spark.errors import RecsysError
from recsys_spark.settings import EngineSettings

ANYWHERE = {
    "spark.app.name": "recsys-spark",
    "spark.ui.showConsoleProgress": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "65536",
    # With any lower limit Spark measures the batch after each row, which triples the cost of sending rows to Python.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    "spark.sql.codegen.aggregate.fastHashMap.capacityBit": "18",
    "spark.sql.codegen.cache.maxEntries": "1000",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "64",  # or each input file is looked up by a task
    "spark.sql.codegen.maxFields": "300",
    # Lost work comes back with its rows in another order, or other last bits. Spark 4.2 would fail the job for that.
    "spark.sql.shuffle.orderIndependentChecksum.enableFullRetryOnMismatch": "false",
    "spark.sql.shuffle.orderIndependentChecksum.enabled": "false",
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
}
HIVE = {"spark.sql.catalogImplementation": "hive"}  # a submitted script has no metastore unless it asks
ON_ONE_MACHINE = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.shuffle.compress": "false",
    "spark.sql.adaptive.advisoryPartitionSizeInBytes": "16m",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000000",
    "spark.sql.ui.retainedExecutions": "10",
    "spark.sql.maxPlanStringLength": "1024",
}
JAVA_OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UseTransparentHugePages",
    # Otherwise the optimising compiler spends a third of a short run on Spark's planner, and gets to the rows late.
    "-XX:Tier3InvocationThreshold=1000",
    "-XX:Tier3MinInvocationThreshold=300",
    "-XX:Tier3CompileThreshold=5000",
    "-XX:Tier4InvocationThreshold=600000",
    "-XX:Tier4MinInvocationThreshold=60000",
    "-XX:Tier4CompileThreshold=900000",
    "-XX:Tier4BackEdgeThreshold=400000",
    "-XX:MetaspaceSize=256m",  # or loading Spark's classes alone sets off several full collections
    "-XX:-DontCompileHugeMethods",  # Spark generates some
    "-XX:ReservedCodeCacheSize=256m",
    "-XX:-UsePerfData",
    "-Darrow.enable_unsafe_memory_access=true",  # Spark has already checked the bounds
)
# Inputs are sized as text. A small run is all planning and compiling, so it does as little of either as it can.
SMALL_BYTES = 100 << 20
BYTES_PER_WAVE, LARGE_BYTES = 1 << 30, 16 << 30


def submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def has_java() -> bool:
    home = os.environ.get("JAVA_HOME")
    if not home and sys.platform == "darwin" and shutil.which("java") == "/usr/bin/java":  # a stub, on every Mac
        return subprocess.run(["/usr/libexec/java_home"], capture_output=True).returncode == 0
    return shutil.which("java", path=os.path.join(home, "bin") if home else None) is not None


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def gateway() -> Any:
    SparkContext._ensure_initialized()
    return SparkContext._jvm


def print_to_standard_error(text: str) -> None:
    """spark-submit merges Python's standard error into its standard output, but keeps the JVM's apart."""
    gateway().java.lang.System.err.println(text)


def memory_limits(root: Path) -> Iterator[int]:
    """Those of this process's control groups and of all above them, in either version."""
    own = root / "proc/self/cgroup"
    for group in re.findall(r"^\d+:(?:memory)?:(.*)$", own.read_text() if own.exists() else "", re.MULTILINE):
        for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            for name in (folder / "memory.max", "memory" / folder / "memory.limit_in_bytes"):
                if (limit := root / "sys/fs/cgroup" / name).exists() and limit.read_text().strip().isdigit():
                    yield int(limit.read_text())


def _heap() -> str:
    """Half the machine or container; Python workers and the file cache need the rest."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8 << 30
    memory = min([memory, *memory_limits(Path("/"))])
    return f"{max(1024, min(memory >> 21, 31 << 10))}m"


def _configured_keys() -> set[str]:
    folder = os.environ.get("SPARK_CONF_DIR") or os.path.join(os.environ.get("SPARK_HOME", os.devnull), "conf")
    defaults = Path(folder, "spark-defaults.conf")
    return set(re.findall(r"^\s*(spark\.[^\s=:]+)", defaults.read_text(), re.M)) if defaults.is_file() else set()


@contextmanager
def _output_to(log_file: Path) -> Iterator[None]:
    """The JVM keeps the descriptors that it starts with, so its noise goes to the file for good."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log_file.open("wb") as target:
        for descriptor in saved:
            os.dup2(target.fileno(), descriptor)
    try:
        yield
    finally:
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)


def _java_options(*others: str | None) -> list[str]:
    """A JVM that is given two garbage collectors does not start."""
    chosen = " ".join(
        filter(None, [*others, *map(os.environ.get, ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"))])
    )
    return [*JAVA_OPTIONS, *["-XX:+UseParallelGC"] * (not re.search(r"\+Use\w+GC", chosen))]


def _launch(settings: EngineSettings, folder: Path, small_input: bool) -> None:
    configured = _configured_keys()
    heap = (settings.memory or _heap()).lower()
    # A young generation of fixed size uses the same pages again, and fresh pages are dear in a virtual machine.
    # An old one that starts small would take a full collection each time that it grew.
    megabytes = int(heap[:-1]) * (1024 if heap.endswith("g") else 1)
    sizes = [f"-Xmn{min(megabytes // 4, 384 * cores())}m", f"-Xms{megabytes // 2}m"]
    sized = [] if "spark.driver.memory" in {*configured, *settings.conf} else sizes
    options = [
        *_java_options(),
        *sized,
        *class_archive.java_options(),
        f'"-Djava.io.tmpdir={folder}"',
        *["-XX:TieredStopAtLevel=1"] * small_input,
    ]
    defaults = {
        "spark.master": "local[*]",
        "spark.driver.memory": heap,
        "spark.driver.extraJavaOptions": " ".join(options),
    }
    given = {"spark.master": settings.master, "spark.driver.memory": settings.memory}
    given["spark.jars"] = ",".join(settings.jars)
    launch = {key: value for key, value in defaults.items() if key not in configured}
    launch |= {key: value for key, value in given.items() if value} | settings.conf
    if launch.get("spark.master", "").startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    log_file = folder / "spark.log"
    try:
        with _output_to(log_file):
            SparkContext._ensure_initialized(conf=SparkConf(loadDefaults=False).setAll(list(launch.items())))
    except Exception as error:
        said = [line for line in log_file.read_text(errors="replace").splitlines() if not line.startswith("\t")]
        raise RecsysError("Spark did not start. It needs Java 17 or later.\n" + "\n".join(said[-4:])) from error


def _has_resource(name: str) -> bool:
    return gateway().java.lang.Thread.currentThread().getContextClassLoader().getResource(name) is not None


def _logging_is_configured() -> bool:
    java = gateway().java.lang
    named = any(java.System.getProperty(key) for key in ("log4j.configurationFile", "log4j2.configurationFile"))
    return named or _has_resource("log4j2.properties")


def start(settings: EngineSettings, folder: Path, *, input_bytes: int | None) -> SparkSession:
    small_input = input_bytes is not None and input_bytes <= SMALL_BYTES
    if not submitted():
        _launch(settings, folder, small_input)
    defaults = dict(ANYWHERE)
    if not _logging_is_configured():
        defaults["spark.log.level"] = "ERROR"
    conf = SparkConf()
    if _has_resource("hive-site.xml") or any(
        re.search("hive.metastore|javax.jdo", key) for key in {*dict(conf.getAll()), *settings.conf}
    ):
        defaults |= HIVE
    if is_local := re.fullmatch(r"local(\[.*\])?", conf.get("spark.master", "local[*]")):
        defaults |= ON_ONE_MACHINE | {"spark.sql.shuffle.partitions": str(8 * cores())}
    else:
        defaults["spark.executor.extraJavaOptions"] = " ".join(
            _java_options(conf.get("spark.executor.defaultJavaOptions"))
        )
    if input_bytes is not None and (is_local or input_bytes < LARGE_BYTES):
        # With the size known there is little to adapt to, and planning once saves two jobs in three.
        partitions = 1 if small_input else (cores() if is_local else 2) * math.ceil(input_bytes / BYTES_PER_WAVE)
        defaults |= {"spark.sql.shuffle.partitions": str(partitions), "spark.sql.adaptive.enabled": "false"}
    defaults |= settings.conf
    if not _has_resource("org/apache/spark/sql/hive/HiveSessionStateBuilder.class"):
        defaults = {key: value for key, value in defaults.items() if key not in HIVE}
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    spark = SparkSession.builder.config(conf=conf).getOrCreate()
    # Python's workers would spend a quarter of a fit on page faults, for the blocks that they are sent.
    spark.sparkContext.environment.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
    return spark
