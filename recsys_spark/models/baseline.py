from dataclasses import dataclass

from recsys_spark.fitting.training import TrainingSet
from recsys_spark.models.recipe import Learned, Recipe
from recsys_spark.schema import BIAS, OFFSET


@dataclass(frozen=True)
class Baseline(Recipe):
    """Predicts `mean + b_u + b_i`, where each bias is that user's or item's mean rating minus the global mean.

    An unknown id has bias 0. Each step is a function in `core.py`.
    What other libraries call their baseline is `Regularized`.

    >>> rs.Baseline().fit(ratings).users.count()
    5
    """

    name = "baseline"

    def learn(self, training: TrainingSet) -> Learned:
        users, items = (side.table.withColumnRenamed(OFFSET, BIAS) for side in (training.users, training.items))
        return Learned(users, items)
