"""Melts a user-item matrix into one cell a row."""

import re
from collections import Counter
from functools import partial

from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DoubleType, NumericType, StringType

from recsys_spark.errors import InputError
from recsys_spark.progress import log
from recsys_spark.read import columns, ids
from recsys_spark.read.formats.dialect import MAX_COLUMNS
from recsys_spark.read.table import Table
from recsys_spark.read.validate.layout import FAULT, LARGEST_LIKELY_RATING, LINE, STANDS_FOR, RoleColumns, extras
from recsys_spark.read.validate.matrices import FEWEST_DISTINCT_IDS, NO_IDS, Matrix
from recsys_spark.schema import ITEM, RATING, TIME, USER
from recsys_spark.settings import InputOptions

TOTALS = ("total", "totals", "grand total", "sum", "average", "avg", "mean")
IF_LONG = "If it has one rating a row, name the columns with --user-column, --item-column and --rating-column."


def _confirm(table: Table, at: int, matrix: Matrix, options: InputOptions, largest: float) -> None:
    """What the first rows proposed has to hold for all of them."""
    if largest > LARGEST_LIKELY_RATING and not (options.layout or options.rows):
        raise InputError(
            f"{table.label} starts like a matrix, but has numbers as large as {largest:g}.\n"
            f"{IF_LONG} If it is a matrix, add --layout wide."
        )
    row_ids = table.frame.select(ids.in_column(table, at).alias("id")).where(F.col("id").cast("string") != "")
    if matrix.time is None:  # with times, as in a form's answers, someone may well answer again
        rows, distinct = row_ids.agg(F.count("id"), F.count_distinct("id")).collect()[0]
        if distinct < FEWEST_DISTINCT_IDS * rows:
            raise InputError(
                f"{table.label} is not a matrix, which has one row for each id: its {rows:,} rows have only "
                f"{distinct:,} values of {table.names[at] or 'the first column'}.\n{IF_LONG}"
            )


def _headings(table: Table, matrix: Matrix) -> dict[int, str]:
    headings = {index: table.names[index] for index in matrix.ratings}
    if len(headings) > MAX_COLUMNS:
        raise InputError(f"{table.label} has {len(headings):,} columns; the limit is {MAX_COLUMNS:,}.")
    if not headings:
        raise InputError(f"{table.label} has no ratings: a matrix needs columns beside its ids.")
    if repeated := [name for name, count in Counter(headings.values()).items() if count > 1 and name]:
        raise InputError(f'{table.label} has more than one column called "{repeated[0]}".')
    if (last := headings[max(headings)]).lower() in TOTALS:
        raise InputError(f'the last column of {table.label}, "{last}", looks like totals. Remove it, or rename it.')
    return headings


def melt(table: Table, options: InputOptions) -> RoleColumns:
    matrix = Matrix.of(table, options)
    if (at := matrix.ids) is None:
        raise InputError(f'{table.label} has no user column: "{table.names[0]}" holds ratings like the rest. {NO_IDS}')
    headings = _headings(table, matrix)
    timed = {} if matrix.time is None else {TIME: matrix.time}
    if table.raw_cells is None:
        table = table.narrowed_to(dict.fromkeys([at, *timed.values(), *headings]))
    by_flag = "items" if options.item_column and not options.user_column else None
    by_corner = "items" if columns.candidates(re.split(r"[/\\]", table.names[at])[:1], ITEM) else "users"
    rows = options.rows or by_flag or by_corner
    row_role, column_role = (USER, ITEM) if rows == "users" else (ITEM, USER)

    kind: DataType = StringType()
    if table.raw_cells is not None:
        cells, spots = table.raw_cells, headings
    else:
        kind = DoubleType() if all(isinstance(table.types[index], NumericType) for index in headings) else kind
        cells = F.array(*[table.cell(index).cast(kind) for index in headings])
        spots = dict(enumerate(headings.values()))
    row_id = ids.in_column(table, at).alias(row_role)
    times = [table.cell(index).alias(TIME) for index in timed.values()]
    unread = [name for index, name in enumerate(table.names) if name and index not in (at, matrix.time, *headings)]
    if unread:
        log.warning("Not read as ratings in %s: %s", table.label, columns.listing(unread))
    per_row = table.frame.select(row_id, cells.alias("cells"), *times, *extras(table))
    is_total = F.lower(F.col(row_role).cast("string")).isin(*TOTALS)
    per_row = per_row.withColumn(FAULT, F.coalesce(F.col(FAULT), F.when(is_total, "it looks like a row of totals")))
    # A faulty row is one bad row, not one for each of its cells.
    faulty, spot = F.col(FAULT).isNotNull(), F.col("pos")
    kept = [name for name in per_row.columns if name not in ("cells", LINE)]
    shown = F.when(faulty, F.substring(LINE, 1, 200)).alias(LINE)
    melted = per_row.select(*kept, shown, "cells").select(*kept, LINE, F.posexplode("cells"))
    # Most cells are empty, so those go at once, and each row's first cell accounts for the whole row.
    is_first = F.when(faulty, spot == 0).otherwise(spot == min(spots))
    is_filled = F.col("col") != "" if kind == StringType() else F.col("col").isNotNull()
    melted = melted.where(is_first | (is_filled & ~faulty)).withColumns(
        {
            STANDS_FOR: F.when(faulty, 1).when(is_first, len(spots)).otherwise(0),
            "pos": F.when(faulty, min(spots)).otherwise(spot),
        }
    )

    lookup = table.frame.sparkSession.createDataFrame(list(spots.items()), f"pos int, {column_role} string")
    cell = F.col("col")
    if table.raw_cells is not None:
        cell = F.when(cell.contains('"'), table.unquoted(cell)).otherwise(cell)
    frame = melted.join(lookup.hint("broadcast"), "pos", "inner").withColumn(RATING, cell).drop("pos", "col")
    line = F.coalesce(F.col(LINE), F.concat_ws(",", *[F.col(name).cast("string") for name in (USER, ITEM, RATING)]))
    return RoleColumns(
        frame.withColumn(LINE, line),
        {row_role: table.types[at], column_role: StringType(), RATING: kind}
        | {role: table.types[index] for role, index in timed.items()},
        f"wide, {rows} as rows",
        {row_role: table.names[at] or "the first column", column_role: "the header"}
        | {role: table.names[index] for role, index in timed.items()},
        table.quick_to_reread,
        confirm=partial(_confirm, table, at, matrix, options),
    )
