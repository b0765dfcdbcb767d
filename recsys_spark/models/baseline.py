from dataclasses import dataclass
from typing import Self

from recsys_spark import core
from recsys_spark.fitting.learned import Newcomers
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.models.recipe import Learned, Recipe
from recsys_spark.schema import BIAS, OFFSET, USER


@dataclass(frozen=True)
class LearnedBaseline(Learned):
    def fold_in(self, newcomers: Newcomers) -> Self:
        offsets = core.mean_offsets(core.mean_ratings(newcomers.ratings, by=USER), by=USER, global_mean=newcomers.mean)
        return self.with_users(newcomers.scope.cache(offsets.withColumnRenamed(OFFSET, BIAS)))


@dataclass(frozen=True)
class Baseline(Recipe):
    """Predicts `mean + b_u + b_i`, where each bias is that user's or item's mean rating minus the global mean.

    An unknown id has bias 0. Each step is a function in `core.py`.
    What other libraries call their baseline is `Regularized`.

    >>> rs.Baseline().fit(ratings).users.count()
    5
    """

    name = "baseline"
    learns = LearnedBaseline

    def learn(self, training: TrainingSet) -> Learned:
        users, items = (side.table.withColumnRenamed(OFFSET, BIAS) for side in (training.users, training.items))
        return LearnedBaseline(users, items)
