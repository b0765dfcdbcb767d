"""Opens any source as tables. To add a format, recognise it in `_recognise` and return its `Table`s."""

import os
import re
from dataclasses import replace

import pandas as pd
from pyspark.sql import DataFrame

from recsys_spark.engine.filesystems.base import Entry, Files
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.session import default_session, library_scope
from recsys_spark.errors import InputError
from recsys_spark.read import columns, table_formats
from recsys_spark.read.formats import archive, arrow, parquet, sql
from recsys_spark.read.formats.dialect import Dialect
from recsys_spark.read.formats.excel import Workbook
from recsys_spark.read.formats.json_lines import JsonFile
from recsys_spark.read.formats.text import START_BYTES, TextFile
from recsys_spark.read.formats.text_tables import Lines, layout_of, text_tables
from recsys_spark.read.paths import Listing, list_files
from recsys_spark.read.table import Reading, ReadMode, Source, Table
from recsys_spark.read.values import looks_like_rating
from recsys_spark.schema import IDS
from recsys_spark.settings import InputOptions

Frame = DataFrame | pd.DataFrame
Input = str | Frame

_MAY_BE_PROSE = re.compile(r"(readme|licen[cs]e|notes?)(\..*)?|.*\.log", re.IGNORECASE)
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as xlsx or CSV",
    b"BZh9": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zX": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"SQLite f": "an SQLite database. Read it as jdbc:sqlite:PATH with --table or --query",
}


def as_input(source: Input | os.PathLike[str]) -> Input:
    return os.fspath(source) if isinstance(source, os.PathLike) else source


def open_source(scope: Scope, source: Input, options: InputOptions, reading: Reading) -> Source:
    if not isinstance(source, str):
        frame = from_pandas(scope, source) if isinstance(source, pd.DataFrame) else source
        return Source("the frame", [Table.of_frame(frame, "the frame", "frame", quick_to_reread=frame is not source)])
    if not sql.is_sql(source) and (kind := _table_format(scope, source)):
        return Source(
            source, [Table.of_frame(sql.read(scope, f"table:{kind}.`{source}`", options), source, kind.capitalize())]
        )
    if sql.is_sql(source):
        return Source(source, [Table.of_frame(sql.read(scope, source, options), source, "SQL")])
    listing = list_files(scope.backend.files(source), source)
    entries = list(listing.entries)
    if len(entries) > 1 or not archive.is_archive(listing.files, entries[0].path):
        tables = _open_files(scope, listing, options, reading)
        entries = listing.entries
    else:
        listing, tables = _open_archive(scope, listing, options, reading)
    if len(tables) == 1:
        tables = [replace(tables[0], label=source)]
    return Source(source, tables, entries, listing.passed_over)


def _table_format(scope: Scope, source: str) -> str | None:
    files = scope.backend.files(source)
    entry = files.entry(path := files.resolve(source))
    return table_formats.format_of(files, path) if entry and entry.is_folder else None


def _open_archive(
    scope: Scope, packed: Listing, options: InputOptions, reading: Reading
) -> tuple[Listing, list[Table]]:
    path, shared = packed.entries[0].path, scope.shared_path()
    folder = shared or scope.local_path()
    scratch = scope.backend.files(scope.backend.uri(folder))
    archive.unpack(packed.files, path, scratch, folder)
    try:
        listing = list_files(scratch, folder)
        tables = _open_files(scope, listing, options, reading if shared else replace(reading, mode=ReadMode.DRIVER))
    except InputError as error:
        raise InputError(str(error).replace(folder, path)) from None
    return listing, [replace(table, label=table.label.replace(folder, path)) for table in tables]


def scope_for(frame: Frame) -> Scope:
    """The library's workspace in a frame's session. For pandas that is the active session, or else a new one."""
    return library_scope(default_session() if isinstance(frame, pd.DataFrame) else frame.sparkSession)


def from_pandas(scope: Scope, frame: pd.DataFrame) -> DataFrame:
    return scope.upload([arrow.from_pandas(frame)])


def _recognise(files: Files, path: str, options: InputOptions) -> Lines | None:
    """None for Parquet."""
    if path.endswith(".parquet"):
        return None
    with files.open(path) as opened:
        magic = opened.read(START_BYTES)
    for start, advice in _UNREADABLE.items():
        if magic.startswith(start):
            raise InputError(f"{path} is {advice}.")
    if magic.startswith(b"PAR1"):
        return None
    if magic.startswith(b"PK\x03\x04"):
        if archive.is_archive(files, path):
            raise InputError(f"{path} is a zip file, which is read only on its own. Unpack it.")
        return Workbook(files, path, options)
    text = TextFile(files, path, magic.startswith(b"\x1f\x8b"), options.encoding, magic)
    return JsonFile.of(text) or text


def _holds_rows(files: Files, entry: Entry, options: InputOptions, reading: Reading) -> bool:
    """A file with the name of a note or a log is data only if it reads like data."""
    if not _MAY_BE_PROSE.fullmatch(entry.name):
        return True
    try:
        if (file := _recognise(files, entry.path, options)) is None:
            return True
        layout = layout_of(file, None, options, reading)
    except InputError:
        return False
    if isinstance(layout, Dialect) and not layout.has_header:
        return all(len(row) == len(layout.names) > 2 and looks_like_rating(row[2], options) for row in layout.sample)
    names = layout.names if isinstance(layout, Dialect) else layout
    return set(IDS) <= columns.roles_named(names, options)


def _open_files(scope: Scope, listing: Listing, options: InputOptions, reading: Reading) -> list[Table]:
    if len(listing.entries) > 1:
        listing.choose_from_data_set(reading.holds)
        listing.keep_only(lambda entry: _holds_rows(listing.files, entry, options, reading))
    paths = [entry.path for entry in listing.entries]
    found = dict(
        zip(paths, listing.files.map(lambda path: _recognise(listing.files, path, options), paths), strict=True)
    )
    tables = parquet.tables(scope, listing.files, [path for path in found if not found[path]], listing.base, reading)
    return tables + text_tables(scope, listing, [file for file in found.values() if file], options, reading)
