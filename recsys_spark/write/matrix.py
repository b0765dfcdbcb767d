"""Long rows to a user-item matrix."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.errors import InputError
from recsys_spark.read import ids
from recsys_spark.schema import ITEM, USER

MAX_WRITTEN_COLUMNS = 16_383  # with the ids, all that a spreadsheet has
CELLS = "cells"


def headings(frame: DataFrame, role: str) -> list[str]:
    """The ids that head the columns, in order."""
    found = ids.ordered(frame.select(role).distinct(), role).take(MAX_WRITTEN_COLUMNS + 1)
    if len(found) > MAX_WRITTEN_COLUMNS:
        raise InputError(
            f"the matrix would have over {MAX_WRITTEN_COLUMNS:,} columns, which is the limit. Write it long."
        )
    return [str(row[0]) for row in found]


def packed(frame: DataFrame, value: str, rows: str, names: list[str], *, complete: bool = False) -> DataFrame:
    """One row for each id of `rows`, with its CELLS in the order of `names`. A `complete` frame has every pair."""
    across = ITEM if rows == USER else USER
    spots = frame.sparkSession.createDataFrame(list(enumerate(names)), f"spot int, {across} string").hint("broadcast")
    placed = frame.withColumn(across, F.col(across).cast("string")).join(spots, across, "inner")
    if not complete:
        grid = frame.select(rows).distinct().crossJoin(spots.select("spot"))
        placed = grid.join(placed.select(rows, "spot", value), [rows, "spot"], "left")
    cells = F.sort_array(F.collect_list(F.struct("spot", value))).alias(CELLS)
    return placed.groupBy(rows).agg(cells).select(rows, F.transform(CELLS, lambda cell: cell[value]).alias(CELLS))


def spread(matrix: DataFrame, names: list[str]) -> DataFrame:
    """A packed matrix with a column for each name."""
    corner = matrix.columns[0]
    if len({name.lower() for name in [corner, *names]}) <= len(names):
        raise InputError("two columns of the matrix would differ only in letter case. Write it as CSV, or long.")
    quoted = [name.replace("`", "``") for name in names]
    return matrix.selectExpr(corner, *[f"{CELLS}[{spot}] AS `{name}`" for spot, name in enumerate(quoted)])
