"""Whether a table is a user-item matrix, and which of its columns are the ids, the time and the ratings."""

import re
from dataclasses import dataclass

from recsys_spark.read import columns
from recsys_spark.read.table import Table
from recsys_spark.read.validate.layout import LARGEST_LIKELY_RATING, largest
from recsys_spark.read.values import looks_like_rating, missing_words, number_in
from recsys_spark.schema import IDS, ITEM, RATING, TIME, USER
from recsys_spark.settings import InputOptions

MANY_COLUMNS = 30  # among so many, a film may well be called "Score"
MOST_COLUMNS_SAMPLED = 500
FEWEST_DISTINCT_IDS = 0.8  # as a share of the rows
NO_IDS = "Add a first column that names each row's user."


@dataclass(frozen=True)
class Matrix:
    """A table's columns, were it a matrix."""

    ids: int | None
    ids_may_be_row_numbers: bool
    time: int | None
    ratings: list[int]

    @staticmethod
    def of(table: Table, options: InputOptions) -> "Matrix":
        """Labels lead: row numbers, a time, ids and names. The ratings follow, but for columns of remarks."""
        names, labels, time = table.names, [], None
        ids: list[int] = []
        wanted = options.user_column or options.item_column
        flagged = columns.named_by_flag(names, wanted) or ([int(wanted) - 1] if wanted and wanted.isdecimal() else [])
        for index, name in enumerate(names):
            cells, roles = table.sampled(index), columns.roles_named([name], options)
            are_words = 2 * sum(not looks_like_rating(cell, options) for cell in cells) > len(cells)
            if TIME in roles and time is None and (are_words or largest(table, index) > LARGEST_LIKELY_RATING):
                time = index
            elif are_words or (not ids and (roles & set(IDS) or columns.is_id_name(name))):
                ids.append(index)
            elif index or not _numbers_the_rows(table):
                break
            labels.append(index)
        named = [index for index in ids if columns.roles_named([names[index]], options) & set(IDS)]
        few = range(len(labels), len(names)) if len(names) <= MANY_COLUMNS else range(0)
        remarks = [index for index in few if _has_only_words(table, index, options)]
        items = [index for index in columns.candidates(names, ITEM) if index in remarks]
        elsewhere = columns.candidates(names, USER) + items if few else []
        sure = [index for index in flagged if 0 <= index < len(names)] or named or elsewhere or ids
        at = next(iter(sure or [index for index in labels if index != time]), None)
        end = max((index + 1 for index, name in enumerate(names) if name), default=0)
        ratings = [index for index in range(len(labels), end) if index != at and index not in remarks]
        return Matrix(at, not sure, None if options.ignores_time else time, ratings)


def _has_only_words(table: Table, index: int, options: InputOptions) -> bool:
    cells = table.sampled(index)
    return all(number_in(cell) is None for cell in cells) and not all(looks_like_rating(c, options) for c in cells)


def _numbers_the_rows(table: Table) -> bool:
    """Whether the first column is an index, counts up, or has numbers that are too large to be like the others."""
    if re.fullmatch(r"|x|index|no|row|unnamed0", columns.plain(table.names[0])):
        return True
    cells = table.sampled(0)
    others = max((largest(table, index) for index in range(1, min(len(table.names), MANY_COLUMNS))), default=0)
    counts_up = len(cells) > 2 and any(cells == [str(first + n) for n in range(len(cells))] for first in (0, 1))
    return counts_up or (len(set(cells)) == len(cells) and largest(table, 0) > max(2 * others, 10))


def _is_gappy(table: Table, matrix: Matrix, options: InputOptions) -> bool:
    """A table of one rating a row has two columns with no gap: the user and the item."""
    gaps = set(missing_words(options))
    full = sum(not any(cell.lower() in gaps for cell in table.sampled(index)) for index in matrix.ratings)
    return full + (not matrix.ids_may_be_row_numbers) < 2


def _could_be(table: Table, matrix: Matrix, options: InputOptions) -> bool:
    """Whether the first rows have different ids, and columns of small numbers on one scale."""
    sampled = matrix.ratings[:MOST_COLUMNS_SAMPLED]
    if not table.has_header or len(sampled) < 2:
        return False
    if matrix.ids is not None and matrix.time is None:
        ids = table.sampled(matrix.ids)
        if len(set(ids)) <= FEWEST_DISTINCT_IDS * len(ids):
            return False
    cells = [cell for index in sampled for cell in table.sampled(index) if cell not in options.missing]
    small = [
        cell
        for cell in cells
        if looks_like_rating(cell, options) and abs(number_in(cell) or 0) <= LARGEST_LIKELY_RATING
    ]
    if len(small) <= 0.9 * len(cells):
        return False
    if len(sampled) > MANY_COLUMNS or _is_gappy(table, matrix, options):
        return True
    typical = [sorted(abs(number_in(cell) or 0) for cell in table.sampled(index)) for index in sampled]
    tops = [cells[len(cells) * 3 // 4] for cells in typical if any(cells)] or [0.0]  # a row of totals is no guide
    one_scale = bool(options.missing) or max(tops) <= max(10, 3 * min(tops))
    return one_scale and not any(columns.is_id_name(table.names[index]) for index in sampled)


def is_matrix(table: Table, options: InputOptions) -> bool:
    """With no flag, only a table that could not well be one rating a row."""
    roles = columns.roles_named(table.names, options)
    if options.layout or (options.rows and not set(IDS) <= roles):
        return options.layout != "long"
    if len(table.names) > MANY_COLUMNS:
        telling = [name for index, name in enumerate(table.names) if index < 6 or columns.plain(name).endswith("id")]
        roles = columns.roles_named(telling, options)
    if options.rating_column or (options.user_column and options.item_column) or RATING in roles or set(IDS) <= roles:
        return False
    matrix = Matrix.of(table, options)
    if matrix.ids is None or not _could_be(table, matrix, options):
        return False
    enough = MANY_COLUMNS if matrix.ids_may_be_row_numbers else 3 if table.names[matrix.ids] else 2
    return len(matrix.ratings) >= enough or _is_gappy(table, matrix, options)


def advice(table: Table, options: InputOptions) -> str:
    """What to add to the error about a table whose columns are unknown."""
    matrix = Matrix.of(table, options)
    if not _could_be(table, matrix, options):
        return ""
    return " If it is a user-item matrix, " + (NO_IDS.lower() if matrix.ids is None else "add --layout wide.")
