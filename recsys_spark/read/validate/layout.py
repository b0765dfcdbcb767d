"""Gives a table's cells their meaning: which is the user, the item, the rating and the time."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DoubleType

from recsys_spark.engine.storage import FILE, ROW
from recsys_spark.errors import InputError
from recsys_spark.read import columns, ids
from recsys_spark.read.table import Table
from recsys_spark.read.values import looks_like_rating, number_in
from recsys_spark.schema import ITEM, RATING, TIME, USER
from recsys_spark.settings import InputOptions

FAULT, LINE = "fault", "line"
LARGEST_LIKELY_RATING = 1000
_COUNTS = re.compile(
    "count|plays|clicks|views|quantity|qty|price|amount|duration|weight", re.IGNORECASE
)  # are no ratings
STANDS_FOR = "stands_for"  # how many rows of the input a row accounts for, where that is not one


@dataclass(frozen=True)
class RoleColumns:
    """USER and ITEM as ids, RATING and TIME as they were, FAULT, LINE, and any FILE and STANDS_FOR."""

    frame: DataFrame
    types: dict[str, DataType]
    layout: str
    columns: dict[str, str]
    quick_to_reread: bool
    positions: tuple[int, ...] = ()
    no_time: str | None = None  # why there is no TIME, where a column might have been it
    ids_as_written: dict[str, DataType] | None = None  # where that is not as in `types`
    confirm: Callable[[float], None] | None = None  # raises unless the whole input bears the layout out


def extras(table: Table) -> list[Column]:
    places = [F.col(name) for name in (FILE, ROW) if name in table.frame.columns]
    return [table.fault.alias(FAULT), table.text.alias(LINE), *places]


def largest(table: Table, index: int) -> float:
    return max((abs(number_in(cell) or 0) for cell in table.sampled(index)), default=0)


def _by_position(table: Table, roles: list[str], options: InputOptions) -> dict[str, int]:
    """With no header the order is user, item, rating, time, if the cells look that way and flags do not object."""
    flagged = {role: columns.find(table.names, role, options, source=table.label) for role in columns.FLAGS}
    found = {role: index for role, index in flagged.items() if index is not None}
    free = [index for index in range(len(table.names)) if index not in found.values()]
    order = (USER, ITEM, TIME) if RATING not in roles and len(table.names) == 3 else (USER, ITEM, RATING, TIME)
    guessed = dict(zip([role for role in order if role not in found], free, strict=False))

    def mostly(role: str, test: str) -> bool:
        cells = [row[guessed[role]] for row in table.sample() if len(row) == len(table.names) and row[guessed[role]]]
        return 2 * sum(bool(re.search(test, cell)) for cell in cells) > len(cells)

    doubtful = RATING in guessed and RATING in roles and mostly(RATING, r"^\d{4}")
    if TIME in guessed and not mostly(TIME, r"^\d{8}|\d[-/.: ]\w+[-/.:, ]+\d"):
        if (
            RATING in guessed and RATING in roles and mostly(TIME, r"^-?[\d.,]+$")
        ):  # the first column may only number the rows
            doubtful |= not largest(table, guessed[RATING]) <= 10 < largest(table, guessed[TIME])
        del guessed[TIME]
    if doubtful or not set(roles) <= {*found, *guessed}:
        first = ", ".join(table.sample()[0][:8]) if table.sample() else ""
        raise InputError(
            f"{table.label} has no header, and its columns are not plainly user, item, rating: {first}\n"
            "Give their positions, as in --user-column 1 --item-column 2 --rating-column 3, or name the --sep."
            + columns.IMPLICIT
            * (RATING in roles and len(table.names) < 4)
        )
    return found | guessed


def unnamed_rating(table: Table, options: InputOptions) -> int | None:
    """The one column beside the user, the item and any time, if it holds small numbers."""
    roles = [columns.roles_named([name], options) for name in table.names]
    left = [index for index, name in enumerate(table.names) if name and not roles[index]]
    if (
        len(left) != 1
        or not {USER, ITEM} <= set().union(*roles)
        or columns.is_id_name(table.names[left[0]])
        or _COUNTS.search(table.names[left[0]])
    ):
        return None
    cells = table.sampled(left[0])
    are_numbers = any(number_in(cell) is not None for cell in cells) and all(
        looks_like_rating(c, options) for c in cells
    )
    return left[0] if are_numbers and largest(table, left[0]) <= LARGEST_LIKELY_RATING else None


def positions(table: Table, roles: list[str], options: InputOptions, *, strict: bool) -> dict[str, int]:
    if not table.has_header:
        return _by_position(table, roles, options)
    found = {role: columns.find(table.names, role, options, source=table.label, strict=strict) for role in roles}
    if RATING in found and found[RATING] is None:
        found[RATING] = unnamed_rating(table, options)
    return columns.require(table.names, found, source=table.label)


def time_position(table: Table, at: dict[str, int], options: InputOptions) -> int | None:
    return (
        columns.find(table.names, TIME, options, source=table.label, strict=False) if table.has_header else at.get(TIME)
    )


def long_rows(table: Table, options: InputOptions, *, strict: bool) -> RoleColumns:
    at = positions(table, [USER, ITEM] if options.implicit else [USER, ITEM, RATING], options, strict=strict)
    at.pop(RATING if options.implicit else "", None)
    no_time = None
    try:
        time = columns.find(table.names, TIME, options, source=table.label, strict=strict)
    except InputError as unclear:  # which matters only to a run that needs the times
        if options.time_column:
            raise
        time, no_time = None, str(unclear)
    if options.ignores_time:
        at.pop(TIME, None)
    elif time is not None and time not in at.values():
        at[TIME] = time
    if nested := [table.names[i] for i in at.values() if table.types[i].typeName() in ("array", "map", "struct")]:
        raise InputError(f'the column "{nested[0]}" of {table.label} holds nested values, not single ones.')
    as_written = {role: table.types[at[role]] for role in (USER, ITEM)}
    table = table.narrowed_to({index: role for role, index in at.items()})
    chosen = [
        (ids.in_column(table, index) if role in (USER, ITEM) else table.cell(index)).alias(role)
        for role, index in at.items()
    ]
    return RoleColumns(
        table.frame.select(*chosen, *[F.lit(1.0).alias(RATING)] * options.implicit, *extras(table)),
        {RATING: DoubleType()} | {role: table.types[index] for role, index in at.items()},
        "long",
        {role: table.names[index] if table.has_header else f"column {index + 1}" for role, index in at.items()},
        table.quick_to_reread,
        (at[USER], at[ITEM], at.get(RATING, 2)),
        no_time,
        as_written,
    )
