"""Parquet files as tables: one for each schema among them, so that no file's columns turn silently to NULL."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.files import Files
from recsys_spark.engine.frames import named
from recsys_spark.engine.storage import FILE, ROW, numbered, read_parquet
from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import InputError
from recsys_spark.io.formats import arrow
from recsys_spark.io.outputs import is_part
from recsys_spark.io.table import Reading, Roles, Table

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

    work: Workspace
    files: Files
    base: str
    schema: pa.Schema
    members: dict[str, Mapping[str, str | None]]
    constants: set[str]
    reading: Reading

    def _awkward(self) -> set[str]:
        """The columns that the engine cannot read."""
        cases = Counter(name.lower() for name in self.schema.names)
        return {field.name for field in self.schema if cases[field.name.lower()] > 1 or "halffloat" in str(field.type)}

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
        engine, awkward, label = self.work.engine, self._awkward(), next(iter(self.members))
        stored = [*self.schema.names, *self.members[label]]
        names = dict(zip(stored, arrow.distinct(stored), strict=True))
        uuids = [field.name for field in self.schema if arrow.is_uuid(field.type)]
        odd = awkward or any(isinstance(field.type, pa.BaseExtensionType) for field in self.schema)

        def by_driver(wanted: Collection[str]) -> Table:
            chosen = {name: names[name] for name in wanted}
            batches = (batch for path in self.members for batch in self._batches(path, chosen))
            return whole(self.work.stage(numbered(batches)), chosen.values())

        def whole(frame: DataFrame, present: Collection[str]) -> Table:
            places = [name for name in (FILE, ROW) if name in frame.columns]
            cells = [
                named(name) if name in present else F.lit(None).cast("string").alias(name) for name in names.values()
            ]
            return Table.of_frame(frame.select(*cells, *places), label, "Parquet", quick_to_reread=True)

        if self.reading.by_driver or (engine.is_sail and odd):
            return by_driver(stored)
        readable = pa.schema([field for field in self.schema if field.name not in awkward])
        frame = read_parquet(self.work, self.members, readable, base=self.base, with_names=self.reading.with_names)
        for name in uuids:
            frame = frame.withColumn(name, F.regexp_replace(F.lower(F.hex(named(name))), *_DASHES))

        def narrow(table: Table, roles: Roles) -> Table:
            """Sail takes a column that statistics show to be constant for a literal, and so loses any NaN in it."""
            wanted = [stored[index] for index in roles]
            trusts_statistics = engine.is_sail and self.constants.intersection(wanted)
            if awkward.intersection(wanted) or trusts_statistics or (engine.is_sail and self.reading.ordered):
                return by_driver(wanted)
            return table

        return replace(whole(frame, frame.columns), narrow=narrow)


def tables(work: Workspace, files: Files, paths: Sequence[str], base: str, reading: Reading) -> list[Table]:
    """A table for each schema, labelled with the first file that has it."""
    groups: dict[tuple[str, tuple[str, ...]], _Group] = {}
    for path in paths:
        footer = _Footer.of(files, path)
        values = {name: value for name, value in folder_values(path, base).items() if name not in footer.schema.names}
        key = footer.schema.to_string(), tuple(values)
        group = groups.setdefault(key, _Group(work, files, base, footer.schema, {}, set(), reading))
        group.members[path] = values
        group.constants.update(footer.constants)
    return [group.table() for group in groups.values()]


def folder_frame(work: Workspace, files: Files, folder: str) -> DataFrame:
    """A table that we wrote."""
    entries = files.children(folder) if files.entry(folder) else []
    paths = [entry.path for entry in entries if entry.name.endswith(".parquet") and is_part(entry.name)]
    found = tables(work, files, paths, folder, Reading())
    if len(found) != 1:
        raise InputError(f"the table {folder} is missing, or its files differ in their columns.")
    return found[0].frame
