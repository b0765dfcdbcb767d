"""The training side of some ratings, with the counts and sums that every model starts from."""

import math
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from recsys_spark import core
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.read import ids
from recsys_spark.read.catalogue import Catalogue
from recsys_spark.read.ratings import Ratings
from recsys_spark.schema import AVERAGE, HELD_OUT, IDS, ITEM, RATING, SUPPORT, USER


class EmptySide(InputError):
    """A split left nothing to train on, or nothing to test on."""


@dataclass(frozen=True)
class IdFacts:
    """About the training users, or the training items."""

    count: int
    id_bytes: int
    id_type: DataType  # as they came in, and as they go out
    has_floats: bool  # some id is written like 7.0, and so is not 7


@dataclass(frozen=True)
class Side(IdFacts):
    """`table` has each id's SUPPORT, and the OFFSET of its mean rating from the global mean."""

    table: DataFrame
    count_with_held_out: int
    fewest_ratings: int


@dataclass(frozen=True)
class TrainingSet:
    scope: Scope
    ratings: Ratings
    frame: DataFrame  # the ids, the rating, and any time as it was written
    users: Side
    items: Side
    count: int
    rows: int  # with those that are held out
    mean: float
    sd: float  # 1 for constant ratings, so that it can always divide
    scale: tuple[float, float]
    catalogue: Catalogue | None = None

    def timed(self) -> DataFrame:
        """`frame`, with MICROS if it has times."""
        return self.ratings.with_times(self.frame)

    @staticmethod
    def of(ratings: Ratings, rows: DataFrame | None = None, catalogue: Catalogue | None = None) -> "TrainingSet":
        """From all of `ratings`, or from those of `rows` that are not HELD_OUT."""
        scope, rating = ratings.scope, F.col(RATING)
        rows = ratings.frame.withColumn(HELD_OUT, F.lit(False)) if rows is None else rows
        # A held-out row stays, with no rating, so that the same pass counts its ids.
        blinded = rows.select(*IDS, F.when(~F.col(HELD_OUT), rating).alias(RATING))
        centred = rating - ratings.mean  # sums of small differences keep their precision on any scale
        spread = [
            F.count("*").alias("rows"),
            F.sum(centred * centred).alias("squares"),
            F.min(rating).alias("low"),
            F.max(rating).alias("high"),
        ]
        means = {
            USER: scope.cache(core.mean_ratings(blinded, by=USER)),
            ITEM: scope.cache(core.mean_ratings(blinded, *spread, by=ITEM)),
        }
        overall = {AVERAGE: core.global_mean(), SUPPORT: F.sum(SUPPORT), "squares": F.sum("squares")}
        overall |= {"rows": F.sum("rows"), "low": F.min("low"), "high": F.max("high")}
        of_users = means[USER].agg(*_sizes(means[USER], USER))
        of_items = means[ITEM].agg(*_sizes(means[ITEM], ITEM), *[each.alias(name) for name, each in overall.items()])
        # As one query, so that neither pass leaves cores idle while the other finishes.
        sizes = {row.side: row for row in of_users.unionByName(of_items, allowMissingColumns=True).collect()}
        whole = sizes[ITEM]
        if not whole[SUPPORT]:
            raise EmptySide("every rating is on the test side, which leaves none to train on.")
        is_constant = whole.low == whole.high
        mean, variance = whole[AVERAGE], whole.squares / whole[SUPPORT] - (whole[AVERAGE] - ratings.mean) ** 2

        def side(role: str) -> Side:
            found, trained = sizes[role], means[role].where(F.col(SUPPORT) > 0)
            trained = trained.withColumn(AVERAGE, F.lit(mean)) if is_constant else trained  # with no rounding
            facts = found.trained, math.ceil(found.id_bytes), ratings.id_types[role], found.has_floats
            return Side(*facts, core.mean_offsets(trained, by=role, global_mean=mean), found.seen, found.fewest)

        return TrainingSet(
            scope,
            ratings,
            rows.where(~F.col(HELD_OUT)).drop(HELD_OUT),
            side(USER),
            side(ITEM),
            count=whole[SUPPORT],
            rows=whole.rows,
            mean=whole.low if is_constant else mean,
            sd=1.0 if is_constant else math.sqrt(max(variance, 0.0)) or 1.0,
            scale=ratings.options.scale or (whole.low, whole.high),
            catalogue=catalogue,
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
