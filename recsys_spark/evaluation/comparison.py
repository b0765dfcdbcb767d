"""Fits several models on each fold, and compares them on the same rows."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from statistics import fmean
from typing import Any

from pyspark.sql import DataFrame

from recsys_spark.engine.frames import union
from recsys_spark.evaluation.list_metrics import list_quality
from recsys_spark.evaluation.metrics import Measured, measure, user_errors
from recsys_spark.fitting.training import EmptySide, TrainingSet
from recsys_spark.models import Recipe
from recsys_spark.models.mean import Mean
from recsys_spark.models.model import Model
from recsys_spark.progress import log
from recsys_spark.read.ratings import Ratings
from recsys_spark.results import Difference, HeldOutMetrics, ListMetrics, ModelResult, TrainMetrics
from recsys_spark.settings import Ranking


@dataclass(frozen=True)
class Fold:
    rows: DataFrame
    training: TrainingSet
    models: dict[str, Model]
    measured: Measured
    lists: dict[str, ListMetrics]


@dataclass(frozen=True)
class Comparison:
    folds: list[Fold]
    best: str
    models: dict[str, ModelResult]


def _fit_and_measure(ratings: Ratings, rows: DataFrame, recipes: Sequence[Recipe], ranking: Ranking | None) -> Fold:
    log.info("Counting ratings by user and by item")
    training = TrainingSet.of(ratings, rows)
    models = {recipe.name: recipe.fit_on(training) for recipe in recipes}
    log.info("Measuring errors")
    # The mean needs no join to predict, so it is joined only when no other model can say which ids are known.
    measured = measure(ratings.scope, rows, list(models.values())[1:] or [models[Mean.name]])
    if "test" not in measured.groups:
        raise EmptySide("no rating is on the test side. Use more ratings, a larger --test-fraction or another --seed.")
    lists = {name: list_quality(training, rows, model, ranking) for name, model in models.items()} if ranking else {}
    return Fold(rows, training, models, measured, lists)


def _over_folds(results: Sequence[Any]) -> list[Any]:
    """The fields of each fold's result, put together: counts add up, and rates are averaged."""
    fields = [[value for value in values if value is not None] for values in zip(*map(astuple, results), strict=True)]
    return [None if not each else sum(each) if isinstance(each[0], int) else fmean(each) for each in fields]


def compare(
    ratings: Ratings, splits: Sequence[DataFrame], recipes: Sequence[Recipe], ranking: Ranking | None
) -> Comparison:
    """The mean is always among the models, and comes first."""
    recipes = [Mean(), *{recipe.name: recipe for recipe in recipes if recipe.name != Mean.name}.values()]
    folds = [_fit_and_measure(ratings, rows, recipes, ranking) for rows in splits]
    measured, names = [fold.measured for fold in folds], [recipe.name for recipe in recipes]
    pooled = Measured.of(union([each.sums for each in measured])) if len(folds) > 1 else measured[0]
    fold_rmse = [[each.errors(index).rmse for each in measured] for index in range(len(names))]
    rmse, by_user = list(map(fmean, fold_rmse)), user_errors(measured)
    best = rmse.index(min(rmse))

    def against(index: int, other: int) -> Difference:
        difference, margin = rmse[index] - rmse[other], by_user.margin(index, minus=other)
        return Difference.within(difference, margin)

    def result(index: int, name: str) -> ModelResult:
        train, test = (_over_folds([each.metrics(index, side) for each in measured]) for side in ("train", "test"))
        interval = Difference.within(rmse[index], by_user.margin(index)).interval
        test += [interval and [max(interval[0], 0.0), interval[1]], against(index, best), against(index, 0)]
        test.append(ListMetrics(*_over_folds([fold.lists[name] for fold in folds])) if ranking else None)
        sides = TrainMetrics(*train[:4]), HeldOutMetrics(*test)
        return ModelResult(
            folds[0].models[name].settings, *sides, pooled.breakdown(index), fold_rmse[index] if folds[1:] else None
        )

    return Comparison(folds, names[best], {name: result(index, name) for index, name in enumerate(names)})
