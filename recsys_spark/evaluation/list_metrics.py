"""How good a model's top-N lists are, judged by the held-out ratings above the training mean."""

import math
from itertools import accumulate

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.fitting.training import TrainingSet
from recsys_spark.models.model import Model
from recsys_spark.progress import log
from recsys_spark.ranking.lists import top_lists
from recsys_spark.read import ids
from recsys_spark.results import ListMetrics
from recsys_spark.schema import HELD_OUT, IDS, ITEM, RANK, RATING, USER
from recsys_spark.settings import Ranking


def list_quality(training: TrainingSet, rows: DataFrame, model: Model, ranking: Ranking) -> ListMetrics:
    """Means over the training users who have a relevant test rating; None if there are none."""
    log.info("Measuring the lists of %s", model.name)
    with training.scope.child() as scope:
        liked = rows.where(F.col(HELD_OUT) & (F.col(RATING) > training.mean)).select(*IDS)
        relevant = scope.cache(liked.join(training.users.table.select(USER), USER, "left_semi"))
        judged = scope.cache(relevant.groupBy(USER).agg(F.count("*").alias("relevant")))
        if judged.head() is None:
            return ListMetrics(None, None, None, None)
        lists = top_lists(scope, model, training.frame, training.count, ranking, users=judged.select(USER))
        for name in IDS:
            lists = ids.converted(lists, name, relevant.schema[name].dataType)
        lists = scope.cache(lists.select(*IDS, RANK))
        gain = 1 / F.log2(F.col(RANK) + 1)
        hits = (
            lists.join(relevant, list(IDS), "inner")
            .groupBy(USER)
            .agg(F.count("*").alias("hits"), F.sum(gain).alias("gain"))
        )
        best_gains = accumulate(1 / math.log2(rank + 1) for rank in range(1, ranking.top + 1))
        ideal = F.get(F.lit(list(best_gains)), (F.least(F.col("relevant"), F.lit(ranking.top)) - 1).cast("int"))
        per_user = judged.join(hits, USER, "left").fillna(0, ["hits", "gain"])
        means = per_user.agg(
            F.avg(F.col("gain") / ideal), F.avg(F.col("hits") / ranking.top), F.avg(F.col("hits") / F.col("relevant"))
        ).collect()[0]
        coverage = lists.select(ITEM).distinct().count() / training.items.count
        return ListMetrics(means[0], means[1], means[2], coverage)
