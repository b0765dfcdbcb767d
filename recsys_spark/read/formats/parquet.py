"""Parquet files as tables: one for each schema among them, so that no file's columns turn silently to NULL."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.filesystems.base import Files
from recsys_spark.engine.frames import named
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.storage import FILE, GLOB, ROW, has_odd_name, numbered, read_parquet
from recsys_spark.errors import InputError
from recsys_spark.read.formats import arrow
from recsys_spark.read.table import Reading, ReadMode, Roles, Table

_DASHES = "(.{8})(.{4})(.{4})(.{4})(.{12})", "$1-$2-$3-$4-$5"


def folder_values(path: str, base: str) -> dict[str, str | None]:
    """The name=value folders between `base` and a file."""
    pairs = (part.split("=", 1) for part in path.removeprefix(base).split("/")[:-1] if "=" in part)
    return {unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}


@dataclass(frozen=True)
class _Footer:
    schema: pa.Schema
    constants: set[str]  # the columns that, by the statistics, may have one value throughout

    @staticmethod
    def of(files: Files, path: str) -> "_Footer":
        with _opened(files, path) as parquet:
            int96 = {column.path for column in parquet.schema if column.physical_type == "INT96"}
            # A pandas index is not data, and no engine has a type for a time of day or a length of time.
            fields = [
                pa.field(field.name, pa.timestamp("us", "UTC") if field.name in int96 else field.type)
                for field in parquet.schema_arrow
                if not field.name.startswith("__index_level_")
                and not (pa.types.is_time(field.type) or pa.types.is_duration(field.type))
            ]
            metadata = parquet.metadata
            first = map(metadata.row_group(0).column, range(metadata.num_columns)) if metadata.num_row_groups else ()
            constants = {
                column.path_in_schema
                for column in first
                if (known := column.statistics) and (not known.has_min_max or known.min_raw == known.max_raw)
            }
            return _Footer(pa.schema(fields), constants)


@contextmanager
def _opened(files: Files, path: str) -> Iterator[pq.ParquetFile]:
    try:
        with files.open(path) as file:
            yield pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
    except PermissionError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a truncated or corrupt Parquet file.") from error


@dataclass(frozen=True)
class _Group:
    """Files of one schema, each with the values of its folders."""

    scope: Scope
    files: Files
    base: str
    schema: pa.Schema
    members: dict[str, Mapping[str, str | None]]
    constants: set[str]
    reading: Reading

    def _batches(self, path: str, names: Mapping[str, str]) -> Iterator[pa.Table]:
        values = self.members[path]
        stored = [name for name in names if name not in values]
        with _opened(self.files, path) as parquet:
            for batch in chain([self.schema.empty_table()], parquet.iter_batches(1 << 18, columns=stored)):
                constants = {
                    name: pa.repeat(pa.scalar(v, pa.string()), len(batch)) for name, v in {**values, FILE: path}.items()
                }
                cells = {
                    names[name]: constants[name] if name in values else arrow.conformed(batch[name]) for name in names
                }
                yield pa.table(cells | {FILE: constants[FILE]})

    def table(self) -> Table:
        backend, label = self.scope.backend, next(iter(self.members))
        stored = [*self.schema.names, *self.members[label]]
        names = dict(zip(stored, arrow.distinct(stored), strict=True))
        unreadable, misread = (backend.misreads(self.schema, constants) for constants in (set(), self.constants))

        def of(frame: DataFrame) -> Table:
            """A column that the frame lacks is NULL."""
            present = set(frame.columns)
            cells = [
                named(name) if name in present else F.lit(None).cast("string").alias(name) for name in names.values()
            ]
            return Table.of_frame(frame.select(*cells, *present & {FILE, ROW}), label, "Parquet", quick_to_reread=True)

        def by_driver(wanted: Collection[str]) -> Table:
            chosen = {name: names[name] for name in wanted}
            return of(
                self.scope.upload(numbered(rows for path in self.members for rows in self._batches(path, chosen)))
            )

        def narrow(table: Table, roles: Roles) -> Table:
            wanted = [stored[index] for index in roles]
            loses_order = self.reading.ordered and not backend.keeps_row_order
            return by_driver(wanted) if misread.intersection(wanted) or loses_order else table

        readable = pa.schema([field for field in self.schema if field.name not in unreadable])
        is_hidden = any(has_odd_name(GLOB.sub("", path)) for path in self.members) and not self.scope.shared_path()
        if self.reading.mode is ReadMode.DRIVER or is_hidden or not readable:
            return by_driver(stored)
        frame = read_parquet(self.scope, self.members, readable, base=self.base, with_names=self.reading.with_names)
        for name in (field.name for field in readable if arrow.is_uuid(field.type)):
            frame = frame.withColumn(name, F.regexp_replace(F.lower(F.hex(named(name))), *_DASHES))
        return replace(of(frame), narrow=narrow)


def tables(scope: Scope, files: Files, paths: Sequence[str], base: str, reading: Reading) -> list[Table]:
    """A table for each schema, labelled with the first file that has it."""
    groups: dict[tuple[str, tuple[str, ...]], _Group] = {}
    for path, footer in zip(paths, files.map(partial(_Footer.of, files), paths), strict=True):
        values = {name: value for name, value in folder_values(path, base).items() if name not in footer.schema.names}
        key = footer.schema.to_string(), tuple(values)
        group = groups.setdefault(key, _Group(scope, files, base, footer.schema, {}, set(), reading))
        group.members[path] = values
        group.constants.update(footer.constants)
    return [group.table() for group in groups.values()]


def row_count(files: Files, folder: str) -> int | None:
    """By the footers of a folder's files. None if it has none, or one is damaged."""

    def rows(path: str) -> int:
        with _opened(files, path) as parquet:
            return int(parquet.metadata.num_rows)

    paths = [entry.path for entry in files.children(folder) if entry.name.endswith(".parquet")]
    try:
        return sum(files.map(rows, paths)) if paths else None
    except InputError:
        return None
