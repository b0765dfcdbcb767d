"""Gives a table's cells their meaning: one rating a row, or a user-item matrix."""

import re
from collections import Counter
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DoubleType, NumericType, StringType

from recsys_spark.engine.storage import FILE
from recsys_spark.errors import InputError
from recsys_spark.io import columns, ids
from recsys_spark.io.delimited import unquoted
from recsys_spark.io.dialect import MAX_COLUMNS
from recsys_spark.io.options import InputOptions
from recsys_spark.io.table import Table
from recsys_spark.io.values import looks_like_rating, number_in
from recsys_spark.schema import ITEM, RATING, TIME, USER

FAULT, LINE = "fault", "line"
LARGEST_LIKELY_RATING = 1000
SURELY_A_MATRIX = 30  # columns; among so many, a film may well be called "Score"


@dataclass(frozen=True)
class Cells:
    """USER and ITEM as ids, RATING and TIME as they were, FAULT, LINE and any FILE."""

    frame: DataFrame
    types: dict[str, DataType]
    layout: str
    columns: dict[str, str]
    positions: tuple[int, ...] = ()
    no_time: str | None = None  # why there is no TIME, where a column might have been it
    ids_as_written: dict[str, DataType] | None = None  # where that is not as in `types`


def extras(table: Table) -> list[Column]:
    return [table.fault.alias(FAULT), table.text.alias(LINE), *([F.col(FILE)] if FILE in table.frame.columns else [])]


def is_matrix(table: Table, options: InputOptions) -> bool:
    roles = columns.roles_named(table.names, options)
    if options.layout or (options.rows and not {USER, ITEM} <= roles):
        return options.layout != "long"
    many = len(table.names) > SURELY_A_MATRIX
    flagged = options.rating_column or (options.user_column and options.item_column)
    if (
        flagged
        or not table.has_header
        or len(table.names) < 3
        or (not many and (RATING in roles or {USER, ITEM} <= roles))
    ):
        return False
    at = _id_position(table, options)
    corner, headings = table.names[at], table.names[at + 1 :]
    expected_corner = not corner or columns.roles_named([corner], options) & {USER, ITEM}
    if not (expected_corner or len(headings) >= 4) or len(headings) < 2:
        return False
    sample = [row for row in table.sample() if len(row) > at]
    cells = [cell for row in sample for cell in row[at + 1 :][:500]]
    like_ratings = sum(
        looks_like_rating(cell, options)
        and (abs(number_in(cell) or 0) <= LARGEST_LIKELY_RATING or cell in options.missing)
        for cell in cells
    )
    distinct_rows = len({row[at] for row in sample}) > 0.8 * len(sample)
    return distinct_rows and like_ratings > 0.9 * len(cells)


def _id_position(table: Table, options: InputOptions) -> int:
    """A matrix's ids are in its first column, unless that only numbers the rows."""
    for wanted in (options.user_column, options.item_column):
        if found := columns.named_by_flag(table.names, wanted):
            return found[0]
    if len(table.names) > 2 and re.fullmatch(r"|x|index|no|row|unnamed0", columns.plain(table.names[0])):
        second = [row[1] for row in table.sample() if len(row) > 1]
        are_words = bool(second) and not any(looks_like_rating(cell, options) for cell in second)
        if are_words or columns.roles_named(table.names[1:2], options) & {USER, ITEM}:
            return 1
    return 0


def matrix_cells(table: Table, options: InputOptions) -> Cells:
    at = _id_position(table, options)
    names = list(table.names)
    while names and not names[-1] and len(names) > at + 1:
        names.pop()
    headings = names[at + 1 :]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{table.label} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
    if not headings:
        raise InputError(f"{table.label} has no ratings: a matrix needs columns after its ids.")
    if repeated := [name for name, count in Counter(headings).items() if count > 1 and name]:
        raise InputError(f'{table.label} has more than one column called "{repeated[0]}".')
    corner = re.split(r"[/\\]", names[at])[:1]
    by_flag = "items" if options.item_column and not options.user_column else None
    by_corner = "items" if columns.candidates(corner, ITEM) else "users"
    rows = options.rows or by_flag or by_corner
    row_role, column_role = (USER, ITEM) if rows == "users" else (ITEM, USER)

    kind: DataType = StringType()
    if table.raw_cells is not None:
        cells = F.slice(table.raw_cells, at + 2, len(headings))
    else:
        numeric = all(isinstance(each, NumericType) for each in table.types[at + 1 : len(names)])
        kind = DoubleType() if numeric else StringType()
        cells = F.array(*[table.cell(index).cast(kind) for index in range(at + 1, len(names))])
    row_id = ids.as_id(table.cell(at), table.types[at]).alias(row_role)
    per_row = table.frame.select(row_id, cells.alias("cells"), *extras(table))
    # A row of the wrong shape is one bad row, not one for each of its cells.
    usable = F.when(F.col(FAULT).isNull(), F.col("cells")).otherwise(F.array(F.lit(None).cast(kind)))
    kept = [name for name in per_row.columns if name not in ("cells", LINE)]
    shown = F.when(F.col(FAULT).isNotNull(), F.substring(LINE, 1, 200)).alias(LINE)
    melted = per_row.select(*kept, shown, usable.alias("cells")).select(*kept, LINE, F.posexplode("cells"))

    lookup = table.frame.sparkSession.createDataFrame(list(enumerate(headings)), f"pos int, {column_role} string")
    value = unquoted(F.col("col")) if table.raw_cells is not None else F.col("col")
    frame = melted.join(lookup.hint("broadcast"), "pos", "left").withColumn(RATING, value).drop("pos", "col")
    line = F.coalesce(F.col(LINE), F.concat_ws(",", *[F.col(name).cast("string") for name in (USER, ITEM, RATING)]))
    return Cells(
        frame.withColumn(LINE, line),
        {row_role: table.types[at], column_role: StringType(), RATING: kind},
        f"wide, {rows} as rows",
        {row_role: names[at] or "the first column", column_role: "the header"},
    )


def _by_position(table: Table, roles: list[str], options: InputOptions) -> dict[str, int]:
    """With no header the order is user, item, rating, time, if the cells look that way and flags do not object."""
    flagged = {role: columns.find(table.names, role, options, source=table.label) for role in columns.FLAGS}
    found = {role: index for role, index in flagged.items() if index is not None}
    free = [index for index in range(len(table.names)) if index not in found.values()]
    guessed = dict(zip([role for role in (USER, ITEM, RATING, TIME) if role not in found], free, strict=False))

    def mostly(role: str, test: str) -> bool:
        cells = [row[guessed[role]] for row in table.sample() if len(row) == len(table.names) and row[guessed[role]]]
        return 2 * sum(bool(re.search(test, cell)) for cell in cells) > len(cells)

    doubtful = RATING in guessed and RATING in roles and mostly(RATING, r"^\d{4}")
    if TIME in guessed and not mostly(TIME, r"^\d{8}|\d[-/.: ]\w+[-/.:, ]+\d"):
        doubtful |= mostly(TIME, r"^-?[\d.,]+$") and RATING in guessed
        del guessed[TIME]
    if doubtful or not set(roles) <= {*found, *guessed}:
        first = ", ".join(table.sample()[0][:8]) if table.sample() else ""
        raise InputError(
            f"{table.label} has no header, and its columns are not plainly user, item, rating: {first}\n"
            "Give their positions, as in --user-column 1 --item-column 2 --rating-column 3, or name the --sep."
        )
    return found | guessed


def positions(table: Table, roles: list[str], options: InputOptions, *, strict: bool) -> dict[str, int]:
    if not table.has_header:
        return _by_position(table, roles, options)
    found = columns.require(table.names, roles, options, source=table.label, strict=strict)
    return dict(zip(roles, found, strict=True))


def row_cells(table: Table, options: InputOptions, *, strict: bool) -> Cells:
    at = positions(table, [USER, ITEM, RATING], options, strict=strict)
    no_time = None
    try:
        time = columns.find(table.names, TIME, options, source=table.label, strict=strict)
    except InputError as unclear:  # which matters only to a run that needs the times
        if options.time_column:
            raise
        time, no_time = None, str(unclear)
    if time is not None and time not in at.values():
        at[TIME] = time
    if nested := [table.names[i] for i in at.values() if table.types[i].typeName() in ("array", "map", "struct")]:
        raise InputError(f'the column "{nested[0]}" of {table.label} holds nested values, not single ones.')
    as_written = {role: table.types[at[role]] for role in (USER, ITEM)}
    table = (table.as_plain and table.as_plain(table, at)) or table
    chosen = [
        (ids.as_id(table.cell(index), table.types[index]) if role in (USER, ITEM) else table.cell(index)).alias(role)
        for role, index in at.items()
    ]
    return Cells(
        table.frame.select(*chosen, *extras(table)),
        {role: table.types[index] for role, index in at.items()},
        "long",
        {role: table.names[index] if table.has_header else f"column {index + 1}" for role, index in at.items()},
        (at[USER], at[ITEM], at[RATING]),
        no_time,
        as_written,
    )
