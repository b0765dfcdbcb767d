"""The training side of some ratings, with the counts and sums that every model starts from."""

import math
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import InputError
from recsys_spark.io.cells import ids
from recsys_spark.io.ratings import Ratings
from recsys_spark.schema import HELD_OUT, IDS, ITEM, RATING, SUPPORT, USER

OFFSET = "offset"


class EmptySide(InputError):
    """A split left nothing to train on, or nothing to test on."""


@dataclass(frozen=True)
class Side:
    """The users, or the items: each one's SUPPORT, and the OFFSET of its mean rating from the global mean."""

    table: DataFrame
    count: int
    count_with_held_out: int
    fewest_ratings: int
    id_bytes: int
    has_floats: bool


@dataclass(frozen=True)
class TrainingSet:
    work: Workspace
    ratings: Ratings
    frame: DataFrame
    users: Side
    items: Side
    count: int
    mean: float
    sd: float  # 1 for constant ratings, so that it can always divide
    scale: tuple[float, float]

    @staticmethod
    def of(work: Workspace, ratings: Ratings, rows: DataFrame | None = None) -> "TrainingSet":
        """From all of `ratings`, or from those of `rows` that are not HELD_OUT."""
        rows = ratings.frame.withColumn(HELD_OUT, F.lit(False)) if rows is None else rows
        # Sums of small differences keep their precision on any scale.
        centred = rows.select(*IDS, F.when(~F.col(HELD_OUT), F.col(RATING)).alias(RATING))
        rating, shifted = F.col(RATING), F.col(RATING) - ratings.mean
        shared = [F.count(rating).alias(SUPPORT), F.sum(shifted).alias("total")]
        extras = [F.sum(shifted * shifted).alias("squares"), F.min(rating).alias("low"), F.max(rating).alias("high")]
        tables = {
            USER: work.keep(centred.groupBy(USER).agg(*shared)),
            ITEM: work.keep(centred.groupBy(ITEM).agg(*shared, *extras)),
        }
        whole = [F.sum(name).alias(name) for name in (SUPPORT, "total", "squares")]
        whole += [F.min("low").alias("low"), F.max("high").alias("high")]
        # As one query, so that neither pass leaves cores idle while the other finishes.
        both = (
            tables[USER]
            .agg(*_sizes(tables[USER], USER))
            .unionByName(tables[ITEM].agg(*_sizes(tables[ITEM], ITEM), *whole), allowMissingColumns=True)
        )
        items, users = sorted(both.collect(), key=lambda sizes: sizes.side == USER)
        if not items[SUPPORT]:
            raise EmptySide("every rating is on the test side, which leaves none to train on.")
        shift = items.total / items[SUPPORT]
        constant = items.low == items.high
        offset = F.lit(0.0) if constant else F.col("total") / F.col(SUPPORT) - shift
        sides = [
            Side(
                tables[name].where(F.col(SUPPORT) > 0).select(name, SUPPORT, offset.alias(OFFSET)),
                sizes.trained,
                sizes.seen,
                sizes.fewest,
                math.ceil(sizes.id_bytes),
                sizes.has_floats,
            )
            for name, sizes in ((USER, users), (ITEM, items))
        ]
        return TrainingSet(
            work,
            ratings,
            rows.where(~F.col(HELD_OUT)).select(*IDS, RATING),
            sides[0],
            sides[1],
            count=items[SUPPORT],
            mean=items.low if constant else ratings.mean + shift,
            sd=1.0 if constant else math.sqrt(max(items.squares / items[SUPPORT] - shift**2, 0.0)) or 1.0,
            scale=ratings.options.scale or (items.low, items.high),
        )


def _sizes(table: DataFrame, name: str) -> list[Column]:
    support = F.when(F.col(SUPPORT) > 0, F.col(SUPPORT))
    return [
        F.lit(name).alias("side"),
        F.count("*").alias("seen"),
        F.count(support).alias("trained"),
        F.min(support).alias("fewest"),
        F.avg(F.octet_length(name) if ids.is_text(table, name) else F.lit(8)).alias("id_bytes"),
        ids.any_whole_float(table, name).alias("has_floats"),
    ]
