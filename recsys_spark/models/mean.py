from dataclasses import dataclass
from typing import Any, Self

from pyspark.sql import functions as F

from recsys_spark.fitting.learned import Newcomers
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.models.model import IMPLICIT, Model
from recsys_spark.models.recipe import Learned, Recipe
from recsys_spark.read.sources import Frame, Input
from recsys_spark.schema import BIAS, OFFSET


@dataclass(frozen=True)
class LearnedMean(Learned):
    def fold_in(self, newcomers: Newcomers) -> Self:
        return self  # it has no user terms


@dataclass(frozen=True)
class Mean(Recipe):
    """Predicts the mean training rating for every pair: the yardstick for the other models.

    >>> round(rs.Mean().fit(ratings).mean, 2)
    3.52
    """

    name = "mean"
    learns = LearnedMean

    def learn(self, training: TrainingSet) -> Learned:
        users, items = (
            side.table.withColumn(BIAS, F.lit(0.0)).drop(OFFSET) for side in (training.users, training.items)
        )
        return LearnedMean(users, items)


@dataclass(frozen=True)
class Implicit(Mean):
    """For clicks, plays or purchases. It learns only a ranker, so it gives lists and no predictions."""

    name = IMPLICIT

    def fit(self, ratings: Frame, *, items: Input | None = None, lists: bool = True, **options: Any) -> Model:
        return super().fit(ratings, items=items, lists=True, **options | {"implicit": True})
