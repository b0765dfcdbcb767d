"""Files of pairs, users and items, read by the same path as ratings."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.frames import named
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.storage import FILE, ROW
from recsys_spark.errors import InputError
from recsys_spark.read import columns, ids, times
from recsys_spark.read.columns import YEAR
from recsys_spark.read.formats import arrow, sql
from recsys_spark.read.loop import Attempt, read_checked
from recsys_spark.read.sources import Input, open_source
from recsys_spark.read.table import Reading, ReadMode, Table
from recsys_spark.read.validate import checks, layout, matrices
from recsys_spark.read.validate.checks import PROBLEM
from recsys_spark.schema import IDS, ITEM, RATING, TIME, TITLE, USER
from recsys_spark.settings import InputOptions

_OWN = "own_"
PLACE = ("recsys_place_file", "recsys_place_row")


@dataclass(frozen=True)
class Pairs:
    """Checked ids under our names, beside the source's own columns."""

    frame: DataFrame
    names: list[str]
    count: int = 0  # not known for a caller's lazy frame
    rejected: int = 0
    first_row: dict[str, str] | None = None  # its ids, if it was taken for data but could be a header

    @staticmethod
    def of(pairs: DataFrame, own: Mapping[str, Column], count: int = 0) -> "Pairs":
        columns = [column.alias(f"{_OWN}{index}") for index, column in enumerate(own.values())]
        return Pairs(pairs.select(*IDS, *columns), list(own), count)

    def own_columns(self, avoiding: Collection[str]) -> list[Column]:
        columns, taken = [], {*avoiding, *(name.lower() for name in self.names)}
        for index, name in enumerate(self.names):
            if name.lower() in avoiding:
                while name.lower() in taken:
                    name = f"input_{name}"
            columns.append(F.col(f"{_OWN}{index}").alias(name))
        return columns


def for_other_files(options: InputOptions, *, like_ratings: bool = False) -> InputOptions:
    """The options that also apply to a file beside the ratings. A test file is likely to be laid out as they are."""
    other = replace(options, query=None, table=None, partition_column=None, sheet=None, layout=None)
    if like_ratings:
        return other
    flags = {f"{columns.WORDS[role]}_column": columns.given(options, role) for role in columns.FLAGS}
    by_name: dict[str, Any] = {flag: None if (name or "").isdigit() else name for flag, name in flags.items()}
    return replace(other, sep=None, rows=None, **by_name)


def _own_names(table: Table, at: dict[str, int]) -> list[str]:
    """A name for every column, each different whatever the letter case."""
    roles = {index: role for role, index in at.items()}
    names = [name if table.has_header else roles.get(index) for index, name in enumerate(table.names)]
    return arrow.distinct([name or f"column_{index + 1}" for index, name in enumerate(names)])


def _catalogue_columns(table: Table, options: InputOptions) -> dict[str, int]:
    flags = {ITEM: options.items_id_column, TITLE: options.items_title_column, YEAR: options.items_year_column}
    found: dict[str, int | None] = {
        role: columns.chosen(
            table.names, wanted, f"--items-{'id' if role == ITEM else role}-column", source=table.label
        )[0]
        for role, wanted in flags.items()
        if wanted
    }
    if not table.has_header:
        found = {ITEM: 0, TITLE: 1 if len(table.names) > 1 else None} | found
    for role in [role for role in flags if role not in found and table.has_header]:
        found[role] = columns.find(table.names, role, options, source=table.label, strict=False)
    bare_id = columns.named_by_flag(table.names, "id")
    is_flagged = options.items_id_column or columns.named_by_flag(table.names, options.item_column)
    if bare_id and found[ITEM] in (None, found[TITLE]) and not is_flagged:
        found[ITEM] = bare_id[0]
    if found[ITEM] is None and len(table.names) > 1:
        raise InputError(
            f"cannot tell which column of {table.label} is the item's id. Its columns are: "
            f"{columns.listing(table.names)}.\nGive the name or position with --items-id-column."
        )
    return {ITEM: 0} | {role: index for role, index in found.items() if index is not None}


def _id_column(table: Table, role: str, options: InputOptions) -> dict[str, int]:
    if len(table.names) == 1 or not table.has_header:
        return {role: 0}
    if not columns.candidates(table.names, role) and (bare_id := columns.named_by_flag(table.names, "id")):
        return {role: bare_id[0]}
    return layout.positions(table, [role], options, strict=False)


def read_rows(scope: Scope, source: Input, options: InputOptions, reading: Reading) -> Pairs:
    roles = {"users": [USER], "items": [ITEM]}.get(reading.holds, list(IDS))
    are_pairs = len(roles) == 2

    def positions(table: Table) -> dict[str, int]:
        if are_pairs:
            return layout.positions(table, list(IDS), options, strict=False)
        return _catalogue_columns(table, options) if ITEM in roles else _id_column(table, USER, options)

    def select(table: Table, names: list[str], reading: Reading) -> DataFrame:
        at = positions(table)
        chosen = [ids.in_column(table, at[role]).alias(role) for role in roles]
        chosen += [table.cell(at[role]).cast("string").alias(role) for role in (TITLE, YEAR) if role in at]
        if reading.timed and (time := layout.time_position(table, at, options)) is not None:
            chosen.append(times.comparable(table.cell(time), table.types[time], as_text=True).alias(TIME))
        for index, name in enumerate(_own_names(table, at) if reading.holds != "users" else []):
            names += [] if name in names else [name]
            chosen.append(table.cell(index).alias(f"{_OWN}{names.index(name)}"))
        if reading.ordered:
            file = F.col(FILE) if FILE in table.frame.columns else F.lit(table.label)
            row = F.col(ROW) if ROW in table.frame.columns else F.monotonically_increasing_id()
            chosen += [file.alias(PLACE[0]), row.alias(PLACE[1])]
        frame = table.frame.select(*chosen, *layout.extras(table))
        problem = checks.id_problem({role: table.types[at[role]] for role in roles}, reading)
        return frame.withColumn(PROBLEM, F.coalesce(F.col(layout.FAULT), problem)).drop(layout.FAULT, ROW)

    def check(attempt: Attempt) -> Pairs:
        names: list[str] = []

        def judge(tables: Sequence[Table]) -> DataFrame:
            return checks.alike([select(table, names, attempt.reading) for table in tables])

        opened = attempt.source.tables
        tables = [
            each.narrowed_to(
                dict.fromkeys(range(len(each.names)) if reading.holds != "users" else positions(each).values())
            )
            for each in opened
        ]
        frame = checks.marked(judge(tables))
        frame = frame if all(table.quick_to_reread for table in tables) else attempt.scope.cache(frame)
        text_ids = [role for role in roles if ids.is_text(frame, role) and are_pairs]
        totals = checks.totals(
            frame, {role: ids.spellings(F.col(role), ids.as_integer(F.col(role))) for role in text_ids}
        )
        attempt.refuse_too_many(totals, lambda again: judge(again.tables))
        frame = frame.where(checks.is_accepted()) if totals.rejected else frame
        first = opened[0].sample()[0] if not opened[0].has_header and opened[0].sample() else []
        doubtful = (
            {role: first[positions(opened[0])[role]] for role in roles}
            if first and not re.search(r"\d", "".join(first))
            else None
        )
        return Pairs(frame.drop(checks.STATUS), names, totals.rows - totals.rejected, totals.rejected, doubtful)

    return read_checked(scope, source, options, check, reading)


def refuse_header_as_data(rows: Pairs, source: Input, known: Callable[[str], DataFrame]) -> None:
    """Words above words are data only if one of them is a `known` id."""
    if rows.first_row and not any(
        known(role).where(F.col(role).cast("string") == text).head() for role, text in rows.first_row.items()
    ):
        flags = "--user-column and --item-column" if USER in rows.first_row else "--items-id-column"
        raise InputError(
            f'the first line of {source} has "{", ".join(rows.first_row.values())}", '
            "which may be a header or an unknown id.\n"
            f"If it is a header, give the names with {flags}. "
            f"If not, put the line {','.join(rows.first_row)} above it."
        )


def read_pairs(
    scope: Scope,
    source: Input,
    options: InputOptions,
    known: Callable[[str], DataFrame],
    *,
    ordered: bool = False,
    timed: bool = False,
) -> Pairs:
    """`known` gives the users, or the items, that there are. With `ordered`, PLACE sorts as the source does."""
    many = isinstance(source, str) and ordered and not sql.is_sql(source)
    rows = read_rows(
        scope,
        source,
        options,
        Reading("pairs", ordered=ordered, timed=timed, with_names=many and scope.backend.keeps_row_order),
    )
    refuse_header_as_data(rows, source, known)
    return _with_micros(rows, options)


def _with_micros(pairs: Pairs, options: InputOptions) -> Pairs:
    if TIME not in pairs.frame.columns:
        return pairs
    if (time_format := times.TimeFormat.of(pairs.frame, options)).is_ambiguous:
        raise time_format.ambiguity("the model predicts from the pairs' times")
    return replace(pairs, frame=time_format.parsed(pairs.frame))


def lazy_pairs(frame: DataFrame, options: InputOptions, *, timed: bool = False) -> Pairs:
    """A caller's frame, read only for how it writes times. A row with no id is kept, and is unknown to any model."""
    table = Table.of_frame(frame, "the frame", "frame")
    at = layout.positions(table, list(IDS), options, strict=False)
    chosen = [ids.in_column(table, index).alias(role) for role, index in at.items()]
    if timed and (time := layout.time_position(table, at, options)) is not None:
        chosen.append(times.comparable(table.cell(time), table.types[time], as_text=False).alias(TIME))
    own = [named(name).alias(f"{_OWN}{index}") for index, name in enumerate(frame.columns)]
    return _with_micros(Pairs(frame.select(*chosen, *own), frame.columns), options)


def has_ratings(scope: Scope, source: Input, options: InputOptions) -> bool:
    """Whether a file of pairs rates them too."""
    with scope.child() as look:
        table = open_source(look, source, options, Reading()).tables[0]
        if options.implicit or not table.has_header:
            return options.implicit or len(table.names) > 2
        is_rated = (
            RATING in columns.roles_named(table.names, options) or layout.unnamed_rating(table, options) is not None
        )
        return is_rated or matrices.is_matrix(table, options)


def read_users(scope: Scope, source: Input, options: InputOptions) -> DataFrame:
    return ids.narrowed(
        read_rows(scope, source, options, Reading("users", mode=ReadMode.GENERAL)).frame.select(USER), USER
    ).distinct()
