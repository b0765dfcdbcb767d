"""How good top-N lists are, judged by the held-out ratings above the training mean."""

import math
from dataclasses import dataclass
from itertools import accumulate

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.frames import union
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.kernels.intervals import student_t
from recsys_spark.kernels.lists import YARDSTICKS
from recsys_spark.models.model import IMPLICIT, Model
from recsys_spark.progress import log
from recsys_spark.ranking.index import Listable
from recsys_spark.ranking.lists import ORDER, Targets, ranked
from recsys_spark.read import ids
from recsys_spark.results import Difference, ListMetrics
from recsys_spark.schema import HELD_OUT, IDS, ITEM, RANK, RATING, USER
from recsys_spark.settings import Ranking

NOBODY = ListMetrics(None, None, None, None, 0, None)


def relevant(ratings: DataFrame, model: Model) -> DataFrame:
    return (ratings if model.name == IMPLICIT else ratings.where(F.col(RATING) > model.mean)).select(*IDS)


def by_user(lists: DataFrame, wanted: DataFrame, orders: list[str], top: int) -> DataFrame:
    """The `ndcg`, `precision` and `recall` of each ORDER of list, for each user who has some `wanted` pair."""
    lists, wanted = ids.matched(lists, wanted, *IDS)
    sums = F.count("*").alias("hits"), F.sum(1 / F.log2(F.col(RANK) + 1)).alias("gain")
    hits = lists.join(wanted, list(IDS), "inner").groupBy(ORDER, USER).agg(*sums)
    judged = wanted.groupBy(USER).agg(F.count("*").alias("wanted")).withColumn(ORDER, F.explode(F.lit(orders)))
    best_gains = F.split(F.lit(",".join(map(repr, accumulate(1 / math.log2(rank + 2) for rank in range(top))))), ",")
    ideal = F.get(best_gains.cast("array<double>"), (F.least(F.col("wanted"), F.lit(top)) - 1).cast("int"))
    figures = {
        "ndcg": F.col("gain") / ideal,
        "precision": F.col("hits") / top,
        "recall": F.col("hits") / F.col("wanted"),
    }
    found = judged.join(hits, [ORDER, USER], "left")
    return found.select(ORDER, USER, *[F.coalesce(figure, F.lit(0.0)).alias(name) for name, figure in figures.items()])


@dataclass(frozen=True)
class JudgedLists:
    """Of one fold. ORDER has the name of a model or of a yardstick."""

    users: DataFrame
    coverage: dict[str, float]

    @staticmethod
    def of(training: TrainingSet, rows: DataFrame, models: dict[str, Model], ranking: Ranking) -> "JudgedLists":
        scope, first, parts = training.scope, next(iter(models.values())), []
        wanted = scope.cache(relevant(rows.where(F.col(HELD_OUT)), first).join(training.users.table, USER, "left_semi"))
        targets, without_factors = Targets(wanted.select(USER).distinct()), None
        for name, model in models.items():
            is_like_first = ranking.rank_by == "relevance" and not model.learned.unknown_user[1:]
            if not (is_like_first and without_factors is not None):
                log.info("Measuring the lists of %s", name)
                assert model.ranker is not None
                orders = [ranking.rank_by, *(YARDSTICKS if model is first else ())]
                listable = Listable.of(model, model.ranker, None, ranking)
                found = scope.cache(
                    ranked(
                        scope, model, listable, training.timed(), training.count, targets, orders, ranking.keep_rated
                    ).select(ORDER, *IDS, RANK)
                )
                parts += [found.where(F.col(ORDER) != ranking.rank_by)] if model is first else []
                without_factors = found if is_like_first else without_factors
            own = without_factors if is_like_first and without_factors is not None else found
            parts.append(own.where(F.col(ORDER) == ranking.rank_by).withColumn(ORDER, F.lit(name)))
        lists = union([ids.converted(part, ITEM, wanted.schema[ITEM].dataType) for part in parts])
        used = lists.groupBy(ORDER).agg(F.count_distinct(ITEM)).collect()
        coverage = {name: min(1.0, count / training.items.count) for name, count in used}
        return JudgedLists(scope.cache(by_user(lists, wanted, [*models, *YARDSTICKS], ranking.top)), coverage)


def list_metrics(folds: list[JudgedLists]) -> dict[str, ListMetrics]:
    """A user is one unit however many folds they are tested in. Empty if nobody has a relevant test rating."""
    names = ("ndcg", "precision", "recall")
    users = union([fold.users for fold in folds]).groupBy(ORDER, USER).agg(*[F.avg(name).alias(name) for name in names])
    yardsticks = [F.max(F.when(F.col(ORDER) == name, F.col("ndcg"))).alias(name) for name in YARDSTICKS]
    users = users.join(users.groupBy(USER).agg(*yardsticks), USER)
    spreads = [F.stddev(F.col("ndcg") - F.col(name)).alias(name) for name in YARDSTICKS]
    rows = {
        row[ORDER]: row
        for row in users.groupBy(ORDER)
        .agg(*[F.avg(n).alias(n) for n in names], F.count("*").alias("users"), *spreads)
        .collect()
    }
    found = {}
    for name, row in rows.items():
        better = max(YARDSTICKS, key=lambda yardstick: rows[yardstick].ndcg)
        margin = student_t(row.users - 1) * row[better] / math.sqrt(row.users) if row.users > 1 else None
        against = None if name in YARDSTICKS else Difference.within(row.ndcg - rows[better].ndcg, margin)
        coverage = sum(fold.coverage.get(name, 0.0) for fold in folds) / len(folds)
        found[name] = ListMetrics(row.ndcg, row.precision, row.recall, coverage, row.users, against)
    return found
