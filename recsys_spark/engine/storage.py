"""Hands files to the engine and takes files from it, around the traps in each engine's readers and writers."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema
from pyspark.sql.types import LongType, StringType, StructField, StructType

from recsys_spark.engine.frames import named, stream
from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import InputError

FILE, ROW = "recsys_source_file", "recsys_source_row"
GLOB = re.compile(r"[\[\]{}*?\\]")
COMPRESSED = (".gz", ".bz2", ".zst", ".zstd", ".xz", ".lz4", ".snappy", ".deflate")
MOST_PATHS_FOR_SAIL = 10
STRICT = {"ignoreCorruptFiles": "false", "ignoreMissingFiles": "false"}


def numbered(tables: Iterable[pa.Table], first: int = 0) -> Iterator[pa.Table]:
    """Adds ROW, since Sail does not keep the order of the rows that it reads."""
    for table in tables:
        yield table.append_column(ROW, pa.array(np.arange(first, first := first + len(table))))


def has_odd_name(path: str, *, gzipped: bool = False) -> bool:
    """Engines skip some names, take others for patterns, and judge compression by the name alone."""
    name = os.path.basename(path)
    misleading = not name.endswith(".gz") if gzipped else name.lower().endswith(COMPRESSED)
    return name.startswith(("_", ".")) or ":" in name or bool(GLOB.search(path)) or misleading


def _readable(work: Workspace, path: str, suffix: str) -> str:
    if not has_odd_name(path, gzipped=suffix == ".gz"):
        return work.engine.uri(path)
    copy = work.shared_path()
    if copy is None:
        if has_odd_name(GLOB.sub("", path), gzipped=suffix == ".gz"):
            raise InputError(f"Spark cannot read a file named like {path}. Rename it, or set engine.scratch.")
        return work.engine.uri(GLOB.sub(r"\\\g<0>", path))
    target = work.engine.uri(f"{copy}/data{suffix}")
    if work.engine.one_machine and path.startswith("/"):
        os.mkdir(copy)
        os.symlink(path, f"{copy}/data{suffix}")
        return target
    files = work.engine.files(target)
    with work.engine.files(work.engine.uri(path)).open(path) as old, files.create(files.resolve(target)) as new:
        shutil.copyfileobj(old, new)
    return target


def _as_one_folder(work: Workspace, paths: list[str]) -> list[str]:
    """Sail looks up each path that it is given anew for every query, so many local ones become a folder of links."""
    if len(paths) <= MOST_PATHS_FOR_SAIL or not all(path.startswith("/") for path in paths):
        return paths
    os.mkdir(folder := work.local_path())
    for number, path in enumerate(paths):
        os.symlink(path, f"{folder}/{number:07}.parquet")
    return [folder]


def union(frames: Sequence[DataFrame]) -> DataFrame:
    """A balanced union, since a chain of a thousand overflows the planner's stack."""
    if len(frames) <= 8:
        return reduce(lambda a, b: a.unionByName(b), frames)
    middle = len(frames) // 2
    return union(frames[:middle]).unionByName(union(frames[middle:]))


def _with_names(work: Workspace, read: Callable[[list[str]], DataFrame], given: Mapping[str, str]) -> DataFrame:
    """Adds each row's file as FILE. `given` maps the names that the engine is given to the real ones."""
    if len(given) > 1 and not work.engine.is_sail and all(name == real for name, real in given.items()):
        name = F.url_decode(F.regexp_replace(F.input_file_name(), r"\+", "%2B"))
        return read(list(given)).withColumn(FILE, name)
    return union([read([name]).withColumn(FILE, F.lit(real)) for name, real in given.items()])


def read_lines(work: Workspace, paths: Sequence[str], *, gzipped: bool, with_names: bool) -> DataFrame:
    given = {_readable(work, path, ".gz" if gzipped else ".txt"): path for path in paths}
    read = work.spark.read.options(**{} if work.engine.is_sail else STRICT).text
    return _with_names(work, read, given) if with_names else read(list(given))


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
    work: Workspace,
    partitions: Mapping[str, Mapping[str, str | None]],
    schema: pa.Schema,
    *,
    base: str,
    with_names: bool = False,
) -> DataFrame:
    """Reads files of one schema. `partitions` gives each file's folder values, which stay text: 007 is not 7."""
    fields = [StructField(f.name, from_arrow_type(widened(f.type), prefer_timestamp_ntz=True)) for f in schema]
    nanos = [f.name for f in schema if pa.types.is_timestamp(f.type) and f.type.unit == "ns"]

    def read(paths: list[str], folder_columns: Sequence[str] = ()) -> DataFrame:
        if work.engine.is_sail:
            return work.spark.read.parquet(*_as_one_folder(work, paths)).select(
                *[named(f.name).cast(f.dataType).alias(f.name) for f in fields]
            )
        stored = [StructField(f.name, LongType()) if f.name in nanos else f for f in fields]
        reader = work.spark.read.options(**STRICT)
        if folder_columns:
            reader = reader.option("basePath", work.engine.uri(base))
        frame = reader.schema(StructType(stored + [StructField(c, StringType()) for c in folder_columns])).parquet(
            *paths
        )
        micros = {name: F.timestamp_micros(F.call_function("div", named(name), F.lit(1000))) for name in nanos}
        return frame.withColumns(micros) if micros else frame

    columns = list(next(iter(partitions.values())))
    if columns and not (work.engine.is_sail or with_names or any(map(has_odd_name, partitions))):
        return read([work.engine.uri(path) for path in partitions], columns)
    folders: dict[tuple[str | None, ...], dict[str, str]] = defaultdict(dict)
    for path, values in partitions.items():
        folders[tuple(values.values())][_readable(work, path, ".parquet")] = path
    frames = []
    for key, given in folders.items():
        frame = _with_names(work, read, given) if with_names else read(list(given))
        literals = {name: F.lit(value).cast("string") for name, value in zip(columns, key, strict=True)}
        frames.append(frame.withColumns(literals) if literals else frame)
    return union(frames)


def write_parquet(work: Workspace, frame: DataFrame, path: str) -> None:
    """Writes a new Parquet folder."""
    if not work.engine.is_sail:
        frame.write.parquet(work.engine.uri(path))
        return
    # Sail reads its output path as a URL, and writes nothing for no rows.
    plain = work.local_path() if path.startswith("/") and re.search(r"[\[\]{}*?\\%#]", path) else path
    frame.write.option("compression", "snappy").parquet(plain)
    files = work.engine.files(plain)
    if files.entry(plain) is None:
        with files.create(f"{plain}/part-0.parquet") as file:
            pq.write_table(to_arrow_schema(frame.schema).empty_table(), file)
    if plain != path:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        shutil.move(plain, path)


def write_lines(work: Workspace, header: str, lines: DataFrame, path: str) -> None:
    """Writes one new file from a frame of one text column, in the frame's order."""
    files = work.engine.files(work.engine.uri(path))
    with files.create(path) as file:
        file.write(f"{header}\n".encode())
        if work.engine.is_sail:
            for table in stream(lines):
                file.write("".join(f"{line}\n" for line in table.column(0).to_pylist()).encode())
            return
        parts = f"{path}-parts"
        try:
            lines.write.option("compression", "none").text(work.engine.uri(parts))
            found = [entry.path for entry in files.children(parts) if entry.name.startswith("part-")]
            for part in sorted(found, key=lambda name: int(os.path.basename(name).split("-")[1])):
                with files.open(part) as source:
                    shutil.copyfileobj(source, file, 1 << 20)
        finally:
            files.delete(parts)
