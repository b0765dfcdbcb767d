"""Judges every row of a source: usable, missing or rejected, and why."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StringType

from recsys_spark.engine.frames import union
from recsys_spark.engine.storage import FILE
from recsys_spark.errors import InputError
from recsys_spark.read import columns, ids, times
from recsys_spark.read.table import REREADS, ReadAgain, Reading, Source, Table
from recsys_spark.read.validate import layout, matrices, wide
from recsys_spark.read.validate.layout import FAULT, LINE, STANDS_FOR, RoleColumns
from recsys_spark.read.values import NumberCell
from recsys_spark.schema import IDS, RATING, TIME
from recsys_spark.settings import InputOptions

PROBLEM, STATUS, NOTATION = "problem", "status", "notation"
_FINE, _REJECTED, _FIRST_REREAD = range(3)
SHOWN_ROWS, SHOWN_CHARACTERS = 5, 100


@dataclass(frozen=True)
class Judged:
    """USER, ITEM, any TIME, and RATING, which is NULL unless usable. A rejected row has a PROBLEM with its LINE."""

    frame: DataFrame
    id_types: dict[str, DataType]
    description: dict[str, object]
    no_time: str | None
    quick_to_reread: bool
    confirmations: Sequence[Callable[[float], None]]  # of each matrix, given the largest rating


def id_problem(types: dict[str, DataType], reading: Reading) -> Column:
    problem = F.lit(None).cast("string")
    for role in reversed([role for role in IDS if role in types]):
        word, id_column = columns.WORDS[role], F.col(role)
        if isinstance(types[role], StringType):
            rounded = F.when(id_column.contains("+"), id_column.rlike(ids.ROUNDED))
            advice = f"the {word} id has been rounded, as spreadsheets do to long numbers. Export it again as text"
            problem = F.when(rounded, advice).otherwise(problem)
            if role in reading.integer_ids:
                problem = F.when(ids.is_missing_word(id_column), f"the {word} id is missing").otherwise(problem)
        reason = "is missing" + (" or is not a whole number" if types[role].typeName() in ids.LARGEST_EXACT else "")
        problem = F.when(ids.is_absent(id_column, types[role]), f"the {word} id {reason}").otherwise(problem)
    return problem


def _judge(
    table: Table, cells: RoleColumns, options: InputOptions, reading: Reading, *, time_as_text: bool
) -> DataFrame:
    rating = NumberCell(
        F.col(RATING), cells.types[RATING], options, table.decimal_comma or reading.decimal_commas, table.allows_comma
    )
    number = F.col("number")
    frame = cells.frame.withColumn("number", rating.number()).withColumn("missing", rating.is_missing(number))
    rating_problem = F.when(~F.col("missing"), rating.problem(number))
    frame = frame.withColumn(PROBLEM, F.coalesce(F.col(FAULT), id_problem(cells.types, reading), rating_problem))
    rejected = F.col(PROBLEM).isNotNull()
    time = times.comparable(F.col(TIME), cells.types[TIME], as_text=time_as_text) if TIME in cells.types else None
    return frame.select(
        *IDS,
        F.when(~rejected & ~F.col("missing"), F.when(number != 0, 1.0) if options.implicit else number).alias(RATING),
        *([] if time is None else [time.alias(TIME)]),
        rating.notation().cast("byte").alias(NOTATION),
        PROBLEM,
        LINE,
        *[name for name in (FILE, STANDS_FOR) if name in frame.columns],
    )


def alike(frames: list[DataFrame]) -> DataFrame:
    """One frame from several. Where they disagree on a column's type it becomes text; where one lacks it, NULL."""
    if len(frames) == 1:
        return frames[0]
    types: dict[str, DataType] = {}
    for field in (field for frame in frames for field in frame.schema):
        types[field.name] = field.dataType if types.get(field.name, field.dataType) == field.dataType else StringType()

    def conformed(frame: DataFrame) -> DataFrame:
        present = set(frame.columns)
        return frame.select(*[(frame[n] if n in present else F.lit(None)).cast(k).alias(n) for n, k in types.items()])

    return union([conformed(frame) for frame in frames])


def _long(table: Table, options: InputOptions, *, strict: bool) -> RoleColumns:
    try:
        return layout.long_rows(table, options, strict=strict)
    except columns.UnknownColumns as error:
        raise InputError(f"{error}{matrices.advice(table, options)}") from None


def judge(source: Source, options: InputOptions, reading: Reading, *, strict: bool) -> Judged:
    laid_out = [
        wide.melt(table, options) if matrices.is_matrix(table, options) else _long(table, options, strict=strict)
        for table in source.tables
    ]
    if len({table.has_header for table in source.tables}) > 1 and len({cells.positions for cells in laid_out}) > 1:
        bare = next(table.label for table in source.tables if not table.has_header)
        raise InputError(f"{bare} has no header, and the files beside it do not go user, item, rating. Give it one.")
    mixed = len({cells.types[TIME] for cells in laid_out if TIME in cells.types}) > 1
    frame = alike(
        [_judge(*each, options, reading, time_as_text=mixed) for each in zip(source.tables, laid_out, strict=True)]
    )
    first = laid_out[0]
    written = {role: {(cells.ids_as_written or cells.types)[role] for cells in laid_out} for role in IDS}
    return Judged(
        frame,
        {role: ids.outer_type(written[role]) for role in IDS},
        {
            "format": ", ".join(dict.fromkeys(table.format for table in source.tables)),
            "layout": first.layout,
            "columns": {columns.WORDS[role]: name for role, name in first.columns.items()},
            "passed_over": list(source.passed_over),
        },
        next((cells.no_time for cells in laid_out if cells.no_time), None),
        all(cells.quick_to_reread for cells in laid_out),
        [cells.confirm for cells in laid_out if cells.confirm],
    )


def rejected_rows(frame: DataFrame, source: Source) -> DataFrame:
    file = F.col(FILE) if FILE in frame.columns else F.lit(None).cast("string")
    return frame.where(F.col(PROBLEM).isNotNull()).select(
        F.coalesce(file, F.lit(source.label)).alias("file"), F.col(LINE).alias("row"), F.col(PROBLEM).alias("reason")
    )


def marked(frame: DataFrame) -> DataFrame:
    """A STATUS in place of the words, which are worked out again for the rare run that shows them.

    Spark scans a cached frame a column at a time only if it has no text.
    """
    problem = F.col(PROBLEM)
    status = F.when(problem.isNull(), _FINE)
    for number, fault in enumerate(REREADS, _FIRST_REREAD):
        status = status.when(problem == fault, number)
    return frame.withColumn(STATUS, status.otherwise(_REJECTED).cast("byte")).drop(PROBLEM, LINE, FILE)


def is_accepted() -> Column:
    return F.col(STATUS) == _FINE


def totals(frame: DataFrame, spellings: Mapping[str, Column], *more: Column) -> Row:
    """The counts `rows` and `rejected` of a marked frame, each text id's `spellings`, and `more`.

    Raises if it has to be read another way.
    """
    rows = F.sum(F.coalesce(F.col(STANDS_FOR), F.lit(1))) if STANDS_FOR in frame.columns else F.count("*")
    rejected = F.count_if(~is_accepted())
    counts = [F.coalesce(rows, F.lit(0)).alias("rows"), rejected.alias("rejected"), F.max(STATUS).alias("worst")]
    found = frame.agg(*counts, *[bits.alias(role) for role, bits in spellings.items()], *more).collect()[0]
    if (found.worst or _FINE) >= _FIRST_REREAD:
        raise ReadAgain(**list(REREADS.values())[found.worst - _FIRST_REREAD])
    integer = {role for role in spellings if found[role] & (ids.INTEGER | ids.FLOAT) and not found[role] & ids.OTHER}
    if any(found[role] & ids.MISSING_WORD for role in integer):
        raise ReadAgain(integer_ids=frozenset(integer))
    return found


def refuse_changed_header(rejected: DataFrame, source: Source, options: InputOptions) -> None:
    """Skipping a second header that has another order would swap the columns of every row below it."""

    def order(names: Sequence[str]) -> list[list[int]]:
        return [
            columns.named_by_flag(names, columns.given(options, role)) or columns.candidates(names, role)
            for role in IDS
        ]

    known = [order(table.names) if table.has_header else [[0], [1]] for table in source.tables]
    for (row,) in rejected.where(~F.col("row").rlike(r"(?:^|\W)[0-9]")).select("row").distinct().take(1000):
        found = order(re.split(r"[,;|\t]|::", row) if re.search(r"[,;|\t]|::", row) else row.split())
        if all(found) and found not in known:
            raise InputError(
                f"{source.label} has a second header with its columns in another order: {row[:SHOWN_CHARACTERS]}\n"
                "Split the file there, and give the folder: files may differ in their order."
            )


def refusal(rejected: DataFrame, source: Source, count: int, rows: int) -> InputError:
    lines = [f"{count:,} of {rows:,} rows in {source.label} cannot be used."]
    for row in rejected.take(SHOWN_ROWS):
        where = f"{row.file.rpartition('/')[2]}: " if len(source.files) > 1 else ""
        shown = row.row if len(row.row) <= SHOWN_CHARACTERS else row.row[:SHOWN_CHARACTERS] + "..."
        lines.append(f"  {where}{shown}    {row.reason[: 2 * SHOWN_CHARACTERS]}".replace("\n", "\\n"))
    is_minority = 2 * count <= rows or (count < rows and count <= SHOWN_ROWS)
    lines.append(f"Fix the file, or skip such rows with --max-bad-rows {count}." if is_minority else "Fix the file.")
    return InputError("\n".join(lines))
