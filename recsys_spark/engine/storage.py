"""Hands files to the engine, around the traps in its readers."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StringType, StructField, StructType

from recsys_spark.engine.frames import union
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError

FILE, ROW = "recsys_source_file", "recsys_source_row"
GLOB = re.compile(r"[\[\]{}*?\\]")
COMPRESSED = (".gz", ".bz2", ".zst", ".zstd", ".xz", ".lz4", ".snappy", ".deflate")


def numbered(tables: Iterable[pa.Table], first: int = 0) -> Iterator[pa.Table]:
    """Adds ROW, since Sail does not keep the order of the rows that it reads."""
    for table in tables:
        yield table.append_column(ROW, pa.array(np.arange(first, first := first + len(table))))


def has_odd_name(path: str, *, gzipped: bool = False) -> bool:
    """Engines skip some names, take others for patterns, and judge compression by the name alone."""
    name = os.path.basename(path)
    misleading = not name.endswith(".gz") if gzipped else name.lower().endswith(COMPRESSED)
    return name.startswith(("_", ".")) or ":" in name or bool(GLOB.search(path)) or misleading


def _readable(scope: Scope, path: str, suffix: str) -> str:
    if not has_odd_name(path, gzipped=suffix == ".gz"):
        return scope.backend.uri(path)
    copy = scope.shared_path()
    if copy is None:
        if has_odd_name(GLOB.sub("", path), gzipped=suffix == ".gz"):
            raise InputError(f"Spark cannot read a file named like {path}. Rename it, or set engine.scratch.")
        return scope.backend.uri(GLOB.sub(r"\\\g<0>", path))
    target = scope.backend.uri(f"{copy}/data{suffix}")
    if scope.backend.shares_disk(scope.backend.files(scope.backend.uri(path))):
        os.mkdir(copy)
        os.symlink(path, f"{copy}/data{suffix}")
        return target
    files = scope.backend.files(target)
    with scope.backend.files(scope.backend.uri(path)).open(path) as old, files.create(files.resolve(target)) as new:
        shutil.copyfileobj(old, new)
    return target


def _with_names(scope: Scope, read: Callable[[list[str]], DataFrame], given: Mapping[str, str]) -> DataFrame:
    """Adds each row's file as FILE. `given` maps the names that the engine is given to the real ones."""
    name = scope.backend.file_name()
    if len(given) > 1 and name is not None and all(told == real for told, real in given.items()):
        return read(list(given)).withColumn(FILE, name)
    return union([read([told]).withColumn(FILE, F.lit(real)) for told, real in given.items()])


def read_lines(scope: Scope, paths: Sequence[str], *, gzipped: bool, with_names: bool) -> DataFrame:
    given = {_readable(scope, path, ".gz" if gzipped else ".txt"): path for path in paths}
    read = partial(scope.backend.read_text, scope)
    return _with_names(scope, read, given) if with_names else read(list(given))


def widened(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return widened(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz or kind.unit == "ns" else None)
    if isinstance(kind, pa.BaseExtensionType):
        return widened(kind.storage_type)
    if pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    wider = {
        "halffloat": pa.float32(),
        "large_string": pa.string(),
        "uint8": pa.int16(),
        "uint16": pa.int32(),
        "uint32": pa.int64(),
        "uint64": pa.decimal128(20, 0),
    }
    return (wider | {"null": pa.int32(), "string_view": pa.string()}).get(str(kind), kind)


def read_parquet(
    scope: Scope, partitions: Mapping[str, Mapping[str, str | None]], schema: pa.Schema, *, base: str, with_names: bool
) -> DataFrame:
    """Reads files of one schema. `partitions` gives each file's folder values, which stay text: 007 is not 7."""
    fields = [StructField(f.name, from_arrow_type(widened(f.type), prefer_timestamp_ntz=True)) for f in schema]
    nanos = [f.name for f in schema if pa.types.is_timestamp(f.type) and f.type.unit == "ns"]
    backend, columns = scope.backend, list(next(iter(partitions.values())))

    def read(paths: list[str]) -> DataFrame:
        return backend.read_parquet(scope, paths, StructType(fields), nanos)

    if columns and backend.file_name() is not None and not (with_names or any(map(has_odd_name, partitions))):
        by_folder = StructType(fields + [StructField(name, StringType()) for name in columns])
        return backend.read_parquet(scope, list(map(backend.uri, partitions)), by_folder, nanos, base=base)
    folders: dict[tuple[str | None, ...], dict[str, str]] = defaultdict(dict)
    for path, values in partitions.items():
        folders[tuple(values.values())][_readable(scope, path, ".parquet")] = path
    frames = []
    for key, given in folders.items():
        frame = _with_names(scope, read, given) if with_names else read(list(given))
        literals = {name: F.lit(value).cast("string") for name, value in zip(columns, key, strict=True)}
        frames.append(frame.withColumns(literals) if literals else frame)
    return union(frames)
