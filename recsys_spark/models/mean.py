from dataclasses import dataclass

from pyspark.sql import functions as F

from recsys_spark.fitting.training import TrainingSet
from recsys_spark.models.recipe import Learned, Recipe
from recsys_spark.schema import BIAS, OFFSET


@dataclass(frozen=True)
class Mean(Recipe):
    """Predicts the mean training rating for every pair: the yardstick for the other models.

    >>> round(rs.Mean().fit(ratings).mean, 2)
    3.52
    """

    name = "mean"

    def learn(self, training: TrainingSet) -> Learned:
        users, items = (
            side.table.withColumn(BIAS, F.lit(0.0)).drop(OFFSET) for side in (training.users, training.items)
        )
        return Learned(users, items)
