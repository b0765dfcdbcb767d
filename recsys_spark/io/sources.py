"""Opens any source as tables. To add a format, recognise it in `_open_files` and give it an `as_table`."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from recsys_spark.engine.failures import ENGINE_ERRORS, is_lack_of_resources, is_unreadable_file, root_cause
from recsys_spark.engine.session import default_session
from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import InputError
from recsys_spark.io import parquet, sql
from recsys_spark.io.excel import Workbook
from recsys_spark.io.listing import Listing, list_files
from recsys_spark.io.options import InputOptions
from recsys_spark.io.table import ReadAgain, Reading, Source, Table
from recsys_spark.io.text import TextFile
from recsys_spark.io.text_tables import text_tables

Frame = DataFrame | pd.DataFrame
Input = str | Frame
T = TypeVar("T")

_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as xlsx or CSV",
    b"BZh9": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zX": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"SQLite f": "an SQLite database. Read it as jdbc:sqlite:PATH with --table or --query",
}


def read_with_care(
    work: Workspace,
    source: Input,
    options: InputOptions,
    use: Callable[[Workspace, Source, Reading], T],
    reading: Reading,
) -> T:
    """Opens a source and uses it. Text that the engine cannot read is read again by the driver, which says why."""
    attempt = work.child()
    opened = open_source(attempt, source, options, reading)
    try:
        return use(attempt, opened, reading)
    except ReadAgain as again:
        attempt.close()
        return read_with_care(
            work, source, options, use, replace(reading, hopeful=False, by_driver=again.by_driver or reading.by_driver)
        )
    except ENGINE_ERRORS as error:
        attempt.close()
        is_file = bool(opened.files)
        if not isinstance(source, str) or is_lack_of_resources(error) or (is_file and not is_unreadable_file(error)):
            raise
        if is_file and not (opened.quick_to_reread or reading.by_driver):
            return read_with_care(work, source, options, use, replace(reading, hopeful=False, by_driver=True))
        kind = "it is truncated or corrupt: " if is_file else ""
        raise InputError(sql.without_secrets(f"cannot read {source}: {kind}{root_cause(error)}")) from None


def open_source(work: Workspace, source: Input, options: InputOptions, reading: Reading) -> Source:
    if not isinstance(source, str):
        frame = from_pandas(work, source) if isinstance(source, pd.DataFrame) else source
        return Source("the frame", [Table.of_frame(frame, "the frame", "frame")], quick_to_reread=frame is not source)
    if sql.is_sql(source):
        return Source(source, [Table.of_frame(sql.read(work, source, options), source, "SQL")])
    listing = list_files(work.engine, source)
    tables = _open_files(work, listing, options, reading)
    if len(tables) == 1:
        tables = [replace(tables[0], label=source)]
    return Source(source, tables, listing.entries, all(table.format == "Parquet" for table in tables))


def with_file_names(work: Workspace, source: Source, options: InputOptions, reading: Reading) -> Source | None:
    """The source again with each row's file, if it lacks that. Clean input never pays for knowing."""
    if len(source.files) < 2 or reading.by_driver:
        return None
    return open_source(work, source.label, options, replace(reading, with_names=True))


def workspace_for(frame: Frame) -> Workspace:
    """The library's workspace in a frame's session. For pandas that is the active session, or else a new one."""
    return Workspace.of(default_session() if isinstance(frame, pd.DataFrame) else frame.sparkSession)


def from_pandas(work: Workspace, frame: pd.DataFrame) -> DataFrame:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    arrays = []
    for _, column in frame.items():
        try:
            array = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # mixed types
            array = pa.array(column.astype("string"), pa.string())
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if pa.types.is_timestamp(array.type):
            array = array.cast(pa.timestamp("us", array.type.tz and "UTC"), safe=False)
        if pa.types.is_unsigned_integer(array.type):
            array = array.cast(pa.decimal128(20, 0) if array.type == pa.uint64() else pa.int64())
        arrays.append(array.cast(pa.string()) if array.type in (pa.null(), pa.large_string()) else array)
    return work.stage([pa.table(arrays, names=[str(name) for name in frame.columns])])


def _open_files(work: Workspace, listing: Listing, options: InputOptions, reading: Reading) -> list[Table]:
    parquet_paths: list[str] = []
    text_files: list[TextFile | Workbook] = []
    for entry in listing.entries:
        with listing.files.open(entry.path) as opened:
            magic = opened.read(8)
        for start, advice in _UNREADABLE.items():
            if magic.startswith(start):
                raise InputError(f"{entry.path} is {advice}.")
        if magic.startswith(b"PAR1") or entry.name.endswith(".parquet"):
            parquet_paths.append(entry.path)
        elif magic.startswith(b"PK\x03\x04"):
            text_files.append(Workbook(listing.files, entry.path, options))
        else:
            text_files.append(TextFile(listing.files, entry.path, magic.startswith(b"\x1f\x8b"), options.encoding))
    found = parquet.frames(work, listing.files, parquet_paths, listing.base, with_names=reading.with_names)
    parquet_tables = [Table.of_frame(frame, path, "Parquet") for path, frame in found]
    return parquet_tables + text_tables(work, listing, text_files, options, reading)
