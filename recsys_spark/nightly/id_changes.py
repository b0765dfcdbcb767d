"""How tonight's users and items differ from those that the live model knows."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.fitting.training import TrainingSet
from recsys_spark.models.model import Model
from recsys_spark.read import ids
from recsys_spark.schema import ITEM, RATING, SUPPORT, USER

LEAST_GROWTH_OF_A_COPY = 1.5


@dataclass(frozen=True)
class IdChanges:
    """Of users, or of items."""

    before: int
    new: int
    lost: int  # that have under half of the ratings that they had
    stripped: int  # gone, but back without their leading zeros
    crossed: int  # lost, but now among the other kind of id
    ratings_gained: int
    copied: float  # the share of the known ids' ratings that new ids repeat

    @staticmethod
    def of(role: str, tonight: TrainingSet, live: Model) -> "IdChanges":
        def counts(table: DataFrame, key: str, name: str) -> DataFrame:
            return table.where(F.col(SUPPORT) > 0).select(
                F.col(key).cast("string").alias("id"), F.col(SUPPORT).alias(name)
            )

        sides, other = {USER: tonight.users, ITEM: tonight.items}, ITEM if role == USER else USER
        before, now = F.coalesce("before", F.lit(0)), F.coalesce("now", F.lit(0))
        both = counts(live.learned.table(role), role, "before").join(
            counts(sides[role].table, role, "now"), "id", "full"
        )
        both, is_lost = tonight.scope.cache(both), 2 * now < before
        kinds = [F.count_if(kind) for kind in (before > 0, before == 0, is_lost)]
        known, new, lost, gained = both.agg(*kinds, F.sum(F.greatest(now - before, F.lit(0)))).collect()[0]
        stripped = crossed = 0
        if lost and new:
            bare = both.where(now == 0).select(F.regexp_replace("id", "^0+", "").alias("id"))
            stripped = bare.join(both.where(before == 0), "id", "left_semi").count()
            crossed = both.where(is_lost).join(counts(sides[other].table, other, "other"), "id", "left_semi").count()
        growth = tonight.count / live.rating_count
        copied = _copied(role, tonight, live, round(growth) - 1) if growth >= LEAST_GROWTH_OF_A_COPY and new else 0.0
        return IdChanges(known, new, lost, stripped, crossed, gained, copied)


def _copied(role: str, tonight: TrainingSet, live: Model, copies: int) -> float:
    """In a feed that is repeated under new ids, each pattern of ratings has `copies` new ids for each known one."""
    rows, known = ids.matched(tonight.ratings.frame, live.learned.table(role).select(role, SUPPORT), role)
    pattern = F.sum(F.pmod(F.xxhash64(RATING), F.lit(1 << 20))).alias("pattern")
    each = rows.groupBy(role).agg(F.count("*").alias("n"), pattern).join(known, role, "left")
    groups = each.groupBy("n", "pattern").agg(F.count(SUPPORT).alias("known"), F.count("*").alias("all"))
    # Tonight's real newcomers add a few to the commonest patterns.
    is_copied = (F.col("all") / (copies + 1)).between(F.col("known"), 1.1 * F.col("known"))
    ratings = F.col("n") * F.col("known")
    copied, total = groups.agg(F.sum(F.when(is_copied, ratings).otherwise(0)), F.sum(ratings)).collect()[0]
    return copied / total if total else 0.0
