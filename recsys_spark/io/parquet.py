"""Parquet files as tables: one for each schema among them, so that no file's columns turn silently to NULL."""

from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from recsys_spark.engine.files import Files
from recsys_spark.engine.storage import read_parquet
from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import InputError
from recsys_spark.io.outputs import is_ours


def folder_values(path: str, base: str) -> dict[str, str | None]:
    """The name=value folders between `base` and a file."""
    pairs = (part.split("=", 1) for part in path.removeprefix(base).split("/")[:-1] if "=" in part)
    return {unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}


def footer(files: Files, path: str) -> tuple[pa.Schema, int]:
    """A file's columns and its number of rows."""
    try:
        with files.open(path) as file:
            parquet = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
            int96 = {column.path for column in parquet.schema if column.physical_type == "INT96"}
            # A pandas index is not data, and no engine has a type for a time of day or a length of time.
            fields = [
                pa.field(field.name, pa.timestamp("us", "UTC") if field.name in int96 else field.type)
                for field in parquet.schema_arrow
                if not field.name.startswith("__index_level_")
                and not (pa.types.is_time(field.type) or pa.types.is_duration(field.type))
            ]
            return pa.schema(fields), parquet.metadata.num_rows
    except PermissionError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a truncated or corrupt Parquet file.") from error


def frames(
    work: Workspace, files: Files, paths: Sequence[str], base: str, *, with_names: bool = False
) -> list[tuple[str, DataFrame]]:
    """A frame for each schema, with the first file that has it."""
    groups: dict[tuple[pa.Schema, tuple[str, ...]], dict[str, dict[str, str | None]]] = defaultdict(dict)
    for path in paths:
        schema, _ = footer(files, path)
        values = {name: value for name, value in folder_values(path, base).items() if name not in schema.names}
        groups[schema, tuple(values)][path] = values
    return [
        (next(iter(group)), read_parquet(work, group, schema, base=base, with_names=with_names))
        for (schema, _), group in groups.items()
    ]


def folder_frame(work: Workspace, files: Files, folder: str) -> DataFrame:
    """A table that we wrote."""
    entries = files.children(folder) if files.entry(folder) else []
    found = frames(
        work,
        files,
        [entry.path for entry in entries if entry.name.endswith(".parquet") and is_ours(entry.name)],
        folder,
    )
    if len(found) != 1:
        raise InputError(f"the table {folder} is missing, or its files differ in their columns.")
    return found[0][1]
