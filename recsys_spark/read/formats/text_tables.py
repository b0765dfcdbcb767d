"""Groups text files by how they are laid out, and reads each group: on executors if it safely can."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from recsys_spark.engine.filesystems.disk import LocalFiles
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.storage import has_odd_name, read_lines
from recsys_spark.read import columns
from recsys_spark.read.formats import delimited, json_lines, plain_files, text
from recsys_spark.read.formats.dialect import Dialect, sniff
from recsys_spark.read.formats.excel import Workbook
from recsys_spark.read.formats.json_lines import JsonFile
from recsys_spark.read.formats.parquet import folder_values
from recsys_spark.read.formats.plain import Plain
from recsys_spark.read.formats.text import TextFile
from recsys_spark.read.paths import Listing
from recsys_spark.read.table import Reading, ReadMode, Roles, Table
from recsys_spark.settings import InputOptions

Lines = TextFile | JsonFile | Workbook
SPREAD_GZIP_FROM = 8 << 20


@dataclass(frozen=True)
class _Kind:
    layout: Dialect | tuple[str, ...]  # the keys, for JSON Lines
    folders: tuple[tuple[str, str | None], ...]
    gzipped: bool
    by_driver: bool


def text_tables(
    scope: Scope, listing: Listing, files: Sequence[Lines], options: InputOptions, reading: Reading
) -> list[Table]:
    groups: dict[_Kind, list[Lines]] = defaultdict(list)
    layout: Dialect | tuple[str, ...] | None = None
    for file in files:
        layout = layout_of(file, layout, options, reading)
        raw = file.text if isinstance(file, JsonFile) else file
        gzipped = isinstance(raw, TextFile) and raw.gzipped
        by_driver = (
            reading.mode is ReadMode.DRIVER
            or isinstance(file, Workbook)
            or (isinstance(file, JsonFile) and not file.is_lines)
            or not options.is_utf8
            or (reading.ordered and not scope.backend.keeps_row_order and isinstance(file, JsonFile))
            or (isinstance(layout, Dialect) and layout.needs_driver)
            or (has_odd_name(file.path, gzipped=gzipped) and not scope.backend.shares_disk(listing.files))
        )
        # A folder such as user_id=7 holds a column that its files lack.
        names = layout.names if isinstance(layout, Dialect) else layout
        lacking = set(columns.FLAGS) - columns.roles_named(names, options)
        folders = folder_values(file.path, listing.base).items()
        needed = tuple(pair for pair in folders if columns.roles_named(pair[:1], options) & lacking)
        groups[_Kind(layout, needed, gzipped, by_driver)].append(file)

    sizes = {entry.path: entry.size for entry in listing.entries}
    return [_table(scope, kind, each, sum(sizes[file.path] for file in each), reading) for kind, each in groups.items()]


def _table(scope: Scope, kind: _Kind, members: list[Lines], size: int, reading: Reading) -> Table:
    backend, layout, label = scope.backend, kind.layout, members[0].path
    if kind.gzipped:
        text.refuse_long_lines(file.text if isinstance(file, JsonFile) else cast(TextFile, file) for file in members)
    lines = _lines(scope, kind, members, reading)
    if kind.gzipped and len(members) < backend.cores and size > SPREAD_GZIP_FROM and not reading.ordered:
        # One task must unzip a file, but all can parse it. Spark would sort the lines before dealing them in turn.
        lines = lines.repartition(backend.cores, "value")
    if not isinstance(layout, Dialect):
        head = text.head(members[0].lines())
        reading = replace(reading, mode=ReadMode.DRIVER) if kind.by_driver else reading
        return _with_constants(json_lines.as_table(backend, lines, head, label=label, reading=reading), kind)

    def narrow(table: Table, roles: Roles) -> Table:
        is_fast = reading.mode is ReadMode.FAST and not kind.by_driver
        plain = (
            Plain.of(layout, roles) if is_fast and backend.python_pays(size // (8 if kind.gzipped else 25)) else None
        )
        files = [file for file in members if isinstance(file, TextFile) and isinstance(file.files, LocalFiles)]
        if plain and files and backend.shares_disk(files[0].files):
            if parsed := plain_files.converted(scope, files, plain, table, ordered=reading.ordered):
                return parsed
        elif plain and not reading.ordered:
            return plain_files.streamed(scope, files, plain, table) if files else plain.of_lines(scope, lines, table)
        if reading.ordered and not (backend.keeps_row_order or kind.by_driver):
            return replace(table, frame=_table(scope, replace(kind, by_driver=True), members, size, reading).frame)
        return table

    table = delimited.as_table(backend, lines, layout, label=label, by_driver=kind.by_driver)
    format = "Excel" if isinstance(members[0], Workbook) else table.format
    return _with_constants(replace(table, format=format, narrow=narrow), kind)


def layout_of(file: Lines, previous: object, options: InputOptions, reading: Reading) -> Dialect | tuple[str, ...]:
    head = text.head(file.lines())
    if isinstance(file, Workbook):
        return sniff(head, replace(options, sep=","), reading, source=file.path)
    if isinstance(file, JsonFile):
        return json_lines.keys(head, file.path)
    if "\0" in "".join(head[:2]):
        raise text.wrong_encoding(file.path, options.encoding)
    if isinstance(previous, Dialect) and previous.also_fits(head, options):
        return previous
    return sniff(head, options, reading, source=file.path)


def _lines(scope: Scope, kind: _Kind, members: list[Lines], reading: Reading) -> DataFrame:
    if not kind.by_driver:
        return read_lines(scope, [file.path for file in members], gzipped=kind.gzipped, with_names=reading.with_names)

    def records(file: Lines) -> Iterator[str]:
        if isinstance(kind.layout, Dialect):
            return kind.layout.syntax.records(file.lines())
        return file.lines()

    return text.stage(scope, ((file.path, records(file)) for file in members))


def _with_constants(table: Table, kind: _Kind) -> Table:
    constants = dict(kind.folders)
    width, values = len(table.names), list(constants.values())

    def cell(index: int) -> Column:
        return table.cell(index) if index < width else F.lit(values[index - width]).cast("string")

    types = [*table.types, *[StringType()] * len(values)]
    return replace(table, names=[*table.names, *constants], types=types, cell=cell)
